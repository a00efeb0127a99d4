//! Links through the kernel, for networks that only its routes can cross, such as those of pods.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::{Duration, Instant};

use crate::socket::Socket;
use crate::{Address, Config, Error, Interface};

/// Looking for credit takes a system call for each sensor.
const CREDIT_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Clone, Copy)]
pub(super) struct Routed {
    pub address: Address,
    /// Unspecified where each route chooses its own.
    source: Ipv4Addr,
    next_look: Instant,
}

impl Routed {
    pub fn new(config: &Config, node: IpAddr) -> Result<Self, Error> {
        let Interface { address, mtu, .. } = Interface::find(config, node)?;
        let is_chosen = config.interface.is_some() || config.address.is_some();
        Ok(Self {
            address: Address::Udp { socket: SocketAddrV4::new(address, 0), mtu },
            source: if is_chosen { address } else { Ipv4Addr::UNSPECIFIED },
            next_look: Instant::now(),
        })
    }

    /// Each sensor has a socket, so that what queues for a dead one takes no room from the others.
    pub fn connect(&self, sensor: SocketAddrV4) -> Result<Socket, Error> {
        let socket = Socket::bind((self.source, 0).into())?;
        socket.connect(sensor.into())?;
        Ok(socket)
    }

    /// Whether it is time to look for credit.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next_look;
        if is_due {
            self.next_look = now + CREDIT_INTERVAL;
        }
        is_due
    }
}
