//! What is odd about a mail message. None of it changes how the message is read.

use serde::{Deserialize, Serialize};

use super::{Decoder, MAX_FIELD, MAX_NESTING, PartHead, State, parameter};
use crate::Event;
use crate::cut::{hex_pair, split_once, starts_nocase};

// By RFC 5322 and 2045, without the end of the line.
const LONGEST_LINE: usize = 998;
const LONGEST_ENCODED_LINE: usize = 76;

// Suricata's.
const LONGEST_NAME: usize = 75;
const LONGEST_VALUE: usize = 2000;
const LONGEST_BOUNDARY: usize = 254;
const LONGEST_FILE_NAME: usize = 255;
const MOST_FIELDS: u32 = 100;
const MOST_ATTACHMENTS: u32 = 100;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Faults {
    events: Vec<Event>,
    /// So far, and without carriage returns at the ends of its pieces.
    line_length: usize,
    /// Of the current part.
    fields: u32,
    attachments: u32,
}

impl State {
    fn decoder(&self) -> Decoder {
        match self {
            Self::Text(decoder) | Self::File { decoder, .. } => *decoder,
            Self::Head(_) | Self::Skipping => Decoder::Plain,
        }
    }
}

impl Faults {
    pub fn take(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn raise_if(&mut self, holds: bool, event: Event) {
        if holds && !self.events.contains(&event) {
            self.events.push(event);
        }
    }

    /// Takes a line, or the next piece of one.
    pub fn note_line(&mut self, piece: &[u8], state: &State) {
        self.line_length = self.line_length.saturating_add(crate::cut::chomp(piece).len());
        if !piece.ends_with(b"\n") {
            return;
        }
        let length = std::mem::take(&mut self.line_length);
        match state {
            State::Head(_) => {}
            _ if state.decoder() == Decoder::Plain => {
                self.raise_if(length > LONGEST_LINE, Event::SmtpMimeLongLine);
            }
            _ => self.raise_if(length > LONGEST_ENCODED_LINE, Event::SmtpMimeLongEncLine),
        }
    }

    /// `field` is unfolded.
    pub fn note_field(&mut self, field: &[u8]) {
        let Some((name, value)) = split_once(field, b':') else { return };
        self.fields = self.fields.saturating_add(1);
        self.raise_if(self.fields > MOST_FIELDS, Event::SmtpMimeMaxHeaders);
        self.raise_if(name.len() > LONGEST_NAME, Event::SmtpMimeLongHeaderName);
        self.raise_if(value.len() > LONGEST_VALUE, Event::SmtpMimeLongHeaderValue);
        if starts_nocase(name, b"content-") && value.len() > LONGEST_BOUNDARY {
            let is_long = parameter(value, b"boundary").is_some_and(|b| b.len() > LONGEST_BOUNDARY);
            self.raise_if(is_long, Event::SmtpMimeLongBoundary);
            self.raise_if(field.len() >= MAX_FIELD, Event::SmtpMimeTruncatedHeaderValue);
        }
    }

    /// A part begins within `depth` others.
    pub fn note_part(&mut self, head: &PartHead, depth: usize) {
        self.fields = 0;
        self.raise_if(
            head.boundary.is_some() && depth >= MAX_NESTING,
            Event::SmtpMimeMaxBoundaries,
        );
        if let Some(name) = &head.file_name {
            self.attachments = self.attachments.saturating_add(1);
            self.raise_if(self.attachments > MOST_ATTACHMENTS, Event::SmtpMimeMaxAttachments);
            self.raise_if(name.len() > LONGEST_FILE_NAME, Event::SmtpMimeLongFilename);
        }
    }

    /// Judges what follows each `=` in text that is still encoded.
    pub fn note_content(&mut self, text: &[u8], state: &State) {
        let rests = memchr::memchr_iter(b'=', text).map(|at| &text[at + 1..]);
        let mut rests = rests.filter(|rest| !rest.trim_ascii_start().is_empty());
        match state.decoder() {
            Decoder::Plain => {}
            Decoder::QuotedPrintable => {
                self.raise_if(rests.any(|rest| hex_pair(rest).is_none()), Event::SmtpMimeInvalidQp);
            }
            Decoder::Base64 { .. } => {
                let goes_on = rests.any(|rest| !rest.starts_with(b"="));
                self.raise_if(goes_on, Event::SmtpMimeInvalidBase64);
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        self.events.capacity() * size_of::<Event>()
    }
}
