use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use weir_wire::Config;
use weir_wire::capture::{Cause, Next};

use crate::capture::{open, pcap_at, read, times};

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

type Compress = fn(&[u8]) -> Vec<u8>;

const FORMATS: [Compress; 4] = [
    |bytes| zstd::encode_all(bytes, 1).unwrap(),
    |bytes| all_of(liblzma::read::XzEncoder::new(bytes, 0)),
    |bytes| all_of(bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast())),
    |bytes| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    },
];

/// Twenty packets as two streams, which meet inside the tenth.
fn streams(pack: fn(&[u8]) -> Vec<u8>) -> [Vec<u8>; 2] {
    let plain = pcap_at(0..20);
    let (head, tail) = plain.split_at(plain.len() / 2);
    [pack(head), pack(tail)]
}

#[test]
fn streams_in_a_row_are_one_capture_and_a_cut_keeps_what_came_before() {
    for (format, pack) in FORMATS.into_iter().enumerate() {
        let [head, tail] = streams(pack);
        let (frames, error) = read([&head[..], &tail].concat());
        assert!(frames == read(pcap_at(0..20)).0 && error.is_none(), "{format}: {error:?}");
        let (frames, error) = read([&head, &tail[..tail.len() / 2]].concat());
        let says_so = matches!(error, Some(Cause::Truncated { .. }));
        assert!(frames.len() >= 9 && says_so, "{format}: {} {error:?}", frames.len());
    }
}

#[test]
fn a_compressed_pipe_may_fall_silent() {
    for pack in FORMATS {
        let ([head, tail], (pipe, mut writer)) = (streams(pack), std::io::pipe().unwrap());
        writer.write_all(&[&head, &tail[..20]].concat()).unwrap();
        let path = format!("/proc/self/fd/{}", pipe.as_raw_fd());
        let (mut source, mut early) = (open(Path::new(&path), &Config::default()), 0);
        while let Next::Frame(_) = source.read().unwrap() {
            early += 1;
        }
        writer.write_all(&tail[20..]).unwrap();
        drop(writer);
        assert_eq!((early + times(&mut source).len(), source.damage().len()), (20, 0));
    }
}
