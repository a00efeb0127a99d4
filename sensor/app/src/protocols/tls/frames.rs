//! Cuts whole records out of a stream, for rules on frames. It goes on after the handshake.

use serde::{Deserialize, Serialize};

use super::Session;
use crate::Protocol;
use crate::cut::Partial;
use crate::ledger::FramedLedger;
use crate::parser::Call;

pub(super) const HEADER: usize = 5;
/// Its length and the type of its message.
pub(super) const SSL_2_HEADER: usize = 3;

pub(super) fn is_ssl2(record: &[u8]) -> bool {
    record.first().is_some_and(|first| first & 0x80 != 0)
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Cutter {
    header: Option<[u8; HEADER]>,
    partial: Partial,
}

impl Cutter {
    pub fn feed(&mut self, mut input: &[u8], ledger: &mut FramedLedger<Session>, call: &mut Call) {
        loop {
            self.header = self.header.or_else(|| self.partial.array(&mut input));
            let Some(header @ [a, b, _, c, d]) = self.header else { return };
            let length = match is_ssl2(&header) {
                true => u16::from_be_bytes([a & 0x7f, b]).saturating_sub(3),
                false => u16::from_be_bytes([c, d]),
            };
            let Some(body) = self.partial.frame(&mut input, length.into()) else { return };
            self.header = None;
            ledger.keep_frame(Protocol::Tls, &[&header, &body], 0, call);
        }
    }

    pub fn heap_size(&self) -> usize {
        size_of::<Self>() + self.partial.heap_size()
    }
}
