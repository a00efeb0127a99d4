//! ZeroMQ sockets with this node's keys and limits.

use std::net::SocketAddr;
use std::sync::Arc;

use bytesize::ByteSize;

use crate::keys::{self, Key, Keys};
use crate::listener::{Doorman, Listener};
use crate::{Error, Role};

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
    pub fn listen(&self, address: SocketAddr, least: Role) -> Result<Listener, Error> {
        let socket = self.socket(zmq::ROUTER)?;
        let mut doorman = None;
        if let Some(keys) = &self.keys {
            let zap = self.socket(zmq::REP)?;
            zap.bind("inproc://zeromq.zap.01")?;
            socket.set_curve_server(true)?;
            socket.set_curve_secretkey(&keys.secret)?;
            socket.set_zap_domain("weir")?;
            doorman = Some(Doorman::new(zap, keys.clone(), least));
        }
        socket.set_ipv6(address.is_ipv6())?;
        let port = if address.port() == 0 { "*".into() } else { address.port().to_string() };
        let host = address.to_string();
        let host = host.rsplit_once(':').map_or(&*host, |(host, _)| host);
        let failed = |cause: String| Error::Listen { address: address.to_string(), cause };
        socket.bind(&format!("tcp://{host}:{port}")).map_err(|e| failed(e.to_string()))?;
        let endpoint = socket.get_last_endpoint()?.unwrap_or_default();
        let port = endpoint.rsplit(':').next().and_then(|port| port.parse().ok());
        let port = port.ok_or_else(|| failed(endpoint.clone()))?;
        Ok(Listener { socket, doorman, port, endpoint, is_bound: true })
    }

    /// `key` is the one that the peer published; our own list must have it as a node's.
    pub fn dial(&self, endpoint: &str, key: &str) -> Result<Line, Error> {
        let socket = self.socket(zmq::DEALER)?;
        let refused = |why: &str| Err(Error::Refused(format!("the node at {endpoint} {why}")));
        match (&self.keys, keys::from_text(key)) {
            (None, None) => {}
            (None, Some(_)) => return refused("refuses nodes without a key; set cluster.key"),
            (Some(_), None) => return refused("has no key, and is refused; set its cluster.key"),
            (Some(ours), Some(theirs)) => {
                check_node(endpoint, ours, ours.allowed.admit(&theirs))?;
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
        let keys = self.keys.clone().zip(keys::from_text(key));
        Ok(Line { socket, monitor, endpoint: endpoint.into(), keys })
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

/// `role` is that of the key of the node at `endpoint`.
fn check_node(endpoint: &str, ours: &Keys, role: Option<Role>) -> Result<(), Error> {
    let fault = match role {
        Some(Role::Node | Role::Admin) => return Ok(()),
        Some(Role::Viewer) => "gives its key only the role viewer",
        None => "lacks its key",
    };
    let list = ours.allowed.path().display();
    Err(Error::Refused(format!("the node at {endpoint} is refused: {list} {fault}")))
}

/// A connection to another node's listener.
pub(crate) struct Line {
    pub socket: zmq::Socket,
    pub monitor: zmq::Socket,
    endpoint: String,
    /// Ours, and the other node's.
    keys: Option<(Arc<Keys>, Key)>,
}

impl Line {
    /// Why the line must be dropped, if either end does not allow the other's key, or no longer does.
    pub fn refusal(&self) -> Option<String> {
        let was_refused = self.monitor.recv_multipart(zmq::DONTWAIT).is_ok();
        let ((ours, theirs), endpoint) = (self.keys.as_ref()?, &self.endpoint);
        if was_refused {
            let key = keys::to_text(&ours.public);
            return Some(format!(
                "the node at {endpoint} refused our key; add {key} to its allowed keys, or check \
                 its role there"
            ));
        }
        check_node(endpoint, ours, ours.allowed.role(theirs)).err().map(|why| why.to_string())
    }
}
