//! Finds the events of a segment by comparing it with its connection.
//!
//! An audit only reads, and keeps nothing. So it can be left out while no rule asks for it.

mod opening;
mod shutdown;

use weir_wire::{Direction, Tcp};

use super::closing::ServerState;
use super::{Connection, Findings, Segment, Side, StreamEvent, side};
use crate::stream::StaysInline;
use crate::{Arrival, Config, Counter, Flow, Tracked, Workspace};

impl<T> Flow<T> {
    /// [`Self::track`], which also says what is odd about a TCP segment.
    #[inline(never)]
    pub fn track_and_audit(
        &mut self,
        arrival: &Arrival<'_>,
        workspace: &mut Workspace,
    ) -> (Tracked, Findings) {
        let (packet, direction) = (arrival.packet, self.direction_of(arrival.sender));
        let mut findings = self.audit(arrival, workspace);
        let progress = |workspace: &Workspace, tcp: &Option<Connection>| {
            let reassembled = tcp.as_ref().map_or(0, |tcp| tcp.streams[direction.index()].end());
            let count = |counter| workspace.counters.get(counter);
            (count(Counter::OverlapsDisagreeing), count(Counter::BadChecksum), reassembled)
        };
        let acked = [direction, direction.reversed()]
            .map(|direction| self.tcp.as_ref().map_or(0, |tcp| tcp.sides[direction.index()].acked));
        let before = progress(workspace, &self.tcp);
        let tracked = self.track(arrival, workspace);
        let after = progress(workspace, &self.tcp);
        if after.1 != before.1 {
            findings = Findings::default();
        }
        if let Some(tcp) = self.tcp.as_ref().filter(|_| packet.tcp().is_some()) {
            let (depth, peer) = (workspace.config.depth.0, direction.reversed().index());
            let reaches_depth = !tcp.endless && before.2 < depth && after.2 >= depth;
            // The one byte of a keep-alive is arbitrary.
            let is_keep_alive =
                packet.payload.len() == 1 && after.2 == before.2 && after.2 == acked[0];
            findings.raise_if(after.0 != before.0 && !is_keep_alive, StreamEvent::OverlapDisagrees);
            findings.raise_if(reaches_depth, StreamEvent::DepthReached);
            let (stream, now_acked) = (&tcp.streams[peer], tcp.sides[peer].acked);
            let acks_hole = stream.is_waiting() && now_acked > stream.end().max(acked[1]);
            findings.raise_if(acks_hole || stream.has_gap(now_acked), StreamEvent::Gap);
            let state = tcp.audited_state();
            findings.is_closing = ServerState::Established < state && state < ServerState::Closed;
        }
        (tracked, findings)
    }

    fn audit(&self, arrival: &Arrival<'_>, workspace: &Workspace) -> Findings {
        let (packet, direction) = (arrival.packet, self.direction_of(arrival.sender));
        let mut findings = Findings::default();
        let Some(header) = packet.tcp() else { return findings };
        findings.raise_if(!header.has(Tcp::ACK) && header.ack() != 0, StreamEvent::BrokenAck);
        let Some(tcp) = &self.tcp else {
            if !findings.raise_if(header.has(Tcp::RST), StreamEvent::ResetWithoutSession) {
                findings.raise_if(header.has(Tcp::FIN), StreamEvent::FinWithoutSession);
            }
            return findings;
        };
        let segment = Segment { header, packet, direction };
        let (side, peer) = (&tcp.sides[segment.sender()], &tcp.sides[segment.peer()]);
        let start = side.offset(header.seq());
        let mut audit = Audit {
            tcp,
            segment,
            side,
            peer,
            start,
            end: start + segment.len(),
            ack: peer.offset(header.ack()),
            earlier_packets: self.packets[direction.index()],
            config: &workspace.config,
            findings,
        };
        audit.run();
        audit.findings
    }
}

impl Connection {
    /// For Suricata, the ACK of the later FIN ends a connection even if the other FIN has none.
    fn audited_state(&self) -> ServerState {
        let later = &self.sides[usize::from(self.client_left)];
        let is_over = later.is_closed() && self.sides.iter().all(|side| side.sent_fin);
        if is_over { ServerState::Closed } else { self.server_state() }
    }
}

/// A segment that its connection has not tracked yet. Positions are offsets, as in [`Side`].
struct Audit<'a> {
    tcp: &'a Connection,
    segment: Segment<'a>,
    side: &'a Side,
    peer: &'a Side,
    start: i64,
    end: i64,
    ack: i64,
    /// In its direction.
    earlier_packets: u64,
    config: &'a Config,
    findings: Findings,
}

impl Audit<'_> {
    fn run(&mut self) {
        let mut state = self.tcp.audited_state();
        if self.side.sent_reset && self.tcp.is_answered() && !self.has(Tcp::RST | Tcp::SYN) {
            // Whatever it sends after a reset moves `next` on, so this holds only at first.
            self.raise_if(self.side.acked == self.side.next, StreamEvent::ResetInjected);
            if !self.peer.sent_reset && !self.side.sent_fin && !self.peer.sent_fin {
                state = ServerState::Established;
            }
        }
        let is_bare_fin = self.has(Tcp::FIN) && !self.has(Tcp::ACK);
        if self.raise_if(is_bare_fin, StreamEvent::FinInvalidAck) || self.needs_no_state(state) {
            return;
        }
        self.urgent_byte();
        match state {
            ServerState::Closed => {}
            _ if self.has(Tcp::RST) => self.reset(state),
            ServerState::SynSent => self.after_syn(),
            ServerState::SynReceived => self.after_syn_ack(),
            ServerState::Established => self.established(),
            _ => self.shutdown(state),
        }
    }

    /// Deals with keep-alives, window updates, and old ACKs and data, which are alike in every state.
    fn needs_no_state(&mut self, state: ServerState) -> bool {
        let is_open = (ServerState::Established..ServerState::Closed).contains(&state);
        if !self.has(Tcp::SYN | Tcp::FIN | Tcp::RST) {
            let acked = self.peer.acked as i64;
            let is_keep_alive =
                self.segment.len() <= 1 && self.start + 1 == self.next() && self.ack == acked;
            let is_outdated =
                is_open && self.end == self.start && self.has(Tcp::ACK) && self.ack < acked;
            let is_bad_update = is_open && self.shrinks_window_out_of_turn();
            if is_keep_alive
                || self.raise_if(is_bad_update, StreamEvent::BadWindowUpdate)
                || is_outdated
            {
                return true;
            }
        }
        let is_old = self.tcp.handshake_done && self.end > self.start && self.end <= self.acked();
        self.raise_if(is_old, StreamEvent::SpuriousRetransmission)
            && (self.raise_if(self.end <= 0, StreamEvent::SegmentBeforeBase) || self.is_forgotten())
    }

    fn urgent_byte(&mut self) {
        let stream = &self.tcp.streams[self.segment.sender()];
        let offset = self.segment.urgent_byte(self.start, self.config);
        let unread = offset.filter(|&offset| offset >= self.side.acked && stream.is_wanted());
        match unread.and_then(|offset| stream.refuses_urgent(offset)) {
            Some(StaysInline::Late) => self.findings.raise(StreamEvent::UrgentByteLate),
            Some(StaysInline::TooMany) => self.findings.raise(StreamEvent::TooManyUrgentBytes),
            None => {}
        }
    }

    fn shrinks_window_out_of_turn(&self) -> bool {
        self.start > self.next()
            && self.ack > self.peer.next as i64
            && self.peer_window() - self.window() > self.segment.len()
    }

    fn established(&mut self) {
        if self.has(Tcp::FIN) {
            self.first_fin();
        } else if self.has(Tcp::SYN) {
            self.late_syn();
        } else if self.has(Tcp::ACK)
            && !self.is_stale()
            && !self.acks_wrongly(StreamEvent::EstablishedInvalidAck)
            && !self.raise_if(self.is_before_last_ack(), StreamEvent::EstablishedBeforeLastAck)
        {
            self.raise_if(self.is_beyond_window(), StreamEvent::EstablishedOutOfWindow);
        }
    }

    fn reset(&mut self, state: ServerState) {
        let is_in_place = self.start == self.next();
        if state == ServerState::SynSent {
            let refuses = self.has(Tcp::ACK) && self.segment.header.ack() != 0;
            if self.raise_if(refuses && self.ack > self.peer.next as i64, StreamEvent::InvalidAck) {
                self.findings.raise(StreamEvent::ResetInvalidAck);
            }
        } else if !self.is_stale() && (is_in_place || self.has(Tcp::ACK)) {
            self.acks_wrongly(StreamEvent::ResetInvalidAck);
        }
    }

    fn has(&self, flags: u8) -> bool {
        self.segment.header.flags() & flags != 0
    }

    fn is_from_client(&self) -> bool {
        self.segment.direction == Direction::ToServer
    }

    fn next(&self) -> i64 {
        self.side.next as i64
    }

    fn acked(&self) -> i64 {
        self.side.acked as i64
    }

    /// Whether its stream is no longer reassembled. Suricata then looks no further at old data.
    fn is_forgotten(&self) -> bool {
        !self.tcp.streams[self.segment.sender()].is_wanted()
    }

    /// What the segment offers.
    fn window(&self) -> i64 {
        i64::from(self.segment.header.window()) << self.peer.scale.and(self.side.scale).unwrap_or(0)
    }

    /// What was last offered to the peer. A SYN's offer is not kept, so this one stands in for it.
    fn peer_window(&self) -> i64 {
        match self.peer.limit {
            Side::FIRST_LIMIT => self.window(),
            limit => limit as i64 - self.peer.acked as i64,
        }
    }

    /// Data is not old if its acknowledgement has only overtaken it.
    fn is_before_last_ack(&self) -> bool {
        let stream = &self.tcp.streams[self.segment.sender()];
        let is_followed = stream.is_wanted() && stream.end() < self.config.depth.0;
        self.end < self.acked() && !(is_followed && self.end > stream.end() as i64)
    }

    /// One byte may probe a window that is shut.
    fn is_beyond_window(&self) -> bool {
        let is_probe = self.segment.len() == 1 && self.start == self.next();
        self.end > self.side.limit as i64 && !is_probe && !self.tcp.midstream
    }

    fn raise_if(&mut self, holds: bool, event: StreamEvent) -> bool {
        self.findings.raise_if(holds, event)
    }

    /// Raises its event too.
    fn is_stale(&mut self) -> bool {
        // Suricata forgives one tick.
        let timestamp = side::timestamp(&self.segment.header);
        let is_stale =
            self.side.is_stale(timestamp) && self.side.is_stale(timestamp.wrapping_add(1));
        self.raise_if(is_stale, StreamEvent::InvalidTimestamp)
    }

    /// Whether it acknowledges what lies beyond the window, or a whole window back. If so, raises
    /// the general event and `event`.
    fn acks_wrongly(&mut self, event: StreamEvent) -> bool {
        let (acked, window) = (self.peer.acked as i64, self.peer_window());
        let is_ahead =
            self.ack > (acked + window).max(self.peer.next as i64) && !self.tcp.midstream;
        let is_wrong = self.has(Tcp::ACK) && (is_ahead || window > 0 && self.ack < acked - window);
        self.raise_if(is_wrong, StreamEvent::InvalidAck) && self.raise_if(true, event)
    }
}
