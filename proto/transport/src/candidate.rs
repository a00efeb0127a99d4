//! A controller's place in the cluster: in the election, and at the listening end of every line.

use std::net::SocketAddr;

use crossbeam_channel::Receiver;
use weir_proto::{
    Balancer, Controller, FromController, HitBatch, Message, Orders, Reply, Sensor, ToController,
    from_controller, reply,
};

use crate::etcd::{self, Mirror, Outage, Session};
use crate::hits::{Forwarder, Hits, HitsListener, ReturnAddress};
use crate::hub::{Hub, Incoming, Order};
use crate::{Error, LogListener, Metrics, Node, Peer, Role};

/// What etcd holds. Nodes are listed in the order in which they registered.
#[derive(Debug, Default)]
pub struct Roll {
    /// Some if this controller leads. It changes with each election won.
    pub term: Option<i64>,
    pub controllers: Vec<Controller>,
    pub sensors: Vec<Sensor>,
    pub balancers: Vec<Balancer>,
    orders: Vec<u8>,
    /// Empty in a new cluster.
    pub ledger: Vec<u8>,
}

impl Roll {
    pub fn orders(&self) -> Result<Orders, Error> {
        crate::member::decode_orders(&self.orders)
    }

    fn new(mirror: &Mirror, me: u64) -> Self {
        fn values<M: Message + Default>(mirror: &Mirror, prefix: &str) -> Vec<M> {
            mirror.list(prefix).into_iter().map(|(_, value)| value).collect()
        }
        let value = |key| mirror.get(key).map(|entry| entry.value().to_vec()).unwrap_or_default();
        Self {
            term: mirror
                .leader()
                .and_then(|(term, leader)| (leader.incarnation == me).then_some(term)),
            controllers: values(mirror, etcd::CONTROLLERS),
            sensors: values(mirror, etcd::SENSORS),
            balancers: values(mirror, etcd::BALANCERS),
            orders: value(etcd::ORDERS),
            ledger: value(etcd::LEDGER),
        }
    }
}

#[derive(Debug)]
pub enum Heard {
    Roll(Box<Roll>),
    /// etcd is out of reach until the next roll, for this reason.
    Outage(String),
    /// With its size in bytes.
    Message(Peer, Box<ToController>, usize),
}

pub struct Candidate {
    events: Receiver<Heard>,
    hub: Hub,
    hits: Option<HitsListener>,
    logs: Option<LogListener>,
    forwarder: Forwarder,
    session: Session,
}

impl Candidate {
    pub(crate) fn start(node: &Node, metrics: &Metrics) -> Result<Self, Error> {
        let sockets = node.sockets();
        let listener = node.listen(&sockets, Role::Viewer)?;
        let (port, metrics_port, locate) =
            (listener.port, metrics.address().port(), node.locator());
        let (name, me, public_key) =
            (node.name().to_owned(), node.incarnation(), sockets.public_key());
        let (sender, events) = crossbeam_channel::unbounded();
        let hub = Hub::start(sockets.clone(), Some(listener), sender.clone(), translate)?;
        let hits_port = node.config.hits_port.or((node.config.port == 0).then_some(0));
        let hits_address = hits_port.map(|port| SocketAddr::new(node.listen, port));
        let (hits, forwarder) = HitsListener::start(&sockets, hits_address, hub.outbox.clone())?;
        let hits_port = hits.port();
        let logs = LogListener::open(node)?;
        let log_port = logs.port();
        let registration = node.registration(etcd::CONTROLLERS, move || {
            let address = locate();
            let endpoint = |port| format!("tcp://{}", SocketAddr::new(address, port));
            let controller = Controller {
                name: name.clone(),
                incarnation: me,
                endpoint: endpoint(port),
                public_key: public_key.clone(),
                metrics: SocketAddr::new(address, metrics_port).to_string(),
                log_endpoint: endpoint(log_port),
                hits_endpoint: hits_port.map(endpoint).unwrap_or_default(),
            };
            controller.encode_to_vec()
        });
        let mut outage = Outage::default();
        let observer = Box::new(move |news: Result<&Mirror, &Error>| {
            outage.note(news);
            let _ = sender.send(match news {
                Ok(mirror) => Heard::Roll(Box::new(Roll::new(mirror, me))),
                Err(error) => Heard::Outage(error.to_string()),
            });
        });
        let session =
            Session::start(node.access.clone(), Some(registration), &[etcd::ROOT], observer)?;
        Ok(Self { events, hub, hits: Some(hits), logs: Some(logs), forwarder, session })
    }

    pub fn events(&self) -> &Receiver<Heard> {
        &self.events
    }

    /// For the collector's thread, once.
    pub fn take_hits_listener(&mut self) -> Option<HitsListener> {
        self.hits.take()
    }

    /// For the thread that takes log records, once.
    pub fn take_log_listener(&mut self) -> Option<LogListener> {
        self.logs.take()
    }

    /// Hands the collector a batch that came to the control socket.
    pub fn pass_on_hits(&self, peer: Peer, batch: HitBatch, raised: u64, size: usize) {
        self.forwarder.offer(Hits { batch, raised, size, sender: ReturnAddress::Control(peer) });
    }

    pub fn answer(&self, peer: Peer, message: &FromController) {
        self.hub.outbox.post(Order::Answer(peer, message.encode_to_vec()));
    }

    /// Tells a peer why its message has no effect.
    pub fn decline(&self, peer: Peer, why: String) {
        let reply = Reply { body: Some(reply::Body::Error(why)) };
        self.answer(peer, &FromController { body: Some(from_controller::Body::Reply(reply)) });
    }

    /// Writes both or neither, and only if `term` still lasts. After any other error than
    /// `Deposed` it is unknown which.
    pub fn publish(
        &self,
        term: i64,
        orders: Option<&Orders>,
        ledger: Vec<u8>,
    ) -> Result<(), Error> {
        let orders = orders.map(|orders| (etcd::ORDERS, orders.encode_to_vec()));
        self.session.write(term, orders.into_iter().chain([(etcd::LEDGER, ledger)]).collect())
    }
}

fn translate(incoming: Incoming<'_>) -> Option<Heard> {
    let Incoming::FromPeer(peer, bytes) = incoming else { return None };
    Some(Heard::Message(peer, Box::new(ToController::decode(bytes).ok()?), bytes.len()))
}
