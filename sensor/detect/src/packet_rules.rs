//! The rules on packets and raw streams, grouped so that a flow meets only those that apply to it.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use weir_flow::{Findings, StreamEvent};
use weir_matcher::Builder;
use weir_rules::PortSet;
use weir_wire::{DecodeEvent, DecodeEvents, Direction, protocol};

use crate::Subject;
use crate::check::Check;
use crate::marks::Name;
use crate::prefilter::clue::{self, Choice, Clue};
use crate::prefilter::{self, Prefilter};
use crate::program::Block;
use crate::scope::{Protocols, Scope};
use crate::signature::{Kind, Signature};

/// A rule that waits for a flowbit is found by that bit, unless it has a clue of this worth.
const WORTH_OF_A_FLOWBIT: i32 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Input {
    /// TCP chunks, and payloads that are in no stream.
    Stream,
    TcpPacket,
    Udp,
    Other,
}

impl Input {
    fn typical_length(self) -> usize {
        match self {
            Self::Stream => 2560,
            Self::TcpPacket | Self::Udp | Self::Other => 768,
        }
    }

    fn applies_to(self, ip_protocol: u8) -> bool {
        match ip_protocol {
            protocol::TCP => matches!(self, Self::Stream | Self::TcpPacket),
            protocol::UDP => self == Self::Udp,
            _ => self == Self::Other,
        }
    }

    fn of(signature: &Signature) -> impl Iterator<Item = Self> {
        let (scope, kind) = (&signature.scope, signature.kind);
        let tcp = scope.has_ip_protocol(protocol::TCP);
        let inputs = [
            (Self::Stream, tcp && kind.reads_stream()),
            (Self::TcpPacket, tcp && matches!(kind, Kind::Packet | Kind::PacketAndStream)),
            (Self::Udp, scope.has_ip_protocol(protocol::UDP)),
            (Self::Other, scope.has_other_than_tcp_and_udp()),
        ];
        inputs.into_iter().filter_map(|(input, wanted)| wanted.then_some(input))
    }
}

/// The few flows that a costly clue concerns, so that the others need not pay for it.
type Niche = (Arc<PortSet>, Arc<PortSet>, Option<Protocols>);

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    input: Input,
    direction: Direction,
    /// Most TCP rules want an established connection, so other packets have small groups of their own.
    established: Option<bool>,
    niche: Option<Niche>,
}

struct Group {
    input: Input,
    direction: Direction,
    established: Option<bool>,
    scopes: Vec<Arc<Scope>>,
    prefilter: Prefilter,
}

/// The parts of a [`Route`]: groups to scan with, then rules that have no clue.
#[derive(Clone, Copy)]
enum Part {
    PacketGroups,
    StreamGroups,
    OnFirstPacket,
    OnEveryPacket,
    OnPayload,
    OnChunk,
}

const PARTS: usize = Part::OnChunk as usize + 1;

/// What one class of subjects must go through. Every packet reads one, so it is kept small.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    starts: [u32; PARTS + 1],
    items: Box<[u32]>,
}

impl Route {
    fn new(parts: [Vec<u32>; PARTS]) -> Self {
        let starts =
            std::array::from_fn(|part| parts[..part].iter().map(|items| items.len() as u32).sum());
        Self { starts, items: parts.concat().into() }
    }

    fn get(&self, part: Part) -> &[u32] {
        &self.items[self.starts[part as usize] as usize..self.starts[part as usize + 1] as usize]
    }
}

/// What is left for one class of addresses, whatever the ports and protocol.
pub struct Shortlist {
    unfiltered: Vec<u32>,
    groups: Vec<(u32, Vec<Arc<Scope>>)>,
}

pub struct PacketRules {
    groups: Vec<Group>,
    /// Rules with no clue.
    unfiltered: Vec<u32>,
    by_flowbit: HashMap<Name, Vec<u32>>,
    by_decode_event: Vec<(DecodeEvent, u32)>,
    by_stream_event: Vec<(StreamEvent, u32)>,
}

impl PacketRules {
    pub fn new(signatures: &[Signature], builder: &Builder) -> Result<Self, weir_matcher::Error> {
        let mut rules = Self {
            groups: Vec::new(),
            unfiltered: Vec::new(),
            by_flowbit: HashMap::new(),
            by_decode_event: Vec::new(),
            by_stream_event: Vec::new(),
        };
        let mut clues: HashMap<GroupKey, Vec<(Choice, u32)>> = HashMap::new();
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
            let sizes = if signature.kind == Kind::Packet {
                signature.payload_bounds()
            } else {
                (0, u64::MAX)
            };
            let ops = signature.checks.iter().find_map(Check::payload_ops).unwrap_or_default();
            let choice = clue::choose(ops, sizes, Input::Stream.typical_length())
                .filter(|_| sizes.1 > 0 && !signature.reads_whole_stream());
            match (signature.state().and_then(|state| state.required_bit()), choice) {
                (Some(bit), choice)
                    if choice.is_none_or(|choice| choice.worth < WORTH_OF_A_FLOWBIT) =>
                {
                    rules.by_flowbit.entry(bit).or_default().push(index);
                }
                (_, None) => rules.unfiltered.push(index),
                (_, Some(choice)) => {
                    for key in group_keys(signature, choice.clue) {
                        clues.entry(key).or_default().push((choice, index));
                    }
                }
            }
        }
        for (GroupKey { input, direction, established, .. }, clues) in clues {
            let mut seen = HashSet::new();
            let scopes = clues.iter().map(|&(_, rule)| &signatures[rule as usize].scope);
            let scopes = scopes.filter(|scope| seen.insert(Arc::as_ptr(scope))).cloned().collect();
            let prefilter = Prefilter::new(&clues, input.typical_length(), builder)?;
            rules.groups.push(Group { input, direction, established, scopes, prefilter });
        }
        Ok(rules)
    }

    pub fn shortlist(&self, signatures: &[Signature], subject: &Subject) -> Shortlist {
        let groups =
            self.groups.iter().zip(0..).filter(|(group, _)| group.direction == subject.heading());
        let scopes = |group: &Group| {
            group.scopes.iter().filter(|scope| scope.has_addresses(subject)).cloned().collect()
        };
        let unfiltered = self.unfiltered.iter().copied();
        Shortlist {
            unfiltered: unfiltered
                .filter(|&rule| signatures[rule as usize].scope.has_addresses(subject))
                .collect(),
            groups: groups.map(|(group, index)| (index, scopes(group))).collect(),
        }
    }

    pub fn route(
        &self,
        signatures: &[Signature],
        shortlist: &Shortlist,
        subject: &Subject,
    ) -> Route {
        let mut parts: [Vec<u32>; PARTS] = Default::default();
        for (index, scopes) in &shortlist.groups {
            let Group { input, established, .. } = self.groups[*index as usize];
            if input.applies_to(subject.protocol)
                && established != Some(!subject.established)
                && scopes.iter().any(|scope| scope.holds(subject))
            {
                let part =
                    if input == Input::Stream { Part::StreamGroups } else { Part::PacketGroups };
                parts[part as usize].push(*index);
            }
        }
        for &index in &shortlist.unfiltered {
            let signature = &signatures[index as usize];
            let reads_payload =
                || signature.checks.iter().any(|check| check.payload_ops().is_some());
            let part = match signature.kind {
                _ if !signature.scope.holds(subject) => continue,
                _ if signature.established == Some(!subject.established) => continue,
                Kind::Addresses => Part::OnFirstPacket,
                Kind::Stream | Kind::OnlyStream => Part::OnChunk,
                _ if reads_payload() || signature.payload_bounds().0 > 0 => Part::OnPayload,
                _ => Part::OnEveryPacket,
            };
            parts[part as usize].push(index);
        }
        Route::new(parts)
    }

    /// Appends at least every rule that matches `subject`, but for those that wait for a flowbit
    /// or a stream event.
    pub fn scan(
        &self,
        route: &Route,
        subject: &Subject,
        scratch: &mut prefilter::Scratch,
        rules: &mut Vec<u32>,
    ) {
        let mut scan = |groups: &[u32], bytes: &[u8], rules: &mut Vec<u32>| {
            for &group in groups {
                self.groups[group as usize].prefilter.scan(Block::whole(bytes), scratch, rules);
            }
        };
        let (payload, chunks) = (subject.payload, subject.due_chunks());
        let stands_alone = !payload.is_empty() && !subject.payload_in_stream;
        if !payload.is_empty() {
            scan(route.get(Part::PacketGroups), payload, rules);
        }
        for chunk in chunks.iter().chain(stands_alone.then_some(&payload)) {
            scan(route.get(Part::StreamGroups), chunk, rules);
        }
        let mut add = |part, is_due: bool| {
            if is_due && !route.get(part).is_empty() {
                rules.extend_from_slice(route.get(part));
            }
        };
        add(Part::OnEveryPacket, true);
        add(Part::OnFirstPacket, subject.first_in_direction);
        add(Part::OnPayload, !payload.is_empty() || !chunks.is_empty());
        add(Part::OnChunk, stands_alone || !chunks.is_empty());
    }

    pub fn waiting_for<'a>(&'a self, bits: &'a [Name]) -> impl Iterator<Item = u32> {
        bits.iter().filter_map(|bit| self.by_flowbit.get(bit)).flatten().copied()
    }

    pub fn raised_by(&self, findings: Findings) -> impl Iterator<Item = u32> {
        let rules = if findings.has_events() { &self.by_stream_event[..] } else { &[] };
        rules.iter().filter(move |(event, _)| findings.has(*event)).map(|&(_, rule)| rule)
    }

    #[inline]
    pub fn by_decode_events(&self, events: DecodeEvents) -> impl Iterator<Item = u32> {
        let rules = if events == DecodeEvents::NONE { &[] } else { &self.by_decode_event[..] };
        rules.iter().filter(move |(event, _)| events.has(*event)).map(|&(_, rule)| rule)
    }

    pub fn memory(&self) -> usize {
        self.groups
            .iter()
            .map(|group| size_of::<Group>() + 8 * group.scopes.len() + group.prefilter.memory())
            .sum()
    }
}

fn group_keys(signature: &Signature, clue: Clue) -> impl Iterator<Item = GroupKey> {
    let scope = &signature.scope;
    Input::of(signature).flat_map(move |input| {
        // A far search of TCP packets would scan the stream's bytes a second time.
        let is_costly = clue.is_short() || input == Input::TcpPacket && clue.is_far();
        let niche = (is_costly && scope.is_narrow())
            .then(|| (scope.source.ports.clone(), scope.destination.ports.clone(), scope.apps));
        let directions =
            Direction::BOTH.into_iter().filter(|&direction| scope.has_direction(direction));
        let states: &[_] = match (input.applies_to(protocol::TCP), signature.established) {
            (false, _) => &[None],
            (true, Some(true)) => &[Some(true)],
            (true, Some(false)) => &[Some(false)],
            (true, None) => &[Some(true), Some(false)],
        };
        let pairs =
            directions.flat_map(move |direction| states.iter().map(move |&it| (direction, it)));
        pairs.map(move |(direction, established)| GroupKey {
            input,
            direction,
            established,
            niche: niche.clone(),
        })
    })
}
