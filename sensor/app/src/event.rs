//! Protocol anomalies, under the names that `app-layer-event` uses.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Protocol;
use crate::protocols::LIST;

/// Known by its name, in handed-off state too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event(pub(crate) &'static &'static str);

/// Defines each event as a constant of [`Event`], and `EVENTS` as the list for a descriptor.
macro_rules! events {
    ($($constant:ident $name:literal,)*) => {
        #[allow(non_upper_case_globals, reason = "they are used like the variants of an enum")]
        impl $crate::Event {
            $(pub const $constant: Self = Self(&$name);)*
        }

        const EVENTS: &[$crate::Event] = &[$($crate::Event::$constant,)*];
    };
}
pub(crate) use events;

// Those of recognition, which belong to a packet.
events! {
    ProtocolMismatch "applayer_mismatch_protocol_both_directions",
    OnlyOneDirection "applayer_detect_protocol_only_one_direction",
    DetectionSkipped "applayer_proto_detection_skipped",
    NoTlsAfterStarttls "applayer_no_tls_after_starttls",
    UnexpectedProtocol "applayer_unexpected_protocol",
    WrongDirectionFirstData "applayer_wrong_direction_first_data",
}

/// Event `index` among those of recognition and then of each protocol.
const fn nth(mut index: usize) -> Option<Event> {
    let (mut events, mut next) = (EVENTS, 0);
    while index >= events.len() {
        if next == LIST.len() {
            return None;
        }
        index -= events.len();
        (events, next) = (LIST[next].events, next + 1);
    }
    Some(events[index])
}

const COUNT: usize = {
    let mut count = 0;
    while nth(count).is_some() {
        count += 1;
    }
    count
};

impl Event {
    pub const ALL: &[Self] = &{
        let (mut all, mut index) = ([EVENTS[0]; COUNT], 0);
        while let Some(event) = nth(index) {
            all[index] = event;
            index += 1;
        }
        all
    };

    pub const fn name(self) -> &'static str {
        self.0
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let all = || Self::ALL.iter().copied();
        let named = |name: &str| all().find(|event| event.name().eq_ignore_ascii_case(name));
        named(name).or_else(|| {
            // The protocol may go by an alias, and the event by the name that records give it.
            let (alias, name) = name.split_once('.')?;
            let protocol = Protocol::from_name(alias)?;
            named(&format!("{}.{name}", protocol.name())).or_else(|| {
                let logger = protocol.descriptor().logger?;
                all().find(|&event| logger.event_name(event) == Some(name))
            })
        })
    }

    /// The protocol whose transactions carry the event. Without one, the event belongs to a packet
    /// and is reported in [`Outcome::event`](crate::Outcome::event).
    pub fn protocol(self) -> Option<Protocol> {
        Protocol::from_name(self.name().split_once('.')?.0)
    }

    /// The more general event that this one is a case of, and then itself.
    pub fn with_general(self) -> impl Iterator<Item = Self> {
        let general = (self == Self::NoTlsAfterStarttls).then_some(Self::UnexpectedProtocol);
        general.into_iter().chain([self])
    }

    /// As an `anomaly` record spells it.
    pub fn log_name(self) -> String {
        let name = self.name().split_once('.').map_or(self.name(), |(_, name)| name);
        let logger = self.protocol().map(|protocol| protocol.descriptor().logger);
        let name = logger.flatten().and_then(|logger| logger.event_name(self)).unwrap_or(name);
        if logger.is_none_or(|logger| logger.is_some_and(|logger| logger.capitalises_events())) {
            name.to_ascii_uppercase()
        } else {
            name.to_owned()
        }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::from_name(&name).ok_or_else(|| de::Error::custom("an unknown event"))
    }
}
