//! A sensor's end of its links.

mod vhost;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use weir_wire::Time;
use weir_wire::link::{Event, Receiver, ReceiverCounters, Refusal, SensorTime};
use weir_wire::trim::Notice;
use weir_wire::udp::Route;

use crate::ethernet::{self, Ethernet};
use crate::socket::Socket;
use crate::{Address, Config, Error, Interface, Kind, Nap};
use vhost::Connections;

/// What may be on its way from one balancer, at most.
const WINDOW_BYTES: usize = 4 << 20;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// A balancer that the sensor takes frames from.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    pub id: u16,
    /// As the balancer registered it.
    pub link: &'a str,
    /// Its plan's secret.
    pub secret: &'a [u8],
}

/// Each with the way back to each balancer, for its credit.
enum Port {
    Vhost(Connections),
    Socket(Socket, HashMap<u16, SocketAddr>),
    Device(Ethernet, HashMap<u16, Route>),
}

pub struct Inlet {
    port: Port,
    address: Address,
    receiver: Receiver,
    nap: Nap,
    last_complaint: Option<Instant>,
}

impl Inlet {
    /// `node_address` picks the interface if the config names none.
    pub fn open(config: &Config, incarnation: u64, node_address: IpAddr) -> Result<Self, Error> {
        let (port, address, window, longest_nap) = match config.kind {
            Kind::Vhost => {
                let connections = Connections::new(config, incarnation)?;
                (Port::Vhost(connections), Address::Vhost, crate::vhost::WINDOW, 2000)
            }
            Kind::Interface | Kind::Routed => {
                let Interface { address, mtu, .. } = Interface::find(config, node_address)?;
                let socket = Socket::bind((address, config.port).into())?;
                // The kernel charges up to twice a datagram's size, and frees its memory late.
                let window = (socket.buffer() / 4).min(WINDOW_BYTES) / usize::from(mtu);
                let address =
                    Address::Udp { socket: SocketAddrV4::new(address, socket.port()), mtu };
                (Port::Socket(socket, HashMap::new()), address, window as u64, 0)
            }
            Kind::Device => {
                let device = Ethernet::on_device(config.start_dpdk(&[])?, config, 1)?.remove(0);
                let address = device.address();
                let window = ethernet::WINDOW.min((WINDOW_BYTES / address.frame_size()) as u64);
                (Port::Device(device, HashMap::new()), address, window, 500)
            }
        };
        let nap = Nap::new(config.poll, Duration::from_micros(longest_nap));
        let receiver = Receiver::new(incarnation, window);
        Ok(Self { port, address, receiver, nap, last_complaint: None })
    }

    /// What the sensor registers as its link.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Takes frames from just these balancers from now on.
    pub fn set_balancers<'a>(&mut self, balancers: impl IntoIterator<Item = Peer<'a>>) {
        let peers: Vec<_> = balancers.into_iter().collect();
        self.receiver.set_balancers(peers.iter().map(|peer| (peer.id, peer.secret)));
        let is_known = |id: &u16| peers.iter().any(|peer| peer.id == *id);
        match &mut self.port {
            Port::Vhost(connections) => connections.keep(peers.iter().map(|peer| peer.id)),
            Port::Socket(_, ways_back) => ways_back.retain(|id, _| is_known(id)),
            Port::Device(_, ways_back) => ways_back.retain(|id, _| is_known(id)),
        }
        let is_vhost = |link: &str| matches!(link.parse(), Ok(Address::Vhost));
        for peer in
            peers.iter().filter(|peer| is_vhost(peer.link) != (self.address == Address::Vhost))
        {
            let (id, link, own) = (peer.id, peer.link, self.address);
            tracing::warn!(
                "balancer {id} on {link:?} cannot reach this sensor on {own}; set link.kind"
            );
        }
    }

    /// See [`Receiver::set_time`].
    pub fn set_time(&mut self, time: SensorTime) {
        self.receiver.set_time(time);
    }

    /// Waits up to `timeout` for frames, delivers one burst, and returns the time that this work
    /// took. A balancer for which `has_room` is false gets no more credit.
    pub fn receive(
        &mut self,
        timeout: Duration,
        has_room: impl Fn(u16) -> bool,
        mut deliver: impl FnMut(Event<'_>),
    ) -> Result<Duration, Error> {
        self.receive_stamped(timeout, has_room, |event, _| deliver(event))
    }

    /// As [`Inlet::receive`], with the stamp of each packet.
    pub fn receive_stamped(
        &mut self,
        timeout: Duration,
        has_room: impl Fn(u16) -> bool,
        mut deliver: impl FnMut(Event<'_>, Time),
    ) -> Result<Duration, Error> {
        let mut start = Instant::now();
        let deadline = start + timeout;
        self.grant(&has_room);
        loop {
            let mut had_packets = false;
            let frames = self.take_burst(
                #[inline(always)]
                |event, stamp| {
                    had_packets |= matches!(event, Event::Packet { .. });
                    deliver(event, stamp);
                },
            )?;
            if had_packets {
                self.nap.worked();
            }
            if frames > 0 {
                self.grant(&has_room);
                return Ok(start.elapsed());
            }
            match (deadline.saturating_duration_since(Instant::now()), &self.port) {
                (Duration::ZERO, _) => return Ok(Duration::ZERO),
                (left, Port::Socket(socket, _)) => socket.wait(left),
                (left, _) => self.nap.take(left),
            }
            start = Instant::now();
        }
    }

    /// Whether no balancer that has been heard sends without credit.
    pub fn lossless(&self) -> bool {
        self.receiver.lossless()
    }

    pub fn counters(&self) -> ReceiverCounters {
        self.receiver.counters()
    }

    #[inline]
    fn take_burst(&mut self, mut deliver: impl FnMut(Event<'_>, Time)) -> Result<usize, Error> {
        let mut refusal = None;
        #[expect(clippy::redundant_closure, reason = "`&mut deliver` would not be inlined")]
        let mut accept = |frame: &[u8]| {
            self.receiver
                .accept_stamped(
                    frame,
                    #[inline(always)]
                    |event, stamp| deliver(event, stamp),
                )
                .inspect_err(|why| refusal = Some(*why))
                .ok()
        };
        let frames = match &mut self.port {
            Port::Vhost(connections) => connections.receive(|frame| _ = accept(frame)),
            Port::Socket(socket, ways_back) => socket
                .receive(|frame, from| ways_back.extend(accept(frame).map(|id| (id, from))))
                .map_err(|cause| Error::Io { action: "receive from the link".into(), cause })?,
            Port::Device(device, ways_back) => device.receive(|route, frame| {
                ways_back.extend(accept(frame).map(|id| (id, route.reversed())));
            }),
        };
        if let Some(why) = refusal.filter(|why| *why != Refusal::Stale)
            && self.last_complaint.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL)
        {
            self.last_complaint = Some(Instant::now());
            tracing::warn!("refused a frame on the link: {why}");
        }
        Ok(frames)
    }

    fn grant(&mut self, has_room: impl Fn(u16) -> bool) {
        self.receiver.grant(has_room, |id, credit| self.port.send(id, credit));
    }

    /// See [`Receiver::asking`].
    pub fn asking(&self) -> impl Iterator<Item = u16> {
        self.receiver.asking()
    }

    /// Sends each notice to its balancer. Those in `caught_up` are told to wait no longer.
    pub fn notify(&mut self, notices: Vec<(u16, Notice)>, caught_up: &[u16]) {
        notices.into_iter().for_each(|(id, notice)| self.receiver.notify(id, notice));
        self.receiver.send_notices(caught_up, |id, frame| self.port.send(id, frame));
    }
}

impl Port {
    fn send(&mut self, balancer: u16, frame: &[u8]) {
        match self {
            Self::Vhost(connections) => connections.send(balancer, frame),
            Self::Socket(socket, ways_back) => {
                if let Some(to) = ways_back.get(&balancer) {
                    socket.offer(frame, *to);
                }
            }
            Self::Device(device, ways_back) => {
                if let Some(route) = ways_back.get(&balancer) {
                    device.send(route, &[frame]);
                }
            }
        }
    }
}
