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

/// Spares the most common frames, TCP and UDP in IPv4 without tags or options, a second decoding.
#[inline(always)]
fn is_plainly_as_sent(frame: &Frame<'_>) -> bool {
    let Some(head) = frame.data.first_chunk::<54>() else { return false };
    let be16 = |at: usize| u16::from_be_bytes([head[at], head[at + 1]]);
    let length = usize::from(be16(16)).wrapping_sub(20);
    frame.link == LinkType::ETHERNET
        && head[12..15] == [0x08, 0x00, 0x45]
        && match head[23] {
            protocol::TCP => {
                length <= LONGEST_ON_A_WIRE
                    && !is_partial([head[50], head[51]], &head[26..34], length)
            }
            protocol::UDP => !Tunnels::by_ends().may_use((be16(34), be16(36))),
            _ => false,
        }
}
