//! The events of GRE, ERSPAN, and IP in IPv6.

use super::misfit;
use crate::decode::DecodeEvent::*;
use crate::decode::link::ether_type;
use crate::decode::tunnel::gre::{self, CHECKSUM, KEY, ROUTING, SEQUENCE, VERSION};
use crate::decode::{Carried, DecodeEvent, DecodeEvents, Packet, Tunnel, be16, protocol};

const STRICT_ROUTE: u16 = 0x0800;
const RECURSION: u16 = 0x0700;
const RESERVED: u16 = 0x0078;

pub fn examine(packet: &Packet<'_>, carried: &Carried<'_>) -> DecodeEvents {
    let (bytes, inside) = (packet.ip.payload(), packet.ip.protocol());
    let fault = match (carried.tunnel, inside) {
        (Tunnel::Gre | Tunnel::Erspan, protocol::GRE) => gre(bytes, packet),
        (Tunnel::Gre | Tunnel::Erspan, _) => gre(packet.payload, packet),
        _ if !packet.ip.is_v6() => None,
        (_, protocol::IPV4) => misfit(bytes, inside, [Ipv4InIpv6TooSmall, Ipv4InIpv6Version]),
        (_, protocol::IPV6) => misfit(bytes, inside, [Ipv6InIpv6TooSmall, Ipv6InIpv6Version]),
        _ => None,
    };
    // After a bad header, nothing can be said about what follows.
    let mut events = if fault.is_some() { DecodeEvents::NONE } else { carried.contents.examine() };
    events.extend(fault);
    events
}

fn gre(bytes: &[u8], carrier: &Packet<'_>) -> Option<DecodeEvent> {
    let Some(header) = bytes.first_chunk::<4>() else { return Some(GreTooSmall) };
    let (flags, kind) = (be16(header, 0), be16(header, 2));
    let (has, rest) = (|flag: u16| flags & flag != 0, bytes.get(gre::header_length(flags)..));
    let is_route_cut = |rest| has(ROUTING) && gre::past_source_route(rest).is_err();
    let faults: &[_] = match flags & VERSION {
        0 => &[
            (has(RECURSION), Gre0Recursion),
            (has(RESERVED), Gre0Flags),
            (rest.is_none(), Gre0Truncated),
            (rest.is_some_and(is_route_cut), Gre0SourceRoute),
        ],
        1 => &[
            (has(CHECKSUM), Gre1Checksum),
            (rest.is_some_and(is_route_cut), Gre1SourceRoute),
            (has(ROUTING), Gre1Routing),
            (has(STRICT_ROUTE), Gre1StrictRoute),
            (has(RECURSION), Gre1Recursion),
            (has(RESERVED), Gre1Flags),
            (kind != ether_type::PPP, Gre1Protocol),
            (!has(KEY), Gre1NoKey),
            (rest.is_none(), Gre1Truncated),
        ],
        _ => return Some(GreVersion),
    };
    if let Some(&(_, event)) = faults.iter().find(|(holds, _)| *holds) {
        return Some(event);
    }
    match kind {
        gre::ERSPAN_1_OR_2 if has(SEQUENCE) => erspan(rest?, (1, 8), carrier),
        gre::ERSPAN_3 => erspan(rest?, (2, 12), carrier),
        _ => None,
    }
}

fn erspan(bytes: &[u8], (version, length): (u8, usize), carrier: &Packet) -> Option<DecodeEvent> {
    if bytes.len() < length {
        return Some(ErspanTooSmall);
    }
    if bytes[0] >> 4 != version {
        return Some(ErspanVersion);
    }
    // The header names the frame's own VLAN, for which the carrier's three tags leave no room.
    let has_vlan = be16(bytes, 0) & 0x0fff != 0;
    (has_vlan && carrier.vlans.ids().len() == 3).then_some(ErspanTooManyVlans)
}
