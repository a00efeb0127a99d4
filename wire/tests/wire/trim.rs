use proptest::prelude::*;
use weir_wire::build::Datagram;
use weir_wire::trim::{self, Filler, Trimmed};
use weir_wire::{Frame, Time, Tunnels};

use crate::{ends, ip, seeded, segment};

/// Each packet's headers, length and checksum's verdict, from the outermost in.
fn layers(frame: &Frame<'_>) -> Vec<(Vec<u8>, usize, Option<bool>)> {
    let inside = |packet: &_| Tunnels::default().open(packet)?.contents.packet().ok();
    std::iter::successors(frame.decode().ok(), inside)
        .map(|packet| {
            let (bytes, payload) = (packet.ip.bytes(), packet.payload.len());
            (bytes[..bytes.len() - payload].to_vec(), payload, packet.transport_checksum_ok())
        })
        .collect()
}

fn frames() -> impl Strategy<Value = Vec<u8>> {
    let payload = prop::collection::vec(any::<u8>(), trim::MIN_PAYLOAD..300);
    (payload, any::<[bool; 5]>(), 0..5usize).prop_map(|(payload, choices, padding)| {
        let [v6, udp, damaged, tunnelled, tunnel_damaged] = choices;
        let (client, server) = ends(v6);
        let inner =
            if udp { Datagram::udp(client, server, &payload) } else { segment(v6, &payload) };
        let mut frame = inner.frame();
        *frame.last_mut().unwrap() ^= u8::from(damaged);
        frame.extend(vec![0xaa; padding]);
        if tunnelled {
            frame = Datagram::vxlan(ip("10.9.0.1"), ip("10.9.0.2"), &frame).frame();
            let at = frame.len() - 10;
            frame[at] ^= u8::from(tunnel_damaged);
        }
        frame
    })
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn headers_lengths_and_checksums_survive_trimming(frames in prop::collection::vec(frames(), 4)) {
        let (mut filler, mut room) = (Filler::default(), Vec::new());
        for bytes in &frames {
            let frame = Frame::ethernet(Time(7), bytes);
            let payload = Tunnels::default().innermost(frame.decode().unwrap()).payload;
            let short = trim::trim(&frame, payload, &mut room).unwrap();
            prop_assert_eq!(short.data.len(), bytes.len() - payload.len() + 10);
            let filled = filler.fill(&Trimmed::parse(&short).unwrap());
            prop_assert_eq!(layers(&filled), layers(&frame));
            prop_assert_eq!(Frame { data: &[], ..filled }, Frame { data: &[], ..frame });
            prop_assert_eq!(filled.data.len(), bytes.len());
        }
    }

    #[test]
    fn a_damaged_trimmed_frame_is_refused_or_filled(bytes in prop::collection::vec(prop_oneof![Just(0), 0..20u8, any::<u8>()], 0..40)) {
        let frame = Frame { link: trim::LINK_TYPE, ..Frame::ethernet(Time(7), &bytes) };
        if let Some(trimmed) = Trimmed::parse(&frame) {
            prop_assert!(trimmed.original_len() <= weir_wire::capture::MAX_FRAME);
            prop_assert_eq!(Filler::default().fill(&trimmed).data.len(), trimmed.original_len());
        }
    }
}
