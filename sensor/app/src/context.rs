//! What the engine lends to a parser for the length of one call.

use std::net::SocketAddr;

use weir_wire::Time;

use crate::{Config, Expectations};

pub struct Context<'a> {
    pub config: &'a Config,
    /// The table of the flow's bucket.
    pub expectations: &'a mut Expectations,
    pub counters: &'a mut Counters,
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub time: Time,
}

/// A bound that made a parser leave something uninspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    HeadSize,
    MessageSize,
    BodySize,
    Transactions,
    Files,
    Decompression,
    Expectations,
    /// A parser could not follow its stream, and gave the rest of it up.
    ParserGaveUp,
    /// Pieces of a file were too many, or too far apart, to be joined.
    FilePieces,
}

impl Limit {
    pub const ALL: [Self; 9] = [
        Self::HeadSize,
        Self::MessageSize,
        Self::BodySize,
        Self::Transactions,
        Self::Files,
        Self::Decompression,
        Self::Expectations,
        Self::ParserGaveUp,
        Self::FilePieces,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::HeadSize => "head_size",
            Self::MessageSize => "message_size",
            Self::BodySize => "body_size",
            Self::Transactions => "transactions",
            Self::Files => "files",
            Self::Decompression => "decompression",
            Self::Expectations => "expectations",
            Self::ParserGaveUp => "parser_gave_up",
            Self::FilePieces => "file_pieces",
        }
    }
}

/// How often each limit was reached. Limits act alike on every sensor, so they change no alert
/// between a cluster and a single sensor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    limits: [u64; Limit::ALL.len()],
    /// Bodies that a handoff has cut short. Unlike a limit, that does depend on the cluster.
    pub decoders_not_moved: u64,
}

impl Counters {
    pub fn get(&self, limit: Limit) -> u64 {
        self.limits[limit as usize]
    }

    pub(crate) fn count(&mut self, limit: Limit) {
        self.limits[limit as usize] += 1;
    }
}
