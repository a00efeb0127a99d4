//! The rules on packets and raw streams, grouped so that a flow meets only those that apply to it.

mod group;

use hashbrown::{HashMap, HashSet};
use weir_flow::{Findings, StreamEvent};
use weir_matcher::Builder;
use weir_wire::{DecodeEvent, DecodeEvents, Direction, protocol};

use self::group::{Group, Selection};
use crate::Subject;
use crate::check::Check;
use crate::marks::Name;
use crate::prefilter;
use crate::prefilter::clue::{self, Choice};
use crate::signature::{Kind, Signature};

/// A rule that waits for a flowbit is found by that bit, unless it has a clue of this worth.
const WORTH_OF_A_FLOWBIT: i32 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Input {
    /// The chunks of an established connection, and those of its payloads that are in no stream.
    Stream,
    /// Its payloads.
    TcpPacket,
    /// All bytes of any other TCP packet. Few rules apply there, and hardly anything is in a stream.
    Unestablished,
    Udp,
    Other,
}

impl Input {
    fn typical_length(self) -> usize {
        if self == Self::Stream { 2560 } else { 768 }
    }

    /// For a subject's payload, and for its chunks.
    fn of_subject(subject: &Subject) -> (Self, Option<Self>) {
        match subject.protocol {
            protocol::TCP if subject.established => (Self::TcpPacket, Some(Self::Stream)),
            protocol::TCP => (Self::Unestablished, Some(Self::Unestablished)),
            protocol::UDP => (Self::Udp, None),
            _ => (Self::Other, None),
        }
    }

    fn of(signature: &Signature) -> impl Iterator<Item = Self> {
        let (scope, kind) = (&signature.scope, signature.kind);
        let tcp = |state| {
            scope.has_ip_protocol(protocol::TCP)
                && signature.established.is_none_or(|it| it == state)
        };
        let reads_packet = matches!(kind, Kind::Packet | Kind::PacketAndStream);
        let inputs = [
            (Self::Stream, tcp(true) && kind.reads_stream()),
            (Self::TcpPacket, tcp(true) && reads_packet),
            (Self::Unestablished, tcp(false) && (reads_packet || kind.reads_stream())),
            (Self::Udp, scope.has_ip_protocol(protocol::UDP)),
            (Self::Other, scope.has_other_than_tcp_and_udp()),
        ];
        inputs.into_iter().filter_map(|(input, wanted)| wanted.then_some(input))
    }
}

/// When a rule without a clue is a candidate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    EveryPacket,
    FirstPacket,
    Recognition,
    Payload,
    Chunk,
}

const OCCASIONS: usize = Occasion::Chunk as usize + 1;

impl Occasion {
    fn of(signature: &Signature) -> Self {
        let reads_payload = || signature.checks.iter().any(|check| check.payload_ops().is_some());
        match signature.kind {
            Kind::Addresses => Self::FirstPacket,
            Kind::Recognition => Self::Recognition,
            Kind::Stream | Kind::OnlyStream => Self::Chunk,
            _ if reads_payload() || signature.payload_bounds().0 > 0 => Self::Payload,
            _ => Self::EveryPacket,
        }
    }
}

/// What one class of subjects must go through. Every packet reads one, so it is kept small.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    /// Each with the index of its group.
    for_payload: Option<(u32, Selection)>,
    for_chunks: Option<(u32, Selection)>,
    /// The rules that have no clue, by occasion.
    starts: [u32; OCCASIONS + 1],
    unfiltered: Box<[u32]>,
}

impl Route {
    fn on(&self, occasion: Occasion) -> &[u32] {
        let [start, end] = [0, 1].map(|next| self.starts[occasion as usize + next] as usize);
        &self.unfiltered[start..end]
    }

    pub fn has_rules_on_every_packet(&self) -> bool {
        !self.on(Occasion::EveryPacket).is_empty()
    }
}

/// What is left for one class of addresses and one direction, whatever the ports and protocol.
pub struct Shortlist {
    unfiltered: Vec<u32>,
    groups: HashMap<Input, (u32, group::Shortlist)>,
}

pub struct PacketRules {
    groups: Vec<(Input, Direction, Group)>,
    /// Rules with no clue.
    unfiltered: Vec<u32>,
    by_flowbit: HashMap<Name, Vec<u32>>,
    /// Those for which some rule waits that needs no bytes.
    restless_bits: HashSet<Name>,
    by_decode_event: Vec<(DecodeEvent, u32)>,
    by_stream_event: Vec<(StreamEvent, u32)>,
}

fn clue_of(signature: &Signature) -> Option<Choice<'_>> {
    let sizes =
        if signature.kind == Kind::Packet { signature.payload_bounds() } else { (0, u64::MAX) };
    let ops = signature.checks.iter().find_map(Check::payload_ops).unwrap_or_default();
    clue::choose(ops, sizes, Input::Stream.typical_length())
        .filter(|_| sizes.1 > 0 && !signature.reads_whole_stream())
}

impl PacketRules {
    pub fn new(signatures: &[Signature], builder: &Builder) -> Result<Self, weir_matcher::Error> {
        let mut rules = Self {
            groups: Vec::new(),
            unfiltered: Vec::new(),
            by_flowbit: HashMap::new(),
            restless_bits: HashSet::new(),
            by_decode_event: Vec::new(),
            by_stream_event: Vec::new(),
        };
        let mut clues: HashMap<_, Vec<(Choice, u32)>> = HashMap::new();
        for (signature, index) in
            signatures.iter().zip(0..).filter(|(signature, _)| signature.kind != Kind::Transaction)
        {
            if let Some(event) = signature.stream_event() {
                rules.by_stream_event.push((event, index));
                continue;
            }
            if let Some(event) = signature.decode_event() {
                rules.by_decode_event.push((event, index));
                continue;
            }
            match (signature.state().and_then(|state| state.required_bit()), clue_of(signature)) {
                (Some(bit), choice)
                    if choice.is_none_or(|choice| choice.worth < WORTH_OF_A_FLOWBIT) =>
                {
                    rules.by_flowbit.entry(bit).or_default().push(index);
                    if !matches!(Occasion::of(signature), Occasion::Payload | Occasion::Chunk) {
                        rules.restless_bits.insert(bit);
                    }
                }
                (_, None) => rules.unfiltered.push(index),
                (_, Some(choice)) => {
                    let ways = Direction::BOTH.into_iter();
                    for way in ways.filter(|&way| signature.scope.has_direction(way)) {
                        for input in Input::of(signature) {
                            clues.entry((input, way)).or_default().push((choice, index));
                        }
                    }
                }
            }
        }
        for ((input, direction), clues) in clues {
            let group = Group::new(clues, input.typical_length(), signatures, builder)?;
            rules.groups.push((input, direction, group));
        }
        Ok(rules)
    }

    pub fn shortlist(&self, signatures: &[Signature], subject: &Subject) -> Shortlist {
        let groups = (0..).zip(&self.groups).filter(|(_, it)| it.1 == subject.heading());
        let unfiltered = self.unfiltered.iter().copied();
        Shortlist {
            unfiltered: unfiltered
                .filter(|&rule| signatures[rule as usize].scope.has_addresses(subject))
                .collect(),
            groups: groups
                .map(|(index, (input, _, group))| (*input, (index, group.shortlist(subject))))
                .collect(),
        }
    }

    pub fn route(
        &self,
        signatures: &[Signature],
        shortlist: &Shortlist,
        subject: &Subject,
    ) -> Route {
        let select = |input: Input| {
            let (index, shortlist) = shortlist.groups.get(&input)?;
            Some((*index, self.groups[*index as usize].2.select(shortlist, subject)?))
        };
        let mut parts: [Vec<u32>; OCCASIONS] = Default::default();
        for &index in &shortlist.unfiltered {
            let signature = &signatures[index as usize];
            if signature.established != Some(!subject.established) && signature.scope.holds(subject)
            {
                parts[Occasion::of(signature) as usize].push(index);
            }
        }
        let (payload, chunks) = Input::of_subject(subject);
        let before = |part| parts[..part].iter().map(|rules| rules.len() as u32).sum();
        Route {
            for_payload: select(payload),
            for_chunks: chunks.and_then(select),
            starts: std::array::from_fn(before),
            unfiltered: parts.concat().into(),
        }
    }

    /// Appends at least every rule that matches `subject`, but for those that wait for a flowbit
    /// or a stream event.
    #[inline(always)]
    pub fn scan(
        &self,
        route: &Route,
        subject: &Subject,
        scratch: &mut prefilter::Scratch,
        rules: &mut Vec<u32>,
    ) {
        let mut scan = |(group, selection): &(u32, Selection), bytes: &[u8]| {
            self.groups[*group as usize].2.scan(selection, bytes, scratch, rules);
        };
        let (payload, chunks) = (subject.payload, subject.due_chunks());
        let stands_alone = !payload.is_empty() && !subject.payload_in_stream;
        if let Some(selection) = route.for_payload.as_ref().filter(|_| !payload.is_empty()) {
            scan(selection, payload);
        }
        if let Some(selection) = &route.for_chunks {
            chunks.iter().for_each(|chunk| scan(selection, chunk));
            if stands_alone && subject.established {
                scan(selection, payload);
            }
        }
        if route.unfiltered.is_empty() {
            return;
        }
        let mut add = |occasion, is_due: bool| {
            if is_due && !route.on(occasion).is_empty() {
                rules.extend_from_slice(route.on(occasion));
            }
        };
        add(Occasion::EveryPacket, true);
        add(Occasion::FirstPacket, subject.first_in_direction);
        add(Occasion::Recognition, subject.protocol_detected);
        add(Occasion::Payload, !payload.is_empty() || !chunks.is_empty());
        add(Occasion::Chunk, stands_alone || !chunks.is_empty());
    }

    pub fn waiting_for<'a>(&'a self, bits: &'a [Name]) -> impl Iterator<Item = u32> {
        bits.iter().filter_map(|bit| self.by_flowbit.get(bit)).flatten().copied()
    }

    /// Whether a rule that waits for one of `bits` can match a subject without bytes.
    pub fn is_restless(&self, bits: &[Name]) -> bool {
        bits.iter().any(|bit| self.restless_bits.contains(bit))
    }

    pub fn raised_by(&self, findings: Findings) -> impl Iterator<Item = u32> {
        let rules = self.by_stream_event.iter();
        rules.filter(move |(event, _)| findings.has(*event)).map(|&(_, rule)| rule)
    }

    pub fn by_decode_events(&self, events: DecodeEvents) -> impl Iterator<Item = u32> {
        let rules = self.by_decode_event.iter();
        rules.filter(move |(event, _)| events.has(*event)).map(|&(_, rule)| rule)
    }

    pub fn memory(&self) -> usize {
        self.groups.iter().map(|(.., group)| group.memory()).sum()
    }
}
