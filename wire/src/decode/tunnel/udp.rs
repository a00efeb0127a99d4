//! The headers of tunnels in UDP. Other traffic can use their ports, so each has to look right.

use super::super::link::{self, Layer, ether_type};
use super::super::{Arp, Fragment, Ip, Malformed, Vlans, be16, be32, ip, wifi};
use crate::LinkType;

/// RFC 7348.
pub fn vxlan(bytes: &[u8]) -> Option<Layer<'_>> {
    const HAS_NETWORK_ID: u8 = 0x08;
    let (header, frame) = bytes.split_first_chunk::<8>()?;
    (header[0] & HAS_NETWORK_ID != 0 && header[7] == 0 && frame.len() >= 14)
        .then_some((ether_type::ETHERNET, frame))
}

/// RFC 8926, version 0.
pub fn geneve(bytes: &[u8]) -> Option<Layer<'_>> {
    let (header, rest) = bytes.split_first_chunk::<8>()?;
    let kind = be16(header, 2);
    let known = matches!(kind, ether_type::ETHERNET | ether_type::IPV4 | ether_type::IPV6);
    let inner = rest.get(usize::from(header[0] & 0x3f) * 4..)?;
    (header[0] >> 6 == 0 && known).then_some((kind, inner))
}

/// RFC 4380. Teredo has no header of its own: an IPv6 packet must fill the datagram exactly.
pub fn teredo(mut bytes: &[u8]) -> Option<Layer<'_>> {
    if let [0, 1, client_id, authentication, ..] = *bytes {
        const FIXED: usize = 13;
        bytes = bytes.get(FIXED + usize::from(client_id) + usize::from(authentication)..)?;
    }
    if let [0, 0, _, _, _, _, _, _, after_origin @ ..] = bytes {
        bytes = after_origin;
    }
    let (header, payload) = bytes.split_first_chunk::<40>()?;
    (header[0] >> 4 == 6 && usize::from(be16(header, 4)) == payload.len())
        .then_some((ether_type::IPV6, bytes))
}

/// VXLAN's generic protocol extension.
pub fn vxlan_gpe(bytes: &[u8]) -> Option<Layer<'_>> {
    let (&[flags, _, _, next, .., 0], rest) = bytes.split_first_chunk::<8>()? else { return None };
    match flags & 0xfc {
        0x08 => vxlan(bytes),
        0x0c => Some((link::next_protocol(next)?, rest)),
        _ => None,
    }
}

/// RFC 7510.
pub fn mpls(bytes: &[u8]) -> Option<Layer<'_>> {
    Some((ether_type::MPLS, bytes)).filter(is_plausible)
}

/// HP's encapsulated remote mirroring, whose header has no fixed part.
pub fn hp_erm(bytes: &[u8]) -> Option<Layer<'_>> {
    Some((ether_type::ETHERNET, bytes.get(12..)?)).filter(is_plausible)
}

/// The TaZmen sniffer protocol, as MikroTik's routers send it.
pub fn tzsp(bytes: &[u8]) -> Option<Result<Layer<'_>, Malformed>> {
    const PADDING: u8 = 0;
    const END: u8 = 1;
    let (&[1, 0 | 1, 0, format], mut rest) = bytes.split_first_chunk::<4>()? else { return None };
    let frame = loop {
        rest = match rest {
            [END, frame @ ..] => break frame,
            [PADDING, after @ ..] => after,
            [_, length, after @ ..] => after.get(usize::from(*length)..)?,
            _ => return None,
        };
    };
    match format {
        1 => Some(link::first_layer(LinkType::ETHERNET, frame)),
        18 => Some(wifi::frame(frame, false)),
        119 | 127 => Some(wifi::prism(frame)),
        126 => Some(wifi::radiotap(frame)),
        _ => None,
    }
}

/// A G-PDU of GTP-U (3GPP TS 29.281). Its other messages carry no packet.
pub fn gtp(bytes: &[u8]) -> Option<Layer<'_>> {
    const HAS_EXTENSIONS: u8 = 0x04;
    const HAS_OPTIONS: u8 = 0x07;
    let (&[flags @ 0x30..=0x3f, 0xff, ..], mut rest) = bytes.split_first_chunk::<8>()? else {
        return None;
    };
    if flags & HAS_OPTIONS != 0 {
        let (&[.., mut next], after) = rest.split_first_chunk::<4>()?;
        rest = after;
        while flags & HAS_EXTENSIONS != 0 && next != 0 {
            let (extension, after) = rest.split_at_checked(4 * usize::from(*rest.first()?))?;
            (next, rest) = (*extension.last()?, after);
        }
    }
    // A session of 5G can be of Ethernet, which only its signalling says.
    let (packet, frame) = (link::raw_ip(rest).ok(), Some((ether_type::ETHERNET, rest)));
    packet.filter(is_plausible).or_else(|| frame.filter(is_plausible)).or(packet)
}

/// CAPWAP's data channel without DTLS (RFC 5415), which may cut a frame into fragments.
pub fn capwap(bytes: &[u8]) -> Option<(Layer<'_>, Option<Fragment>)> {
    const NATIVE: u32 = 0x100;
    const FRAGMENT: u32 = 0x80;
    const LAST: u32 = 0x40;
    const KEEP_ALIVE: u32 = 0x08;
    let header = bytes.first_chunk::<8>()?;
    let (flags, length) = (be32(header, 0), 4 * usize::from(header[1] >> 3));
    let frame = bytes.get(length..)?;
    let kind = if flags & NATIVE == 0 { ether_type::ETHERNET } else { ether_type::WIFI };
    let (id, offset, more) = (be16(header, 4).into(), be16(header, 6) & !7, flags & LAST == 0);
    let is_fragment = flags & FRAGMENT != 0 && (more || offset > 0);
    (header[0] == 0 && length >= header.len() && flags & KEEP_ALIVE == 0 && !frame.is_empty())
        .then_some(((kind, frame), is_fragment.then_some(Fragment { id, offset, more })))
}

/// A data message of version 2 (RFC 2661) or 3.
pub fn l2tp(bytes: &[u8]) -> Option<Layer<'_>> {
    const LENGTH: u8 = 0x40;
    const SEQUENCE: u8 = 0x08;
    const OFFSET: u8 = 0x02;
    const PRIORITY: u8 = 0x01;
    match *bytes.first_chunk::<2>()? {
        [0, 3] => l2tp_3(bytes.get(4..)?),
        [flags, 2] if flags & !(LENGTH | SEQUENCE | OFFSET | PRIORITY) == 0 => {
            let optional = |flag: u8, size: usize| if flags & flag == 0 { 0 } else { size };
            let mut rest = bytes.get(6 + optional(LENGTH, 2) + optional(SEQUENCE, 4)..)?;
            if flags & OFFSET != 0 {
                rest = rest.get(2 + usize::from(be16(rest.first_chunk::<2>()?, 0))..)?;
            }
            Some((ether_type::PPP, rest))
        }
        _ => None,
    }
}

/// RFC 3931, from the session's id on. Only the control connection knows the length of the cookie,
/// whether a sublayer follows and what the pseudowire is, so each choice is tried.
pub fn l2tp_3(bytes: &[u8]) -> Option<Layer<'_>> {
    let (_, rest) = bytes.split_first_chunk::<4>().filter(|(session, _)| **session != [0; 4])?;
    [LinkType::ETHERNET, LinkType::PPP_HDLC, LinkType::RAW].into_iter().find_map(|link| {
        let after = |skipped: usize| link::first_layer(link, rest.get(skipped..)?).ok();
        [0, 4, 8, 12].into_iter().filter_map(after).find(is_plausible)
    })
}

/// Whether it leads to a header that chance would hardly make.
fn is_plausible(layer: &Layer<'_>) -> bool {
    match link::past_tags(*layer, &mut Vlans::default()) {
        Ok((ether_type::IPV4, bytes)) => {
            Ip::parse_v4(bytes, ip::CUT_UNKNOWN).is_ok_and(|ip| ip.checksum_ok() == Some(true))
        }
        // Without a type that announces it, only its length speaks for it.
        Ok((ether_type::IPV6, bytes)) => Ip::parse_v6(bytes, ip::CUT_UNKNOWN).is_ok_and(|ip| {
            let is_announced = !matches!(layer.0, ether_type::IPV6 | ether_type::MPLS);
            is_announced || ip.missing() == 0 && ip.bytes().len() == bytes.len()
        }),
        Ok((ether_type::ARP, bytes)) => Arp::parse(bytes).is_ok(),
        _ => false,
    }
}
