//! The events of a handshake, and of SYNs that come after it.

use weir_wire::{Direction, Tcp};

use super::Audit;
use crate::tcp::{Phase, StreamEvent};

/// How many differing SYNs, and SYN-ACKs, may follow the first.
const MAX_SYNS: u64 = 10;
const MAX_SYN_ACKS: u64 = 5;

impl Audit<'_> {
    pub(super) fn after_syn(&mut self) {
        if self.has(Tcp::FIN) {
            return;
        }
        let is_split = self.tcp.sides[1].sent_syn;
        match (self.has(Tcp::SYN), self.has(Tcp::ACK), self.is_from_client()) {
            (true, true, true) if is_split => {
                self.raise_if(self.ack != 0, StreamEvent::SplitSynAckWrongAck);
                self.raise_if(
                    self.ack == 0 && !self.repeats_syn(),
                    StreamEvent::SplitSynAckWrongSeq,
                );
            }
            (true, true, true) => self.findings.raise(StreamEvent::SynAckInWrongDirection),
            (true, true, false) => {
                let is_right = self.peer.syn_is_acked_by(self.segment.header.ack());
                self.raise_if(!is_right && !self.acks_rival(), StreamEvent::SynAckWrongAck);
                let ignores_data = self.ack == 0 && self.tcp.streams[0].end() > 0;
                self.raise_if(ignores_data, StreamEvent::FastOpenDataIgnored);
            }
            (true, false, true) => {
                let is_flood = !self.repeats_syn() && self.earlier_packets > MAX_SYNS;
                self.raise_if(is_flood, StreamEvent::SynFlood);
            }
            (false, true, true) if self.config.midstream => {
                self.raise_if(self.start != self.next(), StreamEvent::OneSidedWrongSeq);
            }
            _ => {}
        }
    }

    pub(super) fn after_syn_ack(&mut self) {
        if self.has(Tcp::FIN) {
            return self.first_fin();
        }
        match (self.has(Tcp::SYN), self.has(Tcp::ACK), self.is_from_client()) {
            (true, true, true) => self.findings.raise(StreamEvent::SynAckToServer),
            (true, true, false) => {
                let has_other_ack = self.ack != self.peer.acked as i64;
                if !self.raise_if(has_other_ack, StreamEvent::SynAckResentWithOtherAck)
                    && !self.repeats_syn()
                    && self.raise_if(self.earlier_packets > MAX_SYN_ACKS, StreamEvent::SynAckFlood)
                {
                    self.findings.raise(StreamEvent::SynAckResentWithOtherSeq);
                }
            }
            (true, false, false) => self.findings.raise(StreamEvent::SynToClient),
            (true, false, true) => {
                self.raise_if(!self.repeats_syn(), StreamEvent::SynResentWithOtherSeq);
            }
            (false, true, _) if !self.is_stale() && !self.tcp.midstream => self.last_of_handshake(),
            _ => {}
        }
    }

    fn last_of_handshake(&mut self) {
        // The data of a SYN may be sent again.
        let is_in_place = (0..=self.next()).contains(&self.start);
        if self.is_from_client() {
            // The capture may have lost the ACK and the client's first data.
            let is_right = self.peer.syn_is_acked_by(self.segment.header.ack())
                && self.start >= 0
                && (is_in_place || !self.is_beyond_window());
            if !is_right && !self.acks_rival() {
                self.findings.raise(match is_in_place {
                    true => StreamEvent::RightSeqWrongAck,
                    false => StreamEvent::WrongSeqWrongAck,
                });
            }
        } else if self.tcp.phase == Phase::SynAcked(Direction::ToServer) {
            if !self.raise_if(!is_in_place, StreamEvent::SplitWrongSeq) {
                self.acks_wrongly(StreamEvent::SplitInvalidAck);
            }
        } else {
            let follows_loss = self.start >= 0 && (0..=self.peer.limit as i64).contains(&self.ack);
            self.raise_if(!follows_loss, StreamEvent::AckInWrongDirection);
        }
    }

    pub(super) fn late_syn(&mut self) {
        // Until the server says more, it may just have missed the client's ACK.
        let server_went_on = self.side.next > 0 || self.peer.acked > 0;
        self.findings.raise(match (self.has(Tcp::ACK), self.is_from_client()) {
            (true, true) => StreamEvent::EstablishedSynAckToServer,
            (true, false) if self.ack != self.peer.acked as i64 => {
                StreamEvent::EstablishedSynAckWithOtherAck
            }
            (true, false) if !self.repeats_syn() => StreamEvent::EstablishedSynAckWithOtherSeq,
            (true, false) if server_went_on => StreamEvent::EstablishedSynAckResent,
            (true, false) => return,
            (false, false) => StreamEvent::EstablishedSynToClient,
            // Suricata raises this one whatever the sequence number.
            (false, true) => StreamEvent::EstablishedSynWithOtherSeq,
        });
        let is_repeated = self.is_from_client() && !self.has(Tcp::ACK) && self.repeats_syn();
        self.raise_if(is_repeated, StreamEvent::EstablishedSynResent);
    }

    pub(super) fn repeats_syn(&self) -> bool {
        self.segment.header.seq() == self.side.isn()
    }

    fn acks_rival(&self) -> bool {
        let syn = self.segment.header.ack().wrapping_sub(1);
        self.tcp.rival == Some((self.segment.direction.reversed(), syn))
    }
}
