//! What holds for every protocol.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use weir_app::{Protocol, Transport};
use weir_wire::Direction;

use crate::harness::{Dialogue, Flow};
use crate::samples;

/// Plays `dialogue` in segments whose sizes cycle through `sizes`.
fn segmented(
    port: u16,
    dialogue: &Dialogue,
    sizes: &[usize],
    mut between: impl FnMut(&mut Flow, Direction),
) -> Flow {
    let mut flow = Flow::tcp(port);
    // Small enough for the samples' bodies to need several windows.
    flow.config.response_body.window.0 = 700;
    flow.config.response_body.overlap.0 = 100;
    let mut sizes = sizes.iter().cycle();
    for (turn, message) in dialogue.iter().enumerate() {
        let (direction, mut rest) = (Direction::BOTH[turn % 2], &message[..]);
        while !rest.is_empty() {
            let size = rest.len().min(*sizes.next().unwrap());
            flow.feed(direction, rest.split_off(..size).unwrap());
            between(&mut flow, direction);
        }
    }
    flow.close();
    flow
}

fn in_datagrams(port: u16, dialogue: &Dialogue, moves: bool) -> Flow {
    let mut flow = Flow::new(Transport::Udp, port);
    for (turn, message) in dialogue.iter().enumerate().filter(|(_, message)| !message.is_empty()) {
        flow.feed(Direction::BOTH[turn % 2], message);
        if moves {
            flow.hand_off();
        }
    }
    flow.close();
    flow
}

fn damaged(mut dialogue: Dialogue, damage: Vec<(Index, Index, u8)>) -> Dialogue {
    for (message, position, byte) in damage {
        let message = message.get_mut(&mut dialogue);
        if !message.is_empty() {
            *position.get_mut(message) = byte;
        }
    }
    dialogue
}

#[test]
fn every_protocol_has_a_sample() {
    let streams = samples::all().into_iter().map(|(port, talk)| Flow::tcp(port).play(&talk));
    let datagrams =
        samples::over_udp().into_iter().map(|(port, talk)| in_datagrams(port, &talk, false));
    let spoken =
        streams.chain(datagrams).map(|flow| [flow.app.protocol(), flow.app.original_protocol()]);
    let spoken: Vec<_> = spoken.flatten().flatten().collect();
    let missing = Protocol::ALL.iter().filter(|protocol| !spoken.contains(protocol));
    // A data channel is known only by its announcement in another flow.
    assert_eq!(missing.collect::<Vec<_>>(), [&Protocol::FtpData]);
}

#[test]
fn streams_are_read_alike_on_any_port_unless_only_the_port_tells_them_apart() {
    let protocols = |flow: &Flow| [flow.app.original_protocol(), flow.app.protocol()];
    let mut port_bound = Vec::new();
    for (port, dialogue) in samples::all() {
        let usual = Flow::tcp(port).play(&dialogue);
        let elsewhere = [1, 1400].map(|size| segmented(31_337, &dialogue, &[size], |_, _| {}));
        if elsewhere
            .iter()
            .any(|flow| protocols(flow) != protocols(&usual) || flow.seen != usual.seen)
        {
            port_bound.push(port);
        }
    }
    assert_eq!(port_bound, [23, 502]);
}

#[test]
fn a_handoff_after_every_datagram_changes_nothing() {
    for (port, dialogue) in samples::over_udp() {
        let [stayed, moved] = [false, true].map(|moves| in_datagrams(port, &dialogue, moves));
        assert!(stayed.app.protocol().is_some(), "port {port}");
        assert_eq!((stayed.seen, stayed.eve), (moved.seen, moved.eve), "port {port}");
    }
}

#[test]
fn a_handoff_after_every_byte_changes_nothing() {
    for (port, dialogue) in samples::all() {
        let moved = segmented(port, &dialogue, &[1], |flow, _| flow.hand_off());
        assert_eq!(moved.seen, Flow::tcp(port).play(&dialogue).seen, "port {port}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn buffers_do_not_depend_on_segmentation(
        (port, dialogue) in select(samples::all()),
        sizes in prop::collection::vec(prop_oneof![1..8usize, 1..300usize], 1..20),
    ) {
        prop_assert_eq!(segmented(port, &dialogue, &sizes, |_, _| {}).seen, Flow::tcp(port).play(&dialogue).seen);
    }

    #[test]
    fn damaged_datagrams_are_parsed_alike_with_and_without_handoffs(
        (port, dialogue) in select(samples::over_udp()),
        damage in prop::collection::vec(any::<(Index, Index, u8)>(), 1..6),
    ) {
        let dialogue = damaged(dialogue, damage);
        let [stayed, moved] = [false, true].map(|moves| in_datagrams(port, &dialogue, moves));
        prop_assert_eq!((stayed.seen, stayed.eve), (moved.seen, moved.eve));
    }

    #[test]
    fn damaged_traffic_is_parsed_alike_with_and_without_handoffs(
        (port, dialogue) in select(samples::all()),
        damage in prop::collection::vec(any::<(Index, Index, u8)>(), 1..6),
        size in 5..200usize,
        gap_after in 0..40,
        gap in 1..50u64,
    ) {
        let dialogue = damaged(dialogue, damage);
        let [stayed, moved] = [false, true].map(|moves| {
            let mut segments = 0..;
            segmented(port, &dialogue, &[size], |flow, direction| {
                if segments.next() == Some(gap_after) {
                    flow.gap(direction, gap);
                }
                if moves {
                    flow.hand_off();
                }
            })
        });
        prop_assert_eq!((stayed.seen, stayed.eve), (moved.seen, moved.eve));
    }
}
