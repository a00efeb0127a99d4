//! The events of IPv4's options, IPv6's extension headers, and single fragments.

use super::{Ending, repeats, walk_options};
use crate::decode::DecodeEvent::*;
use crate::decode::ip::{self, V4_HEADER, V6_HEADER};
use crate::decode::{DecodeEvent, DecodeEvents, Packet, be16, protocol};

const MAX_LENGTH: usize = u16::MAX as usize;

pub fn v4(packet: &Packet<'_>, events: &mut DecodeEvents) {
    let ip = &packet.ip;
    events.add_if(ip.missing() > 0 && packet.depth == 0, Ipv4Truncated);
    events.add_if(ip.protocol() == protocol::ICMPV6 && !ip.is_fragment(), Ipv4WithIcmpv6);
    if let Some(fragment) = ip.fragment() {
        let end = usize::from(fragment.offset) + ip.bytes().len();
        events.add_if(end > MAX_LENGTH, Ipv4FragmentTooLarge);
    }
    let (options, mut seen) = (&ip.header()[V4_HEADER..], [0; 4]);
    if options.is_empty() {
        return;
    }
    events.add_if(!options.len().is_multiple_of(8), Ipv4OptionPadding);
    let ending = walk_options(options, |kind, value| {
        let fault = v4_option(kind, value);
        let is_repeated = repeats(&mut seen, kind) && fault != Some(Ipv4OptionInvalid);
        events.extend(if is_repeated { Some(Ipv4OptionDuplicate) } else { fault });
        // The numbers that IANA has not assigned.
        events.add_if(matches!(kind & 0x1f, 26..=29 | 31), Ipv4OptionUnknown);
    });
    events.add_if(ending == Ending::LoneByte, Ipv4OptionEnd);
    events.add_if(ending == Ending::BadLength, Ipv4OptionLength);
}

fn v4_option(kind: u8, value: &[u8]) -> Option<DecodeEvent> {
    // A pointer counts from 1, at the option's kind, and may be just past its end.
    let points_into = |first: u8| value[0] >= first && usize::from(value[0]) <= value.len() + 3;
    let is_sound = match (kind, value.len()) {
        // Record route, and the loose and strict source routes.
        (7 | 131 | 137, 1..) => points_into(4) && value[0].is_multiple_of(4),
        // Time stamps.
        (68, 3..) => points_into(5),
        (134, 8..) => has_sound_cipso_tags(&value[4..]),
        // Quick start, two kinds of security, stream id and router alert.
        (25, 6..) | (130 | 133, 1..) | (136 | 148, 2) => true,
        (7 | 25 | 68 | 130 | 131 | 133 | 134 | 136 | 137 | 148, _) => {
            return Some(Ipv4OptionLength);
        }
        _ => return Some(Ipv4OptionInvalid),
    };
    (!is_sound).then_some(Ipv4OptionMalformed)
}

fn has_sound_cipso_tags(mut tags: &[u8]) -> bool {
    while !tags.is_empty() {
        let rest = match *tags {
            [1 | 2 | 5 | 6, length @ 4..=255, 0, ..] | [7, length @ 4..=255, ..] => {
                tags.get(length.into()..)
            }
            _ => None,
        };
        let Some(rest) = rest else { return false };
        tags = rest;
    }
    true
}

pub fn v6(packet: &Packet<'_>, events: &mut DecodeEvents) {
    const NONE: u8 = 59;
    /// Mobility and HIP, which are whole messages in the form of extension headers.
    const MESSAGES: [u8; 2] = [135, 139];
    let ip = &packet.ip;
    events.add_if(ip.missing() > 0 && packet.depth == 0, Ipv6Truncated);
    extensions(ip.header()[6], &ip.header()[V6_HEADER..], events);
    let length = ip.payload().len() + ip.missing();
    if let Some(fragment) = ip.fragment() {
        events.add_if(usize::from(fragment.offset) + length > MAX_LENGTH, Ipv6FragmentTooLarge);
        return events.add_if(fragment.more && !length.is_multiple_of(8), Ipv6FragmentLength);
    }
    use protocol::{ESP, GRE, ICMP, ICMPV6, IPV4, IPV6, SCTP, TCP, UDP};
    match ip.protocol() {
        ICMP => events.add(Ipv6WithIcmpv4),
        NONE => events.add_if(length > 0, Ipv6DataAfterNone),
        TCP | UDP | ICMPV6 | SCTP | ESP | GRE | IPV4 | IPV6 => {}
        other => events.add_if(!MESSAGES.contains(&other), Ipv6UnknownNextHeader),
    }
}

fn extensions(mut kind: u8, mut rest: &[u8], events: &mut DecodeEvents) {
    let (mut seen, mut destinations) = ([0; 4], 0);
    while let Ok(Some(header)) = ip::extension(kind, rest) {
        let is_second = repeats(&mut seen, kind);
        match kind {
            ip::HOP_BY_HOP if is_second => events.add(Ipv6SecondHopByHop),
            ip::HOP_BY_HOP => {
                v6_options(&header[2..], [Ipv6HopByHopUnknown, Ipv6HopByHopOnlyPadding], events);
            }
            // One is for the routers on a route, and one for its end.
            ip::DESTINATION_OPTIONS if destinations == 2 => events.add(Ipv6ThirdDestination),
            ip::DESTINATION_OPTIONS => {
                destinations += 1;
                let own = [Ipv6DestinationUnknown, Ipv6DestinationOnlyPadding];
                v6_options(&header[2..], own, events);
            }
            ip::ROUTING if is_second => events.add(Ipv6SecondRouting),
            ip::ROUTING => events.add_if(header[2] == 0, Ipv6RoutingType0),
            ip::FRAGMENT => {
                events.add_if(header[1] != 0, Ipv6FragmentReserved);
                events.add_if(is_second, Ipv6SecondFragmentHeader);
                let is_whole = be16(header, 2) & !0x0006 == 0;
                events.add_if(is_whole && !is_second, Ipv6UselessFragmentHeader);
            }
            ip::AUTHENTICATION => {
                events.add_if(be16(header, 2) != 0, Ipv6AuthenticationReserved);
                events.add_if(is_second, Ipv6SecondAuthentication);
            }
            _ => {}
        }
        (kind, rest) = (header[0], &rest[header.len()..]);
    }
}

fn v6_options(
    mut rest: &[u8],
    [unknown, only_padding]: [DecodeEvent; 2],
    events: &mut DecodeEvents,
) {
    const PAD_1: u8 = 0;
    const PAD_N: u8 = 1;
    let (mut has_padding, mut has_others) = (false, false);
    while let Some((&kind, after)) = rest.split_first() {
        if kind == PAD_1 {
            (has_padding, rest) = (true, after);
            continue;
        }
        // Router alert, jumbo payload and home address.
        let least =
            [(5, 2), (0xc2, 4), (0xc9, 16)].iter().find(|row| row.0 == kind).map(|row| row.1);
        let length = after.first().map_or(0, |&length| usize::from(length));
        let Some(after) = after.get(1 + length..).filter(|_| length >= least.unwrap_or(0)) else {
            events.add(Ipv6OptionLength);
            break;
        };
        events.add_if(kind == PAD_N && length == 0, Ipv6EmptyPadding);
        events.add_if(kind != PAD_N && least.is_none(), unknown);
        has_padding |= kind == PAD_N;
        has_others |= kind != PAD_N;
        rest = after;
    }
    events.add_if(has_padding && !has_others, only_padding);
}
