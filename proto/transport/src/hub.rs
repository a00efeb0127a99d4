//! The thread that owns a node's sockets, since a ZeroMQ socket belongs to one thread.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use weir_proto::{Message, ToController, ToSensor};

use crate::Error;
use crate::listener::{Listener, Peer};
use crate::sockets::{Line, Sockets};

/// With this many events unread, messages are left in the sockets, which slows their senders.
pub(crate) const BACKLOG: usize = 256;
const IDLE_LINE: Duration = Duration::from_secs(30);
/// How long the last messages may take to leave.
const LINGER_MILLIS: i32 = 200;

/// Another node's listener.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub endpoint: String,
    pub key: String,
}

pub(crate) enum Order {
    /// Drops the line to the old controller, with whatever it has not sent.
    UseController(Address),
    /// These two are encoded here, to spare the thread that handles packets.
    ToController(Box<ToController>),
    ToNode(Address, ToSensor),
    Answer(Peer, Vec<u8>),
    Stop,
}

pub(crate) enum Incoming<'a> {
    NewController,
    FromController(&'a [u8]),
    FromPeer(Peer, &'a [u8]),
    Refused(String),
}

/// Hands orders to the hub from any thread.
#[derive(Clone)]
pub(crate) struct Outbox {
    orders: Sender<Order>,
    bell: Arc<UnixStream>,
}

impl Outbox {
    pub fn post(&self, order: Order) {
        if self.orders.send(order).is_ok() {
            // This fails only when the bell is already ringing.
            let _ = (&*self.bell).write(&[0]);
        }
    }
}

pub(crate) struct Hub {
    pub outbox: Outbox,
    thread: Option<JoinHandle<()>>,
}

impl Hub {
    /// `translate` turns what arrives into the owner's events.
    pub fn start<E: Send + 'static>(
        sockets: Sockets,
        listener: Option<Listener>,
        events: Sender<E>,
        translate: fn(Incoming<'_>) -> Option<E>,
    ) -> Result<Self, Error> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let (orders, inbox) = crossbeam_channel::unbounded();
        let lines = BTreeMap::new();
        let switchboard =
            Switchboard { sockets, listener, controller: None, lines, events, translate };
        let thread = std::thread::Builder::new().name("zeromq".into());
        let thread = thread.spawn(move || switchboard.run(&inbox, &ear))?;
        Ok(Self { outbox: Outbox { orders, bell: Arc::new(bell) }, thread: Some(thread) })
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.outbox.post(Order::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

struct Switchboard<E> {
    sockets: Sockets,
    listener: Option<Listener>,
    controller: Option<Line>,
    /// With the time of their last use.
    lines: BTreeMap<Address, (Line, Instant)>,
    events: Sender<E>,
    translate: fn(Incoming<'_>) -> Option<E>,
}

impl<E> Switchboard<E> {
    fn run(mut self, inbox: &Receiver<Order>, mut ear: &UnixStream) {
        loop {
            self.wait(ear);
            while ear.read(&mut [0; 256]).is_ok_and(|length| length == 256) {}
            for order in inbox.try_iter() {
                if matches!(order, Order::Stop) {
                    return self.linger();
                }
                if let Err(error) = self.obey(order) {
                    tracing::warn!("{error}");
                }
            }
            self.receive();
            self.lines.retain(|_, (_, used)| used.elapsed() < IDLE_LINE);
        }
    }

    fn wait(&self, ear: &UnixStream) {
        let has_room = self.events.len() < BACKLOG;
        let is_bound = self.listener.iter().all(|listener| listener.is_bound);
        let doorman = self.listener.iter().filter_map(|listener| listener.doorman.as_ref());
        let messages = (self.listener.iter().map(|listener| &listener.socket))
            .chain(self.controller.iter().map(|line| &line.socket))
            .filter(|_| has_room);
        let mut items: Vec<_> = messages
            .chain(doorman.map(|doorman| &doorman.socket))
            .chain(self.controller.iter().map(|line| &line.monitor))
            .map(|socket| socket.as_poll_item(zmq::POLLIN))
            .collect();
        items.push(zmq::PollItem::from_fd(ear.as_raw_fd(), zmq::POLLIN));
        // A signal ends the wait early, which does no harm.
        let _ = zmq::poll(&mut items, if has_room && is_bound { 1000 } else { 2 });
    }

    fn obey(&mut self, order: Order) -> Result<(), Error> {
        match order {
            Order::UseController(Address { endpoint, key }) => {
                self.controller = None;
                match self.sockets.dial(&endpoint, &key) {
                    Err(Error::Refused(why)) => self.emit(Incoming::Refused(why)),
                    line => {
                        self.controller = Some(line?);
                        self.emit(Incoming::NewController);
                    }
                }
            }
            Order::ToController(message) => {
                let message = message.encode_to_vec();
                self.sockets.check_size(&message)?;
                self.controller.iter().for_each(|line| offer(&line.socket, &[&message]));
            }
            Order::ToNode(address, message) => {
                let message = message.encode_to_vec();
                self.sockets.check_size(&message)?;
                let line = match self.lines.remove(&address) {
                    Some((line, _)) => line,
                    None => self.sockets.dial(&address.endpoint, &address.key)?,
                };
                if let Some(why) = line.refusal() {
                    return Err(Error::Refused(why));
                }
                offer(&line.socket, &[&message]);
                self.lines.insert(address, (line, Instant::now()));
            }
            Order::Answer(peer, message) => {
                self.sockets.check_size(&message)?;
                self.listener.iter().for_each(|to| offer(&to.socket, &[&peer.route, &message]));
            }
            Order::Stop => {}
        }
        Ok(())
    }

    fn receive(&mut self) {
        self.listener.iter_mut().for_each(Listener::tend);
        if let Some(listener) = &self.listener {
            for (peer, message) in self.waiting(|| listener.receive()) {
                self.emit(Incoming::FromPeer(peer, &message));
            }
        }
        if let Some(line) = &self.controller {
            for message in self.waiting(|| line.socket.recv_msg(zmq::DONTWAIT).ok()) {
                self.emit(Incoming::FromController(&message));
            }
            if let Some(why) = line.refusal() {
                self.controller = None;
                self.emit(Incoming::Refused(why));
            }
        }
    }

    fn waiting<T>(&self, next: impl FnMut() -> Option<T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(next).take(BACKLOG.saturating_sub(self.events.len()))
    }

    fn emit(&self, incoming: Incoming<'_>) {
        if let Some(event) = (self.translate)(incoming) {
            // The owner may be on its way out.
            let _ = self.events.send(event);
        }
    }

    fn linger(self) {
        let lines = self.controller.iter().chain(self.lines.values().map(|(line, _)| line));
        let listener = self.listener.iter().map(|listener| &listener.socket);
        for socket in lines.map(|line| &line.socket).chain(listener) {
            let _ = socket.set_linger(LINGER_MILLIS);
        }
    }
}

/// Sends unless the peer's queue is full.
fn offer(socket: &zmq::Socket, parts: &[&[u8]]) {
    if let Err(error) = socket.send_multipart(parts.iter().copied(), zmq::DONTWAIT) {
        tracing::debug!("dropped a message: {error}");
    }
}
