//! The events of link headers and tags, and of IP headers that cannot be read at all.

use super::misfit;
use crate::decode::DecodeEvent::*;
use crate::decode::ip::{V4_HEADER, V6_HEADER};
use crate::decode::link::{self, Layer, MAX_TAGS, PPPOE_HEADER, ether_type::*};
use crate::decode::{Arp, Contents, DecodeEvent, DecodeEvents, Ip, Malformed, Vlans};
use crate::decode::{be16, be32, protocol};
use crate::frame::SNAP_LENGTH;
use crate::{Endpoints, Frame, LinkType};

impl Frame<'_> {
    /// The events of all that comes before its IP packet, or keeps it from having one.
    pub fn examine(&self) -> DecodeEvents {
        let contents = self.contents();
        let mut events = contents.examine();
        events.add_if(self.missing() > 0 && self.data.len() >= SNAP_LENGTH, CaptureTruncated);
        let is_short = contents.layer == Err(Malformed::LinkTruncated);
        events.extend(match self.link {
            LinkType::ETHERNET if is_short => Some(EthernetTooSmall),
            LinkType::LINUX_COOKED if is_short => Some(CookedTooSmall),
            LinkType::LINUX_COOKED_2 if is_short => Some(Cooked2TooSmall),
            LinkType::CISCO_HDLC if is_short => Some(HdlcTooSmall),
            LinkType::NULL | LinkType::LOOP => loopback(self.data),
            _ if contents.layer == Err(Malformed::IpVersion) => Some(RawVersion),
            _ => None,
        });
        events
    }
}

fn loopback(data: &[u8]) -> Option<DecodeEvent> {
    let Some(header) = data.first_chunk::<4>() else { return Some(NullTooSmall) };
    let family = be32(header, 0);
    // IPv4, and IPv6 as each system numbers it.
    let is_ip = matches!(family.min(family.swap_bytes()), 2 | 10 | 23 | 24 | 26 | 28 | 30);
    (!is_ip).then_some(NullFamily)
}

impl Contents<'_> {
    pub(in crate::decode) fn examine(&self) -> DecodeEvents {
        let mut events = DecodeEvents::NONE;
        match self.layer {
            Ok(layer) => self.examine_tags(layer, &mut events),
            Err(why) => events.add_if(why == Malformed::TunnelTooDeep, TooManyLayers),
        }
        events
    }

    /// The addresses of an IPv6 packet that is undecodable only for its extension headers.
    pub fn endpoints(&self) -> Option<Endpoints> {
        self.packet().err().filter(|&why| why == Malformed::Ipv6ExtensionTruncated)?;
        let (_, bytes) = self.last_layer()?;
        let address = |at: usize| Some((*bytes.get(at..)?.first_chunk::<16>()?).into());
        let (src, dst) = (address(8)?, address(24)?);
        Some(Endpoints { protocol: bytes[6], src, dst, src_port: 0, dst_port: 0 })
    }

    fn examine_tags(&self, mut layer: Layer<'_>, events: &mut DecodeEvents) {
        let (mut below, mut vlans) = (ETHERNET, 0);
        for _ in 0..=MAX_TAGS {
            let (kind, bytes) = layer;
            let next = link::past_tag(layer, &mut Vlans::default());
            let is_short = next == Err(Malformed::LinkTruncated);
            vlans += usize::from(matches!(kind, VLAN | QINQ | QINQ_LEGACY));
            let fault = match kind {
                IPV4 | IPV6 => self.ip_header(layer),
                ARP => Arp::parse(bytes).err(),
                MPLS | MPLS_MULTICAST => mpls(bytes, is_short),
                PPP => ppp(bytes),
                PPPOE => bytes.get(PPPOE_HEADER..).map_or(Some(PppoeTooSmall), ppp),
                PPPOE_DISCOVERY => discovery(bytes),
                _ if vlans > 3 => Some(VlanTooMany),
                VLAN | QINQ | QINQ_LEGACY if is_short => Some(VlanTooSmall),
                ETHERNET if is_short => Some(EthernetTooSmall),
                VN_TAG if is_short => Some(VnTagTooSmall),
                BACKBONE_BRIDGE if is_short => Some(BackboneBridgeTooSmall),
                FABRIC_PATH if is_short => Some(FabricPathTooSmall),
                NSH if is_short => Some(NshTooSmall),
                _ if next == Ok(None) => {
                    events.add_if(matches!(below, VLAN | QINQ | QINQ_LEGACY), VlanUnknownType);
                    events.add_if(below == VN_TAG, VnTagUnknownType);
                    Some(EthernetUnknownType)
                }
                _ => None,
            };
            let (None, Ok(Some(next))) = (fault, next) else { return events.extend(fault) };
            (below, layer) = (kind, next);
        }
        events.add(TooManyLayers);
    }

    fn ip_header(&self, (kind, bytes): Layer<'_>) -> Option<DecodeEvent> {
        let (fault, parsed) = if kind == IPV4 {
            (
                misfit(bytes, protocol::IPV4, [Ipv4TooSmall, Ipv4Version]),
                Ip::parse_v4(bytes, self.cut),
            )
        } else {
            (
                misfit(bytes, protocol::IPV6, [Ipv6TooSmall, Ipv6Version]),
                Ip::parse_v6(bytes, self.cut),
            )
        };
        fault.or(Some(match parsed.err()? {
            Malformed::Ipv4HeaderLength => Ipv4HeaderLength,
            Malformed::Ipv4TotalLength => Ipv4TotalLength,
            Malformed::Ipv4Truncated => Ipv4Truncated,
            Malformed::Ipv6ExtensionTruncated => Ipv6ExtensionTruncated,
            _ => Ipv6Truncated,
        }))
    }
}

fn mpls(bytes: &[u8], is_short: bool) -> Option<DecodeEvent> {
    let Ok((label, rest)) = link::past_labels(bytes) else { return Some(MplsHeaderTooSmall) };
    match label {
        1 => Some(MplsRouterAlert),
        3 => Some(MplsImplicitNull),
        4..=14 => Some(MplsReservedLabel),
        _ if is_short => Some(MplsTooSmall),
        _ => (!matches!(rest.first()? >> 4, 0 | 4 | 6)).then_some(MplsUnknownPayload),
    }
}

fn ppp(bytes: &[u8]) -> Option<DecodeEvent> {
    let parsed = link::ppp_protocol(bytes).ok().filter(|_| bytes.len() >= 2);
    let Some((protocol, rest)) = parsed else { return Some(PppTooSmall) };
    match protocol {
        0x0021 => (rest.len() < V4_HEADER).then_some(PppIpv4TooSmall),
        0x0057 => (rest.len() < V6_HEADER).then_some(PppIpv6TooSmall),
        0x002f => (rest.len() < V4_HEADER).then_some(PppUncompressedTooSmall),
        // Compressed data, and the control and authentication that any link has.
        0x00fd | 0x8021 | 0x8057 | 0x80fd | 0xc021 | 0xc023 | 0xc025 | 0xc029 | 0xc223 => None,
        // Other networks, bridging, and their control protocols.
        0x0023..=0x0035 | 0x0201 | 0x0231 | 0x0233 | 0x0281 | 0x0283 | 0x8023..=0x8035 | 0x8281 => {
            Some(PppUnsupportedProtocol)
        }
        _ => Some(PppUnknownProtocol),
    }
}

/// RFC 2516.
fn discovery(bytes: &[u8]) -> Option<DecodeEvent> {
    match bytes.split_first_chunk::<PPPOE_HEADER>() {
        None => Some(PppoeTooSmall),
        Some((header @ [_, 0x07 | 0x09 | 0x19 | 0x65 | 0xa7, ..], tags)) => {
            (tags.len() < be16(header, 4).into()).then_some(PppoeTags)
        }
        Some(_) => Some(PppoeCode),
    }
}
