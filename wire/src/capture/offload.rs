//! Completes the TCP checksums that a host left to its hardware.
//!
//! A host captures what it sends before the NIC has summed it, and what it receives after segments
//! were checked and merged. Such frames never crossed a wire as they are. With their checksum
//! completed, all that follows can go on refusing those that really are bad.

use crate::checksum::Checksum;
use crate::{Frame, LinkType, Packet, Tunnels, protocol};

/// Where the checksum lies in a TCP header.
const FIELD: usize = 16;
/// No Ethernet carries a longer packet, so a host merged it or has yet to divide it.
const LONGEST_ON_A_WIRE: usize = 16 << 10;

/// What is known about a frame's checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    /// The kernel has not checked it, or found it bad.
    Unchecked,
    /// The outermost was found good, in each segment if a NIC has merged several.
    Verified,
    /// The kernel has summed only the pseudo-header: the frame is its own, or it merged good ones.
    Partial,
    /// A file does not say, so only the frame itself can.
    Unrecorded,
}

/// Two bytes to replace in a frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Completion {
    at: usize,
    checksum: [u8; 2],
}

impl Completion {
    #[inline(always)]
    pub fn of(frame: &Frame<'_>, status: Status) -> Option<Self> {
        let is_as_sent = match status {
            Status::Unchecked => true,
            Status::Unrecorded => is_plainly_as_sent(frame),
            Status::Verified | Status::Partial => false,
        };
        if is_as_sent { None } else { Self::of_innermost(frame, status) }
    }

    fn of_innermost(frame: &Frame<'_>, status: Status) -> Option<Self> {
        let mut packet = frame.decode().ok()?;
        while packet.tcp().is_none() {
            packet = packet.inner()?.1.ok()?;
        }
        let (addresses, segment) = (packet.ip.addresses(), packet.ip.payload());
        let field = [segment[FIELD], segment[FIELD + 1]];
        let is_partial = || is_partial(field, addresses, segment.len());
        let is_offloaded = match status {
            Status::Unchecked => false,
            Status::Verified => packet.depth == 0 && !packet.payload.is_empty(),
            Status::Partial => packet.depth == 0 || is_partial(),
            Status::Unrecorded => segment.len() > LONGEST_ON_A_WIRE || is_partial(),
        };
        (is_offloaded && packet.ip.missing() == 0).then(|| Self::summing(frame, &packet))
    }

    fn summing(frame: &Frame<'_>, packet: &Packet<'_>) -> Self {
        let segment = packet.ip.payload();
        let sum = Checksum::pseudo_header(packet.ip.addresses(), protocol::TCP, segment.len());
        Self {
            at: segment.as_ptr().addr() - frame.data.as_ptr().addr() + FIELD,
            checksum: sum.with(&segment[..FIELD]).with(&segment[FIELD + 2..]).finish(),
        }
    }

    pub fn apply(self, frame: &mut [u8]) {
        frame[self.at..self.at + 2].copy_from_slice(&self.checksum);
    }
}

/// Whether `field` is the sum of the pseudo-header alone. For segmentation, some leave out the length.
#[inline(always)]
fn is_partial(field: [u8; 2], addresses: &[u8], length: usize) -> bool {
    let without_length = Checksum::pseudo_header(addresses, protocol::TCP, 0);
    let with_length = without_length.with(&(length as u32).to_be_bytes());
    let inverse = field.map(|byte| !byte);
    with_length.finish() == inverse || without_length.finish() == inverse
}

/// Spares the most common frames, TCP and UDP without tags or options, a second decoding.
#[inline(always)]
fn is_plainly_as_sent(frame: &Frame<'_>) -> bool {
    let Some(head) = frame.data.first_chunk::<54>().filter(|_| frame.link == LinkType::ETHERNET)
    else {
        return false;
    };
    let be16 = |at: usize| usize::from(u16::from_be_bytes([head[at], head[at + 1]]));
    if head[12..15] == [0x08, 0x00, 0x45] {
        is_segment_as_sent(head[23], &head[26..34], be16(16).wrapping_sub(20), &head[34..])
    } else {
        // A length of 0 is left to the decoder, which knows the true one.
        be16(12) == 0x86dd
            && be16(18) != 0
            && is_segment_as_sent(head[20], &head[22..], be16(18), &frame.data[54..])
    }
}

#[inline(always)]
fn is_segment_as_sent(protocol: u8, addresses: &[u8], length: usize, segment: &[u8]) -> bool {
    let Some(&[a, b, c, d, .., high, low]) = segment.first_chunk::<{ FIELD + 2 }>() else {
        return false;
    };
    let ports = (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]));
    match protocol {
        protocol::TCP => length <= LONGEST_ON_A_WIRE && !is_partial([high, low], addresses, length),
        protocol::UDP => !Tunnels::by_ends().may_use(ports),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::build::Datagram;
    use crate::{Tcp, Time};

    #[test]
    fn only_an_unfinished_checksum_is_completed_in_either_family() {
        fn frame(data: &[u8]) -> Frame<'_> {
            Frame { time: Time::ZERO, link: LinkType::ETHERNET, data, wire_len: data.len() as u32 }
        }
        for ends in [["10.0.0.1:4000", "10.0.0.2:80"], ["[fd00::1]:4000", "[fd00::2]:80"]] {
            let [src, dst] = ends.map(|end| end.parse().unwrap());
            let sent = Datagram::tcp(src, dst, Tcp::ACK, 1, 1, b"payload").frame();
            assert!(is_plainly_as_sent(&frame(&sent)));

            let ip = frame(&sent).decode().unwrap().ip;
            let partial =
                Checksum::pseudo_header(ip.addresses(), protocol::TCP, ip.payload().len());
            let mut captured = sent.clone();
            let at = sent.len() - ip.payload().len() + FIELD;
            Completion { at, checksum: partial.finish().map(|byte| !byte) }.apply(&mut captured);
            assert_ne!(captured, sent);
            Completion::of(&frame(&captured), Status::Unrecorded).unwrap().apply(&mut captured);
            assert_eq!(captured, sent);
        }
    }
}
