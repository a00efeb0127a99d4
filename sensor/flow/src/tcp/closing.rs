//! How far a connection has come, by the names of RFC 9293 as EVE uses them.

use super::{Connection, Phase};

/// As in Suricata, it is the server's state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(super) enum ServerState {
    SynSent,
    SynReceived,
    Established,
    CloseWait,
    FinWait1,
    FinWait2,
    LastAck,
    TimeWait,
    Closing,
    Closed,
}

impl Connection {
    pub(super) fn server_state(&self) -> ServerState {
        let [client, server] = &self.sides;
        match (self.phase, client.sent_fin, server.sent_fin) {
            (Phase::SynSent, ..) => ServerState::SynSent,
            (Phase::SynAcked(_), ..) => ServerState::SynReceived,
            (Phase::Closed, ..) => ServerState::Closed,
            (_, false, false) => ServerState::Established,
            (_, true, false) => ServerState::CloseWait,
            (_, false, true) if server.is_closed() => ServerState::FinWait2,
            (_, false, true) => ServerState::FinWait1,
            (_, true, true) if self.client_left => ServerState::LastAck,
            (_, true, true) if server.is_closed() => ServerState::TimeWait,
            (_, true, true) => ServerState::Closing,
        }
    }

    /// As in Suricata, it is the server's state.
    pub fn state_name(&self) -> &'static str {
        match self.server_state() {
            ServerState::SynSent => "syn_sent",
            ServerState::SynReceived => "syn_recv",
            ServerState::Established => "established",
            ServerState::CloseWait => "close_wait",
            ServerState::FinWait1 => "fin_wait1",
            ServerState::FinWait2 => "fin_wait2",
            ServerState::LastAck => "last_ack",
            ServerState::TimeWait => "time_wait",
            ServerState::Closing => "closing",
            ServerState::Closed => "closed",
        }
    }
}
