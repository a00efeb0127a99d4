//! One live interface, which may go down, vanish and come back.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use pcap::{Active, Capture, Precision};

use super::kernel::{self, Link, Ring};
use super::message;
use crate::capture::offload::Completion;
use crate::capture::{Config, Error, sieve};
use crate::frame::SNAP_LENGTH;
use crate::{Frame, LinkType, OwnedFrame, Time};

/// The kernel hands frames over in blocks, each after this long at the latest.
const BLOCK_TIMEOUT_MILLIS: i32 = 20;

struct Socket {
    capture: Capture<Active>,
    ring: Option<Ring>,
    link: LinkType,
    /// The interface's, unless it is one of libpcap's own, such as `any`.
    index: Option<u32>,
    /// libpcap's counters of lost frames, which wrap at 32 bits.
    last_lost: u32,
}

pub(super) struct Interface {
    name: String,
    socket: Option<Socket>,
    /// The latest frame received.
    pub frame: OwnedFrame,
    missed: u64,
    /// Why no frames can come.
    fault: Option<String>,
    logged: Option<String>,
}

impl Interface {
    /// It must exist, but may be down.
    pub fn open(name: &str, config: &Config) -> Result<Self, Error> {
        let is_down = Link::named(name).is_ok_and(|link| !link.is_up);
        let socket = if is_down { None } else { Some(Socket::open(name, config)?) };
        let frame = Frame::ethernet(Time::ZERO, &[]).into();
        let mut interface =
            Self { name: name.into(), socket, frame, missed: 0, fault: None, logged: None };
        interface.watch(config);
        Ok(interface)
    }

    /// Takes the next frame, if one is waiting.
    pub fn receive(&mut self) -> bool {
        let Some(Socket { capture, ring, link, .. }) = &mut self.socket else { return false };
        let frame = &mut self.frame;
        let received = kernel::receive(capture, *ring, |packet, status| {
            let stamp = packet.header.ts;
            frame.time =
                Time::from_secs(stamp.tv_sec as u64) + Duration::from_nanos(stamp.tv_usec as u64);
            (frame.link, frame.wire_len) = (*link, packet.header.len);
            frame.data.clear();
            frame.data.extend_from_slice(packet.data);
            if let Some(completion) = Completion::of(&frame.frame(), status) {
                completion.apply(&mut frame.data);
            }
        });
        if let Err(error) = &received {
            self.fault = Some(failure(&self.name, error).to_string());
            self.close();
        }
        received.is_ok_and(|frames| frames > 0)
    }

    /// Asks the kernel how the interface is, and captures on it again if it is back.
    pub fn watch(&mut self, config: &Config) {
        if self.socket.as_ref().is_some_and(|socket| socket.index.is_none()) {
            return;
        }
        let link = Link::named(&self.name).ok();
        let is_stale = |socket: &Socket| link.is_some_and(|link| Some(link.index) != socket.index);
        if self.socket.as_ref().is_some_and(is_stale) {
            self.close();
        }
        let state = match link {
            None => Some("is gone"),
            Some(link) if !link.is_up => Some("is down"),
            Some(link) if !link.has_carrier => Some("has no carrier"),
            Some(_) => None,
        };
        self.fault = state.map(|state| format!("interface {} {state}", self.name));
        if self.socket.is_none() && link.is_some_and(|link| link.is_up) {
            match Socket::open(&self.name, config) {
                Ok(socket) => self.socket = Some(socket),
                Err(error) => self.fault = Some(error.to_string()),
            }
        }
    }

    pub fn log_change(&mut self) {
        match &self.fault {
            fault if *fault == self.logged => return,
            Some(fault) => tracing::warn!("{fault}; its traffic is missed until it is back"),
            None => tracing::info!("interface {} is back", self.name),
        }
        self.logged.clone_from(&self.fault);
    }

    fn close(&mut self) {
        self.missed();
        self.socket = None;
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(|socket| socket.capture.as_fd())
    }

    pub fn missed(&mut self) -> u64 {
        if let Some(socket) = &mut self.socket
            && let Ok(stats) = socket.capture.stats()
        {
            let lost = stats.dropped.wrapping_add(stats.if_dropped);
            let growth = lost.wrapping_sub(std::mem::replace(&mut socket.last_lost, lost));
            // An interface's own counters vanish with it, which is no loss of four billion frames.
            self.missed += u64::try_from(growth.cast_signed()).unwrap_or(0);
        }
        self.missed
    }
}

impl Socket {
    fn open(name: &str, config: &Config) -> Result<Self, Error> {
        let index = Link::named(name).ok().map(|link| link.index);
        let activate = || {
            Capture::from_device(name)?
                .promisc(config.promiscuous && name != "any")
                .snaplen(SNAP_LENGTH as i32)
                .buffer_size(config.buffer.as_u64().try_into().unwrap_or(i32::MAX))
                .timeout(BLOCK_TIMEOUT_MILLIS)
                .precision(Precision::Nano)
                .open()?
                .setnonblock()
        };
        let mut capture = activate().map_err(|error| failure(name, &error))?;
        if let Some(filter) = &config.filter {
            capture.filter(filter, true).map_err(|error| sieve::refused(filter, &error))?;
        }
        let (link, ring) = (LinkType(capture.get_datalink().0 as u16), Ring::of(capture.as_fd()));
        Ok(Self { capture, ring, link, index, last_lost: 0 })
    }
}

fn failure(name: &str, error: &pcap::Error) -> Error {
    let mut cause = message(error);
    if cause.contains("not permitted") {
        cause += "; run as root, or grant CAP_NET_RAW";
    }
    Error::Interface { name: name.into(), cause }
}
