//! The frames of Initial packets, and the TLS hello that their CRYPTO frames hold in any order.

use serde::{Deserialize, Serialize};
use weir_files::{Piece, Pieces};
use weir_wire::Direction;

use super::packet::{counted, varint};
use crate::Event;
use crate::cut::Reader;
use crate::protocols::tls::hello::Hello;

const MAX_HELLO: u64 = 65_535;

const PADDING: u8 = 0;
const PING: u8 = 1;
const ACK: u8 = 2;
const ACK_WITH_ECN: u8 = 3;
const CRYPTO: u8 = 6;
const CONNECTION_CLOSE: u8 = 0x1c;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct CryptoStream {
    /// From the start, without a hole.
    bytes: Vec<u8>,
    pieces: Pieces,
}

fn skip_numbers(reader: &mut Reader, count: u64) -> Option<()> {
    (0..count).try_for_each(|_| varint(reader).map(drop))
}

/// Gives the offset and data of a CRYPTO frame, and nothing for the others that may be there.
fn next_frame<'a>(reader: &mut Reader<'a>) -> Option<(u64, &'a [u8])> {
    match reader.u8()? {
        PADDING => _ = reader.bytes(reader.0.iter().take_while(|&&byte| byte == PADDING).count()),
        PING => {}
        kind @ (ACK | ACK_WITH_ECN) => {
            skip_numbers(reader, 2)?;
            let ranges = varint(reader)?;
            skip_numbers(reader, 1 + 2 * ranges + if kind == ACK { 0 } else { 3 })?;
        }
        CRYPTO => return Some((varint(reader)?, counted(reader)?)),
        CONNECTION_CLOSE => {
            skip_numbers(reader, 2)?;
            counted(reader)?;
        }
        _ => return None,
    }
    Some((0, &[]))
}

impl CryptoStream {
    pub fn read_frames(&mut self, frames: &[u8]) -> Result<(), Event> {
        let mut reader = Reader(frames);
        while !reader.0.is_empty() {
            let (offset, data) = next_frame(&mut reader).ok_or(Event::QuicErrorOnData)?;
            let mut is_excessive = offset + data.len() as u64 > MAX_HELLO;
            if !is_excessive && !data.is_empty() {
                self.pieces.insert(offset, data, 4 * MAX_HELLO, &mut |piece| match piece {
                    Piece::Next(bytes) => self.bytes.extend_from_slice(bytes),
                    Piece::Gap(_) => is_excessive = true,
                    Piece::Repeated(_) => {}
                });
            }
            if is_excessive {
                return Err(Event::QuicCryptoFragTooLong);
            }
        }
        Ok(())
    }

    /// The body of the first message, once it is complete.
    pub fn take_hello(&mut self, direction: Direction) -> Result<Option<Vec<u8>>, Event> {
        let mut reader = Reader(&self.bytes);
        let Some((kind, body)) = reader.u8().zip(reader.vector(3)) else { return Ok(None) };
        let is_hello = kind == [1, 2][direction.index()] && Hello::parse(body, direction).is_some();
        let body = is_hello.then(|| body.to_vec());
        *self = Self::default();
        body.map(Some).ok_or(Event::QuicErrorOnData)
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.capacity() + self.pieces.heap_size()
    }
}
