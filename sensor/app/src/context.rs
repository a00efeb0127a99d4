//! What the engine lends to a parser for the length of one call.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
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

/// A content coding without a decoder. Senders choose the name, so only some are told apart.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct UnknownCoding(u8);

impl UnknownCoding {
    const NAMES: [&str; 6] = ["compress", "dcb", "dcz", "sdch", "aes128gcm", "other"];
    const OTHER: usize = Self::NAMES.len() - 1;

    /// `None` for the names that say that there is no coding.
    pub fn named(name: &[u8]) -> Option<Self> {
        let is = |word: &&str| name.eq_ignore_ascii_case(word.as_bytes());
        let index = Self::NAMES.iter().position(is).unwrap_or(Self::OTHER);
        (!["", "identity", "none", "utf-8", "binary"].iter().any(is)).then_some(Self(index as u8))
    }
}

/// How often each limit was reached. Limits act alike on every sensor, so they change no alert
/// between a cluster and a single sensor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    limits: [u64; Limit::ALL.len()],
    undecoded_bodies: [u64; UnknownCoding::NAMES.len()],
    /// The bytes of SMB 3's encrypted messages.
    pub encrypted_smb: u64,
    /// Bodies that a handoff has cut short. Unlike a limit, that does depend on the cluster.
    pub decoders_not_moved: u64,
}

impl Counters {
    pub fn get(&self, limit: Limit) -> u64 {
        self.limits[limit as usize]
    }

    /// The bytes of bodies in each content coding that cannot be undone.
    pub fn undecoded_bodies(&self) -> impl Iterator<Item = (&'static str, u64)> {
        UnknownCoding::NAMES.into_iter().zip(self.undecoded_bodies)
    }

    pub(crate) fn count_undecoded(&mut self, coding: UnknownCoding, bytes: usize) {
        self.undecoded_bodies[usize::from(coding.0).min(UnknownCoding::OTHER)] += bytes as u64;
    }

    pub(crate) fn count(&mut self, limit: Limit) {
        self.limits[limit as usize] += 1;
    }
}
