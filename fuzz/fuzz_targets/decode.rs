//! The frames of a capture through the decoder and both placements. Seeds: small pcap files.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use weir_wire::capture::Reader;
use weir_wire::{
    BUCKETS, FlowKey, Packet, Placed, Placement, Placer, Time, Tunnels, defragmented_header,
};

fn visit(packet: &Packet<'_>) {
    let ip = packet.ip;
    let _ = (ip.options().count(), ip.checksum_ok(), ip.tos(), packet.transport_checksum_ok());
    let _ = (packet.endpoints().community_id(0), FlowKey::quoted_by(packet, true));
    let _ = packet.tcp().map(|tcp| (tcp.mss(), tcp.timestamps(), tcp.has_fast_open()));
    let _ = packet.icmp().map(|icmp| (icmp.id_and_seq(), icmp.mtu()));
    let _ = packet.examine(Tunnels::by_ends().open(packet).as_ref());
    let (key, sender) = FlowKey::of(packet, true);
    assert_eq!(key.address(sender), ip.src());

    if let Some(start) = packet.datagram_start() {
        visit(&start);
        if let Ok(header) = defragmented_header(ip.header(), ip.payload().len()) {
            let _ = packet.reassembled(&[&header, ip.payload()].concat());
        }
    }
    if let Some((_, Ok(inner))) = packet.inner() {
        visit(&inner);
    }
}

fuzz_target!(|data: &[u8]| {
    for placement in [Placement::Pair, Placement::Flow] {
        let Ok(mut reader) = Reader::new(Cursor::new(data.to_vec())) else { return };
        let mut placer = Placer::new(placement, b"secret", 1);
        let (mut frames, mut latest) = (0, Time::ZERO);
        let mut check = |placed: Placed<'_>| {
            assert!(usize::from(placed.bucket) < BUCKETS && placed.frame.time >= latest);
            latest = placed.frame.time;
            let _ = (placed.frame.examine(), placed.frame.contents().further().count());
            placed.frame.decode().iter().for_each(visit);
            placed.frame.decode_usual(|usual| {
                assert_eq!(placed.frame.decode().map(|packet| packet.payload), Ok(usual.payload));
            });
        };
        while let Ok(Some(frame)) = reader.read() {
            frames += 1;
            placer.place(frame, &mut check);
        }
        placer.finish(check);
        assert_eq!(placer.placed(), frames);
    }
});
