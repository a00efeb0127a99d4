//! How a protocol's transactions appear in EVE.

use std::net::IpAddr;

use weir_eve::Json;

use crate::Event;
use crate::field::Downcast;
use crate::transaction::{At, Content, Transaction};

type Write<T> = fn(&T, At, &mut Json);

/// For transactions of type `T`.
pub(crate) struct Logger<T> {
    event_type: &'static str,
    record: Write<T>,
    alert: Write<T>,
    forwarded_for: fn(&T) -> Option<IpAddr>,
    is_from_sender: bool,
    capitalises_events: bool,
    is_from_receiver: fn(&T) -> bool,
    event_names: &'static [(Event, &'static str)],
}

impl<T> Logger<T> {
    /// `record` writes the members that follow a record's header, such as `"http":{..}`. It runs
    /// once, when the transaction is finished. If it writes nothing, there is no record.
    pub const fn new(event_type: &'static str, record: Write<T>) -> Self {
        Self {
            event_type,
            record,
            alert: record,
            forwarded_for: |_| None,
            is_from_sender: false,
            capitalises_events: false,
            is_from_receiver: |_| false,
            event_names: &[],
        }
    }

    /// What an alert gains, if that is not the same.
    pub const fn in_alerts(mut self, alert: Write<T>) -> Self {
        self.alert = alert;
        self
    }

    /// For an alert's `xff`: on whose behalf a proxy has sent the request.
    pub const fn forwarded_for(mut self, read: fn(&T) -> Option<IpAddr>) -> Self {
        self.forwarded_for = read;
        self
    }

    /// The record's source is whoever began the transaction, and not always the client.
    pub const fn sender_first(mut self) -> Self {
        self.is_from_sender = true;
        self
    }

    /// Where `holds`, the source is the other end. Suricata writes some records of TCP with the
    /// packet that acknowledges their message, and gives them its addresses.
    pub const fn receiver_first(mut self, holds: fn(&T) -> bool) -> Self {
        self.is_from_receiver = holds;
        self
    }

    /// `anomaly` records spell its events in capitals.
    pub const fn events_in_capitals(mut self) -> Self {
        self.capitalises_events = true;
        self
    }

    /// `anomaly` records have other names for these events. Rules may use either.
    pub const fn event_names(mut self, names: &'static [(Event, &'static str)]) -> Self {
        self.event_names = names;
        self
    }
}

impl Transaction<'_> {
    /// On whose behalf a proxy has sent it.
    pub fn forwarded_for(&self) -> Option<IpAddr> {
        self.protocol.descriptor().logger?.proxied_client(self.content)
    }
}

/// A logger of any protocol.
pub(crate) trait AnyLogger: Sync {
    fn event_type(&self) -> &'static str;
    fn is_from_sender(&self) -> bool;
    fn capitalises_events(&self) -> bool;
    fn is_from_receiver(&self, content: &dyn Content) -> bool;
    fn event_name(&self, event: Event) -> Option<&'static str>;
    fn proxied_client(&self, content: &dyn Content) -> Option<IpAddr>;
    fn record(&self, content: &dyn Content, at: At, json: &mut Json);
    fn alert(&self, content: &dyn Content, at: At, json: &mut Json);
}

impl<T: Content> AnyLogger for Logger<T> {
    fn event_type(&self) -> &'static str {
        self.event_type
    }

    fn is_from_sender(&self) -> bool {
        self.is_from_sender
    }

    fn capitalises_events(&self) -> bool {
        self.capitalises_events
    }

    fn is_from_receiver(&self, content: &dyn Content) -> bool {
        T::of(content).is_some_and(self.is_from_receiver)
    }

    fn event_name(&self, event: Event) -> Option<&'static str> {
        self.event_names.iter().find(|(named, _)| *named == event).map(|&(_, name)| name)
    }

    fn proxied_client(&self, content: &dyn Content) -> Option<IpAddr> {
        (self.forwarded_for)(T::of(content)?)
    }

    fn record(&self, content: &dyn Content, at: At, json: &mut Json) {
        T::of(content).into_iter().for_each(|content| (self.record)(content, at, json));
    }

    fn alert(&self, content: &dyn Content, at: At, json: &mut Json) {
        T::of(content).into_iter().for_each(|content| (self.alert)(content, at, json));
    }
}
