//! Who logs on, from the NTLMSSP or Kerberos token of a session setup.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use weir_eve::Json;

use super::operation::name;
use crate::cut::Reader;

const NEGOTIATE_UNICODE: u32 = 1;
const NEGOTIATE_VERSION: u32 = 1 << 25;
/// The end of Kerberos's object identifier, and the token id of an AP-REQ (RFC 4121).
const AP_REQUEST: &[u8] = b"\xf7\x12\x01\x02\x02\x01\x00";
const MAX_NAME: usize = 256;
const MAX_NAME_PARTS: usize = 8;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Logon {
    pub ntlm: Option<Ntlm>,
    ticket: Option<Ticket>,
    /// In SMB 1, each side's operating system and SMB software.
    pub software: [Option<[Vec<u8>; 2]>; 2],
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Ntlm {
    pub domain: Vec<u8>,
    pub user: Vec<u8>,
    host: Vec<u8>,
    version: Option<[u8; 8]>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Ticket {
    realm: Vec<u8>,
    service: Vec<Vec<u8>>,
}

impl Ntlm {
    /// Finds an AUTHENTICATE message ([MS-NLMP] 2.2.1.3), whatever it is wrapped in.
    fn find(message: &[u8]) -> Option<Self> {
        let blob = &message[memmem::find(message, b"NTLMSSP\0\x03\0\0\0")?..];
        let flags = Reader::at(blob, 60).le32().unwrap_or(NEGOTIATE_UNICODE);
        let field = |at: usize| {
            let (length, offset) = (Reader::at(blob, at).le16()?, Reader::at(blob, at + 4).le32()?);
            let bytes = Reader::at(blob, offset as usize).bytes(length.into())?;
            Some(name(bytes, flags & NEGOTIATE_UNICODE != 0))
        };
        let version = Reader::at(blob, 64).array().filter(|_| flags & NEGOTIATE_VERSION != 0);
        let host = field(44).unwrap_or_default();
        Some(Self { domain: field(28)?, user: field(36)?, host, version })
    }
}

/// The contents of the first DER element in `bytes` that has the first tag, then within that of
/// the one with the second, and so on.
fn descend<'a>(bytes: &'a [u8], tags: &[u8]) -> Option<&'a [u8]> {
    tags.iter().try_fold(bytes, |bytes, &wanted| {
        elements(bytes).find_map(|(tag, contents)| (tag == wanted).then_some(contents))
    })
}

fn elements(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || reader.der())
}

impl Ticket {
    /// RFC 4120, 5.5.1 and 5.3.
    fn find(message: &[u8]) -> Option<Self> {
        let request = &message[memmem::find(message, AP_REQUEST)? + AP_REQUEST.len()..];
        let ticket = descend(request, &[0x6e, 0x30, 0xa3, 0x61, 0x30])?;
        let text = |bytes: &[u8]| bytes[..bytes.len().min(MAX_NAME)].to_vec();
        let parts = elements(descend(ticket, &[0xa2, 0x30, 0xa1, 0x30])?).take(MAX_NAME_PARTS);
        let service = parts.map(|(_, part)| text(part)).collect();
        Some(Self { realm: text(descend(ticket, &[0xa1, 0x1b])?), service })
    }
}

impl Logon {
    pub fn of(message: &[u8]) -> Self {
        Self { ntlm: Ntlm::find(message), ticket: Ticket::find(message), ..Self::default() }
    }

    pub fn log(&self, json: &mut Json) {
        if let Some(Ntlm { domain, user, host, version }) = &self.ntlm {
            json.object("ntlmssp", |json| {
                json.put("domain", domain).put("user", user).put("host", host);
                if let Some([major, minor, low, high, .., revision]) = *version {
                    let build = u16::from_le_bytes([low, high]);
                    json.put(
                        "version",
                        format_args!("{major}.{minor} build {build} rev {revision}"),
                    );
                }
            });
        }
        if let Some(Ticket { realm, service }) = &self.ticket {
            json.object("kerberos", |json| _ = json.put("realm", realm).list("snames", service));
        }
        for (key, software) in ["request", "response"].into_iter().zip(&self.software) {
            if let Some([system, program]) = software {
                json.object(key, |json| {
                    _ = json.put("native_os", system).put("native_lm", program)
                });
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        let ntlm = self.ntlm.iter().flat_map(|ntlm| [&ntlm.domain, &ntlm.user, &ntlm.host]);
        let ticket =
            self.ticket.iter().flat_map(|ticket| ticket.service.iter().chain([&ticket.realm]));
        let software = self.software.iter().flatten().flatten();
        size_of::<Self>() + ntlm.chain(ticket).chain(software).map(Vec::capacity).sum::<usize>()
    }
}
