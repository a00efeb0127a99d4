//! One request or response, and the way of its body through decompression into windows and files.

mod files;

use serde::{Deserialize, Serialize};
use weir_files::{Bounds, Coding, Decoder, Transit, Trouble};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::Exchange;
use super::head::Head;
use crate::context::UnknownCoding;
use crate::cut::take;
use crate::file::{Body, Cursor, Files};
use crate::ledger::Entry;
use crate::mime::{Mime, Sink};
use crate::parser::Call;
use crate::{BodyConfig, Config, Event, Limit, Stage};

/// A body is a bomb if its first bytes grow by more than 2,048 times. They are decoded that far
/// whether or not anybody wants the output, so that the verdict does not depend on the logs.
const BOMB_INPUT: u64 = 512;
const BOMB_OUTPUT: u64 = 1 << 20;

/// The header fields of any version of HTTP.
pub(crate) trait Header {
    /// `name` is in lower case.
    fn value(&self, name: &[u8]) -> Option<&[u8]>;
    /// Whether a request's body counts as a file.
    fn uploads_file(&self) -> bool;
    fn heap_size(&self) -> usize;
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Message<H = Head> {
    pub head: H,
    pub body: Body,
    /// `None` for a plain body, as most are.
    pub extras: Option<Box<Extras>>,
    /// Before decompression.
    pub sent_length: u64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Extras {
    decoder: Decoder,
    unknown_coding: Option<UnknownCoding>,
    is_bomb: bool,
    /// For a multipart request, whose files are its parts. Any other body is itself a file.
    pub parts: Option<Box<Mime>>,
    /// For a response that holds a range of a file.
    range: Option<Cursor>,
    /// The parts, or the file that the range has completed.
    files: Files,
}

/// What is wrong with a compressed body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Corrupt,
    Bomb,
    /// Its header asks for more memory than a decoder gets.
    Greedy,
}

/// The items of `Content-Encoding`.
pub(super) fn codings(head: &impl Header) -> impl Iterator<Item = &[u8]> {
    let list = head.value(b"content-encoding");
    list.into_iter().flat_map(|list| list.split(|byte| matches!(byte, b',' | b' ')))
}

pub(crate) fn body_config(config: &Config, direction: Direction) -> &BodyConfig {
    match direction {
        ToServer => &config.request_body,
        ToClient => &config.response_body,
    }
}

/// Adds bytes to the body of the current message.
pub(super) fn deliver(entry: &mut Entry<Exchange>, bytes: &[u8], call: &mut Call) {
    let fault = entry.content.message_mut(call.direction).append(bytes, false, call);
    report(fault, entry, call.direction);
}

/// Ends the current message, and with it this direction of the exchange.
pub(super) fn finish(entry: &mut Entry<Exchange>, whole: bool, call: &mut Call) {
    let fault = entry.content.message_mut(call.direction).finish(whole, call);
    report(fault, entry, call.direction);
    entry.advance(call.direction, Stage::Done);
}

fn report(fault: Option<Fault>, entry: &mut Entry<Exchange>, direction: Direction) {
    let Some(extras) = &mut entry.content.message_mut(direction).extras else { return };
    let of_form = extras.parts.as_mut().map(|parts| std::mem::take(&mut parts.form_faults));
    let of_coding = fault.map(|fault| match fault {
        Fault::Corrupt => Event::HttpDecompressionFailed,
        Fault::Bomb => Event::HttpCompressionBomb,
        Fault::Greedy => Event::HttpLzmaMemlimitReached,
    });
    of_form.into_iter().flatten().chain(of_coding).for_each(|event| entry.raise(event));
}

impl<H: Header> Message<H> {
    /// Prepares to undo the content codings. False if there are too many.
    pub fn expect_codings(&mut self) -> bool {
        codings(&self.head).all(|name| match (Coding::named(name), UnknownCoding::named(name)) {
            (Some(coding), _) => self.extras.get_or_insert_default().decoder.push(coding),
            (None, Some(unknown)) => {
                self.extras.get_or_insert_default().unknown_coding = Some(unknown);
                true
            }
            (None, None) => true,
        })
    }

    fn is_coded(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| !extras.decoder.is_identity())
    }

    pub fn is_bomb(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_bomb)
    }

    #[inline]
    fn count(&mut self, length: u64, call: &Call) {
        let config = &call.context.config.whole_files;
        if self.sent_length == 0 && length > 0 && config.follows() && self.is_file(call.direction) {
            self.body.transit = Transit::new(config);
        }
        self.sent_length = self.sent_length.saturating_add(length);
    }

    pub fn append(&mut self, mut bytes: &[u8], last: bool, call: &mut Call) -> Option<Fault> {
        if self.sent_length >= BOMB_INPUT || !self.is_coded() {
            return self.decode(bytes, last, call);
        }
        let opening = take(&mut bytes, BOMB_INPUT - self.sent_length);
        let fault = self.decode(opening, last && bytes.is_empty(), call);
        let later = if bytes.is_empty() { None } else { self.decode(bytes, last, call) };
        fault.or(later)
    }

    fn decode(&mut self, bytes: &[u8], last: bool, call: &mut Call) -> Option<Fault> {
        let is_opening = self.sent_length < BOMB_INPUT && self.is_coded();
        self.count(bytes.len() as u64, call);
        let (all, body) = (call.context.config, &mut self.body);
        let config = body_config(all, call.direction);
        let Some(Extras { decoder, unknown_coding, is_bomb, parts, range, files }) =
            self.extras.as_deref_mut()
        else {
            body.append(bytes, config, call.context.counters);
            return None;
        };
        range.iter_mut().for_each(|cursor| cursor.add(bytes, files, call.context));
        let counters = &mut *call.context.counters;
        unknown_coding.iter().for_each(|&coding| counters.count_undecoded(coding, bytes.len()));
        let follows_parts = parts.is_some() && all.whole_files.follows();
        let bounds =
            Bounds { inspected: config.limit.as_u64(), max_ratio: all.whole_files.max_ratio };
        let result = decoder.feed(bytes, last, bounds, &mut |bytes| {
            if let Some(parts) = parts {
                let (inspected, rest) = bytes.split_at(bytes.len().min(body.window.room(config)));
                let sink = &mut Sink { files, all, config, counters };
                parts.feed(inspected, sink);
                if !rest.is_empty() {
                    sink.files.pass_limit(all);
                    parts.feed(if follows_parts { rest } else { &[] }, sink);
                }
            }
            body.append(bytes, config, counters);
            *is_bomb |= is_opening && body.window.size().bytes > BOMB_OUTPUT;
            body.is_wanted() || follows_parts || is_opening && !*is_bomb
        });
        match result {
            Err(Trouble::Excessive) => call.count(Limit::Decompression),
            Err(Trouble::NotMoved) => call.context.counters.decoders_not_moved += 1,
            _ => {}
        }
        match result {
            _ if *is_bomb => Some(Fault::Bomb),
            // Whether the decoder gets further depends on the logs, which must raise no event.
            Err(Trouble::Corrupt) if body.window.is_open() => Some(Fault::Corrupt),
            Err(Trouble::Excessive) if is_opening && body.window.size().bytes == 0 => {
                Some(Fault::Greedy)
            }
            _ => None,
        }
    }

    pub fn lose(&mut self, length: u64, call: &Call) {
        self.count(length, call);
        self.body.lose(length);
        if let Some(extras) = &mut self.extras {
            extras.decoder.lose();
            extras.range.iter_mut().for_each(|cursor| cursor.skip(length));
            extras.files.lose(length);
        }
    }

    pub fn finish(&mut self, mut whole: bool, call: &mut Call) -> Option<Fault> {
        let fault = if self.extras.is_none() { None } else { self.append(&[], true, call) };
        if let Some(Extras { decoder, parts, range, files, .. }) = self.extras.as_deref_mut() {
            if !std::mem::take(decoder).is_complete() {
                self.body.transit.iter_mut().for_each(|transit| transit.spoil());
                whole &= !self.body.window.is_open();
            }
            if let Some(parts) = parts {
                let (all, counters) = (call.context.config, &mut *call.context.counters);
                parts.finish(whole, &mut Sink { files, all, config: &all.request_body, counters });
            }
            *range = None;
        }
        self.body.finish(whole);
        fault
    }

    pub fn heap_size(&self) -> usize {
        let extras =
            self.extras.as_deref().map_or(0, |Extras { decoder, parts, range, files, .. }| {
                size_of::<Extras>()
                    + decoder.heap_size()
                    + parts.as_ref().map_or(0, |parts| size_of::<Mime>() + parts.heap_size())
                    + range.as_ref().map_or(0, Cursor::heap_size)
                    + files.heap_size()
            });
        self.head.heap_size() + self.body.heap_size() + extras
    }
}
