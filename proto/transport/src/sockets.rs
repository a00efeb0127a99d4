//! ZeroMQ sockets with this node's keys and limits.

use std::net::SocketAddr;
use std::sync::Arc;

use bytesize::ByteSize;

use crate::Error;
use crate::keys::{self, Keys};

/// Messages that may wait for one peer. More are dropped; every protocol here repeats itself.
const QUEUE: i32 = 1024;

#[derive(Clone)]
pub(crate) struct Sockets {
    context: zmq::Context,
    keys: Option<Arc<Keys>>,
    max_message: ByteSize,
}

impl Sockets {
    pub fn new(keys: Option<Arc<Keys>>, max_message: ByteSize) -> Self {
        Self { context: zmq::Context::new(), keys, max_message }
    }

    /// The same keys and limits, but another I/O thread.
    pub fn apart(&self) -> Self {
        Self::new(self.keys.clone(), self.max_message)
    }

    pub fn public_key(&self) -> String {
        self.keys.as_ref().map(|keys| keys::to_text(&keys.public)).unwrap_or_default()
    }

    pub fn max_message(&self) -> u64 {
        self.max_message.0
    }

    /// The receiver would close the connection without a word, so the sender checks.
    pub fn check_size(&self, message: &[u8]) -> Result<(), Error> {
        let (size, limit) = (ByteSize(message.len() as u64), self.max_message);
        if size > limit { Err(Error::TooLarge { size, limit }) } else { Ok(()) }
    }

    /// At most once for each `Sockets`: a context has one handler for keys.
    pub fn listen(&self, address: SocketAddr) -> Result<Listener, Error> {
        let socket = self.socket(zmq::ROUTER)?;
        let mut doorman = None;
        if let Some(keys) = &self.keys {
            let zap = self.socket(zmq::REP)?;
            zap.bind("inproc://zeromq.zap.01")?;
            socket.set_curve_server(true)?;
            socket.set_curve_secretkey(&keys.secret)?;
            socket.set_zap_domain("weir")?;
            doorman = Some(Doorman { socket: zap, keys: keys.clone() });
        }
        socket.set_ipv6(address.is_ipv6())?;
        let port = if address.port() == 0 { "*".into() } else { address.port().to_string() };
        let host = address.to_string();
        let host = host.rsplit_once(':').map_or(&*host, |(host, _)| host);
        let failed = |cause: String| Error::Listen { address: address.to_string(), cause };
        socket.bind(&format!("tcp://{host}:{port}")).map_err(|e| failed(e.to_string()))?;
        let bound = socket.get_last_endpoint()?.unwrap_or_default();
        let port = bound.rsplit(':').next().and_then(|port| port.parse().ok());
        Ok(Listener { socket, doorman, port: port.ok_or_else(|| failed(bound))? })
    }

    /// `key` is the one that the peer published; it must be in our own list too.
    pub fn dial(&self, endpoint: &str, key: &str) -> Result<Line, Error> {
        let socket = self.socket(zmq::DEALER)?;
        let refused = |why: &str| Err(Error::Refused(format!("the node at {endpoint} {why}")));
        match (&self.keys, keys::from_text(key)) {
            (None, None) => {}
            (None, Some(_)) => return refused("refuses nodes without a key; set cluster.key"),
            (Some(_), None) => return refused("has no key, and is refused; set its cluster.key"),
            (Some(ours), Some(theirs)) if !ours.allows(&theirs) => {
                return refused(&format!("is refused: {} lacks its key", ours.list().display()));
            }
            (Some(ours), Some(theirs)) => {
                socket.set_curve_serverkey(&theirs)?;
                socket.set_curve_publickey(&ours.public)?;
                socket.set_curve_secretkey(&ours.secret)?;
            }
        }
        // Sends succeed even when our key is rejected; only the monitor tells.
        let channel = format!("inproc://monitor-{}", rand::random::<u64>());
        socket.monitor(&channel, zmq::SocketEvent::HANDSHAKE_FAILED_AUTH.to_raw().into())?;
        let monitor = self.socket(zmq::PAIR)?;
        monitor.connect(&channel)?;
        socket.set_ipv6(endpoint.contains('['))?;
        socket.connect(endpoint)?;
        let refusal = format!(
            "the node at {endpoint} refused our key; add {} to its allowed keys",
            self.public_key()
        );
        Ok(Line { socket, monitor, refusal })
    }

    fn socket(&self, kind: zmq::SocketType) -> Result<zmq::Socket, Error> {
        /// What CURVE adds to a message, and to spare.
        const OVERHEAD: u64 = 1024;
        let socket = self.context.socket(kind)?;
        socket.set_linger(0)?;
        socket.set_sndhwm(QUEUE)?;
        socket.set_rcvhwm(QUEUE)?;
        socket.set_maxmsgsize(self.max_message.0.saturating_add(OVERHEAD).min(1 << 62) as i64)?;
        socket.set_tcp_keepalive(1)?;
        socket.set_tcp_keepalive_idle(30)?;
        Ok(socket)
    }
}

pub(crate) struct Listener {
    pub socket: zmq::Socket,
    pub doorman: Option<Doorman>,
    pub port: u16,
}

/// Answers libzmq's question whether a key may connect (ZAP, ZeroMQ RFC 27).
pub(crate) struct Doorman {
    pub socket: zmq::Socket,
    keys: Arc<Keys>,
}

impl Doorman {
    pub fn answer(&self) -> Result<(), zmq::Error> {
        let request = self.socket.recv_multipart(zmq::DONTWAIT)?;
        let part = |index: usize| request.get(index).map_or(&[][..], Vec::as_slice);
        let (id, address, key) = (part(1), part(3), part(6));
        let allowed = self.keys.allows(key);
        if !allowed {
            let (address, key) = (String::from_utf8_lossy(address), keys::to_text(key));
            tracing::warn!("refused {address}: {} lacks key {key}", self.keys.list().display());
        }
        let status: &[u8] = if allowed { b"200" } else { b"400" };
        self.socket.send_multipart([&b"1.0"[..], id, status, b"", b"", b""], 0)
    }
}

/// A connection to another node's listener.
pub(crate) struct Line {
    pub socket: zmq::Socket,
    pub monitor: zmq::Socket,
    refusal: String,
}

impl Line {
    pub fn refusal(&self) -> Option<String> {
        self.monitor.recv_multipart(zmq::DONTWAIT).ok().map(|_| self.refusal.clone())
    }
}
