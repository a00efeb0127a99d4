//! What the engine attaches to each flow.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use weir_app::{App, Protocol, Section};
use weir_detect::{Class, Marks, RouteHint};
use weir_flow::{Attachment, Flow, allocation};
use weir_wire::{Direction, Endpoints, Skew, Time, Vlans};

use crate::inspector::Noticed;

// The id and version of each section of a session, as in a bucket. Parsers have their own in APP.
const APP: (u8, u16) = (1, 1);
const MARKS: (u8, u16) = (2, 3);
const CARRIER: (u8, u16) = (3, 1);
const SEEN: (u8, u16) = (4, 1);
const SKEWS: (u8, u16) = (5, 1);
const FOLLOWER: (u8, u16) = (6, 1);

/// Pairs are indexed by [`Direction`].
#[derive(Debug, Default)]
pub(crate) struct Session {
    /// Made for the first bytes.
    pub app: Option<App>,
    /// Beyond the stream depth, the copy of the flow that its records come from.
    pub follower: Option<Box<Flow<Self>>>,
    /// With `alerted`, the only state that depends on the rules.
    pub marks: Marks,
    /// How the latest data came, for hits that no packet causes.
    pub vlans: Vlans,
    pub tunnel: Option<Box<Outer>>,
    /// Of the first packet and the latest, unless both are none.
    skews: Option<Box<[Skew; 2]>>,
    /// The result of protocol detection that the rules were last shown.
    pub shown: [Detected; 2],
    /// The packets and the bytes of ICMP errors about the flow, if there were any.
    errors: Option<Box<[[u64; 2]; 2]>>,
    /// A rule has matched. It is noted only for `flow` records.
    pub alerted: bool,
    /// Sections that could not be read, until they are counted.
    skipped: u8,
    /// A cache, valid for the bucket's detector.
    pub class: Option<Class>,
    /// Another, which holds as long as `class` does.
    pub routes: [RouteHint; 2],
    /// What the bucket's accounts hold for this flow.
    pub charged: Owned<u32>,
    /// The parser or the rules may have allocated since.
    pub app_changed: bool,
    /// By the end of the key that sends. It is not handed off.
    pub noticed: [Noticed; 2],
}

/// The outermost packet around a tunnelled one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Outer {
    pub endpoints: Endpoints,
    pub depth: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Detected {
    #[default]
    Pending,
    Failed,
    Known(Protocol),
}

/// Bytes that flows own outside their table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owned<N> {
    pub streams: N,
    pub applications: N,
    pub marks: N,
}

impl Attachment for Session {
    fn is_blank(&self) -> bool {
        self.app.is_none()
            && self.marks.is_empty()
            && self.vlans == Vlans::default()
            && self.tunnel.is_none()
            && self.skews.is_none()
            && self.errors.is_none()
            && !self.alerted
    }
}

impl Serialize for Session {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sections = vec![Section::new(SEEN, &(self.shown, &self.errors, self.alerted))];
        sections.extend(self.app.as_ref().map(|app| Section::new(APP, app)));
        if !self.marks.is_empty() {
            sections.push(Section::new(MARKS, &self.marks));
        }
        if self.vlans != Vlans::default() || self.tunnel.is_some() {
            sections.push(Section::new(CARRIER, &(self.vlans, &self.tunnel)));
        }
        sections.extend(self.skews.as_ref().map(|skews| Section::new(SKEWS, skews)));
        if let Some(follower) = &self.follower {
            let Self { app, vlans, .. } = &follower.attached;
            sections.push(Section::new(FOLLOWER, &follower.copy_with((app, vlans))));
        }
        sections.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Session {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&Vec::<Section>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl Session {
    fn read(sections: &[Section]) -> postcard::Result<Self> {
        let mut session = Self::default();
        for section in sections {
            match section.tag() {
                APP => session.app = Some(section.read()?),
                SKEWS => session.skews = Some(section.read()?),
                MARKS => session.marks = section.read()?,
                CARRIER => (session.vlans, session.tunnel) = section.read()?,
                SEEN => (session.shown, session.errors, session.alerted) = section.read()?,
                FOLLOWER => {
                    let mut flow: Flow<(Option<App>, Vlans)> = section.read()?;
                    let attached = Self::following(flow.attached.0.take(), flow.attached.1);
                    session.follower = Some(Box::new(flow.copy_with(attached)));
                }
                _ => session.skipped = session.skipped.saturating_add(1),
            }
        }
        Ok(session)
    }

    /// That of a follower.
    pub fn following(app: Option<App>, vlans: Vlans) -> Self {
        Self { app, vlans, ..Self::default() }
    }

    /// Returns how many of its parts were handed off in a form that this version cannot read.
    pub fn drop_unreadable(&mut self) -> usize {
        let parsers = self.app.as_mut().map_or(0, App::drop_unreadable);
        let follower = self.follower.as_mut().map_or(0, |flow| flow.attached.drop_unreadable());
        parsers + follower + usize::from(std::mem::take(&mut self.skipped))
    }

    fn parser_size(&self) -> usize {
        let follower =
            |flow: &Flow<Self>| size_of_val(flow) + flow.heap_size() + flow.attached.parser_size();
        allocation(self.app.as_ref().map_or(0, App::heap_size))
            + self.follower.as_deref().map_or(0, follower)
    }

    #[inline]
    pub fn had_error(&self, direction: Direction) -> bool {
        self.errors.as_deref().is_some_and(|[packets, _]| packets[direction.index()] > 0)
    }

    pub fn count_error(&mut self, direction: Direction, length: u32) {
        for (pair, amount) in self.errors.get_or_insert_default().iter_mut().zip([1, length]) {
            pair[direction.index()] = pair[direction.index()].saturating_add(amount.into());
        }
    }

    /// A flow's packets and bytes. As in Suricata, ICMP errors about it count too.
    pub fn totals(flow: &Flow<Self>) -> [[u64; 2]; 2] {
        let [packets, bytes] = flow.attached.errors.as_deref().copied().unwrap_or_default();
        let sum = |own: [u64; 2], more: [u64; 2]| [0, 1].map(|at| own[at].saturating_add(more[at]));
        [sum(flow.packets, packets), sum(flow.bytes, bytes)]
    }

    /// Adds what the rules of another shard know of the same flow.
    pub fn merge(&mut self, other: Self) {
        self.marks.merge(other.marks);
        self.alerted |= other.alerted;
    }

    /// EVE's `app_proto`, or nothing while that is unknown.
    pub fn protocol_name(&self) -> &'static str {
        match &self.app {
            Some(app) if app.failed() => "failed",
            _ => self.protocol().map_or("", Protocol::name),
        }
    }

    /// What the bytes of one direction have shown.
    #[inline(always)]
    pub fn detected_in(&self, direction: Direction) -> Detected {
        match &self.app {
            Some(app) if app.failed_in(direction) => Detected::Failed,
            Some(app) => app.protocol_of(direction).map_or(Detected::Pending, Detected::Known),
            None => Detected::Pending,
        }
    }

    #[inline]
    pub fn protocol(&self) -> Option<Protocol> {
        self.app.as_ref().and_then(App::protocol)
    }

    #[inline]
    pub fn original_protocol(&self) -> Option<Protocol> {
        self.app.as_ref().and_then(App::original_protocol)
    }

    #[inline]
    pub fn is_encrypted(&self) -> bool {
        self.app.as_ref().is_some_and(App::is_encrypted)
    }

    #[inline]
    pub fn has_news(&self, direction: Direction) -> bool {
        self.app.as_ref().is_some_and(|app| app.has_news(direction))
    }

    #[inline(always)]
    pub fn note_carrier(&mut self, vlans: Vlans, tunnel: Option<&Outer>) {
        self.vlans = vlans;
        if self.tunnel.as_deref() != tunnel {
            self.tunnel = tunnel.copied().map(Box::new);
        }
    }

    #[inline]
    pub fn note_skew(&mut self, skew: Skew, is_first: bool) {
        if skew != self.skews()[1] {
            let skews = [if is_first { skew } else { self.skews()[0] }, skew];
            self.skews = (skews != [Skew::NONE; 2]).then(|| Box::new(skews));
        }
    }

    #[inline]
    pub fn skews(&self) -> [Skew; 2] {
        self.skews.as_deref().copied().unwrap_or_default()
    }

    /// The stamps of the flow's first and latest packets, from their times.
    pub fn stamps(&self, start: Time, last: Time) -> (Time, Time) {
        (start + self.skews()[0], last + self.skews()[1])
    }

    pub fn reverse(&mut self) {
        self.shown.reverse();
        self.errors.iter_mut().flat_map(|both| both.iter_mut()).for_each(|pair| pair.reverse());
        self.forget_class();
    }

    pub fn forget_class(&mut self) {
        (self.class, self.routes) = Default::default();
    }
}

impl Owned<u32> {
    pub fn total(self) -> usize {
        self.streams as usize + self.applications as usize + self.marks as usize
    }
}

impl Owned<usize> {
    #[inline]
    pub fn total(&self) -> usize {
        self.streams + self.applications + self.marks
    }

    /// Brings the accounts up to date with what `flow` owns now.
    #[inline(always)]
    pub fn charge(&mut self, flow: &mut Flow<Session>) {
        let narrow = |bytes: usize| u32::try_from(bytes).unwrap_or(u32::MAX);
        let (streams, session) = (flow.heap_size(), &mut flow.attached);
        let tunnel = session.tunnel.as_ref().map_or(0, |_| allocation(size_of::<Outer>()));
        let skews = session.skews.as_ref().map_or(0, |_| allocation(size_of::<[Skew; 2]>()));
        let mut owned = Owned {
            streams: narrow(streams + tunnel + skews),
            applications: session.charged.applications,
            marks: narrow(allocation(session.marks.heap_bytes())),
        };
        if std::mem::take(&mut session.app_changed) {
            owned.applications = narrow(session.parser_size());
        }
        if owned != session.charged {
            self.refund(session);
            self.streams += owned.streams as usize;
            self.applications += owned.applications as usize;
            self.marks += owned.marks as usize;
            session.charged = owned;
        }
    }

    pub fn refund(&mut self, session: &Session) {
        self.streams -= session.charged.streams as usize;
        self.applications -= session.charged.applications as usize;
        self.marks -= session.charged.marks as usize;
    }
}
