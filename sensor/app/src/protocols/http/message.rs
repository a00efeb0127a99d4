//! One request or response, and the way of its body through decompression into windows.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::Exchange;
use super::head::Head;
use super::inflate::{Inflater, Trouble};
use crate::ledger::Entry;
use crate::mime::{Mime, Sink};
use crate::parser::Call;
use crate::window::{Files, Window};
use crate::{BodyConfig, Config, Event, Limit, Stage};

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    pub head: Head,
    pub body: Window,
    /// One per content coding, the outermost first.
    pub inflaters: Vec<Inflater>,
    /// For a multipart request, whose files are its parts. Any other body is itself the one file.
    pub parts: Option<Box<Mime>>,
    pub files: Files,
    /// Before decompression.
    pub sent_length: u64,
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
    let result =
        if message.inflaters.is_empty() { Ok(()) } else { message.append(&[], true, call) };
    message.finish(whole, call);
    report(result, entry, call);
    entry.advance(call.direction, Stage::Done);
}

fn report(result: Result<(), Trouble>, entry: &mut Entry<Exchange>, call: &mut Call) {
    match result {
        Ok(()) => {}
        Err(Trouble::Corrupt) => entry.raise(Event::HttpDecompressionFailed),
        Err(Trouble::TooLong) => call.count(Limit::Decompression),
    }
}

fn inflate(
    layers: &mut [Inflater],
    bytes: &[u8],
    last: bool,
    limit: u64,
    sink: &mut dyn FnMut(&[u8]),
) -> Result<(), Trouble> {
    let Some((outer, inner)) = layers.split_first_mut() else {
        sink(bytes);
        return Ok(());
    };
    let mut inner_result = Ok(());
    let result = outer.feed(bytes, last, limit, &mut |bytes| {
        inner_result = inner_result.and(inflate(inner, bytes, false, limit, sink))
    });
    result.and(inner_result).and(inflate(inner, &[], last, limit, sink))
}

impl Message {
    fn append(&mut self, bytes: &[u8], last: bool, call: &mut Call) -> Result<(), Trouble> {
        self.sent_length = self.sent_length.saturating_add(bytes.len() as u64);
        let config = body_config(call.context.config, call.direction);
        let counters = &mut *call.context.counters;
        inflate(&mut self.inflaters, bytes, last, config.limit.as_u64(), &mut |bytes| {
            if let Some(parts) = self.parts.as_mut().filter(|_| self.body.is_open()) {
                let kept = &bytes[..bytes.len().min(self.body.room(config))];
                parts.feed(kept, &mut Sink { files: &mut self.files, config, counters });
                if kept.len() < bytes.len() {
                    self.files.finish(false);
                }
            }
            self.body.append(bytes, config, counters);
        })
    }

    pub fn lose(&mut self, length: u64) {
        self.sent_length = self.sent_length.saturating_add(length);
        self.body.skip(length);
        self.inflaters.iter_mut().for_each(Inflater::lose);
    }

    fn finish(&mut self, whole: bool, call: &mut Call) {
        if let Some(parts) = &mut self.parts {
            let config = body_config(call.context.config, call.direction);
            parts.finish(
                whole,
                &mut Sink { files: &mut self.files, config, counters: call.context.counters },
            );
        }
        self.body.finish(whole);
        self.inflaters = Vec::new();
    }

    /// The window of file `index`.
    pub fn file(&self, index: usize) -> Option<&Window> {
        match self.parts {
            Some(_) => self.files.get(index).map(|file| &file.window),
            None => (index == 0).then_some(&self.body),
        }
    }

    pub fn heap_size(&self) -> usize {
        let inflaters: usize = self.inflaters.iter().map(Inflater::heap_size).sum();
        let parts = self.parts.as_ref().map_or(0, |parts| size_of::<Mime>() + parts.heap_size());
        self.head.heap_size() + self.body.heap_size() + self.files.heap_size() + inflaters + parts
    }
}
