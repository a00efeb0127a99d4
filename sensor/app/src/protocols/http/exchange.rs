//! A request with its response, and what they mean together.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::head::Head;
use super::message::Message;
use super::uri::{self, Authority, Target};
use crate::cut::{non_empty, parse, split_once};
use crate::file::{Body, Cursor, File, Files};
use crate::transaction::{At, Content};
use crate::{Scratch, mime};

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Exchange {
    pub request: Message,
    pub response: Message,
    /// A 100 response has come.
    pub continued: bool,
}

impl Exchange {
    fn message(&self, direction: Direction) -> &Message {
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
        let host = self.authority()?.host;
        if !host.iter().any(u8::is_ascii_uppercase) {
            return non_empty(host);
        }
        Some(scratch.derive("http.host", |out| out.extend(host.iter().map(u8::to_ascii_lowercase))))
    }

    /// The first and the last byte that a response holds, and the size of their file if known.
    fn range(&self) -> Option<([u64; 2], Option<u64>)> {
        let value = self.response.head.field(b"content-range")?.strip_prefix(b"bytes ")?;
        let (range, size) = split_once(value.trim_ascii(), b'/')?;
        let (first, last) = split_once(range, b'-')?;
        Some(([parse(first)?, parse(last)?], parse(size)))
    }

    /// For a range that can be joined to others. That of a compressed file cannot be decoded.
    pub fn cursor(&self) -> Option<Cursor> {
        let is_plain = self.response.extras.as_ref().is_none_or(|e| e.decoder.is_identity());
        let (range, size) = (is_plain && self.status() == Some(206)).then(|| self.range())??;
        let (scratch, target) = (Scratch::default(), self.request.head.word(1)?);
        let (host, version) = (self.request.head.field(b"host"), self.response.head.field(b"etag"));
        let identity = [host.unwrap_or_default(), target, version.unwrap_or_default()];
        Cursor::new(&identity, self.body_name(ToClient, &scratch).unwrap_or_default(), range, size?)
    }

    fn body_name<'a>(&'a self, direction: Direction, scratch: &'a Scratch) -> Option<&'a [u8]> {
        let disposition =
            self.response.head.field(b"content-disposition").filter(|_| direction == ToClient);
        disposition.and_then(|value| mime::parameter(value, b"filename")).or_else(|| {
            non_empty(scratch.derive("file.name", |out| {
                uri::normalise_path(Target::of(&self.request.head).path, out)
            }))
        })
    }

    /// The body, if it is a file itself. That comes before any others.
    #[inline]
    fn own_body(&self, direction: Direction) -> Option<&Body> {
        let message = self.message(direction);
        (message.body.window.size().bytes > 0 && message.is_file(direction))
            .then_some(&message.body)
    }

    fn own_file<'a>(&'a self, at: At<'a>) -> Option<File<'a>> {
        let body = self.own_body(at.direction)?;
        let range = self.range().filter(|_| at.direction == ToClient).map(|(range, _)| range);
        Some(File { name: self.body_name(at.direction, at.scratch), body, range })
    }
}

impl Content for Exchange {
    fn files(&self, direction: Direction) -> Option<&Files> {
        Some(&self.message(direction).extras.as_ref()?.files)
    }

    fn body(&self, index: usize, direction: Direction) -> Option<&Body> {
        let own = self.own_body(direction);
        let Some(index) = index.checked_sub(own.iter().len()) else { return own };
        Some(&self.files(direction)?.get(index)?.body)
    }

    fn file<'a>(&'a self, index: usize, at: At<'a>) -> Option<File<'a>> {
        match index.checked_sub(self.own_body(at.direction).iter().len()) {
            None => self.own_file(at),
            Some(index) => self.files(at.direction)?.get(index).map(File::from),
        }
    }

    fn each_file<'a>(&'a self, at: At<'a>, visit: &mut dyn FnMut(File<'a>)) {
        let others = self.files(at.direction).into_iter().flat_map(Files::all).map(File::from);
        self.own_file(at).into_iter().chain(others).for_each(visit);
    }

    fn window_due(&self, direction: Direction) -> bool {
        self.message(direction).body.window.is_due()
            || self.files(direction).is_some_and(Files::is_due)
    }

    fn shown(&mut self, direction: Direction) {
        let message = self.message_mut(direction);
        message.body.window.shown();
        message.extras.iter_mut().for_each(|extras| extras.files.shown());
    }

    fn heap_size(&self) -> usize {
        self.request.heap_size() + self.response.heap_size()
    }
}
