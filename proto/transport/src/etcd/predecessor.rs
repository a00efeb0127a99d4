//! Finds a restarted controller's earlier runs, so that it need not wait for their leases.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use weir_proto::{Controller, Message};

use super::{CONTROLLERS, Mirror};

/// This host answers at once.
const PROBE: Duration = Duration::from_millis(100);

/// The leases of controllers with the name and address of `own_key` that no longer listen.
pub(super) fn dead_leases(mirror: &Mirror, own_key: &str) -> Vec<i64> {
    let place = |value: &[u8]| {
        let controller = Controller::decode(value).ok()?;
        let address: SocketAddr = controller.endpoint.strip_prefix("tcp://")?.parse().ok()?;
        Some((controller.name, address))
    };
    let own = mirror.get(own_key).filter(|_| own_key.starts_with(CONTROLLERS));
    let Some((own_name, own)) = own.and_then(|entry| place(entry.value())) else {
        return Vec::new();
    };
    let is_refused = |address| {
        TcpStream::connect_timeout(&address, PROBE)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    let is_dead = |(name, address): (String, SocketAddr)| {
        name == own_name && address.ip() == own.ip() && (address == own || is_refused(address))
    };
    let others = mirror.0.values().filter(|entry| {
        entry.key().starts_with(CONTROLLERS.as_bytes()) && entry.key() != own_key.as_bytes()
    });
    others.filter(|entry| place(entry.value()).is_some_and(is_dead)).map(|it| it.lease()).collect()
}
