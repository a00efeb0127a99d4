//! ARP for IPv4 on Ethernet (RFC 826), and its reverse (RFC 903).

use std::net::Ipv4Addr;

use super::{DecodeEvent, be16, be32};

#[derive(Clone, Copy, Debug)]
pub struct Arp<'a> {
    bytes: &'a [u8; 28],
}

impl<'a> Arp<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, DecodeEvent> {
        let bytes = bytes.first_chunk::<28>().ok_or(DecodeEvent::ArpTooSmall)?;
        match *bytes {
            [0, 1, 8, 0, 6, 4, 0, 1..=4, ..] => Ok(Self { bytes }),
            [0, 1, 8, 0, 6, 4, ..] => Err(DecodeEvent::ArpOpcode),
            [0, 1, 8, 0, 6, ..] => Err(DecodeEvent::ArpProtocolSize),
            [0, 1, 8, 0, ..] => Err(DecodeEvent::ArpHardwareSize),
            [0, 1, ..] => Err(DecodeEvent::ArpProtocol),
            _ => Err(DecodeEvent::ArpHardware),
        }
    }

    /// As EVE names it.
    pub fn opcode(&self) -> &'static str {
        match be16(self.bytes, 6) {
            1 => "request",
            2 => "reply",
            3 => "request_reverse",
            _ => "reply_reverse",
        }
    }

    /// Its hardware address and its IP address.
    pub fn sender(&self) -> (&'a [u8], Ipv4Addr) {
        (&self.bytes[8..14], be32(self.bytes, 14).into())
    }

    pub fn target(&self) -> (&'a [u8], Ipv4Addr) {
        (&self.bytes[18..24], be32(self.bytes, 24).into())
    }
}
