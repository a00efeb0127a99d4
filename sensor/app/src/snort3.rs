//! Where Snort 3, under its stock configuration, sees protocols otherwise than Suricata does.

use weir_wire::Direction;

use crate::percent::decode_percents;
use crate::{FieldId, Protocol};

/// Whether Snort 3 tells `protocol` by itself. Rules for any other service go by their ports.
pub fn recognises(protocol: Protocol) -> bool {
    const SERVICES: &str = "http http2 doh2 tls ssh dns ftp ftp-data smtp imap pop3 sip smb dcerpc telnet modbus dnp3 enip";
    SERVICES.split(' ').any(|name| name == protocol.name())
}

/// Once it knows a flow of this protocol, it shows `pkt_data` nothing but the bodies of messages.
pub const WITH_BODIES: Protocol = Protocol::Http;
/// Its usual port, which stands for Snort's long list of them.
pub const PORT_WITH_BODIES: u16 = 80;

/// The buffer of those bodies in one direction, or in both.
pub fn bodies(direction: Option<Direction>) -> Option<FieldId> {
    FieldId::from_keyword(match direction {
        Some(Direction::ToServer) => "http.request_body",
        Some(Direction::ToClient) => "http.response_body",
        None => "file.data",
    })
}

/// What Snort 3 does to a buffer before its rules see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rewrite {
    /// The line ends behind the last field are left out.
    RawHeader,
    /// The same without the cookies, and with `%XX` decoded twice.
    Header,
    DecodeOnce,
    DecodeTwice,
}

impl Rewrite {
    /// For a sticky keyword: the buffer that it is made from, and how.
    pub fn of(keyword: &str) -> Option<(FieldId, Self)> {
        let (buffer, rewrite) = match keyword {
            "http_header" => ("http.header.raw", Self::Header),
            "http_raw_header" => ("http.header.raw", Self::RawHeader),
            // That buffer has been decoded once already.
            "http_uri" => ("http.uri", Self::DecodeOnce),
            "http_cookie" => ("http.cookie", Self::DecodeTwice),
            "http_client_body" => ("http.request_body", Self::DecodeTwice),
            _ => return None,
        };
        Some((FieldId::from_keyword(buffer)?, rewrite))
    }

    /// `output` must be empty.
    pub fn apply(self, input: &[u8], output: &mut Vec<u8>) {
        if self == Self::Header {
            let lines = input.split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !is_cookie(line)).for_each(|line| output.extend_from_slice(line));
        } else {
            output.extend_from_slice(input);
        }
        if matches!(self, Self::Header | Self::RawHeader) {
            while output.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
        }
        let passes = match self {
            Self::RawHeader => 0,
            Self::DecodeOnce => 1,
            Self::Header | Self::DecodeTwice => 2,
        };
        (0..passes).for_each(|_| decode_percents(output));
    }
}

fn is_cookie(line: &[u8]) -> bool {
    let begins =
        |name: &[u8]| line.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    begins(b"cookie:") || begins(b"set-cookie:")
}
