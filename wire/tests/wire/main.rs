//! The crate through its public API.

mod bursts;
mod capture;
mod compression;
mod decode;
mod identity;
mod link;
mod place;
mod trim;
mod tunnels;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use weir_wire::build::Datagram;
use weir_wire::{Frame, Packet, Tcp, Time};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A path in the test data beside the repository, if that is there.
fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
        return None;
    }
    Some(path)
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// A client and a server.
fn ends(v6: bool) -> (SocketAddr, SocketAddr) {
    let (client, server) =
        if v6 { ("2001:db8::1", "2001:db8::2") } else { ("10.0.0.1", "192.0.2.7") };
    ((ip(client), 40000).into(), (ip(server), 80).into())
}

fn segment(v6: bool, payload: &[u8]) -> Datagram {
    let (client, server) = ends(v6);
    Datagram::tcp(client, server, Tcp::ACK, 1, 2, payload)
}

fn decoded(frame: &[u8]) -> Packet<'_> {
    Frame::ethernet(Time::ZERO, frame).decode().unwrap()
}

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|digit| digit.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}
