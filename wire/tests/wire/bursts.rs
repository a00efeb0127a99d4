//! Frames that are lent in bursts are those that single reads give.

use std::path::PathBuf;

use weir_wire::build::PcapWriter;
use weir_wire::capture::{Next, Source};
use weir_wire::{Config, Frame, LinkType, Time};

use crate::{segment, shared};

/// Time, stamp, length on the wire and bytes.
type Seen = (Time, Time, u32, Vec<u8>);

/// Also gives how many came in bursts.
fn read_all(paths: &[PathBuf], burst: usize) -> (Vec<Seen>, usize) {
    let see = |frame: Frame<'_>, stamp| (frame.time, stamp, frame.wire_len, frame.data.to_vec());
    let mut source = Source::files(paths, &Config::default()).unwrap();
    let (mut seen, mut lent) = (Vec::new(), 0);
    loop {
        let count = source.read_burst(burst, |frame, stamp| seen.push(see(frame, stamp)));
        assert!(count <= burst);
        lent += count;
        match source.read() {
            Ok(Next::Frame(_)) => seen.push(see(source.frame(), source.stamp())),
            Ok(Next::Idle(_)) => {}
            Ok(Next::End) | Err(_) => break,
        }
    }
    assert_eq!(source.counters().received, seen.len() as u64);
    (seen, lent)
}

#[test]
fn bursts_keep_to_the_merge_of_files_and_to_their_clocks() {
    let folder = tempfile::tempdir().unwrap();
    for half in 0..2 {
        let file = std::fs::File::create(folder.path().join(format!("{half}.pcap"))).unwrap();
        let mut writer = PcapWriter::new(file, LinkType::ETHERNET).unwrap();
        for number in (0..2000).filter(|number| number / 10 % 2 == half) {
            let millis = match number {
                505 => 40_000_000_000,
                1005 => 3,
                1500.. => 9_000_000_000 + number,
                _ => 1000 + number,
            };
            let frame = segment(false, &vec![half as u8; number as usize % 900]).frame();
            writer.write(Time(millis * 1_000_000), &frame).unwrap();
        }
        writer.finish().unwrap();
    }
    let paths = [folder.path().into()];
    let (singly, _) = read_all(&paths, 0);
    assert_eq!(singly.len(), 2000);
    for burst in [1, 7, 64] {
        let (seen, lent) = read_all(&paths, burst);
        assert!(seen == singly && lent > 500, "{lent} in bursts of {burst}");
    }
}

#[test]
fn a_long_burst_is_read_at_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = PcapWriter::new(file.reopen().unwrap(), LinkType::ETHERNET).unwrap();
    for number in 0..6000 {
        let frame = segment(false, &vec![number as u8; number as usize % 900]).frame();
        writer.write(Time(number * 1000), &frame).unwrap();
    }
    writer.finish().unwrap();
    let paths = [file.path().into()];
    assert!(read_all(&paths, 8192).0 == read_all(&paths, 0).0);

    let mut source = Source::files(&paths, &Config::default()).unwrap();
    let mut longest = 0;
    while let Ok(Next::Frame(_)) = source.read() {
        longest = source.read_burst(8192, |_, _| {}).max(longest);
    }
    assert!(longest > 3000, "{longest}");
}

#[test]
fn bursts_of_real_captures_have_the_same_checksums_completed() {
    let Some(folder) = shared("traffic/captures") else { return };
    let mut all_lent = 0;
    for entry in folder.read_dir().unwrap() {
        let paths = [entry.unwrap().path()];
        let (seen, lent) = read_all(&paths, 64);
        assert!(seen == read_all(&paths, 0).0, "{paths:?}");
        all_lent += lent;
    }
    assert!(all_lent > 10_000);
}
