//! A tunnel's packet: first what it carries, then the packet itself.

use weir_flow::{Arrival, Flow};
use weir_proto::{Hit, Origin};
use weir_wire::{Carried, Contents, FlowKey, Malformed, Packet, Tunnel, Tunnels};

use super::{ETHERNET_HEADER, Inspector, MAX_REASSEMBLIES, Provenance, TablesChanged, key_of};
use crate::bucket::State;
use crate::report::Tally;
use crate::session::Outer;
use crate::unread::Kind;

impl Inspector {
    #[inline(never)]
    pub(super) fn open_tunnel(
        &mut self,
        state: &mut State,
        carrier: &Packet<'_>,
        carried: &Carried<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        // A payload is inspected as the inner packet, if it is one.
        let emptied = &Packet { payload: &[], ..*carrier };
        if carried.fragment.is_some() {
            self.join_pieces(state, carrier, carried, provenance, hits);
            self.inspect_alone(emptied, provenance, hits);
            return true;
        }
        let carried = &self.as_handed_over(state, carrier, carried);
        let inner = carried.contents.packet();
        let changed = self.enter(state, (carrier, carried), &inner, provenance, hits);
        let packet = if inner.is_ok() { emptied } else { carrier };
        // What is not IP leaves the tunnel's packet to be placed by its own ends.
        let is_placed_by_ends = inner.is_err_and(Malformed::is_other_protocol);
        if !carried.is_transparent || is_placed_by_ends && !carried.tunnel.is_mirror() {
            return self.admit(state, packet, provenance, hits) || changed;
        }
        self.inspect_alone(packet, provenance, hits);
        let is_counted = self.logs.wants_flows && (inner.is_ok() || is_placed_by_ends);
        is_counted && self.count_carrier(state, carrier, provenance) || changed
    }

    /// A flow that was keyed by its tunnel's ends, as earlier releases did, goes on that way.
    fn as_handed_over<'a>(
        &self,
        state: &State,
        carrier: &Packet<'a>,
        carried: &Carried<'a>,
    ) -> Carried<'a> {
        let is_known = |carried: &Carried<'_>| {
            let inner = carried.contents.packet().map(|inner| Tunnels::by_ends().innermost(inner));
            let key = inner.ok().and_then(|inner| key_of(&inner, self.workspace.config.by_vlan));
            key.is_some_and(|(key, _)| state.flows.find(&key).is_some())
        };
        let former = state.has_flows_by_ends.then(|| Tunnels::by_ends().open(carrier));
        former.flatten().filter(is_known).unwrap_or(*carried)
    }

    fn join_pieces(
        &mut self,
        state: &mut State,
        carrier: &Packet<'_>,
        carried: &Carried<'_>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) {
        if provenance.reassemblies == MAX_REASSEMBLIES {
            return self.tallies.count(Tally::DatagramsNestedTooDeep);
        }
        if carrier.ip.missing() > 0 {
            return self.give_up_on(&carried.contents, Malformed::TunnelTruncated, provenance);
        }
        let (piece, time) = (carried.as_ip_fragment(carrier), provenance.placed.frame.time);
        let piece = carrier.reassembled(&piece).ok();
        let whole = piece.and_then(|piece| state.fragments.add(&piece, time, &mut self.workspace));
        let Some(whole) = whole.as_deref().and_then(|whole| Packet::from_ip(whole).ok()) else {
            return;
        };
        let contents = carried.contents.reassembled(whole.ip.payload());
        let carried = Carried { contents, fragment: None, ..*carried };
        let provenance = Provenance { reassemblies: provenance.reassemblies + 1, ..*provenance };
        self.enter(state, (carrier, &carried), &contents.packet(), &provenance, hits);
    }

    fn enter(
        &mut self,
        state: &mut State,
        (carrier, carried): (&Packet<'_>, &Carried<'_>),
        inner: &Result<Packet<'_>, Malformed>,
        provenance: &Provenance<'_>,
        hits: &mut Vec<Hit>,
    ) -> TablesChanged {
        let endpoints =
            provenance.outer.map_or_else(|| carrier.endpoints(), |outer| outer.endpoints);
        let outer = Outer { endpoints, depth: carrier.depth + 1 };
        let origin = origin_of(carried.tunnel, carrier);
        let provenance = Provenance { origin, outer: Some(&outer), ..*provenance };
        let link = if carried.tunnel == Tunnel::Erspan { ETHERNET_HEADER } else { 0 };
        let mut visit = |contents: &Contents<'_>, inner: &Result<Packet<'_>, _>| match inner {
            Ok(inner) => {
                self.tallies.count(Tally::Tunnelled);
                let length = (link + inner.ip.bytes().len() + inner.ip.missing()) as u32;
                self.packet(state, inner, &Provenance { length, ..provenance }, hits)
            }
            Err(why) => {
                self.give_up_on(contents, *why, &provenance);
                false
            }
        };
        let mut changed = visit(&carried.contents, inner);
        // An aggregate is placed by its first packet, so only that one's flow is sure to be here.
        let flow = |packet: &Packet<'_>| packet.ports().map(|_| FlowKey::of(packet, false).0);
        let is_here = |packet: &Packet<'_>| {
            flow(packet).is_some() && inner.is_ok_and(|first| flow(&first) == flow(packet))
        };
        for further in carried.contents.further() {
            let packet = further.packet();
            let packet =
                packet.and_then(|it| is_here(&it).then_some(it).ok_or(Malformed::WifiAggregate));
            changed |= visit(&further, &packet);
        }
        changed
    }

    /// A tunnel's packets are scattered with what they carry. So its flow has a record for each flow
    /// inside, which is the most that one bucket is sure to see. No rule knows of these.
    fn count_carrier(
        &mut self,
        state: &mut State,
        carrier: &Packet<'_>,
        provenance: &Provenance<'_>,
    ) -> TablesChanged {
        let Some((key, sender)) = self.carrier_key(carrier) else { return false };
        let (time, length) = (provenance.placed.frame.time, provenance.length);
        let arrival = Arrival { packet: carrier, key, sender, time, length, midstream: false };
        let mut flow = match state.flows.find(&key) {
            Some(position) => state.flows.remove(position),
            None => Flow::begun_by(&arrival),
        };
        flow.attached.note_skew(provenance.skew, flow.packets == [0; 2]);
        flow.attached.note_carrier(carrier.vlans, provenance.outer);
        flow.track(&arrival, &mut self.workspace);
        state.owned.charge(&mut flow);
        state.flows.store(flow, &self.workspace.config);
        true
    }

    fn carrier_key(&self, carrier: &Packet<'_>) -> Option<(FlowKey, usize)> {
        let (key, sender) = key_of(carrier, self.workspace.config.by_vlan)?;
        let inner = self.tunnels.innermost(*carrier);
        let is_piece = self.tunnels.open(&inner).is_some_and(|carried| carried.fragment.is_some());
        Some((key.carrying(&inner).filter(|_| !is_piece)?, sender))
    }

    /// For contents that are no IP packet.
    pub(super) fn give_up_on(
        &mut self,
        contents: &Contents<'_>,
        why: Malformed,
        provenance: &Provenance<'_>,
    ) {
        match contents.arp().filter(|_| why == Malformed::NotIp) {
            Some(arp) => {
                self.malformed[why as usize] += 1;
                self.log_arp(arp, contents.vlans(), provenance);
            }
            None => {
                let kind = Kind::of_contents(contents, why, provenance.placed.frame.link);
                self.give_up_decoding(why, kind, provenance.length);
            }
        }
    }
}

fn origin_of(tunnel: Tunnel, carrier: &Packet<'_>) -> Origin {
    match tunnel {
        Tunnel::Gre | Tunnel::Erspan => Origin::Gre,
        Tunnel::Vxlan => Origin::Vxlan,
        Tunnel::Geneve => Origin::Geneve,
        Tunnel::Teredo => Origin::Teredo,
        Tunnel::IpInIp if carrier.ip.is_v6() => Origin::Ipv6Tunnel,
        Tunnel::IpInIp => Origin::Ipv4Tunnel,
        Tunnel::Tzsp => Origin::Tzsp,
        Tunnel::HpErm => Origin::HpErm,
        Tunnel::Gtp => Origin::Gtp,
        Tunnel::Capwap => Origin::Capwap,
        Tunnel::L2tp => Origin::L2tp,
        Tunnel::Mpls => Origin::Mpls,
    }
}
