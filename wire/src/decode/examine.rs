//! Looks for [`DecodeEvent`]s. It is a pass of its own, so that decoding does not pay for it.

mod ip;
mod link;
mod transport;
mod tunnel;

use super::{Carried, DecodeEvent, DecodeEvents, Packet, protocol};

impl Packet<'_> {
    /// The events of its IP and transport headers. Those of a tunnel's header come with them, and
    /// those of whatever it has `carried` short of an IP packet.
    pub fn examine(&self, carried: Option<&Carried<'_>>) -> DecodeEvents {
        let mut events = DecodeEvents::NONE;
        if self.ip.is_v6() {
            ip::v6(self, &mut events);
        } else {
            ip::v4(self, &mut events);
        }
        // What a mirror or a snap length has cut is not the sender's fault.
        if self.ip.missing() == 0 || !matches!(self.transport, super::Transport::Malformed(_)) {
            transport::examine(self, &mut events);
        }
        if let Some(carried) = carried.filter(|carried| carried.fragment.is_none()) {
            events = events | tunnel::examine(self, carried);
        }
        events
    }
}

/// Whether `kind` was in `seen` already.
fn repeats(seen: &mut [u64; 4], kind: u8) -> bool {
    let (word, bit) = (&mut seen[usize::from(kind / 64)], 1 << (kind % 64));
    std::mem::replace(word, *word | bit) & bit != 0
}

/// How a list of IPv4 or TCP options ends.
#[derive(PartialEq)]
enum Ending {
    Clean,
    /// With a kind that has no room for its length.
    LoneByte,
    BadLength,
}

/// Shows `each` the kind and value of every option that is not padding.
fn walk_options(bytes: &[u8], mut each: impl FnMut(u8, &[u8])) -> Ending {
    let mut left = bytes.len();
    for (kind, value) in super::options(bytes) {
        match kind {
            0 => return Ending::Clean,
            1 => left -= 1,
            _ => {
                left -= 2 + value.len();
                each(kind, value);
            }
        }
    }
    match left {
        0 => Ending::Clean,
        1 => Ending::LoneByte,
        _ => Ending::BadLength,
    }
}

/// The event for an IP packet that is too short for its header, or of the other version.
fn misfit(bytes: &[u8], protocol: u8, [small, version]: [DecodeEvent; 2]) -> Option<DecodeEvent> {
    let (least, wanted) = if protocol == protocol::IPV6 { (40, 6) } else { (20, 4) };
    if bytes.len() < least { Some(small) } else { (bytes[0] >> 4 != wanted).then_some(version) }
}
