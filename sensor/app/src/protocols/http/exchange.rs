//! A request with its response, and what they mean together.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::head::Head;
use super::message::Message;
use super::uri::{self, Authority, Target};
use crate::cut::{non_empty, parse};
use crate::transaction::{At, Content};
use crate::window::Window;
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

    /// Only POST and PUT upload files.
    fn has_files(&self, direction: Direction) -> bool {
        direction == ToClient
            || self.request.parts.is_some()
            || matches!(self.request.head.word(0), Some(b"POST" | b"PUT"))
    }
}

impl Content for Exchange {
    fn file(&self, index: usize, direction: Direction) -> Option<&Window> {
        let message = self.message(direction);
        let has_any = message.parts.is_some() || message.body.size().bytes > 0;
        message.file(index).filter(|_| has_any && self.has_files(direction))
    }

    fn file_name<'a>(&'a self, index: usize, at: At<'a>) -> Option<&'a [u8]> {
        let message = self.message(at.direction);
        if message.parts.is_some() {
            return Some(&message.files.get(index)?.name);
        }
        let disposition =
            message.head.field(b"content-disposition").filter(|_| at.direction == ToClient);
        disposition.and_then(|value| mime::parameter(value, b"filename")).or_else(|| {
            non_empty(at.scratch.derive("file.name", |out| {
                uri::normalise_path(Target::of(&self.request.head).path, out)
            }))
        })
    }

    fn window_due(&self, direction: Direction) -> bool {
        let message = self.message(direction);
        message.body.is_due() || message.files.is_due()
    }

    fn shown(&mut self, direction: Direction) {
        let message = self.message_mut(direction);
        message.body.shown();
        message.files.shown();
    }

    fn heap_size(&self) -> usize {
        self.request.heap_size() + self.response.heap_size()
    }
}
