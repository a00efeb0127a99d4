//! Compressed bodies and pieces of files. A handoff between any two steps must change nothing.
//!
//! The first byte chooses the codings, the second the size of a step.
#![no_main]

use weir_files::{Bounds, Coding, Decoder, Piece, Pieces};

const CODINGS: [Coding; 4] = [Coding::Deflate, Coding::Brotli, Coding::Zstd, Coding::Lzma];
const BOUNDS: Bounds = Bounds { inspected: 4096, max_ratio: 64 };
const ENOUGH: usize = 256 << 10;

fn decode(codings: u8, body: &[u8], step: usize, moves: bool) -> Vec<u8> {
    let (mut decoder, mut plain) = (Decoder::default(), Vec::new());
    decoder.push(CODINGS[usize::from(codings & 3)]);
    if codings & 16 != 0 {
        decoder.push(CODINGS[usize::from(codings >> 2 & 3)]);
    }
    for (number, bytes) in body.chunks(step).chain([&[][..]]).enumerate() {
        if moves && number.is_power_of_two() {
            let state = postcard::to_stdvec(&decoder).expect("every state can be saved");
            decoder = postcard::from_bytes(&state).expect("every saved state can be restored");
        }
        let _ = decoder.feed(bytes, bytes.is_empty(), BOUNDS, &mut |bytes| {
            plain.extend_from_slice(bytes);
            plain.len() < ENOUGH
        });
    }
    plain
}

/// Each step begins with the offset of the rest of it.
fn reorder(steps: &[u8], step: usize) {
    let (mut pieces, mut given, mut passed) = (Pieces::default(), 0, 0);
    let mut count = |piece: Piece| match piece {
        Piece::Next(bytes) | Piece::Repeated(bytes) => passed += bytes.len(),
        Piece::Gap(_) => {}
    };
    for (offset, bytes) in steps.chunks(step).filter_map(<[u8]>::split_first_chunk) {
        given += bytes.len();
        pieces.insert(u16::from_be_bytes(*offset).into(), bytes, 1024, &mut count);
    }
    pieces.flush(&mut count);
    assert_eq!((given, pieces.heap_size()), (passed, 0));
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [codings, step, body @ ..] = data else { return };
    let step = usize::from(*step) + 1;
    assert!(decode(*codings, body, step, false) == decode(*codings, body, step, true));
    reorder(body, step);
});
