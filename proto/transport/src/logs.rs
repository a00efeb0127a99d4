//! The log plane's sockets. Each has a ZeroMQ context of its own, and so its own thread for
//! encryption, and is used by one thread.
//!
//! A batch travels as one zstd frame: JSON shrinks so much that this costs less than encrypting it.

use std::net::SocketAddr;
use std::time::Duration;

use prost::bytes::BytesMut;
use weir_proto::{LogAck, LogBatch, Message};
use zstd::bulk::Decompressor;

use crate::listener::Listener;
use crate::sockets::{Line, Sockets};
use crate::{Client, Error, Node, Role};

/// Batches that may wait for one peer.
const QUEUE: i32 = 128;
/// Room for the batches of one commit. Fresh memory for each would cost more than unpacking it.
const ARENA: usize = 8 << 20;
const COMPRESSION_LEVEL: i32 = -1;

/// The controller's end.
pub struct LogListener {
    listener: Listener,
    max_message: u64,
    decompressor: Decompressor<'static>,
    arena: BytesMut,
}

/// Whoever sent a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogPeer(Vec<u8>);

impl LogListener {
    pub(crate) fn open(node: &Node) -> Result<Self, Error> {
        let address = SocketAddr::new(node.listen, node.config.log_port);
        let sockets = node.sockets();
        let listener = sockets.listen(address, Role::Node)?;
        listener.socket.set_rcvhwm(QUEUE)?;
        let (decompressor, arena) = (Decompressor::new()?, BytesMut::with_capacity(ARENA));
        Ok(Self { listener, max_message: sockets.max_message(), decompressor, arena })
    }

    pub(crate) fn port(&self) -> u16 {
        self.listener.port
    }

    /// It may return early with nothing.
    pub fn receive(&mut self, wait: Duration) -> Option<(LogPeer, LogBatch)> {
        let Listener { socket, doorman, .. } = &self.listener;
        let sockets = doorman.iter().map(|doorman| &doorman.socket).chain([socket]);
        let mut items: Vec<_> = sockets.map(|socket| socket.as_poll_item(zmq::POLLIN)).collect();
        zmq::poll(&mut items, wait.as_millis() as i64).ok()?;
        self.listener.tend();
        let (peer, frame) = self.listener.receive()?;
        let size = zstd::zstd_safe::get_frame_content_size(&frame).ok()??;
        let size = Some(size).filter(|size| *size <= self.max_message)?;
        // This succeeds once the earlier batches are dropped.
        let _ = self.arena.try_reclaim(ARENA);
        self.arena.resize(size as usize, 0);
        let mut message = self.arena.split();
        self.decompressor.decompress_to_buffer(&frame, &mut message[..]).ok()?;
        Some((LogPeer(peer.route), LogBatch::decode(message.freeze()).ok()?))
    }

    pub fn answer(&self, peer: &LogPeer, ack: &LogAck) {
        // A lost answer only makes the sensor ask again.
        let _ = self.listener.socket.send_multipart([&peer.0, &ack.encode_to_vec()], zmq::DONTWAIT);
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
    pub fn send(&mut self, batch: LogBatch) {
        // The controller reads only the text.
        let (types, kinds, flow_ids) = Default::default();
        if let Err(error) = self.try_send(&LogBatch { types, kinds, flow_ids, ..batch }) {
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
            let frame = zstd::bulk::compress(&message, COMPRESSION_LEVEL)?;
            let _ = line.socket.send(frame, zmq::DONTWAIT);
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
        let refusal = line.refusal()?;
        self.line = None;
        Some(LogNews::Fault(refusal))
    }
}
