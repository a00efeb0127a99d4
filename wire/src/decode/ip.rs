//! IPv4, and IPv6 with its extension headers.

use std::net::IpAddr;

use super::{Malformed, be16, be32, options, protocol, take};
use crate::checksum::{Checksum, seal_ipv4};

pub(super) const V4_HEADER: usize = 20;
pub(super) const V6_HEADER: usize = 40;
const MAX_LENGTH: usize = u16::MAX as usize;

/// For a packet that may be cut by any amount.
pub(super) const CUT_UNKNOWN: usize = usize::MAX;

const V4_MORE_FRAGMENTS: u16 = 0x2000;
const V4_OFFSET: u16 = 0x1fff;
const V6_FRAGMENT_HEADER: usize = 8;
const V6_MORE_FRAGMENTS: u16 = 0x0001;
const V6_OFFSET: u16 = 0xfff8;

pub(super) const HOP_BY_HOP: u8 = 0;
pub(super) const ROUTING: u8 = 43;
pub(super) const FRAGMENT: u8 = 44;
pub(super) const AUTHENTICATION: u8 = 51;
pub(super) const DESTINATION_OPTIONS: u8 = 60;
const SHIM6: u8 = 140;

#[derive(Clone, Copy, Debug)]
pub struct Ip<'a> {
    bytes: &'a [u8],
    header_len: u32,
    missing: u16,
    protocol: u8,
    v6: bool,
    fragment: bool,
}

/// Where a fragment's [`Ip::payload`] belongs in its datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment {
    pub id: u32,
    /// In bytes.
    pub offset: u16,
    pub more: bool,
}

impl<'a> Ip<'a> {
    /// `cut` bytes may be absent from the end, because the snap length removed them.
    #[inline(always)]
    pub(super) fn parse_v4(bytes: &'a [u8], cut: usize) -> Result<Self, Malformed> {
        let (header, _) = take::<V4_HEADER>(bytes, Malformed::Ipv4Truncated)?;
        if header[0] >> 4 != 4 {
            return Err(Malformed::IpVersion);
        }
        let header_len = usize::from(header[0] & 0x0f) * 4;
        if header_len < V4_HEADER {
            return Err(Malformed::Ipv4HeaderLength);
        }
        let protocol = header[9];
        let total = match be16(header, 2) {
            // Segmentation offload leaves the length for the NIC to fill in.
            0 if protocol == protocol::TCP => uncut_length(bytes, cut),
            total => total.into(),
        };
        if total < header_len {
            return Err(Malformed::Ipv4TotalLength);
        }
        let (bytes, missing) = trim(bytes, total, cut)
            .filter(|(bytes, _)| bytes.len() >= header_len)
            .ok_or(Malformed::Ipv4Truncated)?;
        let fragment = be16(header, 6) & (V4_MORE_FRAGMENTS | V4_OFFSET) != 0;
        Ok(Self { bytes, header_len: header_len as u32, missing, protocol, v6: false, fragment })
    }

    pub(super) fn parse_v6(bytes: &'a [u8], cut: usize) -> Result<Self, Malformed> {
        let (header, _) = take::<V6_HEADER>(bytes, Malformed::Ipv6Truncated)?;
        if header[0] >> 4 != 6 {
            return Err(Malformed::IpVersion);
        }
        let protocol = header[6];
        let total = match be16(header, 4) {
            // Segmentation offload, or a jumbogram.
            0 if protocol == protocol::TCP || uncut_length(bytes, cut) > MAX_LENGTH => {
                uncut_length(bytes, cut)
            }
            length => V6_HEADER + usize::from(length),
        };
        let (bytes, missing) = trim(bytes, total, cut).ok_or(Malformed::Ipv6Truncated)?;
        let header_len = V6_HEADER as u32;
        Self { bytes, header_len, missing, protocol, v6: true, fragment: false }.past_extensions()
    }

    /// Moves extension headers from the payload to the header, up to and including a fragment's.
    fn past_extensions(mut self) -> Result<Self, Malformed> {
        while !self.fragment
            && let Some(extension) = extension(self.protocol, self.payload())?
        {
            // A fragment header with neither offset nor flag is only padding (RFC 6946).
            self.fragment = self.protocol == FRAGMENT
                && be16(extension, 2) & (V6_OFFSET | V6_MORE_FRAGMENTS) != 0;
            self.protocol = extension[0];
            self.header_len += extension.len() as u32;
        }
        Ok(self)
    }

    /// For a first fragment: the datagram of unknown length that it begins.
    pub(super) fn datagram_start(&self) -> Option<Self> {
        let start = Self { fragment: false, missing: u16::MAX, ..*self };
        if self.v6 { start.past_extensions().ok().filter(|ip| !ip.fragment) } else { Some(start) }
    }

    #[inline]
    pub fn is_v6(&self) -> bool {
        self.v6
    }

    /// The whole packet, without link padding.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The header with its options or extension headers.
    #[inline]
    pub fn header(&self) -> &'a [u8] {
        &self.bytes[..self.header_len as usize]
    }

    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[self.header_len as usize..]
    }

    /// How many bytes of the payload the snap length cut off.
    #[inline]
    pub fn missing(&self) -> usize {
        self.missing.into()
    }

    /// The protocol of [`Ip::payload`].
    #[inline]
    pub fn protocol(&self) -> u8 {
        self.protocol
    }

    /// The source address followed by the destination: 8 or 32 bytes.
    #[inline]
    pub fn addresses(&self) -> &'a [u8] {
        if self.v6 { &self.bytes[8..40] } else { &self.bytes[12..20] }
    }

    #[inline]
    pub fn src(&self) -> IpAddr {
        if self.v6 { self.array::<16>(8).into() } else { self.array::<4>(12).into() }
    }

    #[inline]
    pub fn dst(&self) -> IpAddr {
        if self.v6 { self.array::<16>(24).into() } else { self.array::<4>(16).into() }
    }

    /// Source and destination as numbers; IPv4 takes the low 32 bits.
    #[inline(always)]
    pub fn address_bits(&self) -> (u128, u128) {
        if self.v6 {
            (u128::from_be_bytes(self.array(8)), u128::from_be_bytes(self.array(24)))
        } else {
            (be32(self.bytes, 12).into(), be32(self.bytes, 16).into())
        }
    }

    #[inline(always)]
    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut array = [0; N];
        array.copy_from_slice(&self.bytes[at..at + N]);
        array
    }

    /// Time to live, or hop limit.
    #[inline]
    pub fn ttl(&self) -> u8 {
        self.bytes[if self.v6 { 7 } else { 8 }]
    }

    /// Type of service, or traffic class.
    #[inline]
    pub fn tos(&self) -> u8 {
        if self.v6 { (be16(self.bytes, 0) >> 4) as u8 } else { self.bytes[1] }
    }

    /// IPv4's identification.
    #[inline]
    pub fn id(&self) -> Option<u16> {
        (!self.v6).then(|| be16(self.bytes, 4))
    }

    /// IPv4's flags: 4 is reserved, 2 is don't fragment, 1 is more fragments.
    #[inline]
    pub fn flags(&self) -> Option<u8> {
        (!self.v6).then(|| self.bytes[6] >> 5)
    }

    /// IPv4's options as (type, value), padding included.
    pub fn options(&self) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        options(if self.v6 { &[] } else { &self.header()[V4_HEADER..] })
    }

    #[inline]
    pub fn is_fragment(&self) -> bool {
        self.fragment
    }

    #[inline]
    pub fn fragment(&self) -> Option<Fragment> {
        self.fragment.then(|| {
            if self.v6 {
                let at = self.header_len as usize - V6_FRAGMENT_HEADER;
                let (field, id) = (be16(self.bytes, at + 2), be32(self.bytes, at + 4));
                Fragment { id, offset: field & V6_OFFSET, more: field & V6_MORE_FRAGMENTS != 0 }
            } else {
                let (field, id) = (be16(self.bytes, 6), be16(self.bytes, 4).into());
                Fragment {
                    id,
                    offset: (field & V4_OFFSET) * 8,
                    more: field & V4_MORE_FRAGMENTS != 0,
                }
            }
        })
    }

    /// Whether IPv4's header checksum is right. IPv6 has none.
    pub fn checksum_ok(&self) -> Option<bool> {
        (!self.v6).then(|| Checksum::default().with(self.header()).is_valid())
    }
}

fn uncut_length(bytes: &[u8], cut: usize) -> usize {
    bytes.len() + if cut == CUT_UNKNOWN { 0 } else { cut.min(MAX_LENGTH) }
}

/// The first `total` bytes and how many of them are absent, if no more than `cut` are.
#[inline(always)]
fn trim(bytes: &[u8], total: usize, cut: usize) -> Option<(&[u8], u16)> {
    match bytes.get(..total) {
        Some(whole) => Some((whole, 0)),
        None => (total - bytes.len() <= cut).then_some((bytes, (total - bytes.len()) as u16)),
    }
}

/// The extension header that `bytes` start with, if `protocol` names one.
pub(super) fn extension(protocol: u8, bytes: &[u8]) -> Result<Option<&[u8]>, Malformed> {
    let declared = usize::from(bytes.get(1).copied().unwrap_or_default());
    let length = match protocol {
        HOP_BY_HOP | ROUTING | DESTINATION_OPTIONS | SHIM6 => (declared + 1) * 8,
        AUTHENTICATION => (declared + 2) * 4,
        FRAGMENT => V6_FRAGMENT_HEADER,
        _ => return Ok(None),
    };
    bytes.get(..length).map(Some).ok_or(Malformed::Ipv6ExtensionTruncated)
}

/// Turns the [`Ip::header`] of a first fragment into that of the whole datagram, whose fragments
/// carried `payload_len` bytes.
pub fn defragmented_header(first: &[u8], payload_len: usize) -> Result<Vec<u8>, Malformed> {
    let length = |header_len: usize| {
        u16::try_from(header_len + payload_len).map_err(|_| Malformed::DatagramTooLong)
    };
    let mut header = Vec::with_capacity(first.len() + payload_len.min(MAX_LENGTH));
    header.extend_from_slice(first);
    if take::<V4_HEADER>(first, Malformed::Ipv4Truncated)?.0[0] >> 4 == 4 {
        header[2..4].copy_from_slice(&length(first.len())?.to_be_bytes());
        let flags = be16(first, 6) & !(V4_MORE_FRAGMENTS | V4_OFFSET);
        header[6..8].copy_from_slice(&flags.to_be_bytes());
        seal_ipv4(&mut header);
        return Ok(header);
    }
    take::<{ V6_HEADER + V6_FRAGMENT_HEADER }>(first, Malformed::Ipv6Truncated)?;
    let fragment_at = first.len() - V6_FRAGMENT_HEADER;
    let (mut named_at, mut at) = (6, V6_HEADER);
    while at < fragment_at {
        let skipped = extension(first[named_at], &first[at..])?;
        (named_at, at) = (at, at + skipped.ok_or(Malformed::Ipv6ExtensionTruncated)?.len());
    }
    header[named_at] = first[fragment_at];
    header[4..6].copy_from_slice(&length(fragment_at - V6_HEADER)?.to_be_bytes());
    header.truncate(fragment_at);
    Ok(header)
}
