//! The plane for hits. It shares no socket, queue or thread with control, so a storm delays no order.

use std::net::SocketAddr;

use crossbeam_channel::{Receiver, Sender};
use weir_proto::{
    Controller, FromController, HitAck, HitBatch, Message, ToController, from_controller,
    to_controller,
};

use crate::hub::{Address, BACKLOG, Hub, Incoming, Order, Outbox};
use crate::sockets::Sockets;
use crate::{Error, Event, Peer, Role, member};

pub struct Hits {
    pub batch: HitBatch,
    /// As in `ToController`.
    pub raised: u64,
    /// In bytes.
    pub size: usize,
    pub sender: ReturnAddress,
}

pub enum ReturnAddress {
    /// For sensors that know only the one socket.
    Control(Peer),
    Hits(Peer),
}

/// The collector's end of the sensors' lines.
pub struct HitsListener {
    hits: Receiver<Hits>,
    /// None if hits have no port of their own.
    hub: Option<(Hub, u16)>,
    control: Outbox,
}

/// Takes hits that came to the control socket to the collector.
pub(crate) struct Forwarder(Sender<Hits>);

impl HitsListener {
    pub(crate) fn start(
        sockets: &Sockets,
        address: Option<SocketAddr>,
        control: Outbox,
    ) -> Result<(Self, Forwarder), Error> {
        let (sender, hits) = crossbeam_channel::unbounded();
        let listen = |address| {
            let sockets = sockets.apart();
            let listener = sockets.listen(address, Role::Node)?;
            let port = listener.port;
            Hub::start(sockets, Some(listener), sender.clone(), translate).map(|hub| (hub, port))
        };
        Ok((Self { hits, hub: address.map(listen).transpose()?, control }, Forwarder(sender)))
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.hub.as_ref().map(|(_, port)| *port)
    }

    pub fn hits(&self) -> &Receiver<Hits> {
        &self.hits
    }

    pub fn acknowledge(&self, sender: ReturnAddress, ack: HitAck) {
        let message =
            FromController { body: Some(from_controller::Body::Ack(ack)) }.encode_to_vec();
        match (sender, &self.hub) {
            (ReturnAddress::Control(peer), _) => self.control.post(Order::Answer(peer, message)),
            (ReturnAddress::Hits(peer), Some((hub, _))) => {
                hub.outbox.post(Order::Answer(peer, message))
            }
            (ReturnAddress::Hits(_), None) => {}
        }
    }
}

impl Forwarder {
    /// Control never waits: what finds no room is dropped, and its sensor sends it again.
    pub fn offer(&self, hits: Hits) {
        if self.0.len() < 2 * BACKLOG {
            let _ = self.0.send(hits);
        }
    }
}

fn translate(incoming: Incoming<'_>) -> Option<Hits> {
    let Incoming::FromPeer(peer, bytes) = incoming else { return None };
    let ToController { body, raised } = ToController::decode(bytes).ok()?;
    let to_controller::Body::Hits(batch) = body? else { return None };
    Some(Hits { batch, raised, size: bytes.len(), sender: ReturnAddress::Hits(peer) })
}

/// A sensor's line to the collector of whichever controller acts.
pub struct HitsLine {
    events: Receiver<Event>,
    hub: Hub,
}

impl HitsLine {
    pub(crate) fn start(sockets: &Sockets) -> Result<Self, Error> {
        let (sender, events) = crossbeam_channel::unbounded();
        Ok(Self { events, hub: Hub::start(sockets.apart(), None, sender, member::translate)? })
    }

    pub(crate) fn outbox(&self) -> Outbox {
        self.hub.outbox.clone()
    }

    /// Acknowledgements, and changes of controller.
    pub fn events(&self) -> &Receiver<Event> {
        &self.events
    }

    /// Lost if there is no controller or its queue is full.
    pub fn send(&self, message: ToController) {
        self.hub.outbox.post(Order::ToController(Box::new(message)));
    }
}

/// Where a controller takes hits.
pub(crate) fn address(leader: &Controller) -> Address {
    let own = Some(&leader.hits_endpoint).filter(|endpoint| !endpoint.is_empty());
    Address { endpoint: own.unwrap_or(&leader.endpoint).clone(), key: leader.public_key.clone() }
}
