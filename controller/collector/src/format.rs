//! Events as text: Suricata's EVE and `fast.log`.

mod eve;
mod fast;

use crate::{Event, Outputs};

/// Renders events as the config asks.
#[derive(Clone, Debug)]
pub struct Format {
    host: Option<String>,
    interface: Option<String>,
    payload: bool,
    community_id_seed: u16,
    /// Off for PostgreSQL, which cannot store that character.
    keeps_nul: bool,
}

impl Format {
    pub fn new(config: &Outputs) -> Self {
        Self {
            host: config.host.clone(),
            interface: config.eve.interface.clone(),
            payload: config.eve.payload,
            community_id_seed: config.eve.community_id_seed,
            keeps_nul: true,
        }
    }

    pub(crate) fn without_nul(self) -> Self {
        Self { keeps_nul: false, ..self }
    }

    /// Appends one line of JSON.
    pub fn eve(&self, event: &Event, line: &mut Vec<u8>) {
        eve::write(self, event, line);
    }

    /// Appends one line if the event is an alert.
    pub fn fast(&self, event: &Event, line: &mut Vec<u8>) {
        if let Some(signature) = &event.signature {
            fast::write(&event.hit, signature, line);
        }
    }

    pub(crate) fn host<'a>(&'a self, event: &'a Event) -> &'a str {
        self.host.as_deref().unwrap_or(&event.host)
    }
}
