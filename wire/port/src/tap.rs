//! Where a balancer's live frames come from.

mod merge;
mod segments;

use std::time::Instant;

use weir_dpdk::{BURST, Backlog, Dpdk, Layout, Link, device_name};

use crate::Error;
use merge::Merge;

const LAYOUT: Layout = Layout {
    queues: 1,
    receive_ring: 4096,
    receive_buffer: 2048,
    send_ring: 64,
    send_buffer: 0,
    mtu: 9000,
    promiscuous: true,
};

/// One thread's share of the tapped traffic: the same queue of each device.
pub struct Tap {
    devices: Vec<(String, Backlog)>,
    merge: Merge,
    opened: Instant,
    is_first: bool,
}

impl Tap {
    /// One tap for each of the devices' `queues`.
    pub fn open(dpdk: Dpdk, devices: &[String], queues: u16) -> Result<Vec<Self>, Error> {
        let tap = |index| Self {
            devices: Vec::new(),
            merge: Merge::new(devices.len()),
            opened: Instant::now(),
            is_first: index == 0,
        };
        let mut taps: Vec<_> = (0..queues).map(tap).collect();
        for device in devices {
            for (tap, queue) in taps.iter_mut().zip(dpdk.open(device, Layout { queues, ..LAYOUT })?)
            {
                tap.devices.push((device_name(device), Backlog::new(queue)));
            }
        }
        Ok(taps)
    }

    /// Gives `take` the Ethernet frames of one burst, in order of arrival, and returns their number.
    #[inline]
    pub fn receive(&mut self, mut take: impl FnMut(&[&[u8]])) -> usize {
        if let [(_, only)] = &mut self.devices[..] {
            return only.queue().receive_burst(take);
        }
        self.fill();
        if self.merge.needs_poll() {
            self.fill();
        }
        let mut frames: [&[u8]; BURST] = [&[]; BURST];
        let mut count = 0;
        while count < BURST
            && let Some((device, index)) = self.merge.next()
        {
            frames[count] = self.devices[device].1.frame(index);
            count += 1;
        }
        take(&frames[..count]);
        for ((_, backlog), taken) in self.devices.iter_mut().zip(self.merge.taken()) {
            backlog.release(taken);
        }
        count
    }

    /// Empties every ring before any frame is passed on: its earliest may be the earliest of all.
    fn fill(&mut self) {
        let now = self.opened.elapsed().as_nanos() as u64;
        for (device, (_, backlog)) in self.devices.iter_mut().enumerate() {
            let held = self.merge.held(device);
            let added = backlog.fill(LAYOUT.receive_ring.into());
            let found = |index| (backlog.frame(index), backlog.stamp(index));
            self.merge.add(device, now, (held..held + added).map(found));
        }
    }

    /// The devices that can receive nothing, in words. Only the first tap tells.
    pub fn faults(&self) -> Vec<String> {
        let fault = |(name, backlog): &(String, Backlog)| match backlog.port().link() {
            Link::Up => None,
            Link::Down => Some(format!("device {name} has no link")),
            Link::Removed => Some(format!("device {name} is gone")),
        };
        self.devices.iter().filter(|_| self.is_first).filter_map(fault).collect()
    }

    /// The frames that the devices lost. They count for all queues, so only the first tap tells.
    pub fn missed(&self) -> u64 {
        let devices = self.devices.iter().filter(|_| self.is_first);
        devices.map(|(_, backlog)| backlog.port().missed()).sum()
    }
}
