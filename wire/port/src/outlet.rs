//! A balancer's end of its links.

mod routed;
mod tunnels;

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use weir_dpdk::{BURST, Dpdk, Queue};
use weir_wire::link::Sender;
use weir_wire::udp::{Mac, Route, Station};

pub use tunnels::Tunnels;

use crate::ethernet::Ethernet;
use crate::socket::Socket;
use crate::{Address, Config, Error, Kind, vhost};
use routed::Routed;

/// How often to ask for a neighbour's MAC address before it has answered, and afterwards.
const ASK_SOON: Duration = Duration::from_millis(100);
const ASK_LATER: Duration = Duration::from_secs(5);

/// One thread's way to the sensors.
pub struct Outlet(Port);

enum Port {
    Vhost { dpdk: Dpdk, folder: PathBuf },
    Ethernet { port: Ethernet, gateway: Option<NextHop> },
    Routed(Routed),
}

/// The way to one sensor. Dropping it closes it.
pub struct Channel(Way);

enum Way {
    Vhost(Queue),
    Udp(Neighbour),
    Routed(Socket),
}

#[derive(Clone, Copy)]
enum NextHop {
    Ip(Ipv4Addr),
    Mac(Mac),
}

impl NextHop {
    fn parse(text: &str) -> Result<Self, Error> {
        let hop = text.parse().map(Self::Ip).or_else(|_| text.parse().map(Self::Mac));
        hop.map_err(|_| Error::Config(format!("link.gateway {text:?} is no IPv4 or MAC address")))
    }
}

/// A UDP destination, and what is known of the way to it.
struct Neighbour {
    socket: SocketAddrV4,
    next_hop: NextHop,
    route: Option<Route>,
    ask_at: Option<Instant>,
}

impl Neighbour {
    fn new(socket: SocketAddrV4, gateway: Option<NextHop>) -> Self {
        Self {
            socket,
            next_hop: gateway.unwrap_or(NextHop::Ip(*socket.ip())),
            route: None,
            ask_at: None,
        }
    }

    fn maintain(&mut self, port: &mut Ethernet, now: Instant) {
        if self.route.is_some() && self.ask_at.is_some_and(|time| now < time) {
            return;
        }
        let mac = match self.next_hop {
            NextHop::Ip(ip) => port.neighbour(ip),
            NextHop::Mac(mac) => Some(mac),
        };
        let route = |mac| Route { from: port.station, to: Station { mac, address: self.socket } };
        self.route = mac.map(route).or(self.route);
        if self.ask_at.is_none_or(|time| time <= now) {
            if let NextHop::Ip(ip) = self.next_hop {
                port.ask_for(ip);
            }
            self.ask_at = Some(now + if self.route.is_some() { ASK_LATER } else { ASK_SOON });
        }
    }
}

impl Outlet {
    /// One outlet for each of `threads`. `node` picks the interface if the config names none.
    pub fn open(
        dpdk: Dpdk,
        config: &Config,
        node: IpAddr,
        threads: u16,
    ) -> Result<Vec<Self>, Error> {
        let gateway = config.gateway.as_deref().map(NextHop::parse).transpose()?;
        let ports = match config.kind {
            Kind::Interface => Ethernet::on_interface(dpdk, config, node, threads)?,
            Kind::Device => Ethernet::on_device(dpdk, config, threads)?,
            Kind::Routed => {
                let routed = Routed::new(config, node)?;
                return Ok((0..threads).map(|_| Self(Port::Routed(routed))).collect());
            }
            Kind::Vhost => {
                let folder = &config.sockets;
                vhost::check_folder(folder)?;
                let action = format!("create link.sockets {}", folder.display());
                std::fs::create_dir_all(folder).map_err(Error::io(action))?;
                let outlet = |_| Self(Port::Vhost { dpdk, folder: folder.clone() });
                return Ok((0..threads).map(outlet).collect());
            }
        };
        Ok(ports.into_iter().map(|port| Self(Port::Ethernet { port, gateway })).collect())
    }

    /// What the balancer registers as its link.
    pub fn address(&self) -> Address {
        match &self.0 {
            Port::Vhost { .. } => Address::Vhost,
            Port::Ethernet { port, .. } => port.address(),
            Port::Routed(routed) => routed.address,
        }
    }

    /// The longest frame that reaches the sensor that registered `link`.
    pub fn frame_size(&self, link: &str) -> usize {
        let theirs = link.parse().map_or(usize::MAX, |address: Address| address.frame_size());
        self.address().frame_size().min(theirs)
    }

    /// Opens the way from the balancer with this id to an incarnation of a sensor.
    pub fn connect(&mut self, balancer: u16, sensor: u64, link: &str) -> Result<Channel, Error> {
        match (&self.0, link.parse()?) {
            (Port::Vhost { dpdk, folder }, Address::Vhost) => {
                let queue = vhost::listen(*dpdk, &vhost::socket_path(folder, sensor, balancer))?;
                Ok(Channel(Way::Vhost(queue)))
            }
            (Port::Ethernet { port, gateway }, Address::Udp { socket, .. }) => {
                port.forget(*socket.ip());
                Ok(Channel(Way::Udp(Neighbour::new(socket, *gateway))))
            }
            (Port::Routed(routed), Address::Udp { socket, .. }) => {
                Ok(Channel(Way::Routed(routed.connect(socket)?)))
            }
            _ => Err(Error::Config(format!(
                "it is on {link} and this balancer is on {}; give both the same link.kind",
                self.address()
            ))),
        }
    }

    /// Sends as many of the sender's frames as the port takes, and returns their size.
    pub fn send(&mut self, channel: &mut Channel, sender: &mut Sender) -> usize {
        let mut bytes = 0;
        while sender.queued().len() > 0 {
            let count = sender.queued().len().min(BURST);
            let mut frames: [&[u8]; BURST] = [&[]; BURST];
            frames.iter_mut().zip(sender.queued()).for_each(|(slot, frame)| *slot = frame);
            let taken = match (&mut self.0, &mut channel.0) {
                (_, Way::Vhost(queue)) => {
                    queue.send(&frames.map(|frame| (&[][..], frame))[..count])
                }
                (Port::Ethernet { port, .. }, Way::Udp(Neighbour { route: Some(route), .. })) => {
                    port.send(route, &frames[..count])
                }
                (_, Way::Routed(socket)) => socket.send(&frames[..count]),
                _ => 0,
            };
            bytes += sender.sent(taken);
            if taken < count {
                break;
            }
        }
        bytes
    }

    /// Gives `credit` what the sensors have sent back, and keeps the channels' routes up to date.
    pub fn receive<'a>(
        &mut self,
        channels: impl Iterator<Item = &'a mut Channel>,
        now: Instant,
        mut credit: impl FnMut(&[u8]),
    ) {
        match &mut self.0 {
            Port::Ethernet { port, .. } => _ = port.receive(|_, frame| credit(frame)),
            Port::Routed(routed) => {
                if !routed.is_due(now) {
                    return;
                }
            }
            Port::Vhost { .. } => {}
        }
        for channel in channels {
            match (&mut self.0, &mut channel.0) {
                (_, Way::Vhost(queue)) => _ = queue.receive(&mut credit),
                (Port::Ethernet { port, .. }, Way::Udp(neighbour)) => neighbour.maintain(port, now),
                // An error is an ICMP message about a sensor, which its silence will tell too.
                (_, Way::Routed(socket)) => _ = socket.receive(|frame, _| credit(frame)),
                (_, Way::Udp(_)) => {}
            }
        }
    }
}
