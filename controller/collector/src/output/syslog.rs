//! Alerts to a syslog server: RFC 5424 over UDP or TCP, or the local form on a Unix socket.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};

use super::remote::Destination;
use crate::config::{Syslog, SyslogFormat};
use crate::{Error, Event, Format};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Syslog has no acknowledgements; a peer that is gone gets this long to say so.
const REFUSAL_WAIT: Duration = Duration::from_millis(20);
/// A record that is longer is sent in the `fast` format, since half of it would not be JSON.
const LONGEST_DATAGRAM: usize = 65_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transport {
    Udp,
    Tcp,
    Unix,
}

enum Socket {
    Udp(UdpSocket),
    Tcp(TcpStream),
    Unix(UnixDatagram),
}

pub struct Server {
    transport: Transport,
    address: String,
    config: Syslog,
    format: Format,
    socket: Option<Socket>,
}

impl Server {
    pub fn new(url: &str, config: &Syslog, format: Format) -> Result<Self, Error> {
        let has_port =
            |address: &str| address.rsplit_once(':').is_some_and(|it| it.1.parse::<u16>().is_ok());
        let (transport, address) = match url.split_once("://") {
            Some(("udp", address)) if has_port(address) => (Transport::Udp, address),
            Some(("tcp", address)) if has_port(address) => (Transport::Tcp, address),
            Some(("unix", path)) if !path.is_empty() => (Transport::Unix, path),
            _ => {
                let cause =
                    format!("{url:?} is not udp://HOST:PORT, tcp://HOST:PORT or unix://PATH");
                return Err(Error::Setting { key: "syslog.url", cause });
            }
        };
        let (address, config) = (address.to_owned(), config.clone());
        Ok(Self { transport, address, config, format, socket: None })
    }

    fn send(&mut self, alerts: &[(u64, Event)]) -> io::Result<()> {
        let mut socket = self.socket.take().map_or_else(|| self.connect(), Ok)?;
        for (_, alert) in alerts {
            let mut line = self.line(alert, self.config.format);
            if line.len() > LONGEST_DATAGRAM && self.transport != Transport::Tcp {
                line = self.line(alert, SyslogFormat::Fast);
                line.truncate(LONGEST_DATAGRAM);
            }
            socket.send(&line)?;
        }
        socket.check()?;
        self.socket = Some(socket);
        Ok(())
    }

    fn connect(&self) -> io::Result<Socket> {
        if self.transport == Transport::Unix {
            let socket = UnixDatagram::unbound()?;
            socket.set_write_timeout(Some(TIMEOUT))?;
            return socket.connect(&self.address).map(|()| Socket::Unix(socket));
        }
        let mut result = Err(ErrorKind::AddrNotAvailable.into());
        for address in self.address.to_socket_addrs()? {
            result = result.or_else(|_| match self.transport {
                Transport::Tcp => connect_tcp(address),
                _ => connect_udp(address),
            });
        }
        result
    }

    fn line(&self, alert: &Event, format: SyslogFormat) -> Vec<u8> {
        // weir's severities 1, 2 and 3 are syslog's error, warning and notice.
        let severity = alert.signature.as_ref().map_or(3, |rule| rule.severity).clamp(1, 4) + 2;
        let priority = self.config.facility as u8 * 8 + severity;
        let header = if self.transport == Transport::Unix {
            format!("<{priority}>weir: ")
        } else {
            let time = DateTime::from_timestamp_micros((alert.hit.stamp() / 1000).cast_signed());
            let time = time.unwrap_or_default().to_rfc3339_opts(SecondsFormat::Micros, true);
            let host = self.format.host(alert).chars().filter(char::is_ascii_graphic);
            let host: String = host.take(255).collect();
            format!(
                "<{priority}>1 {time} {} weir - - - ",
                if host.is_empty() { "-" } else { &host }
            )
        };
        let mut line = header.into_bytes();
        match format {
            SyslogFormat::Eve => self.format.eve(alert, &mut line),
            SyslogFormat::Fast => self.format.fast(alert, &mut line),
        }
        line
    }
}

impl Destination for Server {
    fn deliver(&mut self, alerts: &[(u64, Event)]) -> Result<(), String> {
        self.send(alerts).map_err(|error| format!("{}: {error}", self.address))
    }

    fn disconnect(&mut self) {
        self.socket = None;
    }
}

fn connect_tcp(address: SocketAddr) -> io::Result<Socket> {
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.set_read_timeout(Some(REFUSAL_WAIT))?;
    Ok(Socket::Tcp(stream))
}

fn connect_udp(address: SocketAddr) -> io::Result<Socket> {
    let socket = match address {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
    };
    socket.set_read_timeout(Some(REFUSAL_WAIT))?;
    socket.connect(address).map(|()| Socket::Udp(socket))
}

impl Socket {
    fn send(&mut self, line: &[u8]) -> io::Result<()> {
        match self {
            Self::Tcp(stream) => stream.write_all(line),
            Self::Udp(socket) => socket.send(line.trim_ascii_end()).map(drop),
            Self::Unix(socket) => socket.send(line.trim_ascii_end()).map(drop),
        }
    }

    /// Fails if the peer has closed the connection or refused a datagram.
    fn check(&mut self) -> io::Result<()> {
        let answer = match self {
            Self::Tcp(stream) => match stream.read(&mut [0; 512]) {
                Ok(0) => Err(io::Error::other("the server closed the connection")),
                other => other,
            },
            Self::Udp(socket) => socket.recv(&mut [0; 512]),
            Self::Unix(_) => Ok(0),
        };
        match answer {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(())
            }
            other => other.map(drop),
        }
    }
}
