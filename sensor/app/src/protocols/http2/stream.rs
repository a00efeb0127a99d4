//! A stream: a request, its response, and what its other frames have said.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::header::Fields;
use crate::Protocol;
use crate::cut::Reader;
use crate::file::{Body, File, Files};
use crate::protocols::dns::Datagram;
use crate::protocols::http::message::{Header, Message};
use crate::protocols::http::uri::Target;
use crate::transaction::{At, Content};

const MAX_NOTES: usize = 64;

/// What rules can ask about a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Note {
    Type(u8),
    Priority(u8),
    Window(u32),
    Reset(u32),
    GoAway(u32),
    Setting(u16, u32),
}

/// One direction.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Half {
    pub message: Message<Fields>,
    pub notes: Vec<Note>,
    /// Those that rules have yet to see, as sent, each behind its length.
    pub frames: Vec<u8>,
    pub frame_count: u32,
    /// The final header has come: further fields are trailers.
    pub has_header: bool,
    /// The message has ended. Frames of other types may follow.
    pub is_over: bool,
    /// The body is a DNS message, and nothing is shown until it is complete.
    pub awaits_dns: bool,
    pub dns: Option<Box<Datagram>>,
}

impl Half {
    /// False if there is no room for it.
    pub fn note(&mut self, note: Note) -> bool {
        if matches!(note, Note::Type(_) | Note::Window(_)) && self.notes.contains(&note) {
            return true;
        }
        // A long transfer has any number of these.
        if self.notes.len() >= MAX_NOTES
            && let Some(oldest) = self.notes.iter().position(|note| matches!(note, Note::Window(_)))
        {
            self.notes.remove(oldest);
        }
        let has_room = self.notes.len() < MAX_NOTES;
        self.notes.extend(has_room.then_some(note));
        has_room
    }

    pub fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let mut reader = Reader(&self.frames);
        std::iter::from_fn(move || reader.vector(4))
    }

    fn heap_size(&self) -> usize {
        self.message.heap_size()
            + self.notes.capacity() * size_of::<Note>()
            + self.frames.capacity()
            + self.dns.as_ref().map_or(0, |dns| size_of::<Datagram>() + dns.heap_size())
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Stream {
    pub(super) id: u32,
    pub(super) halves: [Half; 2],
}

impl Stream {
    pub(super) fn half(&self, direction: Direction) -> &Half {
        &self.halves[direction.index()]
    }

    pub(super) fn half_mut(&mut self, direction: Direction) -> &mut Half {
        &mut self.halves[direction.index()]
    }

    pub(super) fn fields(&self, direction: Direction) -> &Fields {
        &self.half(direction).message.head
    }

    /// Those of the request, which a server that pushes sends itself.
    pub(super) fn asked(&self) -> &Fields {
        let is_pushed = self.fields(ToServer).items().is_empty() && self.id.is_multiple_of(2);
        self.fields(if is_pushed { ToClient } else { ToServer })
    }

    pub(super) fn path(&self) -> &[u8] {
        Target::parse(self.asked().value(b":path").unwrap_or_default()).path
    }

    pub(in crate::protocols) fn dns(&self, direction: Direction) -> Option<&Datagram> {
        self.half(direction).dns.as_deref()
    }
}

impl Content for Stream {
    fn logged_as(&self) -> Option<Protocol> {
        self.halves.iter().any(|half| half.dns.is_some()).then_some(Protocol::Dns)
    }

    fn files(&self, direction: Direction) -> Option<&Files> {
        self.half(direction).message.files()
    }

    fn body(&self, index: usize, direction: Direction) -> Option<&Body> {
        self.half(direction).message.nth_body(index, direction)
    }

    fn file<'a>(&'a self, index: usize, at: At<'a>) -> Option<File<'a>> {
        self.half(at.direction).message.nth_file(index, at, || self.path())
    }

    fn each_file<'a>(&'a self, at: At<'a>, visit: &mut dyn FnMut(File<'a>)) {
        self.half(at.direction).message.all_files(at, || self.path()).for_each(visit);
    }

    fn window_due(&self, direction: Direction) -> bool {
        let half = self.half(direction);
        !half.awaits_dns && half.message.is_due()
    }

    fn shown(&mut self, direction: Direction) {
        let half = self.half_mut(direction);
        half.frames = Vec::new();
        if !half.awaits_dns {
            half.message.shown();
        }
    }

    fn cut_short(&mut self, direction: Direction) {
        let half = self.half_mut(direction);
        half.awaits_dns = false;
        half.message.body.finish(false);
    }

    fn heap_size(&self) -> usize {
        self.halves.iter().map(Half::heap_size).sum()
    }
}
