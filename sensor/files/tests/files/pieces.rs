//! Pieces at offsets, against a plain array.

use proptest::prelude::*;
use weir_files::{Coverage, Piece, Pieces};

use crate::{hand_off, noise, seeded};

fn collect(file: &mut Vec<Option<u8>>) -> impl FnMut(Piece) {
    |piece| match piece {
        Piece::Next(bytes) => file.extend(bytes.iter().copied().map(Some)),
        Piece::Gap(length) => file.resize(file.len() + length as usize, None),
        Piece::Repeated(_) => {}
    }
}

#[test]
fn what_is_held_stays_bounded_and_no_byte_is_dropped() {
    let (mut pieces, mut passed) = (Pieces::default(), 0);
    let mut count = |piece: Piece| passed += usize::from(!matches!(piece, Piece::Gap(_)));
    for offset in (0..5000).rev() {
        pieces.insert(1 + 2 * offset, b"x", 10_000, &mut count);
        assert!(pieces.heap_size() <= 15_000);
    }
    pieces.insert(u64::MAX - 1, b"beyond the end", 10_000, &mut count);
    pieces.flush(&mut count);
    assert_eq!((passed, pieces.heap_size()), (5001, 0));
}

#[test]
fn a_long_run_waits_whole_for_the_start_of_its_file() {
    let (content, mut pieces, mut file) = (noise(200_000), Pieces::default(), Vec::new());
    let mut segments: Vec<_> = (0..).step_by(1460).zip(content.chunks(1460)).collect();
    segments.rotate_left(1);
    for (offset, bytes) in segments {
        assert!(file.is_empty());
        pieces.insert(offset, bytes, 201_000, &mut collect(&mut file));
        hand_off(&mut pieces);
    }
    assert!(file.into_iter().eq(content.into_iter().map(Some)));
    assert_eq!(pieces.heap_size(), 0);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn each_byte_comes_once_in_order_from_the_first_piece_that_had_it(
        spans in prop::collection::vec((0..200usize, 1..60usize), 1..30),
    ) {
        let (mut pieces, mut coverage) = (Pieces::default(), Coverage::default());
        let (mut expected, mut file) = (Vec::new(), Vec::new());
        for ((start, length), mark) in spans.into_iter().zip(0u8..) {
            expected.resize(expected.len().max(start + length), None);
            expected[start..][..length].iter_mut().for_each(|byte| *byte = byte.or(Some(mark)));
            pieces.insert(start as u64, &vec![mark; length], 1 << 20, &mut collect(&mut file));
            coverage.add(start as u64..(start + length) as u64);
            hand_off(&mut pieces);
        }
        pieces.flush(&mut collect(&mut file));
        prop_assert_eq!(coverage.is_whole(file.len() as u64), !file.contains(&None));
        prop_assert_eq!(file, expected);
    }
}
