//! The log plane's sockets. Each has a ZeroMQ context of its own, and so its own thread for
//! encryption, and is used by one thread.

use std::net::SocketAddr;
use std::time::Duration;

use prost::bytes::Bytes;
use weir_proto::{LogAck, LogBatch, Message};

use crate::sockets::{Line, Listener, Sockets};
use crate::{Client, Error, Node};

/// Batches that may wait for one peer.
const QUEUE: i32 = 128;

/// The controller's end.
pub struct LogListener(Listener);

/// Whoever sent a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogPeer(Vec<u8>);

impl LogListener {
    pub(crate) fn open(node: &Node) -> Result<Self, Error> {
        let address = SocketAddr::new(node.listen, node.config.log_port);
        let listener = node.sockets().listen(address)?;
        listener.socket.set_rcvhwm(QUEUE)?;
        Ok(Self(listener))
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port
    }

    /// It may return early with nothing.
    pub fn receive(&self, wait: Duration) -> Option<(LogPeer, LogBatch)> {
        let Listener { socket, doorman, .. } = &self.0;
        let sockets = doorman.iter().map(|doorman| &doorman.socket).chain([socket]);
        let mut items: Vec<_> = sockets.map(|socket| socket.as_poll_item(zmq::POLLIN)).collect();
        zmq::poll(&mut items, wait.as_millis() as i64).ok()?;
        while doorman.as_ref().is_some_and(|doorman| doorman.answer().is_ok()) {}
        let [peer, message] = socket.recv_multipart(zmq::DONTWAIT).ok()?.try_into().ok()?;
        Some((LogPeer(peer), LogBatch::decode(Bytes::from(message)).ok()?))
    }

    pub fn answer(&self, peer: &LogPeer, ack: &LogAck) {
        // A lost answer only makes the sensor ask again.
        let _ = self.0.socket.send_multipart([&peer.0, &ack.encode_to_vec()], zmq::DONTWAIT);
    }
}

/// A sensor's end, which follows whichever controller acts. It connects when first used.
pub struct LogLine {
    sockets: Sockets,
    client: Client,
    /// With its controller's term.
    line: Option<(i64, Line)>,
    news: Option<LogNews>,
}

pub enum LogNews {
    Ack(LogAck),
    /// Another controller acts, which has not seen what was sent.
    NewController,
    /// Why nothing can be sent, for people.
    Fault(String),
}

impl Node {
    /// `client` knows where the controller is.
    pub fn log_line(&self, client: Client) -> LogLine {
        LogLine { sockets: self.sockets(), client, line: None, news: None }
    }
}

impl LogLine {
    /// Lost if there is no controller or its queue is full.
    pub fn send(&mut self, batch: &LogBatch) {
        if let Err(error) = self.try_send(batch) {
            self.news = Some(LogNews::Fault(error.to_string()));
        }
    }

    fn try_send(&mut self, batch: &LogBatch) -> Result<(), Error> {
        let message = batch.encode_to_vec();
        self.sockets.check_size(&message)?;
        if self.line.is_none() {
            let Some((term, leader)) = self.client.leader() else { return Ok(()) };
            if leader.log_endpoint.is_empty() {
                return Err(Error::Declined("the controller is too old to take logs".into()));
            }
            let line = self.sockets.dial(&leader.log_endpoint, &leader.public_key)?;
            line.socket.set_sndhwm(QUEUE)?;
            self.line = Some((term, line));
        }
        if let Some((_, line)) = &self.line {
            let _ = line.socket.send(message, zmq::DONTWAIT);
        }
        Ok(())
    }

    /// Never waits.
    pub fn news(&mut self) -> Option<LogNews> {
        if self.news.is_some() {
            return self.news.take();
        }
        let (term, line) = self.line.as_ref()?;
        if let Ok(bytes) = line.socket.recv_bytes(zmq::DONTWAIT) {
            return LogAck::decode(&bytes[..]).ok().map(LogNews::Ack);
        }
        if self.client.leader().is_some_and(|(now, _)| now != *term) {
            self.line = None;
            return Some(LogNews::NewController);
        }
        line.refusal().map(LogNews::Fault)
    }
}
