//! One flow: who its client is, what it has sent, and when it expires.

use serde::{Deserialize, Serialize};
use weir_wire::{Direction, Endpoints, FlowKey, Packet, Tcp, Time, protocol};

use crate::early::Early;
use crate::tcp::{SYN_ACK, Segment, control};
use crate::timeouts::after;
use crate::{Connection, Counter, Timeouts, Workspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    New,
    Established,
    Closed,
}

/// A packet on its way into a flow.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub packet: &'a Packet<'a>,
    pub key: FlowKey,
    /// Which of the key's ends sent it.
    pub sender: usize,
    pub time: Time,
    /// What it adds to the flow's byte count.
    pub length: u32,
    /// Follow its TCP connection even without the handshake.
    pub midstream: bool,
}

/// What a packet is to its flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracked {
    pub direction: Direction,
    /// TCP: the handshake was over, or the client's data completes it. Otherwise: both ends
    /// have sent a packet.
    pub established: bool,
    /// Its payload will be inspected as part of the stream.
    pub in_stream: bool,
}

/// Pairs are indexed by [`Direction`]. Times are kept to the microsecond.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[repr(C)] // so that a search and a sweep read only the start
pub struct Flow<T> {
    pub(crate) key: FlowKey,
    pub(crate) deadline: Time,
    /// When the time-out last began afresh.
    pub(crate) renewed: Time,
    pub start: Time,
    pub last: Time,
    pub packets: [u64; 2],
    pub bytes: [u64; 2],
    /// Every TCP flag seen.
    pub flags: [u8; 2],
    /// Whether the key's end 1 is the client.
    pub(crate) swapped: bool,
    /// `None` for other protocols, and for TCP without a handshake.
    pub tcp: Option<Connection>,
    pub(crate) early: Option<Box<Early>>,
    /// What the layers above keep.
    pub attached: T,
}

impl<T: Default> Flow<T> {
    /// The flow that `arrival` begins, before [`Self::track`] has seen it.
    pub fn begun_by(arrival: &Arrival<'_>) -> Self {
        let is_answer = arrival.packet.tcp().is_some_and(|header| control(&header) == SYN_ACK);
        let swapped = (arrival.sender == 1) != (is_answer && arrival.midstream);
        Self::blank(arrival.key, swapped, to_the_microsecond(arrival.time))
    }

    pub(crate) fn blank(key: FlowKey, swapped: bool, start: Time) -> Self {
        Self {
            key,
            deadline: start,
            renewed: start,
            start,
            last: start,
            packets: [0; 2],
            bytes: [0; 2],
            flags: [0; 2],
            swapped,
            tcp: None,
            early: None,
            attached: T::default(),
        }
    }
}

impl<T> Flow<T> {
    pub fn key(&self) -> &FlowKey {
        &self.key
    }

    /// The flow has expired once the time is later than this.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// No later packet can move the deadline of an established flow before this, even by closing it.
    pub fn earliest_deadline(&self, timeouts: &Timeouts) -> Time {
        let (protocol, server_port) =
            (self.key.protocol, self.key.ports[usize::from(!self.swapped)]);
        let timeout = |state| timeouts.of(protocol, state, server_port);
        let closed = after(self.renewed, timeout(State::Closed));
        after(self.renewed, timeout(State::Established)).min(closed).min(self.deadline)
    }

    /// The same on every sensor, and never 0.
    pub fn id(&self) -> u64 {
        self.key.flow_id(self.start).max(1)
    }

    /// As a packet that goes in `direction` has them.
    #[inline(always)]
    pub fn endpoints(&self, direction: Direction) -> Endpoints {
        self.key.endpoints(direction.index() ^ usize::from(self.swapped))
    }

    /// The direction of what the key's end `sender` sends.
    #[inline]
    pub fn direction_of(&self, sender: usize) -> Direction {
        if (sender == 1) == self.swapped { Direction::ToServer } else { Direction::ToClient }
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        match &self.tcp {
            Some(connection) => connection.state(),
            None if self.key.protocol != protocol::TCP && self.is_two_way() => State::Established,
            None => State::New,
        }
    }

    #[inline]
    pub fn is_two_way(&self) -> bool {
        self.packets.iter().all(|&packets| packets > 0)
    }

    /// Whether `arrival` belongs to a new connection that reuses this flow's ports.
    #[inline(always)]
    pub fn is_replaced_by(&self, arrival: &Arrival<'_>, workspace: &Workspace) -> bool {
        let Some(header) = arrival.packet.tcp().filter(|header| header.has(Tcp::SYN)) else {
            return false;
        };
        let replaces = match &self.tcp {
            Some(tcp) => tcp.is_replaced_by(&header, self.direction_of(arrival.sender)),
            None => {
                control(&header) == Tcp::SYN && !header.has(Tcp::FIN) && !self.awaits_syn(arrival)
            }
        };
        replaces && workspace.trusts(arrival.packet)
    }

    /// Counts the packet, follows its TCP connection and moves the deadline. A SYN that comes after
    /// its answer swaps client and server.
    #[inline(always)]
    pub fn track(&mut self, arrival: &Arrival<'_>, workspace: &mut Workspace) -> Tracked {
        if self.early.is_some() && self.awaits_syn(arrival) && workspace.trusts(arrival.packet) {
            self.reverse();
        }
        let (packet, direction) = (arrival.packet, self.direction_of(arrival.sender));
        let (side, before) = (direction.index(), self.state());

        self.packets[side] = self.packets[side].saturating_add(1);
        self.bytes[side] = self.bytes[side].saturating_add(arrival.length.into());

        let mut in_stream = false;
        if let Some(header) = packet.tcp() {
            self.flags[side] |= header.flags();
            in_stream = self.follow(&Segment { header, packet, direction }, arrival, workspace);
        }
        let state = self.state();
        let written = !packet.payload.is_empty() || state != before;
        self.renew(arrival.time, state, written, &workspace.config.timeouts);
        let established = match &self.tcp {
            Some(_) if before != State::New => true,
            Some(tcp) => {
                tcp.handshake_done()
                    && direction == Direction::ToServer
                    && !packet.payload.is_empty()
            }
            None => state != State::New,
        };
        Tracked { direction, established, in_stream }
    }

    #[inline(always)]
    fn follow(
        &mut self,
        segment: &Segment<'_>,
        arrival: &Arrival<'_>,
        workspace: &mut Workspace,
    ) -> bool {
        workspace.counters.count(Counter::TcpPackets);
        if !workspace.trusts(segment.packet) {
            workspace.counters.count(Counter::BadChecksum);
            return false;
        }
        // Even `None` would take a long copy.
        if self.tcp.is_none() && Connection::may_begin_with(segment, arrival.midstream) {
            self.tcp = Connection::begun_by(segment, arrival.midstream);
        }
        let in_stream = match &mut self.tcp {
            Some(tcp) => tcp.track(segment, workspace),
            None => false,
        };
        if self.early.is_some() && self.is_two_way() {
            self.catch_up(segment.direction, workspace);
        } else if !self.tcp.as_ref().is_some_and(Connection::handshake_done) {
            self.keep_if_early(segment, arrival.time);
        }
        // Fast Open sends data before the other end can have spoken.
        if !segment.packet.payload.is_empty() && !segment.header.has(Tcp::SYN) {
            let is_followed = self.tcp.as_ref().is_some_and(Connection::is_answered);
            workspace.counters.count(Counter::TcpDataPackets);
            workspace
                .counters
                .add(Counter::NoHandshake, !is_followed && !workspace.config.midstream);
            workspace.counters.add(Counter::OneWay, !self.is_two_way());
        }
        in_stream
    }

    #[inline(always)]
    fn renew(&mut self, time: Time, state: State, written: bool, timeouts: &Timeouts) {
        self.last = self.last.max(to_the_microsecond(time));
        if timeouts.flows_expire_by.is_renewed(written) {
            self.renewed = self.last;
        }
        let server_port = self.key.ports[usize::from(!self.swapped)];
        let timeout = timeouts.of(self.key.protocol, state, server_port);
        // A flush is stamped with the deadline, so that must not lie in the past.
        self.deadline = after(self.renewed, timeout).max(after(time, std::time::Duration::ZERO));
    }

    /// A copy with something else attached.
    pub fn copy_with<U>(&self, attached: U) -> Flow<U> {
        let Self { key, deadline, renewed, start, last, packets, bytes, flags, swapped, .. } =
            *self;
        let (tcp, early) = (self.tcp.clone(), self.early.clone());
        Flow {
            key,
            deadline,
            renewed,
            start,
            last,
            packets,
            bytes,
            flags,
            swapped,
            tcp,
            early,
            attached,
        }
    }

    /// The bytes of segments and streams that it holds.
    #[inline(always)]
    pub fn heap_size(&self) -> usize {
        self.tcp.as_ref().map_or(0, Connection::heap_size)
            + self.early.as_deref().map_or(0, Early::heap_size)
    }

    /// Swaps client and server, once the data has shown that they were mistaken.
    pub fn reverse(&mut self) {
        self.swapped = !self.swapped;
        self.packets.reverse();
        self.bytes.reverse();
        self.flags.reverse();
        if let Some(connection) = &mut self.tcp {
            connection.reverse();
        }
    }
}

#[inline]
fn to_the_microsecond(time: Time) -> Time {
    Time(time.0 - time.0 % 1000)
}
