//! Any bytes as a capture file. Seeds: small pcap and pcapng files, in each compression too.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use weir_wire::capture::{MAX_FRAME, Reader};

fuzz_target!(|data: &[u8]| {
    let Ok(mut reader) = Reader::new(Cursor::new(data.to_vec())) else { return };
    while let Ok(Some(frame)) = reader.read() {
        assert!(frame.data.len() <= MAX_FRAME && frame.data.len() <= frame.wire_len as usize);
    }
});
