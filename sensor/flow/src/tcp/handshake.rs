//! How connections begin: three-way, split, simultaneous, with Fast Open data, or unseen.

use weir_wire::{Direction, Tcp};

use super::{Connection, Phase, SYN_ACK, Segment, Side, control};
use crate::{State, Workspace};

impl Connection {
    fn new(phase: Phase, sides: [Side; 2], midstream: bool) -> Self {
        Self {
            phase,
            sides,
            streams: Default::default(),
            rival: None,
            stray: None,
            midstream,
            handshake_done: phase == Phase::Established,
            endless: false,
            client_left: false,
            urgent: [false; 2],
        }
    }

    /// The state after a client's SYN without data.
    pub(crate) fn attempted(isn: u32, scale: Option<u8>) -> Self {
        Self::new(Phase::SynSent, [Side::after_syn(isn, scale), Side::default()], false)
    }

    /// The arguments of [`Self::attempted`], if nothing more has happened.
    pub(crate) fn as_attempt(&self) -> Option<(u32, Option<u8>)> {
        let [client, server] = &self.sides;
        (self.phase == Phase::SynSent
            && self.rival.is_none()
            && client.next == 0
            && !server.sent_syn)
            .then(|| (client.isn(), client.scale))
    }

    /// The connection that `segment` begins, before the segment itself is tracked.
    pub(crate) fn begun_by(segment: &Segment<'_>, midstream: bool) -> Option<Self> {
        let header = &segment.header;
        let (phase, sender) = match control(header) {
            Tcp::SYN if !header.has(Tcp::FIN) => {
                return Some(Self::attempted(header.seq(), header.window_scale()));
            }
            SYN_ACK if midstream => {
                (Phase::SynAcked(segment.direction), Side::after_syn(header.seq(), None))
            }
            Tcp::ACK if midstream => (Phase::Established, Side::starting_at(header.seq())),
            _ => return None,
        };
        let mut sides = [sender, Side::starting_at(header.ack())];
        sides.rotate_left(segment.sender());
        Some(Self::new(phase, sides, true))
    }

    /// False for most segments for which [`Self::begun_by`] gives nothing.
    #[inline(always)]
    pub(crate) fn may_begin_with(segment: &Segment<'_>, midstream: bool) -> bool {
        midstream || segment.header.has(Tcp::SYN)
    }

    /// Whether `header` belongs to a new connection between the same ports.
    pub(crate) fn is_replaced_by(&self, header: &Tcp<'_>, direction: Direction) -> bool {
        let is_new = header.seq() != self.sides[direction.index()].isn();
        match control(header) {
            Tcp::SYN => is_new && self.state() == State::Closed,
            // A stray SYN must not end a live connection, but one that the server answers does.
            SYN_ACK => {
                let syn = (direction.reversed(), header.ack().wrapping_sub(1));
                let overtook_syn = is_new && self.state() == State::Closed;
                self.handshake_done && (self.rival == Some(syn) || overtook_syn)
            }
            _ => false,
        }
    }

    /// Handles a SYN or SYN-ACK, and returns whether its payload became part of the stream.
    pub(super) fn synchronise(&mut self, segment: &Segment<'_>, workspace: &mut Workspace) -> bool {
        let header = &segment.header;
        let is_answer = header.has(Tcp::ACK);
        let is_opening = self.phase < Phase::Established;
        if is_answer && !(is_opening && self.peer_syn_is_acked(segment)) {
            return false;
        }
        let side = &mut self.sides[segment.sender()];
        if is_opening && !side.sent_syn && !self.midstream {
            *side = Side::after_syn(header.seq(), header.window_scale());
        }
        if side.isn() != header.seq() {
            self.rival = Some((segment.direction, header.seq()));
            return false;
        }
        if !is_opening {
            return false;
        }
        side.next = side.next.max(segment.len() as u64);
        if is_answer {
            self.answer(segment);
        }
        // Only Fast Open makes a server take the data of a SYN.
        (is_answer || header.has_fast_open()) && self.store(0, segment, workspace)
    }

    fn answer(&mut self, segment: &Segment<'_>) {
        let peer = &mut self.sides[segment.peer()];
        peer.acked = peer.acked.max(peer.offset(segment.header.ack()).max(0) as u64);
        // A SYN's window is never scaled.
        peer.limit = peer.acked + u64::from(segment.header.window());
        self.rival.take_if(|(direction, _)| *direction != segment.direction);
        if self.phase == Phase::SynAcked(segment.direction.reversed()) {
            self.establish();
        } else {
            self.phase = Phase::SynAcked(segment.direction);
        }
    }

    /// Whether the segment acknowledges the peer's SYN, or else its rival, which then replaces it.
    fn peer_syn_is_acked(&mut self, segment: &Segment<'_>) -> bool {
        let (peer, ack) = (&mut self.sides[segment.peer()], segment.header.ack());
        let rival = (segment.direction.reversed(), ack.wrapping_sub(1));
        if self.rival.take_if(|known| *known == rival).is_some() {
            *peer = Side::after_syn(rival.1, peer.scale);
            self.streams[segment.peer()] = Default::default();
        }
        self.midstream || peer.syn_is_acked_by(ack)
    }

    /// Handles a segment without SYN during the handshake, and returns whether it may transfer data.
    pub(super) fn complete_handshake(
        &mut self,
        segment: &Segment<'_>,
        workspace: &Workspace,
    ) -> bool {
        let header = &segment.header;
        if !header.has(Tcp::ACK) {
            return false;
        }
        if self.phase == Phase::SynSent {
            // The SYN-ACK was lost, or the tap sees only one direction.
            let side = &self.sides[segment.sender()];
            let follows_syn = side.sent_syn && side.offset(header.seq()) == side.next as i64;
            if !(workspace.config.midstream && follows_syn) {
                return false;
            }
            self.midstream = true;
            self.sides[segment.peer()] = Side::starting_at(header.ack());
        } else if !self.peer_syn_is_acked(segment) && !self.acks_unseen_data(segment) {
            return false;
        }
        self.establish();
        true
    }

    /// Whether the capture lost the last ACK and the server's first bytes, which this follows.
    fn acks_unseen_data(&self, segment: &Segment<'_>) -> bool {
        let (side, peer) = (&self.sides[segment.sender()], &self.sides[segment.peer()]);
        side.offset(segment.header.seq()) == side.next as i64
            && (0..=peer.limit as i64).contains(&peer.offset(segment.header.ack()))
    }

    fn establish(&mut self) {
        self.phase = Phase::Established;
        self.handshake_done = true;
        self.rival = None;
    }
}
