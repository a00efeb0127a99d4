//! Link headers and the tags between them and IP.

use super::{Malformed, be16, skip, take};
use crate::LinkType;

pub(super) mod ether_type {
    pub const IPV4: u16 = 0x0800;
    pub const IPV6: u16 = 0x86dd;
    pub const ETHERNET: u16 = 0x6558;
    pub const VLAN: u16 = 0x8100;
    pub const QINQ: u16 = 0x88a8;
    pub const QINQ_LEGACY: u16 = 0x9100;
    pub const BACKBONE_BRIDGE: u16 = 0x88e7;
    pub const E_TAG: u16 = 0x893f;
    pub const VN_TAG: u16 = 0x8926;
    pub const FABRIC_PATH: u16 = 0x8903;
    pub const MPLS: u16 = 0x8847;
    pub const MPLS_MULTICAST: u16 = 0x8848;
    pub const PPP: u16 = 0x880b;
    pub const PPPOE: u16 = 0x8864;
    pub const NSH: u16 = 0x894f;
    /// Up to here the field is an 802.3 length, and LLC follows.
    pub const MAX_LENGTH: u16 = 1500;
}

/// The most headers between the link header and IP; a stack of MPLS labels is one.
const MAX_TAGS: usize = 16;
const SHORT: Malformed = Malformed::LinkTruncated;

/// VLAN ids, outermost first. Tags past the third are decoded but not recorded.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize,
)]
pub struct Vlans {
    ids: [u16; 3],
    count: u8,
}

impl Vlans {
    pub fn ids(&self) -> &[u16] {
        self.ids.get(..self.count.into()).unwrap_or_default()
    }

    /// Zero where there is no tag.
    pub(crate) fn padded(&self) -> [u16; 3] {
        self.ids
    }

    fn push(&mut self, id: u16) {
        if let Some(slot) = self.ids.get_mut(usize::from(self.count)) {
            *slot = id;
            self.count += 1;
        }
    }
}

/// Bytes that the layer below declared to be IP.
#[derive(Clone, Copy)]
pub(super) enum Network<'a> {
    V4(&'a [u8]),
    V6(&'a [u8]),
}

impl<'a> Network<'a> {
    pub fn by_version(bytes: &'a [u8]) -> Result<Self, Malformed> {
        match bytes.first().ok_or(SHORT)? >> 4 {
            4 => Ok(Self::V4(bytes)),
            6 => Ok(Self::V6(bytes)),
            _ => Err(Malformed::IpVersion),
        }
    }
}

/// An EtherType and the bytes that it describes.
pub(super) type Layer<'a> = (u16, &'a [u8]);

#[inline]
pub(super) fn strip<'a>(
    link: LinkType,
    data: &'a [u8],
    vlans: &mut Vlans,
) -> Result<Network<'a>, Malformed> {
    let layer = first_layer(link, data)?;
    match layer {
        (ether_type::IPV4, bytes) => Ok(Network::V4(bytes)),
        (ether_type::IPV6, bytes) => Ok(Network::V6(bytes)),
        _ => strip_tags(layer, vlans),
    }
}

#[inline(always)]
pub(super) fn first_layer(link: LinkType, data: &[u8]) -> Result<Layer<'_>, Malformed> {
    if link == LinkType::ETHERNET { ethernet(data) } else { other_link(link, data) }
}

fn other_link(link: LinkType, data: &[u8]) -> Result<Layer<'_>, Malformed> {
    match link {
        LinkType::LINUX_COOKED => ending_in_type::<16>(data),
        LinkType::LINUX_COOKED_2 => {
            take::<20>(data, SHORT).map(|(header, rest)| (be16(header, 0), rest))
        }
        LinkType::RAW | LinkType::RAW_12 | LinkType::RAW_14 | LinkType::IPV4 | LinkType::IPV6 => {
            raw_ip(data)
        }
        // The address family differs by system and byte order; the IP version does not.
        LinkType::NULL | LinkType::LOOP => raw_ip(skip(data, 4, SHORT)?),
        LinkType::PPP | LinkType::PPP_HDLC if matches!(data, [0x0f | 0x8f, 0, ..]) => {
            ending_in_type::<4>(data)
        }
        LinkType::PPP | LinkType::PPP_HDLC => Ok((ether_type::PPP, data)),
        LinkType::PPPOE => Ok((ether_type::PPPOE, data)),
        LinkType::CISCO_HDLC => ending_in_type::<4>(data),
        _ => Err(Malformed::UnknownLinkType),
    }
}

pub(super) fn strip_tags<'a>(
    layer: Layer<'a>,
    vlans: &mut Vlans,
) -> Result<Network<'a>, Malformed> {
    match past_tags(layer, vlans)? {
        (ether_type::IPV4, bytes) => Ok(Network::V4(bytes)),
        (ether_type::IPV6, bytes) => Ok(Network::V6(bytes)),
        _ => Err(Malformed::NotIp),
    }
}

/// The EtherType after the last tag that is known here.
pub(super) fn last_type(layer: Layer<'_>) -> Option<u16> {
    past_tags(layer, &mut Vlans::default()).ok().map(|(kind, _)| kind)
}

#[inline(always)]
fn past_tags<'a>(mut layer: Layer<'a>, vlans: &mut Vlans) -> Result<Layer<'a>, Malformed> {
    use ether_type::*;
    for _ in 0..=MAX_TAGS {
        let (kind, bytes) = layer;
        layer = match kind {
            IPV4 | IPV6 => return Ok(layer),
            VLAN | QINQ | QINQ_LEGACY => {
                let next = ending_in_type::<4>(bytes)?;
                vlans.push(be16(bytes, 0) & 0x0fff);
                next
            }
            ETHERNET => ethernet(bytes)?,
            BACKBONE_BRIDGE => ethernet(skip(bytes, 4, SHORT)?)?,
            FABRIC_PATH => ethernet(skip(bytes, 2, SHORT)?)?,
            E_TAG => ending_in_type::<8>(bytes)?,
            VN_TAG => ending_in_type::<6>(bytes)?,
            MPLS | MPLS_MULTICAST => mpls(bytes)?,
            PPPOE => ppp(skip(bytes, 6, SHORT)?)?,
            PPP => ppp(bytes)?,
            NSH => nsh(bytes)?,
            ..=MAX_LENGTH if bytes.starts_with(&SNAP) => ending_in_type::<8>(bytes)?,
            _ => return Ok(layer),
        };
    }
    Err(Malformed::TooManyTags)
}

/// An LLC header that announces an EtherType (RFC 1042).
const SNAP: [u8; 6] = [0xaa, 0xaa, 0x03, 0, 0, 0];

#[inline(always)]
fn ending_in_type<const LENGTH: usize>(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    take::<LENGTH>(bytes, SHORT).map(|(header, rest)| (be16(header, LENGTH - 2), rest))
}

#[inline(always)]
fn ethernet(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    ending_in_type::<14>(bytes)
}

fn raw_ip(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    Ok(match Network::by_version(bytes)? {
        Network::V4(_) => (ether_type::IPV4, bytes),
        Network::V6(_) => (ether_type::IPV6, bytes),
    })
}

/// MPLS does not name its payload, so the first nibble after the last label decides.
fn mpls(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let is_bottom = |label: &[u8; 4]| label[2] & 1 == 1;
    let last = bytes.as_chunks::<4>().0.iter().position(is_bottom).ok_or(SHORT)?;
    let rest = &bytes[4 * (last + 1)..];
    match rest.first().ok_or(SHORT)? >> 4 {
        4 | 6 => raw_ip(rest),
        // A pseudowire's control word (RFC 4385).
        0 => Ok((ether_type::ETHERNET, skip(rest, 4, SHORT)?)),
        _ => Ok((ether_type::ETHERNET, rest)),
    }
}

/// With or without address and control bytes, and with a protocol of one or two bytes (RFC 1661).
fn ppp(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let bytes = bytes.strip_prefix(&[0xff, 0x03]).unwrap_or(bytes);
    let (protocol, rest) = match bytes {
        [short, rest @ ..] if short & 1 == 1 => (u16::from(*short), rest),
        _ => ending_in_type::<2>(bytes)?,
    };
    match protocol {
        0x0021 => Ok((ether_type::IPV4, rest)),
        0x0057 => Ok((ether_type::IPV6, rest)),
        0x0281 | 0x0283 => Ok((ether_type::MPLS, rest)),
        _ => Err(Malformed::NotIp),
    }
}

/// The network service header (RFC 8300).
fn nsh(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let (header, _) = take::<8>(bytes, SHORT)?;
    let length = usize::from(header[1] & 0x3f) * 4;
    let next = match header[3] {
        1 => ether_type::IPV4,
        2 => ether_type::IPV6,
        3 => ether_type::ETHERNET,
        4 => ether_type::NSH,
        5 => ether_type::MPLS,
        _ => return Err(Malformed::NotIp),
    };
    if length < header.len() {
        return Err(SHORT);
    }
    Ok((next, skip(bytes, length, SHORT)?))
}
