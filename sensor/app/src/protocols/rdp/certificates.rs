//! Finds the serial numbers of the server's certificates, which `rdp` records name.

use serde::{Deserialize, Serialize};

use crate::ber::{INTEGER, SEQUENCE, descend};
use crate::cut::Reader;
use crate::framer::{Cut, Format, Framer, Length};

const CERTIFICATE: u8 = 11;
const MAX_HANDSHAKE: usize = 64 << 10;

const HANDSHAKE_RECORDS: Format = Format {
    measure: |bytes| match *bytes {
        [0x16, _, _, high, low, ..] => Length::Of(5 + u64::from(u16::from_be_bytes([high, low]))),
        [] | [0x16, ..] => Length::Unknown,
        _ => Length::Invalid,
    },
    max: u64::MAX,
    start: 0,
};

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Certificates {
    framer: Framer,
    /// From the start of the first message that is not whole.
    handshake: Vec<u8>,
}

impl Certificates {
    /// `None` while they may still come. TLS 1.3 and resumed sessions show none.
    pub fn feed(&mut self, mut input: &[u8]) -> Option<Vec<Vec<u8>>> {
        while self.handshake.len() <= MAX_HANDSHAKE {
            let Cut::Whole(record) = self.framer.next(&mut input, &HANDSHAKE_RECORDS)? else {
                break;
            };
            self.handshake.extend_from_slice(&record[5..]);
            let (mut reader, mut read) = (Reader(&self.handshake), 0);
            while let Some((kind, message)) = reader.u8().zip(reader.vector(3)) {
                if kind == CERTIFICATE {
                    let mut chain = Reader::at(message, 3);
                    return Some(std::iter::from_fn(|| serial(chain.vector(3)?)).collect());
                }
                read += 4 + message.len();
            }
            self.handshake.drain(..read);
        }
        Some(Vec::new())
    }

    pub fn heap_size(&self) -> usize {
        self.framer.heap_size() + self.handshake.capacity()
    }
}

fn serial(certificate: &[u8]) -> Option<Vec<u8>> {
    match descend(certificate, &[SEQUENCE, SEQUENCE, INTEGER])? {
        [0, rest @ ..] if !rest.is_empty() => Some(rest.to_vec()),
        serial => Some(serial.to_vec()),
    }
}
