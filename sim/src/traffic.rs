//! Conversations that run side by side, so that any cut falls in the middle of several.

use std::io::Write;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use flate2::{Compression, write::GzEncoder};
use rand::prelude::*;
use weir_wire::build::Datagram;
use weir_wire::protocol::GRE;
use weir_wire::{Frame, OwnedFrame, Placement, Tcp, Time};

use crate::scenario::Scenario;
use crate::transfers::transfer;

const WORDS: [&str; 7] = ["alpha", "beta", "gamma", "delta", "arm", "ease", "pardon"];
const CONVERSATIONS: u16 = 24;

pub type Frames = Vec<Vec<u8>>;

/// The frames of each tap, in order of time. All of a host's traffic crosses one tap.
pub fn generate(rng: &mut StdRng, scenario: &Scenario) -> Vec<Vec<OwnedFrame>> {
    // Placed by flow, a datagram whose first fragment comes late is counted as misplaced.
    let (taps, shuffle) = (scenario.balancers, scenario.placement == Placement::Pair);
    let numbers = 0..CONVERSATIONS + scenario.transfers;
    let mut open: Vec<_> = numbers.map(|number| conversation(rng, number, shuffle)).collect();
    let (mut captures, mut time) = (vec![Vec::new(); taps], crate::tap::START);
    while !open.is_empty() {
        // Long conversations are drawn more often, so that all last about as long.
        let index = (0..3)
            .map(|_| rng.random_range(0..open.len()))
            .max_by_key(|&index| open[index].1.len());
        let (host, frames) = &mut open[index.unwrap_or_default()];
        time.0 += match rng.random_range(0..300) {
            0 => Time::from_secs(rng.random_range(20..700)).0,
            1..30 => 0,
            _ => rng.random_range(1..50_000_000),
        };
        captures[*host % taps]
            .extend(frames.next().map(|data| Frame::ethernet(time, &data).into()));
        open.retain(|(_, frames)| frames.len() > 0);
    }
    captures
}

fn conversation(
    rng: &mut StdRng,
    number: u16,
    shuffle: bool,
) -> (usize, std::vec::IntoIter<Vec<u8>>) {
    let (host, server) = (rng.random_range(1..7), rng.random_range(1..4));
    let (client, server): (IpAddr, IpAddr) = match rng.random_bool(0.25) {
        true => (v6(0xa, host), v6(0xb, server)),
        false => ([10, 0, 0, host].into(), [192, 0, 2, server].into()),
    };
    let (client, server) =
        (SocketAddr::new(client, 40_000 + number), |port| SocketAddr::new(server, port));
    let frames = match rng.random_range(0..10) {
        _ if number >= CONVERSATIONS => transfer(rng, [client, server(443)], shuffle),
        0..4 => {
            let turns = (0..rng.random_range(2..6)).map(|_| text(rng).into_bytes()).collect();
            connection(rng, [client, server(7000)], turns)
        }
        4..6 => {
            let turns = (0..rng.random_range(1..3)).flat_map(|_| http_exchange(rng)).collect();
            connection(rng, [client, server(80)], turns)
        }
        6..8 => (0..3)
            .flat_map(|id| {
                fragments(rng, [client, server(7000)], shuffle, u32::from(number) * 4 + id)
            })
            .collect(),
        8 => (0..3)
            .map(|id| Datagram::udp(client, server(53), &dns_query(rng, id)).frame())
            .collect(),
        _ => (1..20)
            .map(|port| Datagram::tcp(client, server(port), Tcp::SYN, 1, 0, b"").frame())
            .collect(),
    };
    let frames = match number % 6 {
        0 => frames.iter().enumerate().map(|(index, frame)| tunnelled(index, frame)).collect(),
        _ => frames,
    };
    (host.into(), frames.into_iter())
}

/// The packets of one conversation take turns in GRE and GTP-U, between changing ends.
fn tunnelled(index: usize, frame: &[u8]) -> Vec<u8> {
    let (from, to) = ([172, 16, 0, index as u8 % 3].into(), [172, 16, 1, 1].into());
    let (ether_type, packet) = (&frame[12..14], &frame[14..]);
    if index.is_multiple_of(2) {
        return Datagram::ip(from, to, GRE, &[&[0, 0], ether_type, packet].concat()).frame();
    }
    let header = [[0x30, 0xff], (packet.len() as u16).to_be_bytes(), [0, 0], [0, 1]];
    let [from, to] = [from, to].map(|end| SocketAddr::new(end, 2152));
    Datagram::udp(from, to, &[header.as_flattened(), packet].concat()).frame()
}

fn v6(network: u16, host: u8) -> IpAddr {
    Ipv6Addr::new(0x2001, 0xdb8, network, 0, 0, 0, 0, host.into()).into()
}

pub fn text(rng: &mut StdRng) -> String {
    let count = rng.random_range(3..14);
    // The last word passes a whole flow, so it is rare.
    let mut word = || WORDS[if rng.random_bool(0.01) { 6 } else { rng.random_range(0..6) }];
    (0..count).map(|_| word()).collect::<Vec<_>>().join(" ")
}

fn http_exchange(rng: &mut StdRng) -> [Vec<u8>; 2] {
    let request =
        format!("GET /{} HTTP/1.1\r\nHost: example.com\r\n\r\n", text(rng).replace(' ', "/"));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let body = write!(gzip, "{} {}", text(rng), text(rng))
        .and_then(|()| gzip.finish())
        .expect("memory takes it");
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [request.into_bytes(), [head.as_bytes(), &body].concat()]
}

fn dns_query(rng: &mut StdRng, id: u8) -> Vec<u8> {
    let label = WORDS[rng.random_range(0..2)].as_bytes();
    [&[0, id, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, label.len() as u8], label, b"\x04test\0\0\x01\0\x01"]
        .concat()
}

fn fragments(rng: &mut StdRng, [from, to]: [SocketAddr; 2], shuffle: bool, id: u32) -> Frames {
    let mut frames = Datagram::udp(from, to, text(rng).as_bytes()).id(id).fragments(16);
    if shuffle && rng.random() {
        frames.shuffle(rng);
    }
    frames
}

/// The two ends take turns, in small segments of which some are swapped or repeated.
fn connection(rng: &mut StdRng, ends: [SocketAddr; 2], turns: Vec<Vec<u8>>) -> Frames {
    let mut next: [u32; 2] = [u32::MAX - rng.random_range(0..100), rng.random()];
    let mut segment = |from: usize, flags: u8, payload: &[u8]| {
        let ack = if flags & Tcp::ACK == 0 { 0 } else { next[1 - from] };
        let frame =
            Datagram::tcp(ends[from], ends[1 - from], flags, next[from], ack, payload).frame();
        let length = payload.len() as u32 + u32::from(flags & (Tcp::SYN | Tcp::FIN) != 0);
        next[from] = next[from].wrapping_add(length);
        frame
    };
    let mut frames = vec![
        segment(0, Tcp::SYN, b""),
        segment(1, Tcp::SYN | Tcp::ACK, b""),
        segment(0, Tcp::ACK, b""),
    ];
    for (turn, bytes) in turns.iter().enumerate() {
        let pieces = bytes.chunks(rng.random_range(7..40));
        let mut flight: Frames = pieces.map(|piece| segment(turn % 2, Tcp::ACK, piece)).collect();
        let [first, second] = [(); 2].map(|()| rng.random_range(0..flight.len()));
        match rng.random_range(0..4) {
            0 => flight.swap(first, second),
            1 => flight.push(flight[first].clone()),
            _ => {}
        }
        frames.extend(flight);
        frames.push(segment(1 - turn % 2, Tcp::ACK, b""));
    }
    if rng.random() {
        frames.extend([
            segment(0, Tcp::FIN | Tcp::ACK, b""),
            segment(1, Tcp::FIN | Tcp::ACK, b""),
            segment(0, Tcp::ACK, b""),
        ]);
    }
    frames
}
