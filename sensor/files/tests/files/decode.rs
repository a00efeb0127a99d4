//! Decompression: exact under any segmentation and handoff, and bounded.

use std::io::{Read, Write};

use flate2::{Compression, GzBuilder, read};
use liblzma::stream::{LzmaOptions, Stream};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use weir_files::{Bounds, Coding, Decoder, Trouble};

use crate::{hand_off, noise, seeded, text};

const BOUNDS: Bounds = Bounds { inspected: 1000, max_ratio: 2048 };
const FORMATS: [&str; 8] =
    ["gzip", "gzip with fields", "deflate", "deflate raw", "br", "zstd", "lzma", "xz"];

fn encode(format: &str, plain: &[u8]) -> Vec<u8> {
    let (level, mut packed) = (Compression::fast(), Vec::new());
    let mut reader: Box<dyn Read> = match format {
        "gzip" => Box::new(read::GzEncoder::new(plain, level)),
        "gzip with fields" => {
            Box::new(GzBuilder::new().extra([0; 300]).filename("a").comment("b").read(plain, level))
        }
        "deflate" => Box::new(read::ZlibEncoder::new(plain, level)),
        "deflate raw" => Box::new(read::DeflateEncoder::new(plain, level)),
        "br" => Box::new(brotli::CompressorReader::new(plain, 4096, 1, 22)),
        "zstd" => Box::new(zstd::stream::read::Encoder::new(plain, 1).unwrap()),
        "lzma" => {
            let stream = Stream::new_lzma_encoder(&LzmaOptions::new_preset(0).unwrap());
            Box::new(liblzma::read::XzEncoder::new_stream(plain, stream.unwrap()))
        }
        _ => Box::new(liblzma::read::XzEncoder::new(plain, 0)),
    };
    reader.read_to_end(&mut packed).unwrap();
    packed
}

#[derive(Debug, Default, PartialEq)]
struct Decoded {
    bytes: Vec<u8>,
    trouble: Option<Trouble>,
    complete: bool,
    peak_memory: usize,
}

/// Hands the decoder off before each segment whose number `moves`.
fn decode(formats: &[&str], packed: &[u8], size: usize, moves: impl Fn(usize) -> bool) -> Decoded {
    let (mut decoder, mut out) = (Decoder::default(), Decoded::default());
    for format in formats {
        assert!(decoder.push(Coding::named(format.as_bytes()).unwrap()));
    }
    for (number, segment) in packed.chunks(size).chain([&[][..]]).enumerate() {
        if moves(number) {
            hand_off(&mut decoder);
        }
        let mut sink = |bytes: &[u8]| out.bytes.write_all(bytes).is_ok();
        let result = decoder.feed(segment, segment.is_empty(), BOUNDS, &mut sink);
        out.trouble = out.trouble.or(result.err());
        out.peak_memory = out.peak_memory.max(decoder.heap_size());
    }
    Decoded { complete: decoder.is_complete(), ..out }
}

#[test]
fn a_handoff_after_every_byte_changes_nothing() {
    for format in FORMATS {
        let decoded = decode(&[format], &encode(format, &text(150)), 1, |_| true);
        assert_eq!((decoded.bytes, decoded.trouble, decoded.complete), (text(150), None, true));
    }
}

#[test]
fn deflate_keeps_no_input_and_moves_at_any_length() {
    let plain = noise(1500 << 10);
    let decoded = decode(&["gzip"], &encode("gzip", &plain), 9000, |number| number % 50 == 49);
    assert!(decoded.bytes == plain && decoded.complete && decoded.peak_memory < 48 << 10);
}

#[test]
fn other_codings_say_when_they_were_too_long_to_move() {
    let plain = noise(1200 << 10);
    for format in ["br", "zstd"] {
        let packed = encode(format, &plain);
        let at = |kib: usize| decode(&[format], &packed, 8 << 10, |number| number * 8 == kib);
        assert!(at(1000).bytes == plain && at(1000).complete);
        let late = at(1104);
        assert!(plain.starts_with(&late.bytes));
        assert_eq!((late.trouble, late.complete), (Some(Trouble::NotMoved), false));
    }
}

#[test]
fn a_bomb_is_given_up() {
    let zeros = vec![0; 8 << 20];
    for formats in [&["zstd"][..], &["gzip", "zstd"], &["zstd", "br"]] {
        let packed = formats.iter().fold(zeros.clone(), |bytes, format| encode(format, &bytes));
        let decoded = decode(formats, &packed, 1400, |_| false);
        assert_eq!((decoded.trouble, decoded.complete), (Some(Trouble::Excessive), false));
        assert!(decoded.bytes.len() <= (packed.len() * 2048).max(1 << 20) + (32 << 10));
    }
}

#[test]
fn a_dictionary_beyond_the_limit_is_refused() {
    let mut packed = encode("lzma", b"text");
    packed[1..5].copy_from_slice(&(1u32 << 30).to_le_bytes());
    assert_eq!(decode(&["lzma"], &packed, 100, |_| false).trouble, Some(Trouble::Excessive));
}

#[test]
fn a_body_that_is_not_what_its_label_says_is_passed_on() {
    for format in FORMATS {
        for plain in [&b"MZ"[..], b"<!DOCTYPE html><p>not compressed at all</p>", &text(9000)] {
            assert_eq!(decode(&[format], plain, 7, |_| false).bytes, plain, "{format}");
        }
    }
}

#[test]
fn a_short_or_damaged_stream_is_not_complete() {
    for format in FORMATS {
        let packed = encode(format, &text(9000));
        assert!(!decode(&[format], &packed[..packed.len() / 2], 100, |_| false).complete);
    }
    let mut packed = encode("gzip", &text(9000));
    *packed.iter_mut().nth_back(5).unwrap() ^= 1;
    let decoded = decode(&["gzip"], &packed, 100, |_| false);
    assert_eq!((decoded.trouble, decoded.complete), (Some(Trouble::Corrupt), false));
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn codings_are_undone_whatever_the_segments_and_handoffs(
        formats in prop::collection::vec(select(&FORMATS[..]), 1..=2),
        length in 0..90_000usize,
        size in 20..3000usize,
        period in 5..40usize,
    ) {
        let packed = formats.iter().fold(text(length), |bytes, format| encode(format, &bytes));
        let decoded = decode(&formats, &packed, size, |number| number % period == 3);
        prop_assert_eq!((decoded.trouble, decoded.complete), (None, true));
        prop_assert!(decoded.bytes == text(length));
    }

    #[test]
    fn damaged_streams_decode_alike_with_and_without_handoffs(
        format in select(&FORMATS[..]),
        damage in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        size in 50..500usize,
    ) {
        let mut packed = encode(format, &text(6000));
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut packed) = byte);
        let [stayed, moved] = [false, true].map(|moves| decode(&[format], &packed, size, |_| moves));
        prop_assert_eq!((stayed.bytes, stayed.trouble), (moved.bytes, moved.trouble));
    }
}
