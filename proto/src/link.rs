//! When a link's silence is a fault, so that balancers and the controller agree on it.

use std::time::Duration;

use crate::SilentLink;

impl SilentLink {
    /// Several of the slowest heartbeats, and more than a link takes to come up.
    pub const FAULT: Duration = Duration::from_secs(3);

    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.silent_nanos)
    }

    /// The cause, for people. None while the link may still be coming up.
    pub fn fault(&self, address: &str) -> Option<String> {
        if !self.error.is_empty() {
            return Some(self.error.clone());
        }
        (self.duration() >= Self::FAULT)
            .then(|| format!("no answer on {address}; check the network, and `link` on both"))
    }
}
