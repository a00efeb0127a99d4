//! A sensor's or a balancer's place in the cluster.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use weir_proto::{
    FromController, HitAck, Message, Orders, Sensor, ToController, ToSensor, from_controller, reply,
};

use crate::Error;
use crate::client::{Client, Whereabouts};
use crate::etcd::{self, Access, Mirror, Outage, Registration, Session};
use crate::hits::{self, HitsLine};
use crate::hub::{Address, Hub, Incoming, Order, Outbox};
use crate::listener::Listener;
use crate::sockets::Sockets;

#[derive(Debug)]
pub enum Event {
    /// They have passed `Orders::check`.
    Orders(Arc<Orders>),
    /// A new line to the acting controller is open; what was sent before may be lost.
    Controller,
    Ack(HitAck),
    Sensor(ToSensor),
    /// The controller and this node do not accept each other's keys. The text is for people.
    Refused(String),
}

/// Dropping it sends what is queued, briefly, and gives up the registration.
pub struct Member {
    events: Receiver<Event>,
    hub: Hub,
    client: Client,
    hits: Option<HitsLine>,
    _session: Session,
}

impl Member {
    pub(crate) fn start(
        access: Access,
        registration: Registration,
        sockets: Sockets,
        listener: Option<Listener>,
    ) -> Result<Self, Error> {
        let (sender, events) = crossbeam_channel::unbounded();
        let is_sensor = listener.is_some();
        let hits = is_sensor.then(|| HitsLine::start(&sockets)).transpose()?;
        let hub = Hub::start(sockets.clone(), listener, sender.clone(), translate)?;
        let whereabouts = Whereabouts::default();
        let mut follower = Follower {
            events: sender,
            outbox: hub.outbox.clone(),
            hits: hits.as_ref().map(HitsLine::outbox),
            whereabouts: whereabouts.clone(),
            outage: Outage::default(),
            controller: None,
            orders: None,
        };
        let prefixes = &[etcd::CONTROLLERS, etcd::ORDERS];
        let observer = Box::new(move |news: Result<&Mirror, &Error>| follower.observe(news));
        let _session = Session::start(access, Some(registration), prefixes, observer)?;
        Ok(Self { events, hub, client: Client::new(sockets, whereabouts), hits, _session })
    }

    pub fn events(&self) -> &Receiver<Event> {
        &self.events
    }

    /// Lost if there is no controller or its queue is full.
    pub fn to_controller(&self, message: ToController) {
        self.hub.outbox.post(Order::ToController(Box::new(message)));
    }

    /// Lost if that sensor's queue is full or its connection breaks.
    pub fn to_sensor(&self, sensor: &Sensor, message: ToSensor) {
        let address = Address { endpoint: sensor.handoff.clone(), key: sensor.public_key.clone() };
        self.hub.outbox.post(Order::ToNode(address, message));
    }

    /// A sensor's line for hits, once.
    pub fn take_hits_line(&mut self) -> Option<HitsLine> {
        self.hits.take()
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }
}

pub(crate) fn translate(incoming: Incoming<'_>) -> Option<Event> {
    match incoming {
        Incoming::NewController => Some(Event::Controller),
        Incoming::Refused(why) => Some(Event::Refused(why)),
        Incoming::FromPeer(_, bytes) => ToSensor::decode(bytes).ok().map(Event::Sensor),
        Incoming::FromController(bytes) => match FromController::decode(bytes).ok()?.body? {
            from_controller::Body::Ack(ack) => Some(Event::Ack(ack)),
            // Requests have lines of their own, so this is about our reports.
            from_controller::Body::Reply(reply) => match reply.body? {
                reply::Body::Error(why) => Some(Event::Refused(why)),
                _ => None,
            },
        },
    }
}

/// Turns changes in etcd into events.
struct Follower {
    events: Sender<Event>,
    outbox: Outbox,
    hits: Option<Outbox>,
    whereabouts: Whereabouts,
    outage: Outage,
    /// The revisions of what was last passed on.
    controller: Option<i64>,
    orders: Option<i64>,
}

impl Follower {
    fn observe(&mut self, news: Result<&Mirror, &Error>) {
        self.whereabouts.note(news);
        if self.outage.note(news) {
            // The line to the controller may have been cut too, and TCP is slow to try again.
            self.controller = None;
        }
        let Ok(mirror) = news else { return };
        if let Some((term, leader)) = mirror.leader()
            && self.controller.replace(term) != Some(term)
        {
            self.hits
                .iter()
                .for_each(|line| line.post(Order::UseController(hits::address(&leader))));
            let address = Address { endpoint: leader.endpoint, key: leader.public_key };
            self.outbox.post(Order::UseController(address));
        }
        if let Some(entry) = mirror.get(etcd::ORDERS)
            && self.orders.replace(entry.mod_revision()) != Some(entry.mod_revision())
        {
            match decode_orders(entry.value()) {
                Ok(orders) => drop(self.events.send(Event::Orders(Arc::new(orders)))),
                Err(error) => tracing::error!("{error}; keeping the last orders"),
            }
        }
    }
}

pub(crate) fn decode_orders(bytes: &[u8]) -> Result<Orders, Error> {
    let damaged = |cause: String| Error::Etcd(format!("{}: {cause}", etcd::ORDERS));
    let orders = Orders::decode(bytes).map_err(|error| damaged(error.to_string()))?;
    orders.check().map_err(|error| damaged(error.to_string()))?;
    Ok(orders)
}
