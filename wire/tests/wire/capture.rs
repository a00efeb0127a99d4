use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::write::GzEncoder;
use proptest::prelude::*;
use weir_wire::build::PcapWriter;
use weir_wire::capture::{Cause, Next, Reader, Source};
use weir_wire::{Config, LinkType, Malformed, OwnedFrame, Time};

use crate::{hex, seeded, segment, shared};

fn pcap(frames: impl IntoIterator<Item = (u64, Vec<u8>)>) -> Vec<u8> {
    let mut writer = PcapWriter::new(Vec::new(), LinkType::ETHERNET).unwrap();
    frames
        .into_iter()
        .for_each(|(millis, data)| writer.write(Time::from_millis(millis), &data).unwrap());
    writer.finish().unwrap()
}

pub fn pcap_at(times: impl IntoIterator<Item = u64>) -> Vec<u8> {
    pcap(times.into_iter().map(|millis| (millis, segment(false, &millis.to_be_bytes()).frame())))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The frames up to the end or the first error.
pub fn read(bytes: Vec<u8>) -> (Vec<OwnedFrame>, Option<Cause>) {
    let mut frames = Vec::new();
    let all = Reader::new(Cursor::new(bytes)).and_then(|mut reader| {
        while let Some(frame) = reader.read()? {
            frames.push(frame.into());
        }
        Ok(())
    });
    (frames, all.err())
}

pub fn drain(source: &mut Source) -> Vec<OwnedFrame> {
    let mut frames = Vec::new();
    loop {
        match source.read().unwrap() {
            Next::Frame(frame) => frames.push(frame.into()),
            Next::Idle(_) => {}
            Next::End => return frames,
        }
    }
}

pub fn times(source: &mut Source) -> Vec<u64> {
    drain(source).iter().map(|frame| frame.time.0 / 1_000_000).collect()
}

pub fn folder(files: &[(&str, Vec<u8>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub fn open(path: &Path, config: &Config) -> Source {
    Source::files(&[path.into()], config).unwrap()
}

/// Each file of the shared formats, with its number of packets.
fn formats() -> Vec<(PathBuf, usize)> {
    let Some(folder) = shared("traffic/formats") else { return Vec::new() };
    let row = |line: &str| {
        let columns: Vec<_> = line.split('\t').collect();
        (folder.join(columns[0]), columns[1].parse().unwrap())
    };
    fs::read_to_string(folder.join("packets.tsv")).unwrap().lines().skip(1).map(row).collect()
}

#[test]
fn every_format_gives_its_packets_gzipped_or_not_and_they_decode() {
    for (path, count) in formats() {
        let bytes = fs::read(&path).unwrap();
        let (frames, error) = read(bytes.clone());
        assert_eq!((frames.len(), error.map(|e| e.to_string())), (count, None), "{path:?}");
        let (head, tail) = bytes.split_at(bytes.len() / 2);
        assert!(read([gzip(head), gzip(tail)].concat()).0 == frames, "{path:?}");
        let reasons: Vec<_> =
            frames.iter().filter_map(|frame| frame.frame().decode().err()).collect();
        assert!(
            reasons.len() < count && reasons.iter().all(|r| *r == Malformed::NotIp),
            "{path:?}: {reasons:?}"
        );
    }
}

#[test]
fn a_filter_and_its_negation_divide_every_format() {
    for (path, count) in formats() {
        let [kept, others] = ["tcp or udp", "not (tcp or udp)"].map(|filter| {
            let mut source =
                open(&path, &Config { filter: Some(filter.into()), ..Config::default() });
            (drain(&mut source), source.counters())
        });
        assert_eq!(
            (kept.0.len() + others.0.len(), kept.1.filtered),
            (count, others.0.len() as u64),
            "{path:?}"
        );
        assert!(
            kept.0
                .iter()
                .all(|frame| matches!(frame.frame().decode().unwrap().ip.protocol(), 6 | 17))
        );
    }
}

#[test]
fn a_bad_filter_is_refused_before_any_frame() {
    let (files, config) = (
        folder(&[("a.pcap", pcap_at([]))]),
        Config { filter: Some("prot 80".into()), ..Config::default() },
    );
    let error = Source::files(&[files.path().into()], &config).err().unwrap();
    assert!(error.to_string().starts_with("capture filter `prot 80`: "), "{error}");
}

#[test]
fn pcapng_sections_have_their_own_byte_order_clock_and_blocks() {
    let little = "0a0d0d0a 1c000000 4d3c2b1a 01000000 ffffffffffffffff 1c000000
        01000000 2c000000 6500 0000 02000000 0900 0100 8a000000 0e00 0800 0a00000000000000 00000000 2c000000
        06000000 24000000 00000000 00000000 00060000 01000000 01000000 aa000000 24000000
        ad0b0000 10000000 00000000 10000000
        03000000 14000000 09000000 bbbb0000 14000000";
    let big = "0a0d0d0a 0000001c 1a2b3c4d 00010000 ffffffffffffffff 0000001c
        00000001 00000014 0001 0000 00000000 00000014
        00000002 00000024 0000 0007 00000000 00000003 00000001 00000001 cc000000 00000024";
    let (frames, error) = read(hex(&[little, big].concat()));
    let seen: Vec<_> =
        frames.iter().map(|f| (f.time.0, f.link.0, &f.data[..], f.wire_len)).collect();
    let expected = [
        (11_500_000_000, 101, &[0xaa][..], 1),
        (11_500_000_000, 101, &[0xbb; 2], 9),
        (3000, 1, &[0xcc], 1),
    ];
    assert_eq!((&seen[..], error.is_none()), (&expected[..], true));
}

#[test]
fn a_capture_cut_anywhere_gives_what_came_before_the_cut() {
    let whole = pcap_at(0..3);
    let record = (whole.len() - 24) / 3;
    for length in 4..whole.len() {
        let (frames, error) = read(whole[..length].to_vec());
        assert_eq!(frames.len(), length.saturating_sub(24) / record);
        let is_clean = length >= 24 && (length - 24) % record == 0;
        let says_so =
            matches!(error, Some(Cause::Truncated { packets }) if packets == frames.len() as u64);
        assert_eq!(says_so, !is_clean, "at {length}");
    }
    let zipped = gzip(&pcap_at(0..5000));
    let (frames, error) = read(zipped[..zipped.len() / 2].to_vec());
    assert!(frames.len() > 2000 && matches!(error, Some(Cause::Truncated { .. })), "{error:?}");
}

#[test]
fn what_is_no_capture_is_refused_by_name() {
    let files = folder(&[
        ("notes.txt", b"alert tcp any any".to_vec()),
        ("empty", Vec::new()),
        ("a.zst", hex("28b52ffd00")),
        ("claims/x.pcap", b"<html>".to_vec()),
        ("none/readme", b"hello".to_vec()),
    ]);
    let cases = [
        ("notes.txt", "notes.txt: not a pcap or pcapng capture"),
        ("empty", "empty: the file is empty"),
        ("a.zst", "a.zst: compressed with zstd"),
        ("claims", "x.pcap: not a pcap"),
        ("none", "none: the folder holds no pcap"),
        ("missing", "missing: No such file"),
    ];
    for (name, expected) in cases {
        let error = Source::files(&[files.path().join(name)], &Config::default()).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_record_is_read_up_to_the_limit_and_refused_past_it() {
    let limit = weir_wire::capture::MAX_FRAME;
    let (frames, error) = read(pcap([(0, vec![1; limit]), (0, vec![2; limit + 1])]));
    assert_eq!(frames.len(), 1);
    assert!(matches!(error, Some(Cause::TooLarge { packets: 1, .. })), "{error:?}");
}

#[test]
fn a_folder_is_merged_by_time_and_outlives_a_damaged_file() {
    let mut cut = pcap_at([2, 5, 99]);
    cut.pop();
    let files = folder(&[
        ("a.pcap", pcap_at([4, 7])),
        ("b.pcap", cut),
        ("deeper/c.pcap.gz", gzip(&pcap_at([1, 3, 6, 8]))),
        ("no packets.pcap", pcap_at([])),
        ("README", b"notes".to_vec()),
    ]);
    let mut source = open(files.path(), &Config::default());
    assert_eq!(times(&mut source), [1, 2, 3, 4, 5, 6, 7, 8]);
    let damage: Vec<_> = source.damage().iter().map(ToString::to_string).collect();
    assert!(
        matches!(&damage[..], [only] if only.ends_with("b.pcap: the capture is truncated after 2 packets"))
    );
    let (read, total) = source.progress().unwrap();
    assert_eq!(read, total);
}

#[test]
fn more_files_overlap_than_a_process_may_keep_open() {
    const FILES: u64 = 1500;
    let names: Vec<_> = (0..FILES).map(|index| format!("{index}.pcap")).collect();
    let files: Vec<_> = names
        .iter()
        .zip(0..)
        .map(|(name, index)| (&name[..], pcap_at([index, FILES + index])))
        .collect();
    let files = folder(&files);
    let mut source = open(files.path(), &Config::default());
    (0..FILES).for_each(|_| _ = source.read().unwrap());
    assert!(fs::read_dir("/proc/self/fd").unwrap().count() < 200);
    assert!(times(&mut source).into_iter().eq(FILES..2 * FILES));
}

#[test]
fn a_pipe_may_fall_silent_anywhere_after_its_header() {
    let comment = "ad0b0000 10000000 00000000 10000000";
    let packet = "06000000 24000000 00000000 00000000 e8030000 01000000 01000000 aa000000 24000000";
    let header = "0a0d0d0a 1c000000 4d3c2b1a 01000000 ffffffffffffffff 1c000000
        01000000 14000000 0100 0000 00000000 14000000";
    let pcapng = hex(&[header, comment, packet].concat());
    for (bytes, pause) in [(pcap_at([1]), 50), (gzip(&pcap_at([1])), 70), (pcapng, 62)] {
        let (pipe, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&bytes[..pause]).unwrap();
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&pipe));
        let mut source = open(Path::new(&path), &Config::default());
        assert!(matches!(source.read().unwrap(), Next::Idle(Time::ZERO)));
        writer.write_all(&bytes[pause..]).unwrap();
        drop(writer);
        assert_eq!((times(&mut source), source.damage().len()), (vec![1], 0));
    }
}

#[test]
fn the_sorting_buffer_undoes_disorder_within_its_window() {
    let files = folder(&[("a.pcap", pcap_at([10, 8, 12, 11, 30, 40, 9]))]);
    let config = Config { sort_window: Duration::from_millis(5), ..Config::default() };
    assert_eq!(times(&mut open(files.path(), &config)), [8, 10, 11, 12, 30, 9, 40]);
}

#[test]
fn a_mirrors_routed_copy_is_removed_but_a_retransmission_is_not() {
    for v6 in [false, true] {
        let (original, other) = (segment(v6, b"one"), segment(v6, b"two"));
        let routed = original.clone().ttl(63).vlan(9);
        let frames = [(0, &original), (1, &routed), (1, &other), (200, &original)];
        let files =
            folder(&[("a.pcap", pcap(frames.map(|(millis, packet)| (millis, packet.frame()))))]);
        let mut source = open(
            files.path(),
            &Config { duplicate_window: Duration::from_millis(1), ..Config::default() },
        );
        assert_eq!((times(&mut source), source.counters().duplicates), (vec![0, 1, 200], 1));
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn a_damaged_file_yields_no_more_bytes_than_it_has(edits in prop::collection::vec((0..600usize, any::<u8>()), 1..8)) {
        for (path, _) in formats() {
            let mut bytes = fs::read(path).unwrap();
            let length = bytes.len();
            edits.iter().for_each(|(at, byte)| bytes[at % length] = *byte);
            prop_assert!(read(bytes).0.iter().map(|frame| frame.data.len()).sum::<usize>() < length);
        }
    }
}
