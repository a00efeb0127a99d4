//! Hashes, types and contents of files that move while they are in transit.

use proptest::prelude::*;
use weir_files::{Algorithm, Config, Digests, Hex, Needs, State, Transit};

use crate::{hand_off, noise, seeded};

fn logged() -> Box<Transit> {
    Transit::new(&Config { logged: true, magic: true, ..Config::default() }).unwrap()
}

#[test]
fn hashes_are_those_of_the_standards() {
    let mut file = logged();
    file.append(b"abc");
    file.finish(true);
    assert_eq!(
        Algorithm::ALL.map(|algorithm| Hex(file.digests().get(algorithm).unwrap()).to_string()),
        [
            "900150983cd24fb0d6963f7d28e17f72",
            "a9993e364706816aba3e25717850c26c9cd0d89d",
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        ]
    );
}

#[test]
fn a_file_of_many_blocks_has_the_hashes_of_the_standards() {
    let mut file = logged();
    vec![b'a'; 1_000_000].chunks(1460).for_each(|segment| file.append(segment));
    file.finish(true);
    assert_eq!(
        Algorithm::ALL.map(|algorithm| Hex(file.digests().get(algorithm).unwrap()).to_string()),
        [
            "7707d6ae4e027c70eea2a935c2296f21",
            "34aa973cd4c4daa4f61eeb2bdbad27316534016f",
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"
        ]
    );
}

#[test]
fn a_file_with_a_gap_is_truncated_and_has_only_its_name_in_the_store() {
    let mut file = logged();
    file.append(b"ab");
    file.lose(5);
    file.append(b"c");
    file.finish(true);
    assert_eq!((file.state(), file.size(), file.has_gaps()), (State::Truncated, 8, true));
    assert_eq!(*file.digests(), Digests::of(b"abc", Algorithm::Sha256.into()));
}

#[test]
fn the_type_is_told_once_the_start_is_there() {
    let mut file = logged();
    file.append(b"%PDF-1.4\n");
    assert_eq!(file.magic(), None);
    hand_off(&mut file);
    file.append(&[b' '; 9000]);
    assert!(file.magic().unwrap().starts_with("PDF document, version 1.4"));
}

#[test]
fn only_a_file_that_may_be_stored_is_held_and_only_so_far() {
    assert!(Transit::new(&Config::default()).is_none());
    let held = |mebibytes: usize, chosen, late_choice| {
        let rules = Needs { whole: true, content: true, late_choice, ..Needs::default() };
        let max_stored_size = bytesize::ByteSize::mib(3);
        let mut file = Transit::new(&Config { rules, max_stored_size, ..Config::default() })?;
        if chosen {
            file.choose();
        }
        file.append(&vec![0; mebibytes << 20]);
        file.finish(true);
        file.take_content().map(|(_, content)| content.len() >> 20)
    };
    assert_eq!([held(2, false, false), held(3, false, false)], [Some(2), None]);
    assert_eq!(
        [held(3, true, false), held(3, false, true), held(4, true, true)],
        [Some(3), Some(3), None]
    );
}

#[test]
fn a_piece_that_is_too_long_to_wait_is_hashed_in_order() {
    let (content, mut file) = (noise(300_000), logged());
    let (short, long) = content.split_at(100);
    file.append(short);
    file.append(long);
    file.finish(true);
    assert_eq!(file.digests(), &Digests::of(&content, Algorithm::ALL.into_iter().collect()));
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn hashes_do_not_depend_on_other_files_or_on_the_thread(
        steps in prop::collection::vec((0..7usize, prop_oneof![0..200usize, 0..3000usize, 0..90_000usize], 0..40), 0..60)
    ) {
        let noise = noise(100_000);
        let mut files = [(); 7].map(|()| (logged(), Vec::new(), true));
        for (number, (which, length, action)) in steps.into_iter().enumerate() {
            let ((file, content, is_whole), bytes) = (&mut files[which], &noise[number..][..length]);
            match action {
                0 | 1 => hand_off(file),
                2 => *file = file.clone(),
                3 => {
                    file.spoil();
                    *is_whole = false;
                }
                _ => {}
            }
            match action {
                4..10 => std::thread::scope(|scope| drop(scope.spawn(|| file.append(bytes)))),
                _ => file.append(bytes),
            }
            content.extend_from_slice(bytes);
        }
        for (mut file, content, is_whole) in files {
            file.finish(true);
            for algorithm in Algorithm::ALL {
                let alone = Digests::of(&content, algorithm.into());
                let expected = alone.get(algorithm).filter(|_| is_whole || algorithm == Algorithm::Sha256);
                prop_assert_eq!(file.digests().get(algorithm), expected);
            }
        }
    }

    #[test]
    fn hashes_do_not_depend_on_segments_or_handoffs(length in 0..2000usize, size in 1..600usize) {
        let (content, mut file) = (noise(length), logged());
        for segment in content.chunks(size) {
            file.append(segment);
            hand_off(&mut file);
        }
        file.finish(true);
        prop_assert_eq!(file.digests(), &Digests::of(&content, Algorithm::ALL.into_iter().collect()));
        for algorithm in Algorithm::ALL {
            let alone = Digests::of(&content, algorithm.into());
            prop_assert_eq!(file.digests().get(algorithm), alone.get(algorithm));
        }
    }
}
