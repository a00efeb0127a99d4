//! All the state of one bucket, as plain data that can move between threads and sensors.

use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use weir_app::{Expectations, Section};
use weir_detect::Detector;
use weir_flow::{Flows, Fragments, Handshakes, allocation};
use weir_wire::{MAX_TUNNEL_DEPTH, Time};

use crate::session::{Owned, Session};
use crate::trails::Trails;

/// The first byte of an encoded bucket. Sections follow, each with a version of its own, so this
/// changes only with the form of a section.
pub const BUCKET_FORMAT: u8 = 2;

// The id and version of each section. A version changes with the layout of what the section holds,
// apart from the sections that are nested in it.
const FLOWS: (u8, u16) = (1, 2);
const FRAGMENTS: (u8, u16) = (2, 1);
const EXPECTATIONS: (u8, u16) = (3, 2);
const ADOPTION: (u8, u16) = (4, 1);
const HANDSHAKES: (u8, u16) = (5, 1);
const TRAILS: (u8, u16) = (9, 1);

#[derive(Debug, Default)]
pub struct Bucket(pub(crate) Option<Box<State>>);

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("bucket state has version {0}, but this sensor reads only version {BUCKET_FORMAT}")]
    Version(u8),
    #[error("bucket state is damaged: {0}")]
    Encoding(#[from] postcard::Error),
    #[error("bucket state is damaged: its parts contradict each other")]
    Unsound,
}

#[derive(Debug, Default)]
#[repr(C)] // so that what every packet reads comes first
pub(crate) struct State {
    pub owned: Owned<usize>,
    pub flows: Flows<Session>,
    pub fragments: Fragments,
    pub expectations: Expectations,
    pub adoption: Adoption,
    pub handshakes: Handshakes,
    pub trails: Trails,
    /// Sections that could not be read, until they are counted.
    pub skipped: usize,
    /// Some flows came here with the ends of their tunnel in their key.
    pub has_flows_by_ends: bool,
    /// Only an identity: the detector that the marks and classes are for.
    pub detector: Weak<Detector>,
}

/// Whether open connections were lost with the bucket's old owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Adoption {
    #[default]
    No,
    /// No packet has come since.
    Fresh,
    /// By then they would all have timed out.
    Until(Time),
}

impl Bucket {
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|state| state.is_empty())
    }

    pub fn encode(&self) -> Vec<u8> {
        let sections = self.0.as_deref().map_or_else(Vec::new, State::sections);
        postcard::to_extend(&sections, vec![BUCKET_FORMAT]).expect("every part has a known length")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, StateError> {
        let sections: Vec<Section> = match bytes {
            [BUCKET_FORMAT, rest @ ..] => postcard::from_bytes(rest)?,
            [version, ..] => return Err(StateError::Version(*version)),
            [] => return Err(postcard::Error::DeserializeUnexpectedEnd.into()),
        };
        let state = (!sections.is_empty()).then(|| State::read(&sections)).transpose()?;
        if state
            .as_ref()
            .is_some_and(|state| !state.flows.is_sound() || !state.fragments.is_sound())
        {
            return Err(StateError::Unsound);
        }
        Ok(Self(state))
    }

    /// Drops the flows that another shard has flushed by sweeping to `time`. Returns whether there were any.
    pub fn discard_expired(&mut self, time: Time) -> bool {
        let Some(state) = &mut self.0 else { return false };
        // So that its memory is counted afresh.
        state.detector = Weak::new();
        while state.handshakes.pop_expired(time).is_some() {}
        state.flows.discard_expired(time)
    }

    /// Adds the marks of the same bucket from another shard, taken at the same cut.
    pub fn merge(&mut self, other: Self) {
        match (&mut self.0, other.0) {
            (Some(state), Some(other)) => {
                state.flows.merge(other.flows, Session::merge);
                state.detector = Weak::new();
            }
            (None, other) => self.0 = other,
            (_, None) => {}
        }
    }
}

impl State {
    /// Covers the accounts and what a search for a flow reads.
    pub const HOT_BYTES: usize = 136;

    fn sections(&self) -> Vec<Section<'static>> {
        let mut sections = vec![
            Section::new(FLOWS, &self.flows),
            Section::new(FRAGMENTS, &self.fragments),
            Section::new(EXPECTATIONS, &self.expectations),
            Section::new(ADOPTION, &self.adoption),
            Section::new(HANDSHAKES, &self.handshakes),
        ];
        sections.extend((!self.trails.is_empty()).then(|| Section::new(TRAILS, &self.trails)));
        sections
    }

    fn read(sections: &[Section]) -> postcard::Result<Box<Self>> {
        let mut state = Box::<Self>::default();
        for section in sections {
            match section.tag() {
                FLOWS => state.flows = section.read()?,
                FRAGMENTS => state.fragments = section.read()?,
                EXPECTATIONS => state.expectations = section.read()?,
                ADOPTION => state.adoption = section.read()?,
                HANDSHAKES => state.handshakes = section.read()?,
                TRAILS => state.trails = section.read()?,
                _ => state.skipped += 1,
            }
        }
        if !sections.iter().any(|section| section.tag() == FLOWS) {
            state.adoption = Adoption::Fresh;
        }
        Ok(state)
    }

    pub fn is_empty(&self) -> bool {
        self.flows.is_empty()
            && self.fragments.is_empty()
            && self.expectations.is_empty()
            && self.handshakes.is_empty()
            && self.adoption == Adoption::No
            && self.skipped == 0
    }

    /// Nothing expires before this.
    #[inline]
    pub fn earliest(&self) -> Time {
        self.flows.earliest().min(self.fragments.earliest()).min(self.handshakes.earliest())
    }

    /// Drops the marks that `detector` does not keep up, and takes stock of the flows' memory.
    pub fn adapt_to(&mut self, detector: &Arc<Detector>) {
        if self.detector.as_ptr() == Arc::as_ptr(detector) {
            return;
        }
        self.detector = Arc::downgrade(detector);
        self.owned = Owned::default();
        self.has_flows_by_ends = false;
        for position in self.flows.positions() {
            self.flows.update(position, |flow| {
                let key = flow.key();
                self.has_flows_by_ends |= key.scope > MAX_TUNNEL_DEPTH.into() && !key.is_carrier();
                let session = &mut flow.attached;
                self.skipped += session.drop_unreadable();
                detector.adopt(&mut session.marks);
                session.forget_class();
                (session.charged, session.app_changed) = (Owned::default(), true);
                self.owned.charge(flow);
            });
        }
    }

    /// Bytes by component, in the order of [`COMPONENTS`].
    #[inline]
    pub fn memory(&self) -> [usize; COMPONENTS.len()] {
        [
            self.flows.table_size() + allocation(size_of::<Self>()),
            self.flows.attempts_size() + self.handshakes.heap_size(),
            self.fragments.heap_size(),
            self.owned.streams,
            self.owned.applications + self.expectations.heap_size(),
            self.owned.marks,
        ]
    }
}

pub(crate) const COMPONENTS: [&str; 6] =
    ["flows", "attempts", "fragments", "streams", "applications", "marks"];
