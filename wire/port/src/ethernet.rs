//! UDP on a DPDK port, where no kernel writes the headers or speaks ARP.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_dpdk::{BURST, Dpdk, Layout, Queue};
use weir_wire::udp::{HEADERS, Mac, Route, Station};

use crate::address::checked_mtu;
use crate::{Address, Config, Error, Interface};

const DEVICE_PORT: u16 = 9311;
const DEVICE_RING: u16 = 4096;
/// af_packet locks two rings in memory. With jumbo frames they must stay under 8 MiB, the limit in
/// a rootless container.
const INTERFACE_RING: u16 = 384;
/// A quarter of a device's ring, which several balancers may share.
pub(crate) const WINDOW: u64 = DEVICE_RING as u64 / 4;

/// Datagrams that wait for a queue whose thread is slow.
const MAX_FORWARDED: usize = 1024;

/// From the EtherType to the operation's high byte, for IPv4 on Ethernet.
const ARP: [u8; 9] = [0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0];
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;

/// What the queues of one port share.
struct Shared {
    /// Only the addresses that were asked for, so that strangers cannot fill it.
    neighbours: Mutex<HashMap<Ipv4Addr, Option<Mac>>>,
    /// By UDP port, of which each queue has its own. The NIC chooses the queue of what comes back,
    /// so the queue that gets a datagram leaves it here for the one that it is meant for.
    forwarded: HashMap<u16, Mutex<Vec<Datagram>>>,
    /// They keep the kernel from answering credit with "port unreachable".
    _reservations: Vec<UdpSocket>,
}

type Datagram = (Route, Vec<u8>);

/// One queue of the port.
pub(crate) struct Ethernet {
    queue: Queue,
    pub station: Station,
    pub mtu: u16,
    shared: Arc<Shared>,
}

impl Ethernet {
    pub fn on_device(dpdk: Dpdk, config: &Config, queues: u16) -> Result<Vec<Self>, Error> {
        let missing = |key| Error::Config(format!("link.kind is device, so {key} must be set"));
        let device = config.device.as_ref().ok_or_else(|| missing("link.device"))?;
        let ip = config.address.ok_or_else(|| missing("link.address"))?;
        let port = if config.port == 0 { DEVICE_PORT } else { config.port };
        let mtu = checked_mtu(config.mtu)?;
        let ports = udp_ports(port, queues)?;
        let queues = dpdk.open(device, layout(queues, DEVICE_RING, mtu))?;
        Ok(Self::share(queues, ip, &ports, mtu, Vec::new()))
    }

    pub fn on_interface(
        dpdk: Dpdk,
        config: &Config,
        node: IpAddr,
        queues: u16,
    ) -> Result<Vec<Self>, Error> {
        let Interface { name, address, mtu } = Interface::find(config, node)?;
        let reserve = |port| {
            let wanted = SocketAddrV4::new(address, port);
            let bound = UdpSocket::bind(wanted).and_then(|own| Ok((own.local_addr()?.port(), own)));
            bound.map_err(Error::io(format!("listen on UDP {wanted}")))
        };
        let (ports, reservations): (Vec<_>, _) =
            udp_ports(config.port, queues)?.into_iter().map(reserve).collect::<Result<_, _>>()?;
        let layout = layout(queues, INTERFACE_RING, mtu);
        let slot = usize::from(layout.receive_buffer);
        let device = format!(
            "net_af_packet_link,iface={name},qpairs={queues},framesz={slot},blocksz={},framecnt={INTERFACE_RING}",
            4 * slot
        );
        let queues = dpdk.open(&device, layout)?;
        Ok(Self::share(queues, address, &ports, mtu, reservations))
    }

    fn share(
        queues: Vec<Queue>,
        ip: Ipv4Addr,
        ports: &[u16],
        mtu: u16,
        reservations: Vec<UdpSocket>,
    ) -> Vec<Self> {
        let shared = Arc::new(Shared {
            neighbours: Mutex::default(),
            forwarded: ports.iter().map(|port| (*port, Mutex::default())).collect(),
            _reservations: reservations,
        });
        let end = |(queue, port): (Queue, &u16)| {
            let station = Station { mac: Mac(queue.mac()), address: SocketAddrV4::new(ip, *port) };
            Self { queue, station, mtu, shared: Arc::clone(&shared) }
        };
        queues.into_iter().zip(ports).map(end).collect()
    }

    pub fn address(&self) -> Address {
        Address::Udp { socket: self.station.address, mtu: self.mtu }
    }

    /// Gives `take` the datagrams of one burst that are for us, and returns the burst's size.
    pub fn receive(&mut self, mut take: impl FnMut(Route, &[u8])) -> usize {
        let (own, mut arps) = (self.station.address, Vec::new());
        let count = self.queue.receive(|frame| match Route::parse(frame) {
            Some((route, payload)) if route.to.address == own => take(route, payload),
            Some((route, payload)) if route.to.address.ip() == own.ip() => {
                let inbox = self.shared.forwarded.get(&route.to.address.port()).map(lock);
                if let Some(mut inbox) = inbox.filter(|inbox| inbox.len() < MAX_FORWARDED) {
                    inbox.push((route, payload.to_vec()));
                }
            }
            _ => {
                arps.extend(frame.first_chunk::<42>().filter(|frame| frame[12..21] == ARP).copied())
            }
        });
        for arp in arps {
            self.handle_arp(&arp);
        }
        if self.shared.forwarded.len() > 1 {
            let forwarded = std::mem::take(&mut *lock(&self.shared.forwarded[&own.port()]));
            forwarded.iter().for_each(|(route, payload)| take(*route, payload));
        }
        count
    }

    fn handle_arp(&mut self, arp: &[u8; 42]) {
        let ip = |at: usize| Ipv4Addr::new(arp[at], arp[at + 1], arp[at + 2], arp[at + 3]);
        let (mac, from, to) = (Mac(std::array::from_fn(|i| arp[22 + i])), ip(28), ip(38));
        if let Some(known) = self.neighbours().get_mut(&from) {
            *known = Some(mac);
        }
        if arp[21] == ARP_REQUEST && to == *self.station.address.ip() {
            self.send_arp(ARP_REPLY, mac, from);
        }
    }

    fn send_arp(&mut self, operation: u8, mac: Mac, ip: Ipv4Addr) {
        let (own_mac, own_ip) = (self.station.mac.0, self.station.address.ip().octets());
        let parts: [&[u8]; 9] = [
            &mac.0,
            &own_mac,
            &ARP,
            &[operation],
            &own_mac,
            &own_ip,
            &mac.0,
            &ip.octets(),
            &[0; 18],
        ];
        self.queue.send(&[(&[], &parts.concat())]);
    }

    /// Asks who has an address; [`Ethernet::neighbour`] has the answer once it has been received.
    pub fn ask_for(&mut self, ip: Ipv4Addr) {
        self.neighbours().entry(ip).or_default();
        self.send_arp(ARP_REQUEST, Mac([0xff; 6]), ip);
    }

    pub fn neighbour(&self, ip: Ipv4Addr) -> Option<Mac> {
        self.neighbours().get(&ip).copied().flatten()
    }

    /// For an address that may have passed to another host.
    pub fn forget(&self, ip: Ipv4Addr) {
        self.neighbours().remove(&ip);
    }

    fn neighbours(&self) -> MutexGuard<'_, HashMap<Ipv4Addr, Option<Mac>>> {
        lock(&self.shared.neighbours)
    }

    /// Sends up to a burst of payloads that fit the MTU, and returns how many the port took.
    pub fn send(&mut self, route: &Route, payloads: &[&[u8]]) -> usize {
        let payloads = &payloads[..payloads.len().min(BURST)];
        let mut headers = [[0; HEADERS]; BURST];
        let mut frames: [(&[u8], &[u8]); BURST] = [(&[], &[]); BURST];
        for ((frame, header), payload) in frames.iter_mut().zip(&mut headers).zip(payloads) {
            *header = route.headers(payload.len());
            *frame = (header, payload);
        }
        self.send_frames(&frames[..payloads.len()])
    }

    pub fn send_frames(&mut self, frames: &[(&[u8], &[u8])]) -> usize {
        self.queue.send(frames)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One for each queue, counting up from `first`; or else 0, any free one, for each.
fn udp_ports(first: u16, queues: u16) -> Result<Vec<u16>, Error> {
    let port = |queue| if first == 0 { Some(0) } else { first.checked_add(queue) };
    let refusal = || Error::Config(format!("link.port {first} leaves no room for {queues} queues"));
    (0..queues).map(port).collect::<Option<_>>().ok_or_else(refusal)
}

fn layout(queues: u16, ring: u16, mtu: u16) -> Layout {
    // Room for the Ethernet header and for af_packet's own, whose blocks must fill whole pages.
    let buffer = (mtu + 128).next_multiple_of(1024);
    Layout {
        queues,
        receive_ring: ring,
        receive_buffer: buffer,
        send_ring: ring.min(1024),
        send_buffer: buffer,
        mtu,
        promiscuous: false,
    }
}
