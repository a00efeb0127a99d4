//! The versions of QUIC, and how their Initial packets are protected.

use std::fmt;

use serde::{Deserialize, Serialize};

/// As sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Version(pub [u8; 4]);

const V2: u32 = 0x6b33_43cf;
const V2_DRAFT: u32 = 0x709a_50c4;
const Q050: u32 = u32::from_be_bytes(*b"Q050");

impl Version {
    pub const NEGOTIATION: Self = Self([0; 4]);

    fn number(self) -> u32 {
        u32::from_be_bytes(self.0)
    }

    /// RFC 9369 renumbers the packet types and renames the keys.
    pub fn is_second(self) -> bool {
        matches!(self.number(), V2 | V2_DRAFT)
    }

    /// Google's versions that have a long header and do not encrypt their hello.
    pub fn is_clear(self) -> bool {
        matches!(self.0, [b'Q', b'0', b'4', b'3'..=b'6'])
    }

    pub fn has_google_handshake(self) -> bool {
        self.number() == Q050
    }

    /// From which the keys of Initial packets derive, if they can be read.
    pub fn salt(self) -> Option<&'static [u8; 20]> {
        Some(match self.number() {
            1 | 0xff00_0021..=0xff00_0022 => {
                b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"
            }
            V2 => {
                b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"
            }
            V2_DRAFT => {
                b"\xa7\x07\xc2\x03\xa5\x9b\x47\x18\x4a\x1d\x62\xca\x57\x04\x06\xea\x7a\xe3\xe5\xd3"
            }
            0xff00_001d..=0xff00_0020 => {
                b"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"
            }
            // Facebook's mvfst has numbers of its own for drafts 27 and 22.
            0xff00_0017..=0xff00_001c | 0xface_b002 | 0xface_b00e => {
                b"\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02"
            }
            0xff00_0016 | 0xface_b001 => {
                b"\x7f\xbc\xdb\x0e\x7c\x66\xbb\xe9\x19\x3a\x96\xcd\x21\x51\x9e\xbd\x7a\x02\x64\x4a"
            }
            Q050 => {
                b"\x50\x45\x74\xef\xd0\x66\xfe\x2f\x9d\x94\x5c\xfc\xdb\xd3\xa7\xf0\xd3\xb5\x6b\x45"
            }
            _ => return None,
        })
    }
}

/// As EVE has it.
impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.number() {
            V2 => formatter.write_str("v2"),
            _ if self.is_clear() => write!(formatter, "{}", self.0.escape_ascii()),
            number => write!(formatter, "{number:x}"),
        }
    }
}
