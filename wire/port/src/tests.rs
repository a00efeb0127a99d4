//! Real ports, with both ends in one process.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use weir_wire::link::{Ends, Event, Sender};
use weir_wire::{Frame, Placed, Time};

use crate::{Address, Config, Inlet, Kind, Peer};

const SECRET: &[u8] = b"sixteen byte key";
const SENSOR: u64 = 77;
const TICK: Duration = Duration::from_millis(1);

fn sender(balancer_incarnation: u64, secret: &[u8], frame_size: usize) -> Sender {
    let ends = Ends { balancer: 1, balancer_incarnation, sensor_incarnation: SENSOR };
    Sender::new(ends, secret, frame_size)
}

fn inlet(config: &Config, link: &str) -> Inlet {
    let mut inlet = Inlet::open(config, SENSOR, Ipv4Addr::LOCALHOST.into()).unwrap();
    inlet.set_balancers([Peer { id: 1, link, secret: SECRET }]);
    inlet
}

fn packet(number: u64, data: &[u8]) -> Placed<'_> {
    Placed { frame: Frame::ethernet(Time(number), data), bucket: 7, balancer: 1, number }
}

#[test]
fn a_socket_answers_a_known_balancer_and_no_stranger() {
    let address = Some(Ipv4Addr::LOCALHOST);
    let mut inlet = inlet(
        &Config { kind: Kind::Interface, address, ..Config::default() },
        "udp:127.0.0.1:1/1500",
    );
    let Ok(Address::Udp { socket: to, .. }) = inlet.address().parse() else { panic!("not UDP") };
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();

    let (mut stranger, mut known) = (sender(5, b"another", 1472), sender(5, SECRET, 1472));
    for (sender, data) in [(&mut stranger, b"forged"), (&mut known, b"honest")] {
        sender.push(&packet(1, data));
        sender.heartbeat(0, Time(1), false);
        sender.queued().for_each(|frame| _ = socket.send_to(frame, to).unwrap());
    }
    let mut received = Vec::new();
    while received.is_empty() {
        let take = |event: Event<'_>| {
            if let Event::Packet { packet, .. } = event {
                received.push(packet.frame.data.to_vec());
            }
        };
        inlet.receive(TICK, |_| true, take).unwrap();
    }
    assert_eq!((received, inlet.counters().strangers), (vec![b"honest".to_vec()], 2));

    let mut credit = [0; 128];
    let length = socket.recv(&mut credit).unwrap();
    assert!(stranger.accept(&credit[..length]).is_err());
    known.accept(&credit[..length]).unwrap();
    assert!(known.has_credit());
}

#[test]
fn an_unusable_link_is_refused_with_the_key_to_change() {
    let interface = Config { kind: Kind::Interface, ..Config::default() };
    let on_loopback = Config { address: Some(Ipv4Addr::LOCALHOST), ..interface.clone() };
    let cases = [
        (
            Config { interface: Some("absent0".into()), ..interface.clone() },
            "link.interface absent0",
        ),
        (interface, "set link.interface"),
        (Config { mtu: Some(100), ..on_loopback }, "link.mtu must be from 576 to 9000"),
        (Config { sockets: "x".repeat(100).into(), ..Config::default() }, "too long for a socket"),
        (Config { sockets: "/a,b".into(), ..Config::default() }, "link.sockets /a,b"),
    ];
    for (config, expected) in cases {
        let error = Inlet::open(&config, SENSOR, Ipv4Addr::LOCALHOST.into()).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[cfg(feature = "dpdk")]
mod dpdk {
    use std::time::Instant;

    use super::*;
    use crate::{Channel, Outlet};

    fn contents(number: u64) -> Vec<u8> {
        vec![number as u8; [60, 1514, 700, 20_000][number as usize % 4]]
    }

    fn outlet(config: &Config) -> Outlet {
        let dpdk = config.start_dpdk(&[]).unwrap();
        Outlet::open(dpdk, config, Ipv4Addr::LOCALHOST.into(), 1).unwrap().remove(0)
    }

    /// Sends several windows of packets against credit, and checks that each arrives in turn.
    fn carry(outlet: &mut Outlet, channel: &mut Channel, inlet: &mut Inlet, incarnation: u64) {
        const PACKETS: u64 = 3000;
        let mut sender = sender(incarnation, SECRET, outlet.frame_size(&inlet.address()));
        let (mut sent, mut received, start) = (0, 0, Instant::now());
        while received < PACKETS {
            assert!(start.elapsed() < Duration::from_secs(30), "stuck after {received} packets");
            while sent < PACKETS && sender.has_credit() {
                sent += 1;
                sender.push(&packet(sent, &contents(sent)));
            }
            sender.heartbeat(1, Time(sent), false);
            outlet.send(channel, &mut sender);
            let check = |event: Event<'_>| match event {
                Event::Packet { packet, .. } => {
                    received += 1;
                    assert_eq!(
                        (packet.number, packet.frame.data),
                        (received, &*contents(received))
                    );
                }
                Event::Lost { .. } => panic!("{event:?}"),
                Event::Heartbeat { .. } => {}
            };
            inlet.receive(TICK, |_| true, check).unwrap();
            let channels = std::iter::once(&mut *channel);
            outlet.receive(channels, Instant::now(), |credit| _ = sender.accept(credit));
        }
    }

    #[test]
    fn a_routed_link_loses_nothing() {
        let address = Some(Ipv4Addr::LOCALHOST);
        let config = Config { kind: Kind::Routed, address, mtu: Some(1400), ..Config::default() };
        let (mut outlet, mut inlet) = (outlet(&config), inlet(&config, "udp:127.0.0.1:0/1400"));
        let mut channel = outlet.connect(1, SENSOR, &inlet.address()).unwrap();
        carry(&mut outlet, &mut channel, &mut inlet, 1);
    }

    #[test]
    fn vhost_loses_nothing_and_outlives_any_number_of_restarts() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config { sockets: folder.path().into(), ..Config::default() };
        let (mut outlet, mut inlet) = (outlet(&config), inlet(&config, "vhost"));
        for incarnation in 1..=3 {
            let mut channel = outlet.connect(1, SENSOR, &inlet.address()).unwrap();
            carry(&mut outlet, &mut channel, &mut inlet, incarnation);
        }
        // More than DPDK has ports, so each must have been given back.
        for sensor in 100..140 {
            outlet.connect(1, sensor, "vhost").unwrap();
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
