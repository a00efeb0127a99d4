use proptest::prelude::*;
use weir_wire::build::Datagram;
use weir_wire::{
    Frame, LinkType, MAX_TUNNEL_DEPTH, Malformed, Packet, Placement, Placer, Time, Transport,
    Tunnel, defragmented_header, protocol,
};

use crate::{decoded, ends, hex, ip, seeded, segment};

const MACS: &str = "020000000002 020000000001";

/// Each link type, and in hex all that precedes an IPv4 packet on it. `M` is two MAC addresses.
const LINKS: [(LinkType, &str, &[u16]); 45] = [
    (LinkType::ETHERNET, "M 0800", &[]),
    (LinkType::ETHERNET, "M 8100 e00a 0800", &[10]),
    (LinkType::ETHERNET, "M 88a8 0001 9100 0002 8100 0003 8100 0004 0800", &[1, 2, 3]),
    (LinkType::ETHERNET, "M 8847 00010040 00020140", &[]),
    (LinkType::ETHERNET, "M 8847 00020140 00000000 M 8100 0005 0800", &[5]),
    (LinkType::ETHERNET, "M 8864 1100 0001 0040 0021", &[]),
    (LinkType::ETHERNET, "M 8100 0007 8864 1100 0001 0040 21", &[7]),
    (LinkType::ETHERNET, "M 894f 0fc3 0201 00000101 00000000", &[]),
    (LinkType::ETHERNET, "M 894f 0fc2 0203 00000101 M 0800", &[]),
    (LinkType::ETHERNET, "M 88e7 00000001 M 0800", &[]),
    (LinkType::ETHERNET, "M 893f 000000000000 0800", &[]),
    (LinkType::ETHERNET, "M 8926 00000000 0800", &[]),
    (LinkType::ETHERNET, "M 8903 0000 M 0800", &[]),
    (LinkType::ETHERNET, "M 0040 aaaa03 000000 0800", &[]),
    (LinkType::LINUX_COOKED, "0000 0001 0006 0200000000010000 8100 0009 0800", &[9]),
    (LinkType::LINUX_COOKED_2, "0800 0000 00000002 0001 00 06 0200000000010000", &[]),
    (LinkType::NULL, "02000000", &[]),
    (LinkType::NULL, "00000002", &[]),
    (LinkType::LOOP, "00000002", &[]),
    (LinkType::RAW, "", &[]),
    (LinkType::RAW_12, "", &[]),
    (LinkType::IPV4, "", &[]),
    (LinkType::PPP, "ff03 0021", &[]),
    (LinkType::PPP, "0021", &[]),
    (LinkType::PPP_HDLC, "0f00 0800", &[]),
    (LinkType::PPPOE, "1100 0001 0040 0021", &[]),
    (LinkType::CISCO_HDLC, "0f00 0800", &[]),
    (LinkType::ETHERNET, "M 8100 000a 8909 0101 0001 0011 0800", &[10]),
    (LinkType::ETHERNET, "M 8909 0102 0001 0011 00000000 8100 0003 0800", &[3]),
    (LinkType::ETHERNET, "M 8988 00001a2b3c4d 0800", &[]),
    (LinkType::ETHERNET, "M d28b 0001 0110 695247c000001388 8100 0004 0800", &[4]),
    (LinkType::ETHERNET, "M d28b 0001 0020 47c000001388 0800", &[]),
    (LinkType::NFLOG, "02000005 08000100 00000100 07000a00 616200 00 38000900", &[]),
    (LinkType::NFLOG, "07000005 00080001 08000100 00380009", &[]),
    (LinkType::PFLOG, "0d02 0000 00000000 00000000 00000000", &[]),
    (LinkType::WIFI, "0801 0000 M 020000000003 0000 aaaa03000000 0800", &[]),
    (LinkType::WIFI, "8883 0000 M M 0000 0000 00000000 aaaa030000f8 0800", &[]),
    (LinkType::WIFI, "8842 0000 M 020000000003 0000 0000 0100002000000000 aaaa03000000 0800", &[]),
    (LinkType::WIFI, "8803 0000 M M 0000 0001 001f00000001 aaaa03000000 0800", &[]),
    (LinkType::WIFI, "8802 0000 M 020000000003 0000 8000 M 0100 aaaa03000000 0800", &[]),
    (
        LinkType::WIFI_RADIOTAP,
        "00001900 03000080 00000000 00000000 4040404040404040 20 8801 0000 M 020000000003 0000 0000 ffff aaaa03000000 0800",
        &[],
    ),
    (
        LinkType::WIFI_PRISM,
        "44000000 0c000000 00000000 0801 0000 M 020000000003 0000 aaaa03000000 0800",
        &[],
    ),
    (
        LinkType::WIFI_AVS,
        "80211001 0000000c 00000000 0801 0000 M 020000000003 0000 aaaa03000000 0800",
        &[],
    ),
    (
        LinkType::PPI,
        "00000c00 69000000 00000000 0801 0000 M 020000000003 0000 aaaa03000000 0800",
        &[],
    ),
    (LinkType::PPI, "00000800 01000000 M 0800", &[]),
];

/// Each tunnel: its IP protocol, its UDP port, whether it carries IPv6, and its headers.
pub const TUNNELS: [(Tunnel, u8, u16, bool, &str); 39] = [
    (Tunnel::IpInIp, protocol::IPV4, 0, false, ""),
    (Tunnel::IpInIp, protocol::IPV6, 0, true, ""),
    (Tunnel::Gre, protocol::GRE, 0, false, "0000 0800"),
    (Tunnel::Gre, protocol::GRE, 0, true, "b000 86dd 00000000 00000001 00000002"),
    (Tunnel::Gre, protocol::GRE, 0, false, "4000 0800 00000000 08000004 0a000001 00000000"),
    (Tunnel::Gre, protocol::GRE, 0, false, "2000 6558 00000100 M 0800"),
    (Tunnel::Gre, protocol::GRE, 0, false, "3081 880b 00400001 00000001 00000001 ff03 0021"),
    (Tunnel::Erspan, protocol::GRE, 0, false, "0000 88be M 0800"),
    (Tunnel::Erspan, protocol::GRE, 0, false, "1000 88be 00000001 1000000100000000 M 0800"),
    (
        Tunnel::Erspan,
        protocol::GRE,
        0,
        true,
        "0000 22eb 200000010000000000000001 0000000000000000 M 86dd",
    ),
    (Tunnel::Vxlan, protocol::UDP, 4789, false, "08000000 00000100 M 0800"),
    (Tunnel::Geneve, protocol::UDP, 6081, false, "0000 6558 00000100 M 0800"),
    (Tunnel::Geneve, protocol::UDP, 6081, true, "0200 86dd 00000100 01020301 00000000"),
    (Tunnel::Geneve, protocol::UDP, 6081, false, "0000 0800 00000100"),
    (Tunnel::Teredo, protocol::UDP, 3544, true, ""),
    (Tunnel::Teredo, protocol::UDP, 3544, true, "0000 ffff ffffffff"),
    (Tunnel::Teredo, protocol::UDP, 3544, true, "0001 0000 0102030405060708 00 0000 ffff ffffffff"),
    (
        Tunnel::Gre,
        protocol::GRE,
        0,
        false,
        "2000 8310 00000001 0801 0000 M 020000000003 0000 aaaa03000000 0800",
    ),
    (Tunnel::Gre, protocol::UDP, 4754, true, "3000 86dd 00000001 00000002"),
    (Tunnel::Vxlan, protocol::UDP, 8472, false, "08000000 00000100 M 0800"),
    (Tunnel::Vxlan, protocol::UDP, 4790, true, "0c000002 00000100"),
    (Tunnel::Mpls, protocol::UDP, 6635, false, "00010140"),
    (Tunnel::Tzsp, protocol::UDP, 37008, true, "0100 0001 00 0a01ff 2902 0040 01 M 86dd"),
    (
        Tunnel::Tzsp,
        protocol::UDP,
        37008,
        false,
        "0100 0012 01 0801 0000 M 020000000003 0000 aaaa03000000 0800",
    ),
    (Tunnel::HpErm, protocol::UDP, 7932, true, "000000000000000000000001 M 8100 0002 86dd"),
    (Tunnel::Gtp, protocol::UDP, 2152, false, "30ff 0000 00000001"),
    (Tunnel::Gtp, protocol::UDP, 2152, true, "32ff 0000 00000001 0001 00 85"),
    (
        Tunnel::Gtp,
        protocol::UDP,
        2152,
        false,
        "34ff 0000 00000001 0000 00 85 011009c0 0200000000000000",
    ),
    (Tunnel::Gtp, protocol::UDP, 2152, false, "30ff 0000 00000001 M 0800"),
    (Tunnel::Capwap, protocol::UDP, 5247, true, "00104200 00000000 M 86dd"),
    (
        Tunnel::Capwap,
        protocol::UDP,
        5247,
        false,
        "00204320 00000000 04c42800 00000000 0108 0000 M 020000000003 0000 aaaa03000000 0800",
    ),
    (Tunnel::L2tp, protocol::UDP, 1701, false, "0002 000b 0015 ff03 0021"),
    (Tunnel::L2tp, protocol::UDP, 1701, true, "4a02 0000 000b 0015 0001 0002 0002 0000 57"),
    (Tunnel::L2tp, protocol::UDP, 1701, false, "0003 0000 00000007 M 0800"),
    (
        Tunnel::L2tp,
        protocol::UDP,
        1701,
        true,
        "0003 0000 00000007 a1a2a3a4a5a6a7a8 40000001 M 86dd",
    ),
    (Tunnel::L2tp, protocol::L2TP, 0, false, "00000007 45a2a3a4 M 8100 0009 0800"),
    (Tunnel::L2tp, protocol::L2TP, 0, false, "00000007 00000000 ff03 0021"),
    (Tunnel::L2tp, protocol::L2TP, 0, false, "00000007 a1a2a3a4 0f00 0800"),
    (Tunnel::L2tp, protocol::L2TP, 0, true, "00000007"),
];

pub fn behind(headers: &str, packet: &[u8]) -> Vec<u8> {
    [&hex(&headers.replace('M', MACS))[..], packet].concat()
}

fn on(link: LinkType, data: &[u8]) -> Frame<'_> {
    Frame { link, ..Frame::ethernet(Time::ZERO, data) }
}

fn tunnelled(case: &(Tunnel, u8, u16, bool, &str)) -> Vec<u8> {
    carrier(case).frame()
}

pub fn carrier(&(_, protocol, port, v6, headers): &(Tunnel, u8, u16, bool, &str)) -> Datagram {
    let (a, b, bytes) =
        (ip("172.16.0.1"), ip("172.16.0.2"), behind(headers, &segment(v6, b"inside").packet()));
    match protocol {
        protocol::UDP => Datagram::udp((a, 50000).into(), (b, port).into(), &bytes),
        _ => Datagram::ip(a, b, protocol, &bytes),
    }
}

#[test]
fn every_link_type_and_tag_leads_to_the_packet() {
    for (link, headers, vlans) in LINKS {
        let data = behind(headers, &segment(false, b"payload").packet());
        let packet =
            on(link, &data).decode().unwrap_or_else(|reason| panic!("{headers}: {reason}"));
        assert_eq!((packet.payload, packet.vlans.ids()), (&b"payload"[..], vlans), "{headers}");
    }
}

#[test]
fn every_tunnel_gives_the_packet_inside() {
    for case in &TUNNELS {
        let frame = tunnelled(case);
        let (tunnel, inner) = decoded(&frame).inner().unwrap_or_else(|| panic!("{case:?}"));
        let inner = inner.unwrap_or_else(|reason| panic!("{case:?}: {reason}"));
        assert_eq!((tunnel, inner.payload, inner.depth), (case.0, &b"inside"[..], 1), "{case:?}");
    }
}

#[test]
fn other_traffic_on_a_tunnels_port_is_no_tunnel() {
    for port in [1701, 2152, 3544, 4754, 4789, 4790, 5247, 6081, 6635, 7932, 8472, 37008] {
        let (client, server) = ends(false);
        let frame = Datagram::udp(client, (server.ip(), port).into(), &[b'a'; 100]).frame();
        assert!(decoded(&frame).inner().is_none(), "port {port}");
    }
}

#[test]
fn tunnels_are_entered_to_the_limit_and_no_further() {
    let wrap = |inner: Vec<u8>, _| {
        Datagram::ip(ip("10.1.0.1"), ip("10.1.0.2"), protocol::IPV4, &inner).packet()
    };
    let bytes = (0..=MAX_TUNNEL_DEPTH).fold(segment(false, b"deep").packet(), wrap);
    let mut packet = Packet::from_ip(&bytes).unwrap();
    for _ in 0..MAX_TUNNEL_DEPTH {
        packet = packet.inner().unwrap().1.unwrap();
    }
    assert_eq!(packet.inner().unwrap().1.unwrap_err(), Malformed::TunnelTooDeep);
}

#[test]
fn ipv6_extension_headers_are_skipped() {
    let (client, server) = ends(true);
    let hop_by_hop_routing_atomic_fragment_options_authentication = "2b00 010400000000 2c00 000000000000 3c00 0000 00000001 3300 010400000000 0601 0000 0000000100000001";
    let chain = behind(
        hop_by_hop_routing_atomic_fragment_options_authentication,
        &segment(true, b"end").ip_payload(),
    );
    let frame = Datagram::ip(client.ip(), server.ip(), 0, &chain).frame();
    let packet = decoded(&frame);
    assert_eq!((packet.ip.header().len(), packet.payload), (84, &b"end"[..]));
    assert_eq!(packet.transport_checksum_ok(), Some(true));
}

#[test]
fn each_bad_header_has_its_reason() {
    let (client, server) = ends(false);
    let (tcp, udp) =
        (segment(false, b"data").packet(), Datagram::udp(client, server, b"data").packet());
    let v6 = segment(true, b"data").packet();
    let cases = [
        (&tcp, 0, 0x55, Malformed::IpVersion),
        (&tcp, 0, 0x44, Malformed::Ipv4HeaderLength),
        (&tcp, 3, 19, Malformed::Ipv4TotalLength),
        (&tcp, 2, 1, Malformed::Ipv4Truncated),
        (&tcp, 3, 30, Malformed::TcpTruncated),
        (&tcp, 32, 0x40, Malformed::TcpHeaderLength),
        (&tcp, 32, 0xf0, Malformed::TcpTruncated),
        (&udp, 3, 27, Malformed::UdpTruncated),
        (&udp, 25, 7, Malformed::UdpLength),
        (&udp, 25, 13, Malformed::UdpLength),
        (&v6, 4, 1, Malformed::Ipv6Truncated),
        (&v6, 6, 60, Malformed::Ipv6ExtensionTruncated),
    ];
    for (good, at, byte, expected) in cases {
        let mut bytes = good.clone();
        bytes[at] = byte;
        let reason = match Packet::from_ip(&bytes) {
            Ok(Packet { transport: Transport::Malformed(reason), .. }) | Err(reason) => reason,
            Ok(packet) => panic!("{expected} passed as {packet:?}"),
        };
        assert_eq!(reason, expected);
    }
}

#[test]
fn a_short_packet_is_kept_only_if_the_snap_length_cut_it() {
    for v6 in [false, true] {
        let whole = segment(v6, &[7; 500]).frame();
        let short = Frame::ethernet(Time::ZERO, &whole[..whole.len() - 400]);
        assert!(short.decode().is_err());
        let packet = Frame { wire_len: whole.len() as u32, ..short }.decode().unwrap();
        assert_eq!((packet.payload.len(), packet.ip.missing()), (100, 400));
        assert_eq!(packet.transport_checksum_ok(), None);
    }
}

#[test]
fn an_offloaded_segment_without_a_length_fills_its_frame() {
    for (v6, length_at) in [(false, 16), (true, 18)] {
        let mut frame = segment(v6, &[7; 20_000]).frame();
        frame[length_at..length_at + 2].fill(0);
        let mirrored = Datagram::vxlan(ip("10.1.0.1"), ip("10.1.0.2"), &frame).frame();
        for packet in [decoded(&frame), decoded(&mirrored).inner().unwrap().1.unwrap()] {
            assert_eq!((packet.payload.len(), packet.ip.missing()), (20_000, 0));
        }
    }
}

#[test]
fn padding_and_trailing_bytes_are_not_payload() {
    let mut frame = segment(false, b"x").frame();
    frame.resize(64, 0xee);
    assert_eq!(decoded(&frame).payload, b"x");
}

/// The offsets were found by running Suricata 7.
#[test]
fn payloads_start_where_rules_expect_them() {
    let cases = [
        (protocol::ICMP, 8, 8),
        (protocol::ICMP, 3, 8),
        (protocol::ICMP, 9, 16),
        (protocol::ICMP, 13, 20),
        (protocol::ICMPV6, 1, 8),
        (protocol::ICMPV6, 128, 8),
        (protocol::ICMPV6, 134, 4),
        (protocol::ESP, 0, 8),
        (protocol::SCTP, 0, 12),
        (2, 0, 40),
    ];
    for (protocol, kind, start) in cases {
        let (client, server) = ends(protocol == protocol::ICMPV6);
        let bytes: Vec<u8> = [kind, 0, 0, 0, 1, 2].into_iter().chain(6..40).collect();
        let frame = Datagram::ip(client.ip(), server.ip(), protocol, &bytes).frame();
        assert_eq!(decoded(&frame).payload, &bytes[start..], "protocol {protocol}, type {kind}");
    }
}

#[test]
fn header_fields_read_back_as_they_were_written() {
    let options = hex("020405b4 01 030307 080a 00000001 00000002 2202");
    let datagram = segment(false, b"").ttl(3).tos(16).id(99).ip_flags(2).window(512);
    let frame = datagram.ip_options(&hex("01 070304")).tcp_options(&options).frame();
    let (ip, tcp) = (decoded(&frame).ip, decoded(&frame).tcp().unwrap());
    assert_eq!((ip.ttl(), ip.tos(), ip.id(), ip.flags()), (3, 16, Some(99), Some(2)));
    assert_eq!(ip.options().collect::<Vec<_>>(), [(1, &[][..]), (7, &[4][..])]);
    assert_eq!((tcp.seq(), tcp.ack(), tcp.window()), (1, 2, 512));
    assert_eq!(
        (tcp.mss(), tcp.window_scale(), tcp.timestamps()),
        (Some(1460), Some(7), Some((1, 2)))
    );
    assert!(tcp.has_fast_open());
}

/// Uses every view of a packet, and of all inside it.
fn visit(packet: &Packet<'_>) {
    let (ip, tcp) = (packet.ip, packet.tcp());
    let _ = (ip.options().count(), ip.checksum_ok(), ip.tos(), packet.transport_checksum_ok());
    let _ = packet.examine(weir_wire::Tunnels::default().open(packet).as_ref());
    let _ = (packet.endpoints(), packet.quoted().map(|quoted| quoted.endpoints()));
    let _ = (
        tcp.map(|tcp| (tcp.timestamps(), tcp.has_fast_open())),
        defragmented_header(ip.header(), 9),
    );
    packet
        .datagram_start()
        .into_iter()
        .chain(packet.inner().and_then(|(_, inner)| inner.ok()))
        .for_each(|p| visit(&p));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_short_way_takes_usual_frames_and_reads_no_frame_differently(
        udp: bool, at in 12..54usize, byte: u8, length in 0..90usize,
    ) {
        let (client, server) = ends(false);
        let datagram = if udp { Datagram::udp(client, server, &[7; 30]) } else { segment(false, &[7; 30]) };
        let (sound, mut changed) = (datagram.frame(), datagram.frame());
        changed[at] = byte;
        let whole = Frame::ethernet(Time::ZERO, &sound);
        prop_assert!(whole.decode_usual(|_| ()).is_some());
        let cut = Frame { data: &changed[..length.min(changed.len())], ..whole };
        for frame in [whole, Frame { data: &changed, ..whole }, cut, Frame { link: LinkType::RAW, ..whole }] {
            if let Some(usual) = frame.decode_usual(|packet| format!("{packet:?}")) {
                prop_assert_eq!(Ok(usual), frame.decode().map(|packet| format!("{packet:?}")));
            }
        }
    }

    #[test]
    fn a_checksum_is_right_until_any_byte_changes(
        v6: bool, kind in 0..3, payload in prop::collection::vec(any::<u8>(), 1..300), at: prop::sample::Index,
    ) {
        let (client, server) = ends(v6);
        let mut frame = match kind {
            0 => segment(v6, &payload),
            1 => Datagram::udp(client, server, &payload),
            _ => Datagram::icmp(client.ip(), server.ip(), if v6 { 128 } else { 8 }, 0, 1, &payload),
        }.frame();
        prop_assert_eq!(decoded(&frame).transport_checksum_ok(), Some(true));
        prop_assert_ne!(decoded(&frame).ip.checksum_ok(), Some(false));
        let at = frame.len() - 1 - at.index(payload.len());
        frame[at] ^= 1;
        prop_assert_eq!(decoded(&frame).transport_checksum_ok(), Some(false));
    }

    #[test]
    fn fragments_put_together_are_the_packet(v6: bool, length in 400..3000usize, eighths in 1..40usize) {
        let datagram = segment(v6, &vec![9; length]).vlan(5);
        let frames = datagram.fragments(8 * eighths);
        let fragments: Vec<_> = frames.iter().map(|frame| decoded(frame)).collect();
        let payload: Vec<u8> = fragments.iter().flat_map(|packet| packet.ip.payload()).copied().collect();
        let mut whole = defragmented_header(fragments[0].ip.header(), payload.len()).unwrap();
        whole.extend(payload);
        prop_assert_eq!(&whole, &datagram.packet());
        prop_assert_eq!(fragments[1].reassembled(&whole).unwrap().vlans, fragments[1].vlans);
        prop_assert_eq!(usize::from(fragments[1].ip.fragment().unwrap().offset), 8 * eighths);
    }

    #[test]
    fn damaged_frames_are_all_placed_without_a_panic(
        edits in prop::collection::vec((0..110usize, any::<u8>()), 0..6), keep in 0..200usize, cut in 0..3u32,
    ) {
        let links = LINKS.iter().map(|(link, headers, _)| (*link, behind(headers, &segment(false, b"x").packet())));
        let others = TUNNELS.iter().map(tunnelled).chain(segment(true, &[0; 40]).fragments(32));
        let mut placer = Placer::new(Placement::Flow, b"", 0);
        let mut frames = 0;
        for (link, mut data) in links.chain(others.map(|frame| (LinkType::ETHERNET, frame))) {
            edits.iter().for_each(|(at, byte)| data.get_mut(*at).into_iter().for_each(|old| *old = *byte));
            data.truncate(keep);
            let frame = Frame { wire_len: data.len() as u32 + cut * 40_000, ..on(link, &data) };
            frame.decode().iter().for_each(visit);
            let _ = (frame.examine(), frame.contents().further().count());
            placer.place(frame, |_| {});
            frames += 1;
        }
        placer.finish(|_| {});
        prop_assert_eq!(placer.placed(), frames);
    }
}
