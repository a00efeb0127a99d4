//! Members that alerts and logs have in common.

use weir_wire::Endpoints;
use weir_wire::protocol::{SCTP, TCP, UDP};

use crate::{Hex, Json, text};

impl Json<'_> {
    /// From `src_ip` to `proto`. Where a transport header is missing, its ports are logged as 0.
    pub fn endpoints(&mut self, ends: &Endpoints) -> &mut Self {
        let has_ports = matches!(ends.protocol, TCP | UDP | SCTP);
        self.put("src_ip", ends.src).put("src_port", has_ports.then_some(ends.src_port));
        self.put("dest_ip", ends.dst).put("dest_port", has_ports.then_some(ends.dst_port));
        self.protocol(ends.protocol)
    }

    /// `community_id`, of the flow between `ends`.
    pub fn community_id(&mut self, ends: &Endpoints, seed: u16) -> &mut Self {
        self.put("community_id", &ends.community_id_bytes(seed))
    }

    /// `proto`, by name if it has one.
    pub fn protocol(&mut self, number: u8) -> &mut Self {
        match text::protocol_name(number.into()) {
            Some(name) => self.put("proto", name),
            None => self.put("proto", format_args!("{number}")),
        }
    }

    /// The members of a flow's `tcp`, from every flag that was seen in each direction.
    pub fn tcp_flags(&mut self, [to_server, to_client]: [u8; 2]) -> &mut Self {
        let all = to_server | to_client;
        self.put("tcp_flags", Hex(&[all]));
        self.put("tcp_flags_ts", Hex(&[to_server])).put("tcp_flags_tc", Hex(&[to_client]));
        let has = |bit: u8| all >> bit & 1 == 1;
        self.flag("fin", has(0)).flag("syn", has(1)).flag("rst", has(2)).flag("psh", has(3));
        self.flag("ack", has(4)).flag("urg", has(5)).flag("ecn", has(6)).flag("cwr", has(7))
    }
}
