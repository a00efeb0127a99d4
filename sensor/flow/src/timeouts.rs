//! How long state lives. All of it is measured in packet time.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_wire::Time;
use weir_wire::protocol::{TCP, UDP};

use crate::State;

/// What starts an entry's time-out afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Expiry {
    /// Nothing: the time-out is a lifetime.
    Creation,
    /// Every packet.
    Read,
    /// A packet that brings data or changes the state.
    Write,
}

impl Expiry {
    #[inline]
    pub(crate) fn is_renewed(self, written: bool) -> bool {
        match self {
            Self::Creation => false,
            Self::Read => true,
            Self::Write => written,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// TCP before the handshake is complete, or without one.
    #[serde(with = "humantime_serde")]
    pub tcp_new: Duration,
    /// TCP after the handshake.
    #[serde(with = "humantime_serde")]
    pub tcp_established: Duration,
    /// TCP after a reset, or a FIN from both ends.
    #[serde(with = "humantime_serde")]
    pub tcp_closed: Duration,
    /// UDP before the first reply.
    #[serde(with = "humantime_serde")]
    pub udp_new: Duration,
    /// UDP after it.
    #[serde(with = "humantime_serde")]
    pub udp_established: Duration,
    /// ICMP and all other protocols before the first reply.
    #[serde(with = "humantime_serde")]
    pub other_new: Duration,
    /// The same after it.
    #[serde(with = "humantime_serde")]
    pub other_established: Duration,
    /// Exceptions by server port, such as `{protocol: tcp, port: 22, state: established, timeout: 2h}`.
    pub ports: Vec<PortTimeout>,
    /// What renews a flow: `read` (any packet), `write` (data or a change of state) or `creation`
    /// (nothing).
    pub flows_expire_by: Expiry,
    /// An incomplete fragmented datagram.
    #[serde(with = "humantime_serde")]
    pub fragments: Duration,
    /// What renews it: `read` (any fragment), `write` (one with new bytes) or `creation` (nothing).
    pub fragments_expire_by: Expiry,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PortTimeout {
    /// `tcp` or `udp`.
    pub protocol: PortProtocol,
    /// The server's port.
    pub port: u16,
    /// `new`, `established` or `closed`.
    pub state: State,
    /// Replaces the protocol's time-out for that state.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[repr(u8)]
pub enum PortProtocol {
    Tcp = TCP,
    Udp = UDP,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            tcp_new: Duration::from_secs(60),
            tcp_established: Duration::from_secs(600),
            tcp_closed: Duration::from_secs(60),
            udp_new: Duration::from_secs(30),
            udp_established: Duration::from_secs(300),
            other_new: Duration::from_secs(30),
            other_established: Duration::from_secs(300),
            ports: Vec::new(),
            flows_expire_by: Expiry::Read,
            fragments: Duration::from_secs(60),
            fragments_expire_by: Expiry::Read,
        }
    }
}

impl Timeouts {
    #[inline(always)]
    pub(crate) fn of(&self, protocol: u8, state: State, server_port: u16) -> Duration {
        let exception = self.ports.iter().find(|exception| {
            (exception.port, exception.protocol as u8, exception.state)
                == (server_port, protocol, state)
        });
        match (exception, protocol, state) {
            (Some(exception), ..) => exception.timeout,
            (_, TCP, State::New) => self.tcp_new,
            (_, TCP, State::Established) => self.tcp_established,
            (_, TCP, State::Closed) => self.tcp_closed,
            (_, UDP, State::New) => self.udp_new,
            (_, UDP, _) => self.udp_established,
            (_, _, State::New) => self.other_new,
            _ => self.other_established,
        }
    }
}

/// `timeout` after `time`. Always before [`Time::MAX`], so that everything can expire.
#[inline]
pub(crate) fn after(time: Time, timeout: Duration) -> Time {
    let nanos = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
    Time(time.0.saturating_add(nanos).min(Time::MAX.0 - 1))
}
