//! vhost-user between two processes: one socket for each pair of balancer and sensor.
//!
//! The balancer is the vhost side, which copies frames into rings that the sensor owns. So a
//! sensor that dies takes none of the balancer's buffers with it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use weir_dpdk::{Dpdk, Layout, Queue};

use crate::Error;

pub(crate) const FRAME_SIZE: u16 = 9000;
const RING: u16 = 512;
/// The ring keeps room for heartbeats, and for the packet that uses up the credit.
pub(crate) const WINDOW: u64 = RING as u64 * 7 / 8;
/// Enough for what a sensor sends.
const SMALL: u16 = weir_wire::link::MAX_ANSWER as u16;
/// What fits a `sockaddr_un`.
const MAX_PATH: usize = 107;

pub(crate) fn socket_path(folder: &Path, sensor_incarnation: u64, balancer: u16) -> PathBuf {
    folder.join(format!("{sensor_incarnation:016x}-{balancer}"))
}

/// Refuses a folder whose sockets DPDK could not name.
pub(crate) fn check_folder(folder: &Path) -> Result<(), Error> {
    let path = socket_path(folder, u64::MAX, u16::MAX);
    let refuse = |why| Err(Error::Config(format!("link.sockets {}: {why}", folder.display())));
    match path.to_str() {
        Some(path) if path.len() > MAX_PATH => refuse("the path is too long for a socket"),
        Some(path) if !path.contains([',', '=', '[', ']']) => Ok(()),
        _ => refuse("DPDK cannot use a path with `,`, `=` or brackets"),
    }
}

/// The balancer's end. It listens, and the socket goes when the queue does.
pub(crate) fn listen(dpdk: Dpdk, path: &Path) -> Result<Queue, Error> {
    // A balancer that was killed leaves its socket behind.
    let _ = std::fs::remove_file(path);
    let layout = Layout { receive_buffer: SMALL, send_buffer: FRAME_SIZE, ..layout(32) };
    open(dpdk, "net_vhost", &format!("iface={}", path.display()), layout)
}

/// The sensor's end.
pub(crate) fn connect(dpdk: Dpdk, path: &Path) -> Result<Queue, Error> {
    let layout = Layout { receive_buffer: FRAME_SIZE, send_buffer: SMALL, ..layout(RING) };
    let arguments = format!("path={},queue_size={RING},mrg_rxbuf=0,in_order=1", path.display());
    open(dpdk, "net_virtio_user", &arguments, layout)
}

fn layout(ring: u16) -> Layout {
    Layout {
        queues: 1,
        receive_ring: ring,
        receive_buffer: 0,
        send_ring: ring,
        send_buffer: 0,
        mtu: FRAME_SIZE,
        promiscuous: false,
    }
}

fn open(dpdk: Dpdk, driver: &str, arguments: &str, layout: Layout) -> Result<Queue, Error> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    Ok(dpdk.open(&format!("{driver}_link{number},{arguments}"), layout)?.remove(0))
}
