//! How a protocol describes itself. The rest of weir reads this, and names no protocol.

use crate::field::FieldTable;
use crate::logger::AnyLogger;
use crate::parser::ParserType;
use crate::recognise::{Fit, Sample};
use crate::{Event, Protocol, Shorthand, Stage};

pub(crate) struct Descriptor {
    /// Stored and handed off. A new protocol takes the next free one, and none is ever reused.
    pub id: u8,
    /// As in rule headers, settings and EVE's `app_proto`.
    pub name: &'static str,
    /// Other names that rules use.
    pub aliases: &'static [&'static str],
    /// Rules under this alias do not apply to the protocols that answer to it.
    pub exclusive_name: Option<&'static str>,
    /// Rules that are written for these apply to it too.
    pub answers_to: &'static [Protocol],
    /// Its usual server ports, or `None` if it does not run over TCP.
    pub tcp_ports: Option<&'static [u16]>,
    pub udp_ports: Option<&'static [u16]>,
    /// Judges the first bytes of one direction.
    pub probe: fn(&Sample) -> Fit,
    /// `None` for a protocol that is only recognised.
    pub parser: Option<ParserType>,
    /// Its buffers, frames and other keywords.
    pub fields: &'static dyn FieldTable,
    pub shorthands: &'static [Shorthand],
    /// For rule hooks and `app-layer-state`: by direction and in order, the names of the states
    /// between `request_started` and `request_complete`, or a response's.
    pub states: [&'static [(&'static str, Stage)]; 2],
    /// Its transactions carry files, so the file keywords apply.
    pub has_files: bool,
    /// Likewise for mail and the `email` keywords.
    pub has_mail: bool,
    pub events: &'static [Event],
    /// It is an anomaly if the server does.
    pub client_speaks_first: bool,
    /// Raised if another protocol hands over to it, and something else follows.
    pub if_missing: Option<Event>,
    pub logger: Option<&'static dyn AnyLogger>,
    /// One connection may last a whole day, so it is parsed beyond the stream depth.
    pub is_endless: bool,
    /// When encryption begins, raw bytes that wait for inspection still get it.
    pub inspects_last_clear_bytes: bool,
}

impl Descriptor {
    #[inline(always)]
    pub fn usual_ports(&self, udp: bool) -> Option<&'static [u16]> {
        if udp { self.udp_ports } else { self.tcp_ports }
    }

    /// What a descriptor does not mention.
    pub const DEFAULT: Self = Self {
        id: 0,
        name: "unknown",
        aliases: &[],
        exclusive_name: None,
        answers_to: &[],
        tcp_ports: None,
        udp_ports: None,
        probe: |_| Fit::No,
        parser: None,
        fields: &(),
        shorthands: &[],
        states: [&[], &[]],
        has_files: false,
        has_mail: false,
        events: &[],
        client_speaks_first: false,
        if_missing: None,
        logger: None,
        is_endless: false,
        inspects_last_clear_bytes: false,
    };
}
