//! The plane for hits. It shares no socket, queue or thread with control, so a storm delays no order.

use crossbeam_channel::Receiver;
use weir_proto::{Controller, Message, ToController};

use crate::hub::{Address, Hub, Order, Outbox};
use crate::sockets::Sockets;
use crate::{Error, Event, member};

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
    pub fn send(&self, message: &ToController) {
        self.hub.outbox.post(Order::ToController(message.encode_to_vec()));
    }
}

/// Where a controller takes hits.
pub(crate) fn address(leader: &Controller) -> Address {
    let own = Some(&leader.hits_endpoint).filter(|endpoint| !endpoint.is_empty());
    Address { endpoint: own.unwrap_or(&leader.endpoint).clone(), key: leader.public_key.clone() }
}
