//! Rules and traffic in which any lost or reordered state changes the hits.

use std::net::SocketAddr;
use std::sync::Arc;

use weir_detect::Detector;
use weir_engine::{Rules, Settings};
use weir_proto::{Hit, Message};
use weir_rules::RuleSet;
use weir_wire::build::Datagram;
use weir_wire::{Frame, OwnedFrame, Placed, Placement, Placer, Tcp, Time};

use crate::pool::Pool;

pub const SECRET: [u8; 16] = [7; 16];
pub const TAG: u64 = 9;

pub fn rule_set() -> RuleSet {
    RuleSet::parse(
        r#"alert tcp any any -> any any (flow:established; content:"one-two"; sid:1;)
        alert tcp-pkt any any -> any any (content:"one-"; flowbits:set,seen; sid:2;)
        alert tcp-pkt any any -> any any (content:"three"; flowbits:isset,seen; sid:3;)"#,
    )
}

pub fn rules() -> Rules {
    let detector = Detector::compile(&rule_set(), None, &weir_detect::Config::default()).unwrap();
    Rules { detector: Arc::new(detector), tag: TAG, primary: true }
}

pub struct Traffic(Vec<(OwnedFrame, u16)>);

impl Traffic {
    /// Each of `flows` connections raises each rule once. They come in waves of `wave` that run
    /// side by side and are never closed, far enough apart for the earlier ones to time out.
    pub fn new(flows: u32, wave: u32) -> Self {
        let mut placer = Placer::new(Placement::Pair, &SECRET, 1);
        let (mut frames, mut time) = (Vec::new(), Time::from_secs(1));
        for first in (0..flows).step_by(wave as usize) {
            let connections: Vec<_> = (first..flows.min(first + wave)).map(connection).collect();
            for step in 0..connections[0].len() {
                for data in connections.iter().map(|connection| &connection[step]) {
                    time.0 += 1000;
                    placer.place(Frame::ethernet(time, data), |placed| {
                        frames.push((placed.frame.into(), placed.bucket))
                    });
                }
            }
            time.0 += Time::from_secs(400).0;
        }
        Self(frames)
    }

    pub fn packets(&self) -> Vec<Placed<'_>> {
        let numbered = self.0.iter().zip(1..);
        numbered
            .map(|((frame, bucket), number)| Placed {
                frame: frame.frame(),
                bucket: *bucket,
                balancer: 1,
                number,
            })
            .collect()
    }

    pub fn end(&self) -> Time {
        self.0.last().unwrap().0.time
    }

    /// What one engine finds.
    pub fn expected(&self) -> Vec<Hit> {
        let (mut pool, mut hits) = (Pool::inline(&Settings::default(), &rules()), Vec::new());
        self.packets().iter().for_each(|placed| pool.push(placed, placed.frame.time));
        pool.finish(self.end());
        pool.collect(&mut hits);
        assert_eq!(hits.len() * 7, self.0.len() * 3);
        sorted(hits)
    }
}

fn connection(number: u32) -> Vec<Vec<u8>> {
    let client = SocketAddr::from(((0x0a00_0000 + number).to_be_bytes(), 40000));
    let server = SocketAddr::from(([192, 0, 2, 1], 7000));
    let ask = |flags, seq, payload: &[u8]| {
        Datagram::tcp(client, server, flags, seq, 501, payload).frame()
    };
    let answer = |flags, seq, ack| Datagram::tcp(server, client, flags, seq, ack, b"").frame();
    vec![
        Datagram::tcp(client, server, Tcp::SYN, 100, 0, b"").frame(),
        answer(Tcp::SYN | Tcp::ACK, 500, 101),
        ask(Tcp::ACK, 101, b""),
        ask(Tcp::ACK, 101, b"one-"),
        ask(Tcp::ACK, 105, b"two"),
        ask(Tcp::ACK, 108, b"three"),
        answer(Tcp::ACK, 501, 113),
    ]
}

pub fn sorted(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by_cached_key(Hit::encode_to_vec);
    hits
}
