//! The events of TCP, UDP and ICMP headers.

use super::{Ending, misfit, repeats, walk_options};
use crate::decode::DecodeEvent::*;
use crate::decode::{DecodeEvents, Icmp, Malformed, Packet, Transport, be16, protocol};

const TCP_HEADER: usize = 20;

pub fn examine(packet: &Packet<'_>, events: &mut DecodeEvents) {
    let (ip, bytes) = (&packet.ip, packet.ip.payload());
    match packet.transport {
        Transport::Tcp(tcp) => tcp_options(&tcp.header()[TCP_HEADER..], events),
        Transport::Icmp(icmp) if icmp.is_v6() != ip.is_v6() => {}
        Transport::Icmp(icmp) if icmp.is_v6() => icmpv6(packet, icmp, events),
        Transport::Icmp(icmp) => icmpv4(packet, icmp, events),
        Transport::Other => {
            events.add_if(ip.protocol() == protocol::ESP && bytes.len() < 8, EspTooSmall);
        }
        Transport::Malformed(why) => events.add(match why {
            Malformed::TcpTruncated if bytes.len() < TCP_HEADER => TcpTooSmall,
            Malformed::TcpTruncated => TcpHeaderTruncated,
            Malformed::TcpHeaderLength => TcpHeaderLength,
            Malformed::UdpTruncated => UdpTooSmall,
            Malformed::UdpLength if be16(bytes, 4) < 8 => UdpLength,
            Malformed::UdpLength => UdpTruncated,
            Malformed::SctpTruncated => SctpTooSmall,
            _ if ip.protocol() == protocol::ICMPV6 => Icmpv6TooSmall,
            _ => Icmpv4TooSmall,
        }),
        Transport::Udp(_) | Transport::Sctp(_) | Transport::Fragment => {}
    }
}

fn tcp_options(options: &[u8], events: &mut DecodeEvents) {
    const WINDOW_SCALE: u8 = 3;
    const FAST_OPEN: u8 = 34;
    let mut seen = [0; 4];
    let ending = walk_options(options, |kind, value| {
        let (kind, value) = match (kind, value) {
            (253 | 254, [0xf9, 0x89, cookie @ ..]) => (FAST_OPEN, cookie),
            option => option,
        };
        let length = value.len();
        let fits = match kind {
            2 => length == 2,
            WINDOW_SCALE => length == 1,
            4 => length == 0,
            5 => length.is_multiple_of(8),
            8 => length == 8,
            FAST_OPEN => length <= 16 && length.is_multiple_of(2),
            // Signatures and experiments, which may repeat.
            19 => return events.add_if(length != 16, TcpOptionLength),
            29 | 253 | 254 => return events.add_if(length < 2, TcpOptionLength),
            _ => return,
        };
        events.add_if(!fits, TcpOptionLength);
        events.add_if(fits && repeats(&mut seen, kind), TcpOptionDuplicate);
        events.add_if(fits && kind == WINDOW_SCALE && value[0] > 14, TcpWindowScale);
    });
    events.add_if(ending == Ending::BadLength, TcpOptionLength);
}

fn icmpv4(packet: &Packet<'_>, icmp: Icmp<'_>, events: &mut DecodeEvents) {
    let highest_code = match icmp.kind() {
        0 | 4 | 8 | 12..=18 => 0,
        3 => 15,
        5 => 3,
        9 => u8::MAX,
        11 => 1,
        _ => return events.add(Icmpv4Type),
    };
    if icmp.code() > highest_code {
        return events.add(Icmpv4Code);
    }
    let (header, quote) = (icmp.header(), packet.payload);
    if packet.ip.missing() > 0 {
        return;
    }
    // The fields that follow these types' first eight bytes are in the header if they fit.
    let has_fields = matches!(header, [13 | 14, ..] | [9, _, _, _, 1..=255, 1..=255, ..]);
    events.add_if(has_fields && header.len() == 8, Icmpv4Truncated);
    if icmp.is_error() && !quote.is_empty() {
        let fault = misfit(quote, protocol::IPV4, [Icmpv4Truncated, Icmpv4QuoteVersion]);
        // An error goes back to whoever sent the quoted packet.
        let is_astray = || quote[12..16] != packet.ip.addresses()[4..];
        events.extend(fault.or_else(|| is_astray().then_some(Icmpv4QuoteAddress)));
    }
}

fn icmpv6(packet: &Packet<'_>, icmp: Icmp<'_>, events: &mut DecodeEvents) {
    let code = icmp.code();
    let is_known = match icmp.kind() {
        1 => code <= 6,
        3 => code <= 1,
        4 | 139 | 140 => code <= 2,
        138 => code <= 2 || code == u8::MAX,
        150..=153 => true,
        155 => code <= 3 || matches!(code, 0x80..=0x83 | 0x8a),
        2 | 128..=159 => code == 0,
        0 | 127 => return events.add(Icmpv6Type),
        100 | 101 | 200 | 201 => return events.add(Icmpv6Experimental),
        _ => return events.add(Icmpv6Unassigned),
    };
    events.add_if(!is_known, Icmpv6Code);
    let is_for_listeners = matches!(icmp.kind(), 130..=132);
    events.add_if(is_for_listeners && packet.ip.ttl() != 1, Icmpv6ListenerHopLimit);
    if is_known && icmp.is_error() && packet.ip.missing() == 0 {
        events.extend(misfit(
            packet.payload,
            protocol::IPV6,
            [Icmpv6Truncated, Icmpv6QuoteVersion],
        ));
    }
}
