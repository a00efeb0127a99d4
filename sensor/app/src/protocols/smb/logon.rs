//! Who logs on, from the NTLMSSP or Kerberos token of a session setup.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use weir_eve::Json;

use super::operation::name;
use super::session::Session;
use crate::Event;
use crate::cut::Reader;
use crate::protocols::krb5;

const NEGOTIATE_UNICODE: u32 = 1;
const NEGOTIATE_VERSION: u32 = 1 << 25;
/// The end of Kerberos's object identifier, and the token id of an AP-REQ (RFC 4121).
const AP_REQUEST: &[u8] = b"\xf7\x12\x01\x02\x02\x01\x00";
const AUTHENTICATE: &[u8] = b"NTLMSSP\0\x03\0\0\0";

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
    /// An AUTHENTICATE message ([MS-NLMP] 2.2.1.3).
    fn parse(blob: &[u8]) -> Option<Self> {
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

impl Ticket {
    /// RFC 4120, 5.5.1 and 5.3.
    fn find(message: &[u8]) -> Option<Self> {
        let request = &message[memmem::find(message, AP_REQUEST)? + AP_REQUEST.len()..];
        krb5::ticket_names(request).map(|(realm, service)| Self { realm, service })
    }
}

impl Logon {
    /// Finds the tokens, whatever they are wrapped in.
    pub fn of(message: &[u8], session: &mut Session) -> Self {
        let ntlm = memmem::find(message, AUTHENTICATE).map(|start| Ntlm::parse(&message[start..]));
        session.fault_if(matches!(ntlm, Some(None)), Event::SmbMalformedNtlmsspRequest);
        Self { ntlm: ntlm.flatten(), ticket: Ticket::find(message), ..Self::default() }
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
