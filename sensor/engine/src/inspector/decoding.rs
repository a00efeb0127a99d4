//! What the decoder has to tell: events for rules and logs, and ARP.

use std::net::IpAddr;

use weir_eve::{Json, Timestamp};
use weir_proto::hit::Kind;
use weir_proto::{Hit, Origin, RuleMatch};
use weir_wire::{Arp, DecodeEvent, DecodeEvents, Endpoints, Packet, Vlans};

use super::hits::{Moment, convert};
use super::logging::ANOMALY;
use super::{Inspector, Provenance};
use crate::bucket::State;

pub(super) const ARP: &str = "arp";

impl Inspector {
    /// The packet with its events. A fragment must not have been kept yet.
    #[inline(never)]
    pub(super) fn examined<'a>(
        &mut self,
        state: &State,
        packet: &Packet<'a>,
        provenance: &Provenance<'_>,
    ) -> Packet<'a> {
        let mut events = packet.examine(self.tunnels.open(packet).as_ref());
        if provenance.origin == Origin::Wire {
            events = events | provenance.placed.frame.examine();
        }
        if state.fragments.overlaps(packet, self.workspace.config.by_vlan) {
            use DecodeEvent::{Ipv4FragmentOverlap, Ipv6FragmentOverlap};
            events.add(if packet.ip.is_v6() { Ipv6FragmentOverlap } else { Ipv4FragmentOverlap });
        }
        if events != DecodeEvents::NONE {
            self.log_events(events, (Some(packet.endpoints()), packet.vlans), provenance);
        }
        Packet { events, ..*packet }
    }

    /// For a frame without an IP packet, which only rules on decode events can match.
    pub(super) fn inspect_undecoded(&mut self, provenance: &Provenance<'_>, hits: &mut Vec<Hit>) {
        let frame = &provenance.placed.frame;
        let contents = frame.contents();
        let (events, ends, vlans) = (frame.examine(), contents.endpoints(), contents.vlans());
        self.log_events(events, (ends, vlans), provenance);
        for id in self.rules.detector.match_undecoded(events, vlans) {
            let (gid, sid, rule_set) = (id.gid, id.sid, self.rules.tag);
            let kind = Kind::Rule(RuleMatch { gid, sid, rule_set, ..RuleMatch::default() });
            let hit = Moment::of(provenance).hit(0, Default::default(), vlans, kind);
            hits.push(Hit { endpoints: ends.map(convert), ..hit });
        }
    }

    fn log_events(
        &mut self,
        events: DecodeEvents,
        (ends, vlans): (Option<Endpoints>, Vlans),
        provenance: &Provenance<'_>,
    ) {
        if !self.logs.wants_decode_events {
            return;
        }
        for name in events.names() {
            self.log_packet(ANOMALY, vlans, provenance, |json| {
                if let Some(ends) = &ends {
                    json.endpoints(ends).put("ip_v", if ends.src.is_ipv6() { 6 } else { 4 });
                }
                json.object(ANOMALY, |json| {
                    json.put("type", "decode").put("event", format_args!("decoder.{name}"));
                });
            });
        }
    }

    pub(super) fn log_arp(&mut self, arp: Arp<'_>, vlans: Vlans, provenance: &Provenance<'_>) {
        if !self.logs.wants_arp {
            return;
        }
        let ((src_mac, src_ip), (dest_mac, dest_ip)) = (arp.sender(), arp.target());
        self.log_packet(ARP, vlans, provenance, |json| {
            json.object(ARP, |json| {
                json.put("hw_type", "ethernet").put("proto_type", "ipv4");
                json.put("opcode", arp.opcode());
                json.put("src_mac", &*mac(src_mac)).put("src_ip", IpAddr::V4(src_ip));
                json.put("dest_mac", &*mac(dest_mac)).put("dest_ip", IpAddr::V4(dest_ip));
            });
        });
    }

    /// A record that belongs to no flow.
    fn log_packet(
        &mut self,
        event_type: &'static str,
        vlans: Vlans,
        provenance: &Provenance<'_>,
        members: impl FnOnce(&mut Json),
    ) {
        if !self.rules.primary {
            return;
        }
        let moment = Moment::of(provenance);
        let record = |json: &mut Json| {
            json.put("timestamp", Timestamp(moment.shown().0));
            json.put("pcap_cnt", moment.number().filter(|_| provenance.origin == Origin::Wire));
            json.put("event_type", event_type).list("vlan", vlans.ids().iter().copied());
            members(json.put("pkt_src", provenance.origin.eve_name()));
        };
        self.logs.records.push(event_type, 0, |out| Json::write(out, record));
    }
}

fn mac(bytes: &[u8]) -> String {
    let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    pairs.join(":")
}
