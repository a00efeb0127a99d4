//! The DPDK binding: start DPDK, open a port, and send and receive bursts on its queues.

#[cfg(feature = "dpdk")]
#[allow(unsafe_code)]
mod native;
#[cfg(feature = "dpdk")]
mod tuning;
#[cfg(feature = "dpdk")]
pub use native::{Backlog, Dpdk, Queue};

#[cfg(not(feature = "dpdk"))]
mod absent;
#[cfg(not(feature = "dpdk"))]
pub use absent::{Backlog, Dpdk, Queue};

/// The most frames that one call sends or receives.
pub const BURST: usize = 32;

impl Queue {
    /// As [`Queue::receive_burst`], one frame at a time.
    #[inline]
    pub fn receive(&mut self, mut take: impl FnMut(&[u8])) -> usize {
        self.receive_burst(|frames| frames.iter().for_each(|frame| take(frame)))
    }
}

/// Whether frames can reach a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Link {
    Up,
    Down,
    Removed,
}

/// How to start DPDK.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Every device that will be opened. PCI devices that are not named here are left alone, and
    /// without any, DPDK needs no huge pages.
    pub devices: Vec<String>,
    /// More arguments for DPDK's environment abstraction layer.
    pub arguments: Vec<String>,
}

/// How to set up a port.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Layout {
    /// Each sends and receives. Frames are spread over them by their two addresses.
    pub queues: u16,
    /// In frames.
    pub receive_ring: u16,
    /// In bytes. Drivers that can will spread a longer frame over several buffers.
    pub receive_buffer: u16,
    pub send_ring: u16,
    /// The longest frame to send; 0 for a port that only listens.
    pub send_buffer: u16,
    /// For a NIC.
    pub mtu: u16,
    pub promiscuous: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("this weir was built without DPDK; build it with the feature `dpdk`")]
    NotBuilt,
    #[error("DPDK did not start: {0}; `weir doctor` may say why")]
    Start(String),
    #[error("DPDK cannot open {device}: {cause}")]
    Open { device: String, cause: String },
}

/// A device is named by its PCI address or, if virtual, by its driver; arguments follow a comma.
pub fn is_pci(device: &str) -> bool {
    device.split(',').next().is_some_and(|name| name.contains(':'))
}

/// A device's name as DPDK and the kernel know it.
pub fn device_name(device: &str) -> String {
    let name = device.split(',').next().unwrap_or_default();
    if name.matches(':').count() == 1 { format!("0000:{name}") } else { name.into() }
}
