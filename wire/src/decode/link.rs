//! Link headers and the tags between them and IP.

use super::{Malformed, be16, be32, skip, take, wifi};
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
    pub const ARP: u16 = 0x0806;
    pub const PPPOE_DISCOVERY: u16 = 0x8863;
    pub const CISCO_METADATA: u16 = 0x8909;
    pub const CISCO_TIMESTAMP: u16 = 0x8988;
    pub const ARISTA: u16 = 0xd28b;
    /// These two have no EtherType, and take numbers that are neither types nor lengths.
    pub const WIFI: u16 = 1501;
    pub const A_MSDU: u16 = 1502;
    /// Up to here the field is an 802.3 length, and LLC follows.
    pub const MAX_LENGTH: u16 = 1500;
}

/// The most headers between the link header and IP; a stack of MPLS labels is one.
pub(super) const MAX_TAGS: usize = 16;
pub(super) const SHORT: Malformed = Malformed::LinkTruncated;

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
    #[inline]
    pub(crate) fn padded(&self) -> [u16; 3] {
        self.ids
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self.count == 0 { other } else { self }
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
        LinkType::NFLOG => nflog(data),
        // Its first byte is its length, before padding.
        LinkType::PFLOG => {
            raw_ip(skip(data, usize::from(*data.first().ok_or(SHORT)?).next_multiple_of(4), SHORT)?)
        }
        LinkType::WIFI => wifi::frame(data, false),
        LinkType::WIFI_RADIOTAP => wifi::radiotap(data),
        LinkType::WIFI_PRISM | LinkType::WIFI_AVS => wifi::prism(data),
        LinkType::PPI => match wifi::past_ppi(data)? {
            (link, frame) if link != LinkType::PPI.0 => first_layer(LinkType(link), frame),
            _ => Err(Malformed::TooManyTags),
        },
        _ => Err(Malformed::UnknownLinkType),
    }
}

/// Netfilter's log: attributes, in the byte order of the host that wrote them.
fn nflog(data: &[u8]) -> Result<Layer<'_>, Malformed> {
    const PACKET_HEADER: u16 = 1;
    const PAYLOAD: u16 = 9;
    let (&[family, .., first_type, _], _) = take::<8>(data, SHORT)?;
    let is_big_endian = first_type & 0x3f == 0;
    let (mut rest, mut kind) = (&data[4..], 0);
    loop {
        let (header, after) = take::<4>(rest, SHORT)?;
        let [length, attribute] = [be16(header, 0), be16(header, 2)]
            .map(|field| if is_big_endian { field } else { field.swap_bytes() });
        match (attribute, family) {
            // Linux's numbers for IPv4 and IPv6. Locally made packets may have no EtherType yet.
            (PAYLOAD, 2 | 10) => return raw_ip(after),
            (PAYLOAD, _) => return Ok((kind, after)),
            (PACKET_HEADER, _) => kind = ending_in_type::<2>(after)?.0,
            _ => {}
        }
        rest = skip(rest, usize::from(length).max(header.len()).next_multiple_of(4), SHORT)?;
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

/// What follows the last tag that is known here.
#[inline(always)]
pub(super) fn past_tags<'a>(
    mut layer: Layer<'a>,
    vlans: &mut Vlans,
) -> Result<Layer<'a>, Malformed> {
    for _ in 0..=MAX_TAGS {
        let Some(next) = past_tag(layer, vlans)? else { return Ok(layer) };
        layer = next;
    }
    Err(Malformed::TooManyTags)
}

/// `None` if the layer is no tag.
#[inline(always)]
pub(super) fn past_tag<'a>(
    (kind, bytes): Layer<'a>,
    vlans: &mut Vlans,
) -> Result<Option<Layer<'a>>, Malformed> {
    use ether_type::*;
    Ok(Some(match kind {
        IPV4 | IPV6 => return Ok(None),
        VLAN | QINQ | QINQ_LEGACY => {
            let next = ending_in_type::<4>(bytes)?;
            vlans.push(be16(bytes, 0) & 0x0fff);
            next
        }
        ETHERNET => ethernet(bytes)?,
        BACKBONE_BRIDGE => ethernet(skip(bytes, 4, SHORT)?)?,
        FABRIC_PATH => ethernet(skip(bytes, 2, SHORT)?)?,
        E_TAG | CISCO_TIMESTAMP => ending_in_type::<8>(bytes)?,
        VN_TAG => ending_in_type::<6>(bytes)?,
        CISCO_METADATA => {
            let words = usize::from(take::<2>(bytes, SHORT)?.0[1]).max(1);
            ending_in_type::<2>(skip(bytes, 2 + 4 * words, SHORT)?)?
        }
        // A time stamp of 64 or 48 bits.
        ARISTA => match *take::<4>(bytes, SHORT)?.0 {
            [0, 1, _, 0x10..=0x1f] => ending_in_type::<14>(bytes)?,
            [0, 1, _, 0x20..=0x2f] => ending_in_type::<12>(bytes)?,
            _ => return Ok(None),
        },
        MPLS | MPLS_MULTICAST => mpls(bytes)?,
        PPPOE => ppp(skip(bytes, PPPOE_HEADER, SHORT)?)?,
        PPP => ppp(bytes)?,
        NSH => nsh(bytes)?,
        WIFI => wifi::frame(bytes, false)?,
        A_MSDU => wifi::subframe(bytes)?,
        ..=MAX_LENGTH => return Ok(snap(bytes)),
        _ => return Ok(None),
    }))
}

pub(super) const PPPOE_HEADER: usize = 6;

/// Past an LLC header that announces an EtherType (RFC 1042, 802.1H).
pub(super) fn snap(bytes: &[u8]) -> Option<Layer<'_>> {
    let is_snap = matches!(bytes, [0xaa, 0xaa, 0x03, 0, 0, 0 | 0xf8, ..]);
    ending_in_type::<8>(bytes).ok().filter(|_| is_snap)
}

#[inline(always)]
fn ending_in_type<const LENGTH: usize>(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    take::<LENGTH>(bytes, SHORT).map(|(header, rest)| (be16(header, LENGTH - 2), rest))
}

#[inline(always)]
pub(super) fn ethernet(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    ending_in_type::<14>(bytes)
}

pub(super) fn raw_ip(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    Ok(match Network::by_version(bytes)? {
        Network::V4(_) => (ether_type::IPV4, bytes),
        Network::V6(_) => (ether_type::IPV6, bytes),
    })
}

/// The bottom label of a stack, and what follows it.
pub(super) fn past_labels(bytes: &[u8]) -> Result<(u32, &[u8]), Malformed> {
    let is_bottom = |label: &[u8; 4]| label[2] & 1 == 1;
    let last = bytes.as_chunks::<4>().0.iter().position(is_bottom).ok_or(SHORT)?;
    Ok((be32(bytes, 4 * last) >> 12, &bytes[4 * (last + 1)..]))
}

/// MPLS does not name its payload, so the first nibble after the last label decides.
fn mpls(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let (_, rest) = past_labels(bytes)?;
    match rest.first().ok_or(SHORT)? >> 4 {
        4 | 6 => raw_ip(rest),
        // A pseudowire's control word (RFC 4385).
        0 => Ok((ether_type::ETHERNET, skip(rest, 4, SHORT)?)),
        _ => Ok((ether_type::ETHERNET, rest)),
    }
}

/// With or without address and control bytes, and with a protocol of one or two bytes (RFC 1661).
pub(super) fn ppp_protocol(bytes: &[u8]) -> Result<(u16, &[u8]), Malformed> {
    match bytes.strip_prefix(&[0xff, 0x03]).unwrap_or(bytes) {
        [short, rest @ ..] if short & 1 == 1 => Ok((u16::from(*short), rest)),
        bytes => ending_in_type::<2>(bytes),
    }
}

fn ppp(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let (protocol, rest) = ppp_protocol(bytes)?;
    match protocol {
        0x0021 => Ok((ether_type::IPV4, rest)),
        0x0057 => Ok((ether_type::IPV6, rest)),
        // Bridged Ethernet, after flags and the kind of link (RFC 3518).
        0x0031 if rest.get(1) == Some(&1) => Ok((ether_type::ETHERNET, &rest[2..])),
        0x0281 | 0x0283 => Ok((ether_type::MPLS, rest)),
        _ => Err(Malformed::NotIp),
    }
}

/// The network service header (RFC 8300).
fn nsh(bytes: &[u8]) -> Result<Layer<'_>, Malformed> {
    let (header, _) = take::<8>(bytes, SHORT)?;
    let length = usize::from(header[1] & 0x3f) * 4;
    let next = next_protocol(header[3]).ok_or(Malformed::NotIp)?;
    if length < header.len() {
        return Err(SHORT);
    }
    Ok((next, skip(bytes, length, SHORT)?))
}

/// As NSH and VXLAN-GPE number them.
pub(super) fn next_protocol(number: u8) -> Option<u16> {
    use ether_type::*;
    [IPV4, IPV6, ETHERNET, NSH, MPLS].get(usize::from(number).checked_sub(1)?).copied()
}
