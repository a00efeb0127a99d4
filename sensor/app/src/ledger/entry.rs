//! One open transaction, and what each direction's visits have seen of it.

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::{Due, Visitor};
use crate::transaction::Content;
use crate::{Event, Protocol, Scratch, Transaction};

/// How far one direction of a transaction has come. It never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum Stage {
    /// The transaction exists, and no buffer is ready.
    Start,
    /// An HTTP start line, a TLS hello, an SSH banner; any message that is parsed in one piece.
    Line,
    /// HTTP header fields, TLS certificates, the SSH key exchange offer.
    Head,
    /// The first window of a body or file.
    Body,
    /// Nothing more will come in this direction.
    Done,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Progress {
    /// `None` until the direction's first byte.
    stage: Option<Stage>,
    seen: Option<Stage>,
    events_seen: u8,
    changed: bool,
    revised: bool,
}

/// Of a direction that ended before it began.
const UNUSED: Progress = Progress {
    stage: Some(Stage::Done),
    seen: Some(Stage::Done),
    events_seen: 0,
    changed: false,
    revised: false,
};

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Entry<T> {
    pub id: u64,
    pub content: T,
    progress: [Progress; 2],
    events: Vec<Event>,
    opener: Option<Direction>,
    pub(super) is_touched: bool,
    pub(super) is_queued: bool,
    /// It has had its visit as a finished transaction, whether or not any logger wanted it.
    pub(super) is_logged: bool,
    /// Its share of the ledger's tally, if that keeps one.
    #[serde(skip)]
    pub(super) tallied: usize,
}

impl<T: Content> Entry<T> {
    pub(super) fn new(id: u64, content: T) -> Self {
        Self {
            id,
            content,
            progress: Default::default(),
            events: Vec::new(),
            opener: None,
            is_touched: false,
            is_queued: false,
            is_logged: false,
            tallied: 0,
        }
    }

    pub fn stage(&self, direction: Direction) -> Option<Stage> {
        self.progress[direction.index()].stage
    }

    pub fn advance(&mut self, direction: Direction, stage: Stage) {
        let progress = &mut self.progress[direction.index()];
        if progress.stage < Some(stage) {
            progress.stage = Some(stage);
            progress.changed = true;
            self.opener.get_or_insert(direction);
        }
    }

    /// Asks for a visit although the stage is the same.
    pub fn revisit(&mut self, direction: Direction) {
        self.progress[direction.index()].changed = true;
    }

    /// The buffers of [`Stage::Head`] have grown, and are to be inspected again.
    pub fn revise(&mut self, direction: Direction) {
        self.progress[direction.index()].revised = true;
    }

    /// Ends a direction. One that never began gets no visit.
    pub fn end(&mut self, direction: Direction) {
        match self.stage(direction) {
            None => self.progress[direction.index()] = UNUSED,
            Some(_) => self.advance(direction, Stage::Done),
        }
    }

    pub fn raise(&mut self, event: Event) {
        if !self.events.contains(&event) {
            self.events.push(event);
            self.progress.iter_mut().for_each(|progress| progress.changed = true);
        }
    }

    /// Raises each event whose condition holds.
    pub fn raise_if<const N: usize>(&mut self, faults: [(bool, Event); N]) {
        faults.into_iter().filter(|&(holds, _)| holds).for_each(|(_, event)| self.raise(event));
    }

    /// For an event that gets an `anomaly` record each time that it occurs, up to a limit.
    pub fn raise_again(&mut self, event: Event) {
        const MAX_EVENTS: usize = 64;
        if self.events.len() < MAX_EVENTS && self.events.contains(&event) {
            self.events.push(event);
        }
        self.raise(event);
    }

    pub(super) fn opener(&self) -> Direction {
        self.opener.unwrap_or(Direction::ToServer)
    }

    /// It is finished once the rules have seen the end of both directions.
    pub(super) fn due(&self) -> Due {
        if self.progress.iter().all(|progress| progress.seen == Some(Stage::Done)) {
            return if self.is_logged { Due::NOTHING } else { Due::FINISHED };
        }
        let changed = Direction::BOTH.into_iter().filter(|&direction| self.has_news(direction));
        changed.map(Due::in_direction).fold(Due::NOTHING, Due::with)
    }

    fn has_news(&self, direction: Direction) -> bool {
        let progress = self.progress[direction.index()];
        progress.stage.is_some()
            && progress.seen != Some(Stage::Done)
            && (progress.changed || self.content.window_due(direction))
    }

    pub(super) fn visit(
        &mut self,
        protocol: Protocol,
        direction: Direction,
        scratch: &Scratch,
        visitor: Visitor,
    ) {
        let window_due = self.content.window_due(direction);
        if window_due {
            self.advance(direction, Stage::Body);
        }
        let progress = self.progress[direction.index()];
        visitor(&Transaction {
            previous: progress.seen,
            window_due,
            head_revised: progress.revised
                && progress.stage == Some(Stage::Done)
                && progress.seen >= Some(Stage::Head),
            events: self.events.get(usize::from(progress.events_seen)..).unwrap_or_default(),
            ..self.whole(protocol, direction, scratch)
        });
        let events_seen = self.events.len() as u8;
        self.progress[direction.index()] =
            Progress { seen: progress.stage, events_seen, changed: false, ..progress };
        self.content.shown(direction);
    }

    /// As if nothing of it had been seen yet.
    pub(super) fn whole<'a>(
        &'a self,
        protocol: Protocol,
        direction: Direction,
        scratch: &'a Scratch,
    ) -> Transaction<'a> {
        Transaction {
            id: self.id,
            protocol,
            direction,
            previous: None,
            stage: self.stage(direction).unwrap_or(Stage::Start),
            window_due: false,
            head_revised: false,
            events: &self.events,
            all_events: &self.events,
            only_file: None,
            content: &self.content,
            surroundings: None,
            scratch,
        }
    }

    pub(super) fn measure(&mut self) -> usize {
        self.tallied = self.heap_size();
        self.tallied
    }

    #[inline]
    pub(super) fn update(&mut self, tally: &mut Option<usize>) {
        if let Some(tally) = tally {
            *tally = *tally - self.tallied + self.measure();
        }
    }

    pub(super) fn heap_size(&self) -> usize {
        self.content.heap_size() + self.events.capacity() * size_of::<Event>()
    }
}
