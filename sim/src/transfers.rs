//! Long connections whose payload the sensors stop reading, and what can make it matter again.
//!
//! Their "ciphertext" is words that rules look for, so that a payload which is wrongly trimmed, or
//! wrongly read, changes the alerts.

use std::net::SocketAddr;

use rand::prelude::*;
use weir_wire::Tcp;
use weir_wire::build::Datagram;

use crate::traffic::{Frames, text};

/// The header of a long TLS record of application data. The parser stops at it.
const ENCRYPTED: &[u8] = b"\x17\x03\x03\x40\x00";
/// Enough of a handshake to be taken for TLS.
const HELLO: &[u8] = b"\x16\x03\x03\x00\x04\x00\x00\x00\x00";
/// What a `bypass` rule looks for.
const BYPASSED: &[u8] = b"look away";

/// An unread connection, and often one on the same ports that is read.
pub fn transfer(rng: &mut StdRng, ends: [SocketAddr; 2], may_fragment: bool) -> Frames {
    let opening: &[&[u8]] = if rng.random_bool(0.7) { &[HELLO, HELLO] } else { &[BYPASSED] };
    let mut first = Connection::open(rng, ends, false);
    opening.iter().enumerate().for_each(|(from, bytes)| first.say(from, bytes));
    first.say(1, &[ENCRYPTED, &long_text(rng)].concat());
    first.chatter(rng, 30);
    match rng.random_range(0..3) {
        0 => first.send(rng.random_range(0..2), Tcp::RST | Tcp::ACK, b""),
        1 => [0, 1].into_iter().for_each(|from| first.send(from, Tcp::FIN | Tcp::ACK, b"")),
        _ => {}
    }
    // Stragglers, which may come after the closed flow's shorter time-out.
    first.chatter(rng, 2);
    if rng.random_bool(0.7) {
        let fragments_syn = may_fragment && rng.random_bool(0.3);
        let mut second = Connection::open(rng, ends, fragments_syn);
        second.chatter(rng, 6);
        first.frames.extend(second.frames);
    }
    first.frames
}

fn long_text(rng: &mut StdRng) -> Vec<u8> {
    let mut words = String::new();
    while words.len() < 100 {
        words += &text(rng);
    }
    words.into_bytes()
}

struct Connection {
    ends: [SocketAddr; 2],
    next: [u32; 2],
    frames: Frames,
}

impl Connection {
    fn open(rng: &mut StdRng, ends: [SocketAddr; 2], fragments_syn: bool) -> Self {
        let mut connection = Self { ends, next: rng.random(), frames: Vec::new() };
        for (from, flags) in [(0, Tcp::SYN), (1, Tcp::SYN | Tcp::ACK)] {
            let syn = connection.segment(from, flags, b"");
            let frames = if fragments_syn { syn.fragments(16) } else { vec![syn.frame()] };
            connection.frames.extend(frames);
        }
        connection.send(0, Tcp::ACK, b"");
        connection
    }

    fn segment(&mut self, from: usize, flags: u8, payload: &[u8]) -> Datagram {
        let (seq, ack) = (self.next[from], self.next[1 - from]);
        let length = payload.len() as u32 + u32::from(flags & (Tcp::SYN | Tcp::FIN) != 0);
        self.next[from] = seq.wrapping_add(length);
        Datagram::tcp(self.ends[from], self.ends[1 - from], flags, seq, ack, payload).id(seq)
    }

    fn send(&mut self, from: usize, flags: u8, payload: &[u8]) {
        let frame = self.segment(from, flags, payload).frame();
        self.frames.push(frame);
    }

    fn say(&mut self, from: usize, payload: &[u8]) {
        self.send(from, Tcp::ACK, payload);
        self.send(1 - from, Tcp::ACK, b"");
    }

    /// Mostly from the server. Some segments first come damaged.
    fn chatter(&mut self, rng: &mut StdRng, segments: usize) {
        for _ in 0..segments {
            let from = usize::from(rng.random_bool(0.8));
            let frame = self.segment(from, Tcp::ACK | Tcp::PSH, &long_text(rng)).frame();
            if rng.random_bool(0.1) {
                let mut damaged = frame.clone();
                damaged[frame.len() - 1] ^= 1;
                self.frames.push(damaged);
            }
            self.frames.push(frame);
            if rng.random_bool(0.4) {
                self.send(1 - from, Tcp::ACK, b"");
            }
        }
    }
}
