//! A request with its response, and what they mean together.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::head::Head;
use super::message::{Message, body_config};
use super::uri::{self, Authority, Target};
use crate::Scratch;
use crate::cut::{non_empty, parse, take};
use crate::file::{Body, File, Files, MAX_FILE_NAME};
use crate::parser::Call;
use crate::transaction::{At, Content};

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Exchange {
    pub request: Message,
    pub response: Message,
    /// A 100 response has come.
    pub continued: bool,
    /// Of the lines around the chunks of the response.
    pub chunk_overhead: u64,
    /// Only if a rule reads them.
    frames: Option<Box<[Vec<u8>; 2]>>,
}

impl Exchange {
    pub fn message(&self, direction: Direction) -> &Message {
        [&self.request, &self.response][direction.index()]
    }

    pub fn head(&self, at: At) -> &Head {
        &self.message(at.direction).head
    }

    pub fn message_mut(&mut self, direction: Direction) -> &mut Message {
        match direction {
            ToServer => &mut self.request,
            ToClient => &mut self.response,
        }
    }

    pub fn status(&self) -> Option<u16> {
        parse(self.response.head.word(1)?).filter(|status| (100..=999).contains(status))
    }

    pub fn is_interim(&self) -> bool {
        matches!(self.status(), Some(100 | 102 | 103))
    }

    pub fn is_connect(&self) -> bool {
        self.request.head.word(0) == Some(b"CONNECT")
    }

    pub fn opens_tunnel(&self) -> bool {
        self.is_connect() && matches!(self.status(), Some(200..=299))
    }

    /// The protocol that a 101 response switches to. One that announces a body switches nothing.
    pub fn upgrade(&self) -> Option<&[u8]> {
        let head = &self.response.head;
        let is_bare = || {
            matches!(head.field(b"content-length"), None | Some(b"0"))
                && head.field(b"transfer-encoding").is_none()
        };
        (self.status() == Some(101) && is_bare())
            .then(|| head.field(b"upgrade").unwrap_or_default())
    }

    pub fn is_bare_request_line(&self) -> bool {
        self.request.head.word(2).is_none() && self.request.head.has_only_start_line()
    }

    /// The client asked whether to send its body, and was told not to.
    pub fn refuses_announced_body(&self) -> bool {
        matches!(self.status(), Some(400..=499))
            && self.request.sent_length == 0
            && self.request.head.field(b"expect").is_some()
    }

    pub fn uri<'a>(&'a self, scratch: &'a Scratch) -> Option<&'a [u8]> {
        let raw = self.request.head.word(1)?;
        if uri::is_normal(raw) {
            return Some(raw);
        }
        non_empty(scratch.derive("http.uri", |out| Target::of(&self.request.head).normalise(out)))
    }

    /// An absolute target overrides the Host field.
    pub fn authority(&self) -> Option<Authority<'_>> {
        let head = &self.request.head;
        self.authority_in_target().or_else(|| head.field(b"host").map(Authority::parse))
    }

    pub fn authority_in_target(&self) -> Option<Authority<'_>> {
        let head = &self.request.head;
        head.word(1).filter(|target| !target.starts_with(b"/"))?;
        let mut authority = Authority::parse(Target::of(head).authority?);
        while let [name @ .., b'.'] = authority.host {
            authority.host = name;
        }
        Some(authority)
    }

    pub fn host<'a>(&'a self, scratch: &'a Scratch) -> Option<&'a [u8]> {
        self.authority()?.lower_case_host(scratch)
    }

    pub fn expect_range(&mut self) {
        let (is_partial, request) = (self.status() == Some(206), &self.request.head);
        if let Some(target) = request.word(1).filter(|_| is_partial) {
            self.response.expect_range(request.field(b"host"), target, Target::of(request).path);
        }
    }

    pub fn has_long_file_name(&self, direction: Direction) -> bool {
        let message = self.message(direction);
        self.request.head.raw().len().max(message.head.raw().len()) > MAX_FILE_NAME
            && message.is_file(direction)
            && message
                .file_name(direction, self.path(), &Scratch::default())
                .is_some_and(|name| name.len() > MAX_FILE_NAME)
    }

    fn path(&self) -> &[u8] {
        Target::of(&self.request.head).path
    }

    /// Keeps as much of a message, as it was sent, as would be inspected of a body.
    pub fn add_to_frame(&mut self, mut bytes: &[u8], call: &Call) {
        let frame = &mut self.frames.get_or_insert_default()[call.direction.index()];
        let limit = body_config(call.context.config, call.direction).limit.as_u64();
        frame.extend_from_slice(take(&mut bytes, limit.saturating_sub(frame.len() as u64)));
    }

    pub fn frame(&self, direction: Direction) -> Option<&[u8]> {
        non_empty(&self.frames.as_ref()?[direction.index()])
    }
}

impl Content for Exchange {
    fn files(&self, direction: Direction) -> Option<&Files> {
        self.message(direction).files()
    }

    fn body(&self, index: usize, direction: Direction) -> Option<&Body> {
        self.message(direction).nth_body(index, direction)
    }

    fn file<'a>(&'a self, index: usize, at: At<'a>) -> Option<File<'a>> {
        self.message(at.direction).nth_file(index, at, || self.path())
    }

    fn each_file<'a>(&'a self, at: At<'a>, visit: &mut dyn FnMut(File<'a>)) {
        // The complaint about a request that names nothing is no file worth a record.
        if self.status() != Some(400) || self.request.head.word(1).is_some() {
            self.message(at.direction).all_files(at, || self.path()).for_each(visit);
        }
    }

    fn window_due(&self, direction: Direction) -> bool {
        self.message(direction).is_due()
    }

    fn shown(&mut self, direction: Direction) {
        self.message_mut(direction).shown();
    }

    fn heap_size(&self) -> usize {
        let frames = self.frames.iter().flat_map(|frames| frames.iter());
        self.request.heap_size()
            + self.response.heap_size()
            + frames.map(|frame| size_of_val(frame) + frame.capacity()).sum::<usize>()
    }
}
