//! A kernel UDP socket that receives in bursts.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt;
use weir_dpdk::BURST;

use crate::Error;

const WANTED_BUFFER: usize = 16 << 20;

pub(crate) struct Socket {
    socket: UdpSocket,
    datagram: Vec<u8>,
}

impl Socket {
    pub fn bind(address: SocketAddr) -> Result<Self, Error> {
        let bind = || {
            let socket = UdpSocket::bind(address)?;
            socket.set_nonblocking(true)?;
            // Without CAP_NET_ADMIN, net.core.rmem_max is the limit.
            sockopt::set_socket_recv_buffer_size_force(&socket, WANTED_BUFFER)
                .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, WANTED_BUFFER))?;
            Ok(Self { socket, datagram: vec![0; u16::MAX.into()] })
        };
        bind().map_err(Error::io(format!("listen on UDP {address}")))
    }

    pub fn connect(&self, peer: SocketAddr) -> Result<(), Error> {
        self.socket.connect(peer).map_err(Error::io(format!("reach {peer}")))
    }

    /// Sends to the connected peer, and returns how many datagrams the kernel took.
    pub fn send(&self, datagrams: &[&[u8]]) -> usize {
        datagrams.iter().take_while(|datagram| self.socket.send(datagram).is_ok()).count()
    }

    pub fn port(&self) -> u16 {
        self.socket.local_addr().map_or(0, |address| address.port())
    }

    /// The memory that the kernel may spend on datagrams that wait.
    pub fn buffer(&self) -> usize {
        sockopt::socket_recv_buffer_size(&self.socket).unwrap_or_default()
    }

    /// Returns when a datagram waits, on a signal, or after `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let timeout = timeout.try_into().ok();
        let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], timeout.as_ref());
    }

    /// Takes up to a burst of datagrams without waiting, and returns their number.
    pub fn receive(&mut self, mut take: impl FnMut(&[u8], SocketAddr)) -> io::Result<usize> {
        for count in 0..BURST {
            match self.socket.recv_from(&mut self.datagram) {
                Ok((length, from)) => take(&self.datagram[..length], from),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    return Ok(count);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(BURST)
    }

    /// For what is repeated anyway, so that a failure needs no handling.
    pub fn offer(&self, datagram: &[u8], to: SocketAddr) {
        let _ = self.socket.send_to(datagram, to);
    }
}
