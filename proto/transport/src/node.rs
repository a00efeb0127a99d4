//! One incarnation of a node: its name, its keys and its addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use weir_proto::{Balancer, Message, Sensor, VERSION};

use crate::etcd::{self, Access, Registration};
use crate::keys::Keys;
use crate::listener::Listener;
use crate::sockets::Sockets;
use crate::{Candidate, Client, Config, Error, Member, Metrics, Role};

const METRICS_PORT: u16 = 9310;
/// Containers start in any order, and etcd's name resolves only once it runs.
const WAIT_FOR_ROUTE: Duration = Duration::from_secs(15);

pub struct Node {
    pub(crate) config: Config,
    pub(crate) access: Access,
    keys: Option<Arc<Keys>>,
    name: String,
    incarnation: u64,
    pub(crate) listen: IpAddr,
    address: IpAddr,
}

impl Node {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let access = Access::new(config)?;
        let keys = config.key.as_ref().map(|key| Keys::load(key, config.allowed_keys.as_deref()));
        let keys = keys.transpose()?.map(Arc::new);
        let open = if keys.is_some() { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
        let listen = config.listen.unwrap_or(open.into());
        if keys.is_none() && !listen.is_loopback() {
            return Err(Error::Config(format!(
                "without a key a node listens on loopback only, not on {listen}; \
                 run `weir keygen DIR` and set cluster.key"
            )));
        }
        let address = match config.advertise {
            Some(address) => address,
            None if listen.is_unspecified() => await_route(config, listen)?,
            None => listen,
        };
        Ok(Self {
            config: config.clone(),
            access,
            keys,
            name: config.name.clone().unwrap_or_else(host_name),
            incarnation: rand::random_range(1..=u64::MAX),
            listen,
            address,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// How other nodes reach this host.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// Serves `/metrics` and `/health` until the result is dropped.
    pub fn serve_metrics(&self, registry: Registry) -> Result<Metrics, Error> {
        let bind = |port| {
            let address = SocketAddr::new(self.listen, port);
            std::net::TcpListener::bind(address).map_err(|error| Error::Listen {
                address: address.to_string(),
                cause: format!("{error}; set cluster.metrics_port"),
            })
        };
        let listener = match self.config.metrics_port {
            Some(port) => bind(port)?,
            None => bind(METRICS_PORT).or_else(|_| bind(0))?,
        };
        Metrics::serve(listener, self.address, registry)
    }

    /// `link` tells balancers where to send its packets.
    pub fn join_as_sensor(
        &self,
        link: String,
        threads: u32,
        metrics: &Metrics,
    ) -> Result<Member, Error> {
        self.join_as(Sensor { link, threads, ..Sensor::default() }, metrics)
    }

    /// Registers `sensor`, with this node's name, version and addresses filled in.
    pub fn join_as(&self, sensor: Sensor, metrics: &Metrics) -> Result<Member, Error> {
        let sockets = self.sockets();
        let listener = self.listen(&sockets, Role::Node)?;
        let sensor = Sensor {
            name: self.name.clone(),
            incarnation: self.incarnation,
            handoff: format!("tcp://{}", SocketAddr::new(self.address, listener.port)),
            public_key: sockets.public_key(),
            metrics: metrics.address().to_string(),
            version: VERSION.into(),
            ..sensor
        };
        let registration = self.registration(etcd::SENSORS, move || sensor.encode_to_vec());
        Member::start(self.access.clone(), registration, sockets, Some(listener))
    }

    /// `link` tells sensors where its frames come from.
    pub fn join_as_balancer(&self, link: String, metrics: &Metrics) -> Result<Member, Error> {
        let (name, incarnation) = (self.name.clone(), self.incarnation);
        let (metrics, version) = (metrics.address().to_string(), VERSION.into());
        let balancer = Balancer { name, incarnation, link, metrics, version };
        let registration = self.registration(etcd::BALANCERS, move || balancer.encode_to_vec());
        Member::start(self.access.clone(), registration, self.sockets(), None)
    }

    pub fn join_as_controller(&self, metrics: &Metrics) -> Result<Candidate, Error> {
        Candidate::start(self, metrics)
    }

    /// Finds the controller without joining the cluster.
    pub fn client(&self) -> Result<Client, Error> {
        Client::alone(self.access.clone(), self.sockets())
    }

    pub(crate) fn sockets(&self) -> Sockets {
        Sockets::new(self.keys.clone(), self.config.max_message)
    }

    pub(crate) fn listen(&self, sockets: &Sockets, least: Role) -> Result<Listener, Error> {
        sockets.listen(SocketAddr::new(self.listen, self.config.port), least)
    }

    pub(crate) fn registration(
        &self,
        prefix: &str,
        value: impl Fn() -> Vec<u8> + Send + 'static,
    ) -> Registration {
        Registration { key: format!("{prefix}{:016x}", self.incarnation), value: Box::new(value) }
    }

    /// Like `address`, but asked anew at each call.
    pub(crate) fn locator(&self) -> impl Fn() -> IpAddr + Send + use<> {
        let (config, listen, first) = (self.config.clone(), self.listen, self.address);
        let fixed = config.advertise.is_some() || !listen.is_unspecified();
        move || if fixed { first } else { route(&config, listen).unwrap_or(first) }
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn await_route(config: &Config, listen: IpAddr) -> Result<IpAddr, Error> {
    let start = Instant::now();
    while start.elapsed() < WAIT_FOR_ROUTE {
        if let Some(address) = route(config, listen) {
            return Ok(address);
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    Err(Error::Etcd(format!("no route to {}; check cluster.etcd", config.etcd.join(", "))))
}

/// Our address on the way to etcd, of the family that we listen on. Nothing is sent.
fn route(config: &Config, listen: IpAddr) -> Option<IpAddr> {
    let hosts = config.etcd.iter().filter_map(|url| url.rsplit("://").next()?.split('/').next());
    let mut servers = hosts
        .filter_map(|host| host.to_socket_addrs().or_else(|_| (host, 2379).to_socket_addrs()).ok())
        .flatten()
        .filter(|server| server.is_ipv4() || listen.is_ipv6());
    servers.find_map(|server| {
        let any: IpAddr = match server {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(server).ok()?;
        Some(socket.local_addr().ok()?.ip())
    })
}
