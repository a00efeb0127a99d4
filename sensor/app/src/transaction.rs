//! A transaction as the rules and the loggers see it during one visit.

use std::any::Any;

use weir_eve::Json;
use weir_wire::Direction;

use crate::file::{Body, File, Files};
use crate::mime::Email;
use crate::{Event, FieldId, Protocol, Scratch, Shape, Stage};

/// One direction of a transaction that has changed since its last visit, or all of a finished one.
pub struct Transaction<'a> {
    /// Counts from 0 within the flow, as EVE's `tx_id` does.
    pub id: u64,
    pub protocol: Protocol,
    /// Of a finished transaction, the direction in which it began.
    pub direction: Direction,
    /// `None` on the first visit in this direction.
    pub previous: Option<Stage>,
    pub stage: Stage,
    /// A body or file has bytes that no earlier visit showed, or has just ended.
    pub window_due: bool,
    /// The buffers of [`Stage::Head`] have grown since they were shown, as by HTTP's trailers.
    pub head_revised: bool,
    /// Raised since the last visit in this direction. Of a finished transaction, all of them.
    pub events: &'a [Event],
    pub(crate) all_events: &'a [Event],
    pub(crate) only_file: Option<usize>,
    pub(crate) content: &'a dyn Content,
    /// What describes it in alerts, if `content` is only frames.
    pub(crate) surroundings: Option<&'a dyn Content>,
    pub(crate) scratch: &'a Scratch,
}

/// One value of a buffer.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub bytes: &'a [u8],
    /// Where in its body or file a window begins: `depth` and `offset` count from the body's start.
    pub offset: u64,
    /// Nothing follows `bytes`.
    pub complete: bool,
}

impl<'a> Value<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0, complete: true }
    }
}

impl<'a> Transaction<'a> {
    /// There will be no further visit in this direction.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.stage == Stage::Done
    }

    /// Whether this visit is the first at or past `stage`.
    #[inline]
    pub fn reaches(&self, stage: Stage) -> bool {
        self.previous < Some(stage) && stage <= self.stage
    }

    /// Whether `event` was raised at any time so far.
    pub fn has_event(&self, event: Event) -> bool {
        self.all_events.contains(&event)
    }

    /// Whether `test` holds for any value that a buffer has now.
    #[inline]
    pub fn any_value(&self, buffer: FieldId, mut test: impl FnMut(Value) -> bool) -> bool {
        let Some(field) = buffer.of(self.protocol) else { return false };
        if buffer.spec().shape == Some(Shape::Single) {
            return field.single(self.content, self.at()).map(Value::whole).is_some_and(test);
        }
        field.any(self.content, self.at(), &mut |value| {
            test(Value { complete: value.complete || self.is_last(), ..value })
        })
    }

    /// Whether a buffer has no value now, and has had none at an earlier visit.
    pub fn lacks(&self, buffer: FieldId) -> bool {
        let Some(field) = buffer.of(self.protocol) else { return true };
        let mut windows = (0..).map_while(|index| field.window(self.content, self.at(), index));
        match buffer.spec().shape {
            Some(Shape::Window) => windows.all(|window| window.size().bytes == 0),
            // What tells of a file is shown only along with its bytes.
            _ if buffer.spec().stage == Stage::Body && self.files().next().is_some() => false,
            _ => !self.any_value(buffer, |_| true),
        }
    }

    /// `part` is from [`FieldId::name_part`].
    pub fn part(&self, buffer: FieldId, part: &str) -> Option<&'a [u8]> {
        buffer.of(self.protocol)?.part(self.content, self.at(), part)
    }

    /// The direction from the source of its log record to the destination.
    pub fn log_direction(&self) -> Direction {
        let logger = self.protocol.descriptor().logger;
        if logger.is_some_and(|logger| logger.is_from_receiver(self.content)) {
            self.direction.reversed()
        } else if logger.is_some_and(|logger| logger.is_from_sender()) {
            self.direction
        } else {
            Direction::ToServer
        }
    }

    /// The protocol whose type of record it gets: its own, unless it carries another's message.
    pub fn logged_as(&self) -> Protocol {
        self.content.logged_as().unwrap_or(self.protocol)
    }

    /// Writes the members of its log record that follow the header, if it has a record.
    pub fn write_record(&self, json: &mut Json) {
        if let Some(logger) = self.protocol.descriptor().logger {
            logger.record(self.content, self.at(), json);
        }
    }

    /// A JSON object with the members that an EVE alert gains, such as `{"http":{..}}`.
    pub fn describe(&self) -> String {
        let mut text = Vec::new();
        Json::write(&mut text, |json| {
            if let Some(logger) = self.protocol.descriptor().logger {
                logger.alert(self.surroundings.unwrap_or(self.content), self.at(), json);
            }
            self.write_files(json);
        });
        String::from_utf8(text).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn at(&self) -> At<'a> {
        At {
            id: self.id,
            direction: self.direction,
            only_file: self.only_file,
            scratch: self.scratch,
        }
    }
}

/// The visit at which a field is read or a record is written.
#[derive(Clone, Copy)]
pub(crate) struct At<'a> {
    /// The transaction's.
    pub id: u64,
    pub direction: Direction,
    /// The one file that is being matched on its own.
    pub only_file: Option<usize>,
    pub scratch: &'a Scratch,
}

impl At<'_> {
    /// The index of the `nth` file that the visit shows.
    #[inline]
    pub fn file_index(&self, nth: usize) -> Option<usize> {
        self.only_file.map_or(Some(nth), |only| (nth == 0).then_some(only))
    }
}

/// A protocol's transaction. Its fields and its logger are in the protocol's descriptor.
pub(crate) trait Content: Any {
    fn heap_size(&self) -> usize;

    /// A rule asks to store what it has shown besides files, such as certificates.
    fn choose_document(&self) {}

    fn chosen_document(&self) -> Option<Vec<u8>> {
        None
    }

    /// See [`Transaction::logged_as`].
    fn logged_as(&self) -> Option<Protocol> {
        None
    }

    /// The files sent in a direction. The other defaults serve a protocol that keeps them so.
    fn files(&self, _: Direction) -> Option<&Files> {
        None
    }

    fn files_mut(&mut self, _: Direction) -> Option<&mut Files> {
        None
    }

    /// The mail that is sent in a direction.
    fn email(&self, _: Direction) -> Option<&Email> {
        None
    }

    /// Of a file that the rules see. The indices count from 0, without holes.
    fn body(&self, index: usize, direction: Direction) -> Option<&Body> {
        Some(&self.files(direction)?.get(index)?.body)
    }

    /// The same with its name.
    fn file<'a>(&'a self, index: usize, at: At<'a>) -> Option<File<'a>> {
        self.files(at.direction)?.get(index).map(File::from)
    }

    /// Also those that the rules do not see, or no longer.
    fn each_file<'a>(&'a self, at: At<'a>, visit: &mut dyn FnMut(File<'a>)) {
        self.files(at.direction).into_iter().flat_map(Files::all).map(File::from).for_each(visit);
    }

    fn window_due(&self, direction: Direction) -> bool {
        self.files(direction).is_some_and(Files::is_due)
    }

    /// A visit is over: windows may move on.
    fn shown(&mut self, direction: Direction) {
        if let Some(files) = self.files_mut(direction) {
            files.shown();
        }
    }

    /// No more will come in this direction.
    fn cut_short(&mut self, direction: Direction) {
        if let Some(files) = self.files_mut(direction) {
            files.finish(false);
        }
    }
}

/// For a parser that has no transactions.
#[derive(Debug, serde::Deserialize, serde::Serialize)]
pub(crate) struct Nothing;

impl Content for Nothing {
    fn heap_size(&self) -> usize {
        0
    }
}
