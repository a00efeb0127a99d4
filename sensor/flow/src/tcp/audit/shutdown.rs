//! The events of a connection from its first FIN on.

use weir_wire::Tcp;

use super::{Audit, ServerState};
use crate::tcp::StreamEvent::{self, *};

impl Audit<'_> {
    pub(super) fn first_fin(&mut self) {
        if !self.is_stale()
            && !self.acks_wrongly(FinInvalidAck)
            && !self.raise_if(self.start < self.acked() || self.is_beyond_window(), FinOutOfWindow)
        {
            self.raise_if(self.has(Tcp::SYN), FinWithSyn);
        }
    }

    pub(super) fn shutdown(&mut self, state: ServerState) {
        let is_fin = self.has(Tcp::FIN);
        if self.has(Tcp::SYN) && !is_fin {
            // A SYN with another sequence number asks for a new connection.
            self.raise_if(self.has(Tcp::ACK) || self.repeats_syn(), SynDuringShutdown);
            return;
        }
        let is_fin_due = !self.tcp.sides.iter().all(|side| side.sent_fin);
        if is_fin && !is_fin_due || !self.has(Tcp::FIN | Tcp::ACK) || self.is_stale() {
            return;
        }
        let (wrong_seq, invalid_ack) = events_in(state, is_fin);
        let is_repeated = self.is_retransmission();
        let is_old = is_repeated && !is_fin && self.end <= self.acked();
        if self.raise_if(is_old && state == ServerState::CloseWait, CloseWaitBeforeLastAck) {
            return;
        }
        if !self.raise_if(!is_repeated && self.is_out_of_place(state, is_fin), wrong_seq) {
            self.acks_wrongly(invalid_ack);
        }
        // Suricata takes FINs that have crossed for TIME-WAIT.
        if state == ServerState::Closing {
            self.raise_if(self.findings.has(wrong_seq), ClosingWrongSeq);
            self.raise_if(self.findings.has(invalid_ack), ClosingInvalidAck);
        }
    }

    /// Raises its event too.
    fn is_retransmission(&mut self) -> bool {
        self.raise_if(self.end > self.start && self.end <= self.next(), Retransmission)
    }

    fn is_out_of_place(&self, state: ServerState, is_fin: bool) -> bool {
        let next = self.next();
        match state {
            ServerState::LastAck => self.is_from_client() && self.start > next + 1,
            ServerState::TimeWait | ServerState::Closing => {
                !(next - 1..=next).contains(&self.start)
            }
            _ if self.is_beyond_window() => true,
            ServerState::CloseWait => is_fin && self.start < self.acked().max(next - 1),
            _ => is_fin && self.start < next - 1,
        }
    }
}

/// For a segment that is out of place, and for one that acknowledges wrongly.
fn events_in(state: ServerState, is_fin: bool) -> (StreamEvent, StreamEvent) {
    match (state, is_fin) {
        (ServerState::CloseWait, true) => (CloseWaitFinOutOfWindow, CloseWaitInvalidAck),
        (ServerState::CloseWait, false) => (CloseWaitAckOutOfWindow, CloseWaitInvalidAck),
        (ServerState::FinWait1, true) => (FinWait1FinWrongSeq, FinWait1InvalidAck),
        (ServerState::FinWait1, false) => (FinWait1AckWrongSeq, FinWait1InvalidAck),
        (ServerState::FinWait2, true) => (FinWait2FinWrongSeq, FinWait2InvalidAck),
        (ServerState::FinWait2, false) => (FinWait2AckWrongSeq, FinWait2InvalidAck),
        (ServerState::LastAck, _) => (LastAckWrongSeq, LastAckInvalidAck),
        _ => (TimeWaitWrongSeq, TimeWaitInvalidAck),
    }
}
