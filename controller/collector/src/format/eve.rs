//! One EVE record, with the fields and the order of Suricata.

use weir_eve::{Base64, Json, Printable, Timestamp, text};
use weir_proto::hit::Kind;
use weir_proto::{
    Endpoints, FlowCounts, FlowEnd, FlowState, FlowSummary, Hit, Origin, RuleMatch, TaggedPacket,
};
use weir_rules::Target;
use weir_wire::protocol::{SCTP, TCP, UDP};

use super::Format;
use crate::{Event, Signature};

/// An alert's own members, which its transaction cannot stand in for.
const OWN_MEMBERS: &str = "timestamp flow_id in_iface pcap_cnt event_type vlan src_ip src_port \
    dest_ip dest_port proto ip_v icmp_type icmp_code pkt_src community_id tx_id alert tunnel \
    app_proto direction flow payload payload_printable stream host";

pub fn write(format: &Format, event: &Event, out: &mut Vec<u8>) {
    if format.keeps_nul {
        Json::write(out, |json| members(json, format, event));
    } else {
        Json::write_without_nul(out, |json| members(json, format, event));
    }
    out.push(b'\n');
}

fn members(json: &mut Json, format: &Format, event: &Event) {
    let Event { hit, signature, .. } = event;
    let ends = hit.endpoints.unwrap_or_default();
    match (signature, &hit.kind) {
        (Some(signature), Some(Kind::Rule(found))) => {
            header(json, format, hit, "alert", Some(found.origin()));
            rule_match(json, format, hit, signature, found);
        }
        (Some(signature), kind) => {
            header(json, format, hit, "alert", None);
            json.object("alert", |json| alert(json, signature, &ends));
            if let Some(Kind::Flood(flood)) = kind {
                json.object("flood", |json| {
                    json.put("connections", flood.connections).put("seconds", flood.seconds);
                });
            }
        }
        (None, Some(Kind::Summary(summary))) => {
            header(json, format, hit, "flow", None);
            flow_summary(json, summary, &ends, event.alerted);
        }
        (None, kind) => {
            header(json, format, hit, "packet", Some(Origin::Wire));
            if let Some(Kind::Tagged(packet)) = kind {
                tagged_packet(json, packet);
            }
        }
    }
    json.put("host", format.host(event));
}

fn header(json: &mut Json, format: &Format, hit: &Hit, kind: &str, origin: Option<Origin>) {
    let ends = hit.endpoints.unwrap_or_default();
    let is_from_wire = origin == Some(Origin::Wire);
    json.put("timestamp", Timestamp(hit.stamp())).put("flow_id", non_zero(hit.flow_id));
    json.put("in_iface", format.interface.as_ref());
    json.put("pcap_cnt", non_zero(hit.packet).filter(|_| is_from_wire));
    json.put("event_type", kind).list("vlan", hit.vlans.iter().copied());
    if hit.endpoints.is_some() {
        json.endpoints(&convert(&ends)).put("ip_v", if ends.ipv6 { 6 } else { 4 });
    }
    icmp(json, &ends);
    json.put("pkt_src", origin.map(Origin::eve_name));
    if hit.flow_id != 0 {
        json.community_id(&convert(&ends), format.community_id_seed);
    }
}

fn non_zero(number: u64) -> Option<u64> {
    (number != 0).then_some(number)
}

fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn has_ports(ends: &Endpoints) -> bool {
    matches!(ends.protocol as u8, TCP | UDP | SCTP)
}

fn icmp(json: &mut Json, ends: &Endpoints) {
    if !ends.portless && text::is_icmp(ends.protocol) {
        json.put("icmp_type", ends.src_port).put("icmp_code", ends.dst_port);
    }
}

fn convert(ends: &Endpoints) -> weir_wire::Endpoints {
    weir_wire::Endpoints {
        protocol: ends.protocol as u8,
        src: ends.src(),
        dst: ends.dst(),
        src_port: ends.src_port as u16,
        dst_port: ends.dst_port as u16,
    }
}

fn rule_match(json: &mut Json, format: &Format, hit: &Hit, rule: &Signature, found: &RuleMatch) {
    let ends = hit.endpoints.unwrap_or_default();
    json.put("tx_id", found.tx_id).object("alert", |json| {
        alert(json, rule, &ends);
        json.object("context", |json| _ = json.members_of(&found.context, &|_| false));
        json.put("xff", found.forwarded_for.parse::<std::net::IpAddr>().ok());
    });
    if let Some(tunnel) = &found.tunnel {
        let outer = tunnel.endpoints.unwrap_or_default();
        json.object("tunnel", |json| {
            json.put("src_ip", outer.src()).put("src_port", outer.src_port);
            json.put("dest_ip", outer.dst()).put("dest_port", outer.dst_port);
            json.protocol(outer.protocol as u8).put("depth", tunnel.depth);
            json.put("pcap_cnt", non_zero(hit.packet)).put("pkt_src", Origin::Wire.eve_name());
        });
    }
    json.members_of(&found.transaction, &|name| OWN_MEMBERS.split(' ').any(|own| own == name));
    json.put("app_proto", non_empty(&found.app_proto));
    if let Some(counts) = &found.flow {
        json.put("direction", if found.to_client { "to_client" } else { "to_server" });
        json.object("flow", |json| {
            flow_counts(json, counts);
            flow_ends(json, &ends, found.to_client);
        });
    }
    if format.payload {
        payload(json, found);
    }
}

fn alert(json: &mut Json, signature: &Signature, ends: &Endpoints) {
    json.put("action", "allowed").put("gid", signature.id.gid);
    json.put("signature_id", signature.id.sid).put("rev", signature.rev);
    json.put("signature", &signature.message).put("category", &signature.category);
    json.put("severity", signature.severity);
    if let Some(target) = signature.target {
        let (src, dst) = ((ends.src(), ends.src_port), (ends.dst(), ends.dst_port));
        let sides = if target == Target::Source { [dst, src] } else { [src, dst] };
        for (name, (address, port)) in ["source", "target"].into_iter().zip(sides) {
            json.object(name, |json| {
                json.put("ip", address).put("port", has_ports(ends).then_some(port));
            });
        }
    }
    json.object("metadata", |json| {
        for (name, values) in &signature.metadata {
            json.list(name, values);
        }
    });
}

fn flow_counts(json: &mut Json, counts: &FlowCounts) {
    json.put("pkts_toserver", counts.packets_to_server);
    json.put("pkts_toclient", counts.packets_to_client);
    json.put("bytes_toserver", counts.bytes_to_server);
    json.put("bytes_toclient", counts.bytes_to_client);
    json.put("start", Timestamp(counts.start));
}

fn flow_ends(json: &mut Json, ends: &Endpoints, to_client: bool) {
    let (src, dst) = ((ends.src(), ends.src_port), (ends.dst(), ends.dst_port));
    let (client, server) = if to_client { (dst, src) } else { (src, dst) };
    json.put("src_ip", client.0).put("dest_ip", server.0);
    if has_ports(ends) {
        json.put("src_port", client.1).put("dest_port", server.1);
    }
}

fn payload(json: &mut Json, found: &RuleMatch) {
    json.put("payload", Base64(&found.payload)).put("payload_printable", Printable(&found.payload));
    json.put("stream", u8::from(found.stream));
}

fn tagged_packet(json: &mut Json, packet: &TaggedPacket) {
    json.put("packet", Base64(&packet.frame));
    json.object("packet_info", |json| _ = json.put("linktype", packet.link_type));
}

fn flow_summary(json: &mut Json, summary: &FlowSummary, ends: &Endpoints, alerted: bool) {
    let counts = summary.counts.unwrap_or_default();
    let second = |nanos: u64| nanos / 1_000_000_000;
    let state = match summary.state() {
        FlowState::New => "new",
        FlowState::Established => "established",
        FlowState::Closed => "closed",
    };
    let reason = match summary.reason() {
        FlowEnd::Timeout => "timeout",
        FlowEnd::Shutdown => "shutdown",
        FlowEnd::Forced => "forced",
    };
    json.put("app_proto", non_empty(&summary.app_proto)).object("flow", |json| {
        flow_counts(json, &counts);
        json.put("end", Timestamp(summary.end));
        json.put("age", second(summary.end).saturating_sub(second(counts.start)));
        json.put("state", state).put("reason", reason).put("alerted", alerted);
    });
    if ends.protocol == u32::from(TCP) {
        let flags = [summary.tcp_flags_to_server as u8, summary.tcp_flags_to_client as u8];
        json.object("tcp", |json| _ = json.tcp_flags(flags));
    }
}
