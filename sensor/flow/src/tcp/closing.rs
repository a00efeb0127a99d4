//! How far a connection has come, by the names of RFC 9293 as EVE uses them.

use super::{Connection, Phase};

impl Connection {
    /// As in Suricata, it is the server's state.
    pub fn state_name(&self) -> &'static str {
        let [client, server] = &self.sides;
        match (self.phase, client.sent_fin, server.sent_fin) {
            (Phase::SynSent, ..) => "syn_sent",
            (Phase::SynAcked(_), ..) => "syn_recv",
            (Phase::Closed, ..) => "closed",
            (_, false, false) => "established",
            (_, true, false) => "close_wait",
            (_, false, true) if server.is_closed() => "fin_wait2",
            (_, false, true) => "fin_wait1",
            (_, true, true) if self.client_left => "last_ack",
            (_, true, true) if server.is_closed() => "time_wait",
            (_, true, true) => "closing",
        }
    }
}
