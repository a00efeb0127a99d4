//! One request or response, and the way of its body through decompression into windows and files.

use serde::{Deserialize, Serialize};
use weir_files::{Bounds, Decoder, Transit, Trouble};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::Exchange;
use super::head::Head;
use crate::context::UnknownCoding;
use crate::file::{Body, Cursor, Files};
use crate::ledger::Entry;
use crate::mime::{Mime, Sink};
use crate::parser::Call;
use crate::{BodyConfig, Config, Event, Limit, Stage};

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    pub head: Head,
    pub body: Body,
    /// `None` for a plain body, as most are.
    pub extras: Option<Box<Extras>>,
    /// Before decompression.
    pub sent_length: u64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Extras {
    pub decoder: Decoder,
    pub unknown_coding: Option<UnknownCoding>,
    /// For a multipart request, whose files are its parts. Any other body is itself a file.
    pub parts: Option<Box<Mime>>,
    /// For a response that holds a range of a file.
    pub range: Option<Cursor>,
    /// The parts, or the file that the range has completed.
    pub files: Files,
}

pub(super) fn body_config(config: &Config, direction: Direction) -> &BodyConfig {
    match direction {
        ToServer => &config.request_body,
        ToClient => &config.response_body,
    }
}

/// Adds bytes to the body of the current message.
pub(super) fn deliver(entry: &mut Entry<Exchange>, bytes: &[u8], call: &mut Call) {
    let result = entry.content.message_mut(call.direction).append(bytes, false, call);
    report(result, entry, call);
}

/// Ends the current message, and with it this direction of the exchange.
pub(super) fn finish(entry: &mut Entry<Exchange>, whole: bool, call: &mut Call) {
    let message = entry.content.message_mut(call.direction);
    let result = if message.extras.is_none() { Ok(()) } else { message.append(&[], true, call) };
    message.finish(whole, call);
    report(result, entry, call);
    entry.advance(call.direction, Stage::Done);
}

fn report(result: Result<(), Trouble>, entry: &mut Entry<Exchange>, call: &mut Call) {
    match result {
        Ok(()) => {}
        Err(Trouble::Corrupt) => entry.raise(Event::HttpDecompressionFailed),
        Err(Trouble::Excessive) => call.count(Limit::Decompression),
        Err(Trouble::NotMoved) => call.context.counters.decoders_not_moved += 1,
    }
}

impl Message {
    /// Of requests, only POST and PUT upload their bodies.
    pub fn is_file(&self, direction: Direction) -> bool {
        direction == ToClient
            || matches!(self.head.word(0), Some(b"POST" | b"PUT"))
                && self.extras.as_ref().is_none_or(|extras| extras.parts.is_none())
    }

    #[inline]
    fn count(&mut self, length: u64, call: &Call) {
        let config = &call.context.config.whole_files;
        if self.sent_length == 0 && length > 0 && config.follows() && self.is_file(call.direction) {
            self.body.transit = Transit::new(config);
        }
        self.sent_length = self.sent_length.saturating_add(length);
    }

    fn append(&mut self, bytes: &[u8], last: bool, call: &mut Call) -> Result<(), Trouble> {
        self.count(bytes.len() as u64, call);
        let (all, body) = (call.context.config, &mut self.body);
        let config = body_config(all, call.direction);
        let Some(Extras { decoder, unknown_coding, parts, range, files }) =
            self.extras.as_deref_mut()
        else {
            body.append(bytes, config, call.context.counters);
            return Ok(());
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
            body.is_wanted() || follows_parts
        });
        match result {
            // Whether the decoder gets this far depends on the logs, which must raise no event.
            Err(Trouble::Corrupt) if !body.window.is_open() => Ok(()),
            result => result,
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

    fn finish(&mut self, mut whole: bool, call: &mut Call) {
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
