//! What the engine shows to the rules, and what it gets back.

use std::net::IpAddr;
use std::num::NonZeroU16;

use serde_json::{Map, Value};
use weir_app::{Event, Protocol};
use weir_rules::RuleId;
use weir_wire::{Direction, Packet, Time, protocol};

use crate::{Class, Findings};

/// One packet, or the flush of one direction of a flow.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// `None` at a flush.
    pub packet: Option<&'a Packet<'a>>,
    pub time: Time,
    pub src: IpAddr,
    pub dst: IpAddr,
    /// From [`Detector::classify`](crate::Detector::classify), of the flow's client and server.
    pub class: Class,
    /// Of TCP, UDP and SCTP.
    pub ports: Option<(u16, u16)>,
    pub protocol: u8,
    /// `None` if the packet belongs to no flow.
    pub direction: Option<Direction>,
    /// Rules of addresses alone fire on this packet only. Always true without a flow.
    pub first_in_direction: bool,
    pub established: bool,
    /// The packet was rebuilt from fragments.
    pub reassembled: bool,
    pub app: Option<Protocol>,
    /// Recognition has ended in this direction, or the protocol has changed, since the last subject.
    pub protocol_detected: bool,
    /// What the application layer has to say about this packet.
    pub event: Option<Event>,
    /// Empty at a flush, and once the flow is encrypted.
    pub payload: &'a [u8],
    /// The payload went into the stream, so stream rules will see it there.
    pub payload_in_stream: bool,
    /// Acknowledged bytes that are not yet released: a slice for each run between gaps.
    pub stream: &'a [&'a [u8]],
    /// Stream rules inspect `stream` now. Rules on transactions read it at each of their visits.
    pub stream_due: bool,
    /// How far the client's and the server's sequence numbers have advanced.
    pub stream_sizes: Option<[u64; 2]>,
    /// In seconds.
    pub flow_age: u32,
}

impl<'a> Subject<'a> {
    /// A side that has used fewer sequence numbers is silent.
    pub(crate) const SILENCE: u64 = 16;

    /// By direction. Many rules with poor clues are about a peer that speaks first.
    #[inline(always)]
    pub(crate) fn silent(&self) -> [bool; 2] {
        let [client, server] = self.stream_sizes.unwrap_or([u64::MAX; 2]);
        [client < Self::SILENCE, server < Self::SILENCE]
    }

    #[inline(always)]
    pub(crate) fn phase(&self) -> Phase {
        Phase::new(self.established, self.app, self.silent())
    }

    /// A packet without a flow counts as a client's.
    pub(crate) fn heading(&self) -> Direction {
        self.direction.unwrap_or(Direction::ToServer)
    }

    /// What the payload keywords of a rule on transactions see.
    pub(crate) fn raw(&self) -> &[&'a [u8]] {
        if self.protocol == protocol::TCP {
            self.stream
        } else {
            std::slice::from_ref(&self.payload)
        }
    }

    pub(crate) fn due_chunks(&self) -> &'a [&'a [u8]] {
        if self.stream_due { self.stream } else { &[] }
    }
}

/// All that a route depends on and that changes while a flow goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Phase(NonZeroU16);

impl Phase {
    const SILENCES: u16 = 0b1100;

    #[inline(always)]
    fn new(established: bool, app: Option<Protocol>, [client, server]: [bool; 2]) -> Self {
        let app = app.map_or(0, |app| app.index() as u16 + 1);
        let silences = u16::from(client) << 2 | u16::from(server) << 3;
        Self(NonZeroU16::MIN | u16::from(established) << 1 | silences | app << 4)
    }

    /// Whoever is silent.
    #[inline(always)]
    pub fn is(self, established: bool, app: Option<Protocol>) -> bool {
        Self(self.0 | Self::SILENCES) == Self::new(established, app, [true; 2])
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub id: RuleId,
    pub on: MatchedOn,
    /// Few rules have any.
    pub findings: Option<Box<Findings>>,
}

impl Match {
    /// False if it is a tagged packet, or if the collector must first look into a dataset.
    pub fn is_alert(&self) -> bool {
        self.on != MatchedOn::Tag && self.findings.iter().all(|found| found.steps.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MatchedOn {
    Packet,
    /// The index of the slice in [`Subject::stream`].
    Stream(usize),
    /// What [`Commit::visit`](crate::Commit::visit) was shown.
    Visit {
        id: u64,
        /// See [`weir_app::Transaction::describe`].
        members: String,
        forwarded_for: Option<IpAddr>,
    },
    /// The same, from [`Detector::commit`](crate::Detector::commit).
    Transaction {
        id: u64,
        /// The members that its EVE record gains.
        eve: Map<String, Value>,
    },
    /// The packet follows a match of a rule with `tag`.
    Tag,
    /// The bytes that a [ladder](crate::Detector::with_ladder) asked to see.
    Seen(Vec<u8>),
}
