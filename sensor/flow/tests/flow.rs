//! Streams, fragments, time-outs and the compressor, driven by real packets.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng, rngs::StdRng};
use weir_flow::OverlapPolicy::{Bsd, First, Last, Linux, Solaris, Windows};
use weir_flow::{
    Arrival, Attachment, Config, Delivery, Expiry, Flow, Flows, Fragments, OverlapPolicy,
    PortProtocol, PortTimeout, Reach, State, Workspace,
};
use weir_wire::build::Datagram;
use weir_wire::{Direction, FlowKey, Frame, Packet, Tcp, Time};

const CLIENT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)), 40000);
const SERVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2)), 22);
/// Longer streams wrap around.
const ISN: u32 = u32::MAX - 100;

#[derive(Debug, Default)]
struct Nothing;

impl Attachment for Nothing {
    fn is_blank(&self) -> bool {
        true
    }
}

/// One flow, fed by hand.
struct Tracker {
    flow: Option<Flow<Nothing>>,
    workspace: Workspace,
    time: Time,
}

impl Tracker {
    fn new(config: Config) -> Self {
        Self { flow: None, workspace: Workspace::new(config), time: Time::from_secs(1000) }
    }

    fn connected(config: Config) -> Self {
        let mut tracker = Self::new(config);
        tracker.track(&Datagram::tcp(CLIENT, SERVER, Tcp::SYN, ISN, 0, b""));
        tracker.track(&Datagram::tcp(SERVER, CLIENT, Tcp::SYN | Tcp::ACK, 0, ISN + 1, b""));
        tracker.send(0, b"");
        tracker
    }

    fn track(&mut self, datagram: &Datagram) -> bool {
        let bytes = datagram.packet();
        let packet = &Packet::from_ip(&bytes).unwrap();
        let (key, sender) = FlowKey::of(packet, false);
        let arrival =
            Arrival { packet, key, sender, time: self.time, length: 60, midstream: false };
        let flow = self.flow.get_or_insert_with(|| Flow::begun_by(&arrival));
        flow.track(&arrival, &mut self.workspace).in_stream
    }

    fn send(&mut self, offset: usize, bytes: &[u8]) -> bool {
        let seq = (ISN + 1).wrapping_add(offset as u32);
        self.track(&Datagram::tcp(CLIENT, SERVER, Tcp::ACK, seq, 1, bytes))
    }

    fn acknowledge(&mut self, offset: usize) {
        let ack = (ISN + 1).wrapping_add(offset as u32);
        self.track(&Datagram::tcp(SERVER, CLIENT, Tcp::ACK, 1, ack, b""));
    }

    /// What the parser gets, with a `?` for each byte of a gap.
    fn read(&mut self, reach: Reach) -> Vec<u8> {
        let tcp = self.flow.as_mut().unwrap().tcp.as_mut().unwrap();
        let mut read = Vec::new();
        while let Some(delivery) = tcp.deliver(Direction::ToServer, reach, &mut self.workspace.pool)
        {
            match delivery {
                Delivery::Bytes(bytes) => read.extend(bytes),
                Delivery::Gap(length) => read.extend((0..length).map(|_| b'?')),
            }
        }
        read
    }

    fn remaining(&self) -> u64 {
        self.flow.as_ref().unwrap().deadline().since(self.time).as_secs()
    }
}

fn count(workspace: &Workspace, name: &str) -> u64 {
    workspace.counters.named().find(|(known, _)| *known == name).unwrap().1
}

fn with_policy(policy: OverlapPolicy) -> Config {
    let mut config = Config::default();
    config.overlap.networks.insert("10.0.0.0/8".parse().unwrap(), First);
    config.overlap.networks.insert("10.0.0.2/32".parse().unwrap(), policy);
    config
}

/// Ranges in steps of `unit` that cover `0..length`, with repeats and overlaps, in any order.
fn scatter(random: &mut StdRng, length: usize, unit: usize) -> Vec<(usize, usize)> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    while start < length {
        let end = length.min(start + unit * random.random_range(1..40));
        ranges.push((start.saturating_sub(unit * random.random_range(0..3)), end));
        start = if random.random_ratio(1, 5) { start } else { end };
    }
    ranges.shuffle(random);
    ranges
}

#[test]
fn reassembly_ignores_arrival_order() {
    let mut random = StdRng::seed_from_u64(1);
    for policy in [First, Last, Bsd, Linux, Windows, Solaris].repeat(20) {
        let sent: Vec<u8> = (0..random.random_range(1..3000)).map(|_| random.random()).collect();
        let mut tracker = Tracker::connected(with_policy(policy));
        for (start, end) in scatter(&mut random, sent.len(), 1) {
            tracker.send(start, &sent[start..end]);
        }
        tracker.acknowledge(sent.len());
        assert_eq!(tracker.read(Reach::Acknowledged), sent);
        assert_eq!(count(&tracker.workspace, "overlaps_disagreeing"), 0);
    }
}

#[test]
fn the_parser_gets_bytes_and_gaps_only_once_they_are_acknowledged() {
    let mut tracker = Tracker::connected(Config::default());
    tracker.send(0, b"abc");
    tracker.send(6, b"ghi");
    assert_eq!(tracker.read(Reach::Acknowledged), b"");
    tracker.acknowledge(4);
    assert_eq!(tracker.read(Reach::Acknowledged), b"abc");
    tracker.send(3, b"d");
    tracker.acknowledge(8);
    assert_eq!(tracker.read(Reach::Acknowledged), b"d??gh");
    assert_eq!(tracker.read(Reach::Everything), b"i");
    let tcp = tracker.flow.unwrap().tcp.unwrap();
    assert_eq!(tcp.raw(Direction::ToServer, Reach::Acknowledged)[..], [&b"abcd"[..], b"gh"]);
}

#[test]
fn overlapping_segments_resolve_as_their_receiver_would() {
    // Each follows "ooo" at offset 2.
    let later: [(usize, &[u8]); 5] =
        [(1, b"nn"), (1, b"nnnnn"), (2, b"nnn"), (2, b"nnnn"), (3, b"nnn")];
    for (policy, expected) in [
        (First, "ooo ooo ooo ooo ooo"),
        (Last, "noo nnn nnn nnn onn"),
        (Bsd, "noo nnn ooo ooo ooo"),
        (Windows, "noo nnn ooo ooo ooo"),
        (Linux, "noo nnn ooo nnn ooo"),
        (Solaris, "ooo nnn nnn nnn onn"),
    ] {
        let outcomes = later.map(|(offset, bytes)| {
            let mut tracker = Tracker::connected(with_policy(policy));
            tracker.send(2, b"ooo");
            tracker.send(offset, bytes);
            assert_eq!(count(&tracker.workspace, "overlaps_disagreeing"), 1);
            String::from_utf8_lossy(&tracker.read(Reach::Everything)[2..5]).into_owned()
        });
        assert_eq!(outcomes.join(" "), expected, "{policy:?}");
    }
}

#[test]
fn segments_that_a_host_would_drop_stay_out_of_the_stream() {
    let stamped = |time: u8| [1, 1, 8, 10, 0, 0, 0, time, 0, 0, 0, 0];
    let data = |flags, seq, ack| Datagram::tcp(CLIENT, SERVER, flags, seq, ack, b"evil");
    for bad in [
        data(Tcp::PSH, ISN + 2, 1),
        data(Tcp::ACK, ISN + 2, 1_000_000),
        data(Tcp::ACK, ISN.wrapping_add(1_000_000), 1),
        data(Tcp::ACK, ISN + 2, 1).tcp_options(&stamped(8)),
    ] {
        let mut tracker = Tracker::connected(Config::default());
        tracker.track(
            &Datagram::tcp(CLIENT, SERVER, Tcp::ACK, ISN + 1, 1, b">").tcp_options(&stamped(9)),
        );
        assert!(!tracker.track(&bad));
        assert!(tracker.send(1, b"good"));
        assert_eq!(tracker.read(Reach::Everything), b">good");
    }
}

#[test]
fn a_connection_is_found_again_once_both_ends_show_that_a_window_was_missed() {
    let mut tracker = Tracker::connected(Config::default());
    assert!(!tracker.send(200_000, b"lost") && !tracker.send(200_004, b"lost"));
    tracker.acknowledge(100_000_000);
    assert!(!tracker.send(200_008, b"lost"), "the ends do not agree");
    tracker.acknowledge(200_012);
    assert!(tracker.send(200_012, b"found"));
    assert!(tracker.read(Reach::Everything).ends_with(b"??found"));
    assert_eq!(count(&tracker.workspace, "resynchronised"), 1);
}

#[test]
fn only_a_reset_that_its_receiver_accepts_closes_a_connection() {
    for (policy, ahead, state) in [
        (Windows, 0, State::Closed),
        (Windows, 50, State::Established),
        (Linux, 50, State::Closed),
        (Linux, 1 << 20, State::Established),
    ] {
        let mut tracker = Tracker::connected(with_policy(policy));
        tracker.track(&Datagram::tcp(
            CLIENT,
            SERVER,
            Tcp::RST,
            (ISN + 1).wrapping_add(ahead),
            0,
            b"",
        ));
        assert_eq!(tracker.flow.as_ref().unwrap().state(), state);
        assert!(tracker.send(0, b"the reset may have been forged"));
    }
}

#[test]
fn a_stream_is_reassembled_to_its_depth() {
    let mut tracker =
        Tracker::connected(Config { depth: bytesize::ByteSize(6), ..Config::default() });
    assert_eq!([0, 4, 8].map(|offset| tracker.send(offset, b"abcd")), [true, true, false]);
    assert_eq!(tracker.read(Reach::Everything), b"abcdabcd");
}

#[test]
fn time_outs_follow_state_and_port() {
    let mut udp = Tracker::new(Config::default());
    udp.track(&Datagram::udp(CLIENT, SERVER, b"?"));
    assert_eq!(udp.remaining(), 30);
    udp.track(&Datagram::udp(SERVER, CLIENT, b"!"));
    assert_eq!(udp.remaining(), 300);
    assert_eq!(Tracker::connected(Config::default()).remaining(), 600);

    for (port, seconds) in [(SERVER.port(), 7200), (CLIENT.port(), 600)] {
        let mut config = Config::default();
        let (protocol, timeout) = (PortProtocol::Tcp, Duration::from_secs(7200));
        config.timeouts.ports.push(PortTimeout {
            protocol,
            port,
            state: State::Established,
            timeout,
        });
        let mut tcp = Tracker::connected(config);
        assert_eq!(tcp.remaining(), seconds);
        tcp.track(&Datagram::tcp(CLIENT, SERVER, Tcp::RST, ISN + 1, 0, b""));
        assert_eq!(tcp.remaining(), 60);
    }
}

#[test]
fn flows_expire_by_creation_read_or_write() {
    for (expiry, seconds) in [(Expiry::Creation, 400), (Expiry::Write, 500), (Expiry::Read, 600)] {
        let mut config = Config::default();
        config.timeouts.flows_expire_by = expiry;
        let mut tracker = Tracker::connected(config);
        tracker.time = Time::from_secs(1100);
        tracker.send(0, b"data");
        tracker.time = Time::from_secs(1200);
        tracker.acknowledge(4);
        assert_eq!(tracker.remaining(), seconds, "{expiry:?}");
    }
}

#[test]
fn an_unanswered_attempt_takes_at_most_40_bytes_and_expands_to_its_flow() {
    const ATTEMPTS: u32 = 5000;
    let (config, mut flows) = (Config::default(), Flows::default());
    let mut expected = Vec::new();
    for number in 0..ATTEMPTS {
        let client =
            SocketAddr::new(Ipv4Addr::from_bits(number.wrapping_mul(2_654_435_761)).into(), 1024);
        let flags = Tcp::SYN | if number % 2 == 0 { Tcp::ECE | Tcp::CWR } else { 0 };
        let syn = Datagram::tcp(client, SERVER, flags, number, 0, b"").tcp_options(&[
            3,
            3,
            number as u8 % 16,
        ]);
        let mut tracker = Tracker::new(config.clone());
        for _ in 0..=number % 4 {
            tracker.time = tracker.time + Duration::from_nanos(3_000_000_007);
            tracker.track(&syn);
        }
        let flow = tracker.flow.unwrap();
        expected.push((*flow.key(), format!("{flow:?}")));
        flows.store(flow, &config);
    }
    assert_eq!(flows.table_size(), 0);
    assert!(flows.attempts_size() <= 40 * ATTEMPTS as usize, "{}", flows.attempts_size());
    for (key, flow) in expected {
        assert_eq!(format!("{:?}", flows.take_attempt(&key, &config).unwrap()), flow);
    }
}

fn add(
    fragments: &mut Fragments,
    frame: &[u8],
    seconds: u64,
    workspace: &mut Workspace,
) -> Option<Vec<u8>> {
    let time = Time::from_secs(seconds);
    while fragments.drop_expired(time) {}
    fragments.add(&Frame::ethernet(time, frame).decode().unwrap(), time, workspace)
}

#[test]
fn defragmentation_ignores_arrival_order() {
    let mut random = StdRng::seed_from_u64(2);
    let v6 = ("[2001:db8::1]:1".parse().unwrap(), "[2001:db8::2]:2".parse().unwrap());
    for (src, dst) in [(CLIENT, SERVER), v6].repeat(40) {
        let payload: Vec<u8> =
            (0..random.random_range(400..3000)).map(|_| random.random()).collect();
        let datagram = Datagram::udp(src, dst, &payload);
        let bytes = datagram.ip_payload();
        let (mut fragments, mut workspace) = (Fragments::default(), Workspace::default());
        let whole = scatter(&mut random, bytes.len(), 8).into_iter().find_map(|(start, end)| {
            let frame = datagram.fragment(start, end < bytes.len(), &bytes[start..end]);
            add(&mut fragments, &frame, 0, &mut workspace)
        });
        assert_eq!(whole, Some(datagram.packet()));
        assert_eq!(fragments.heap_size(), 0);
    }
}

#[test]
fn overlapping_fragments_resolve_as_their_receiver_would() {
    // Shankar and Paxson's six fragments, as (offset, length) in units of 8 bytes.
    let pattern = [(0, 3), (4, 2), (6, 3), (1, 4), (6, 3), (9, 3)];
    for (policy, expected) in [
        (First, "111422333666"),
        (Last, "144442555666"),
        (Bsd, "111442333666"),
        (Linux, "111442555666"),
        (Windows, "111422333666"),
    ] {
        let (mut fragments, mut workspace) =
            (Fragments::default(), Workspace::new(with_policy(policy)));
        let datagram = Datagram::ip(CLIENT.ip(), SERVER.ip(), 253, b"");
        let whole = (b'1'..).zip(pattern).find_map(|(digit, (offset, length))| {
            let frame = datagram.fragment(8 * offset, digit < b'6', &vec![digit; 8 * length]);
            add(&mut fragments, &frame, 0, &mut workspace)
        });
        let digits: String =
            whole.unwrap()[20..].iter().step_by(8).map(|&digit| char::from(digit)).collect();
        assert_eq!(digits, expected, "{policy:?}");
        assert_eq!(count(&workspace, "fragment_overlaps_disagreeing"), 2);
    }
}

#[test]
fn datagrams_expire_by_creation_read_or_write() {
    let frames = Datagram::udp(CLIENT, SERVER, &[0; 16]).fragments(8);
    for (expiry, lasts_until) in [(Expiry::Creation, 60), (Expiry::Write, 70), (Expiry::Read, 80)] {
        for end in [lasts_until, lasts_until + 1] {
            let (mut fragments, mut workspace) = (Fragments::default(), Workspace::default());
            workspace.config.timeouts.fragments_expire_by = expiry;
            let mut arrivals = [(0, 0), (1, 10), (1, 20), (2, end)].into_iter();
            let whole = arrivals
                .find_map(|(at, time)| add(&mut fragments, &frames[at], time, &mut workspace));
            assert_eq!(whole.is_some(), end == lasts_until, "{expiry:?} at {end}");
        }
    }
}
