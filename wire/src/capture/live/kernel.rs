//! What Linux tells a packet socket, and libpcap does not pass on.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{tpacket_versions::TPACKET_V3, tpacket3_hdr};
use pcap::{Active, Capture, Packet};
use rustix::net::{AddressFamily, SocketType, netdevice, socket};

use crate::capture::offload::Status;

/// A frame's header in the ring, and the address after it, end before the frame.
const NEAREST: usize = size_of::<tpacket3_hdr>() + size_of::<libc::sockaddr_ll>();
/// Before the first header of a block lies the block's own, so this far back is always mapped.
const FARTHEST: usize = NEAREST + size_of::<libc::tpacket_block_desc>();
const ALIGNMENT: usize = 8;

/// Gives `take` the next waiting frame, with the state of its checksum. Returns how many there were.
pub fn receive(
    capture: &mut Capture<Active>,
    ring: Option<Ring>,
    mut take: impl FnMut(&Packet<'_>, Status),
) -> Result<usize, pcap::Error> {
    capture.dispatch(Some(1), |packet| {
        // SAFETY: the socket has a ring, and `pcap_dispatch` lends frames where they lie in it.
        let status = ring.and_then(|_| unsafe { ring_status(&packet) });
        let status = match status {
            None => Status::Unrecorded,
            Some(status) if status & libc::TP_STATUS_CSUMNOTREADY != 0 => Status::Partial,
            Some(status) if status & libc::TP_STATUS_CSUM_VALID != 0 => Status::Verified,
            Some(_) => Status::Unchecked,
        };
        take(&packet, status);
    })
}

/// Proof that a capture reads a `TPACKET_V3` ring, as those on network interfaces do.
#[derive(Clone, Copy)]
pub struct Ring(());

impl Ring {
    pub fn of(socket: BorrowedFd<'_>) -> Option<Self> {
        let (mut version, mut size): (libc::c_int, _) = (0, size_of::<libc::c_int>() as _);
        let (level, name) = (libc::SOL_PACKET, libc::PACKET_VERSION);
        // SAFETY: `version` has the room that `size` says.
        let result = unsafe {
            libc::getsockopt(socket.as_raw_fd(), level, name, (&raw mut version).cast(), &mut size)
        };
        (result == 0 && version == TPACKET_V3 as libc::c_int).then_some(Self(()))
    }
}

/// libpcap moves a frame's start to add a VLAN tag or a cooked header, so the kernel's header is
/// known by its time stamp. The bytes between the two are not the sender's.
///
/// # Safety
/// The packet must lie in a block of a `TPACKET_V3` ring that has not been handed back.
unsafe fn ring_status(packet: &Packet<'_>) -> Option<u32> {
    let (start, stamp) = (packet.data.as_ptr().expose_provenance(), packet.header.ts);
    let nearest = (start - NEAREST) / ALIGNMENT * ALIGNMENT;
    (start - FARTHEST..=nearest).rev().step_by(ALIGNMENT).find_map(|address| {
        // SAFETY: the address is aligned and within the block, and any bytes make a header.
        let header = unsafe { &*std::ptr::with_exposed_provenance::<tpacket3_hdr>(address) };
        let is_own = header.tp_sec == stamp.tv_sec as u32 && header.tp_nsec == stamp.tv_usec as u32;
        is_own.then_some(header.tp_status)
    })
}

/// An interface as the kernel knows it now.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// Differs once it has been removed and made again.
    pub index: u32,
    pub is_up: bool,
    pub has_carrier: bool,
}

impl Link {
    pub fn named(name: &str) -> io::Result<Self> {
        let socket = socket(AddressFamily::UNIX, SocketType::DGRAM, None)?;
        let index = netdevice::name_to_index(&socket, name)?;
        // SAFETY: all zeros are a valid request.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        // The name has an index, so it leaves room for its terminator.
        request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as _);
        // SAFETY: this call takes an `ifreq`.
        if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFFLAGS, &raw mut request) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it has filled in the flags.
        let flags = libc::c_int::from(unsafe { request.ifr_ifru.ifru_flags });
        let has = |flag| flags & flag != 0;
        Ok(Self { index, is_up: has(libc::IFF_UP), has_carrier: has(libc::IFF_RUNNING) })
    }
}
