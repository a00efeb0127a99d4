//! A listening socket, which takes messages only from allowed keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Role;
use crate::keys::{self, Key, Keys};

/// Whoever sent a message to our listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub(crate) route: Vec<u8>,
    role: Role,
}

impl Peer {
    /// That of its key. Where there are no keys, everyone is an admin.
    pub fn role(&self) -> Role {
        self.role
    }
}

pub(crate) struct Listener {
    pub socket: zmq::Socket,
    pub doorman: Option<Doorman>,
    pub port: u16,
    pub endpoint: String,
    /// False from the closing of all connections until the port is ours again.
    pub is_bound: bool,
}

impl Listener {
    /// Lets new connections in, and ends those whose keys are no longer allowed. It is due when the
    /// doorman's socket is readable, and at least every second.
    pub fn tend(&mut self) {
        let Some(doorman) = &mut self.doorman else { return };
        while doorman.answer().is_ok() {}
        // ZeroMQ cannot close just one connection. The other peers connect again at once.
        if doorman.dismiss() && self.is_bound {
            self.is_bound = self.socket.disconnect(&self.endpoint).is_err();
        }
        if !self.is_bound {
            self.is_bound = self.socket.bind(&self.endpoint).is_ok();
        }
    }

    /// The next message that waits.
    pub fn receive(&self) -> Option<(Peer, zmq::Message)> {
        let route = self.socket.recv_bytes(zmq::DONTWAIT).ok()?;
        let mut message = self.socket.recv_msg(zmq::DONTWAIT).ok()?;
        let is_whole = !message.get_more();
        while self.socket.get_rcvmore().ok()? {
            self.socket.recv_msg(zmq::DONTWAIT).ok()?;
        }
        let role = match &self.doorman {
            Some(doorman) => doorman.role(&keys::from_text(message.gets("User-Id")?)?)?,
            None => Role::Admin,
        };
        is_whole.then_some((Peer { route, role }, message))
    }
}

/// Answers libzmq's question whether a key may connect (ZAP, ZeroMQ RFC 27).
pub(crate) struct Doorman {
    pub socket: zmq::Socket,
    keys: Arc<Keys>,
    least: Role,
    admitted: BTreeSet<Key>,
}

impl Doorman {
    pub fn new(socket: zmq::Socket, keys: Arc<Keys>, least: Role) -> Self {
        Self { socket, keys, least, admitted: BTreeSet::new() }
    }

    fn answer(&mut self) -> Result<(), zmq::Error> {
        let request = self.socket.recv_multipart(zmq::DONTWAIT)?;
        let part = |index: usize| request.get(index).map_or(&[][..], Vec::as_slice);
        let (id, address, key) = (part(1), String::from_utf8_lossy(part(3)), part(6));
        // libzmq marks each message of the connection with this.
        let user = keys::to_text(key);
        let listed =
            Key::try_from(key).ok().and_then(|key| Some((key, self.keys.allowed.admit(&key)?)));
        let status = match listed {
            Some((key, role)) if role >= self.least => {
                self.admitted.insert(key);
                b"200"
            }
            Some((_, role)) => {
                tracing::warn!("refused {address}: key {user} has only the role {role}");
                b"400"
            }
            None => {
                let list = self.keys.allowed.path().display();
                tracing::warn!("refused {address}: {list} lacks key {user}");
                b"400"
            }
        };
        self.socket.send_multipart([&b"1.0"[..], id, status, b"", user.as_bytes(), b""], 0)
    }

    fn role(&self, key: &Key) -> Option<Role> {
        self.keys.allowed.role(key).filter(|role| *role >= self.least)
    }

    /// Whether a key that was let in is no longer allowed. If so, everyone must be let in anew.
    fn dismiss(&mut self) -> bool {
        let Some(key) = self.admitted.iter().find(|key| self.role(key).is_none()) else {
            return false;
        };
        tracing::warn!("key {} is no longer allowed; closing its connections", keys::to_text(key));
        self.admitted.clear();
        true
    }
}
