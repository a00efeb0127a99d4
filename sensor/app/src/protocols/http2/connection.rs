//! Brings each frame to its stream, and opens and closes the streams.
//!
//! Both directions of a stream stay open for rules until both messages have ended, since a client
//! that has sent its request may still reset the stream or widen its window.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToServer};

use super::frame::{self, FrameHeader};
use super::hpack::Table;
use super::messages::{self, Block};
use super::stream::{Half, Note, Stream};
use super::{MAX_KEPT, Place, wants_frames};
use crate::cut::{Reader, take};
use crate::ledger::{Entry, Ledger};
use crate::parser::Call;
use crate::{Context, Event, Limit, Stage};

/// More open streams raise an event, and are still followed.
const MANY_STREAMS: usize = 256;
const MANY_FRAMES: u32 = 65_536;
/// Of frames other than DATA.
const LONG_FRAME: u32 = 65_536;
/// So many streams that one side has reset wait for what the other had already sent.
const MAX_RESET: usize = 16;
/// Of one direction of a stream, between two visits.
const MAX_UNSEEN_FRAMES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct OpenStream {
    id: u32,
    transaction: u64,
    is_reset: bool,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Connection {
    pub ledger: Ledger<Stream>,
    /// The oldest first.
    open: Vec<OpenStream>,
    /// The highest id under which the client has sent a request.
    pub last_request: u32,
    /// The directions of which nothing more is read.
    is_closed: [bool; 2],
    pub tables: [Table; 2],
    /// Header blocks that wait for CONTINUATION.
    pub blocks: [Option<Block>; 2],
}

impl Connection {
    /// A transaction that belongs to no open stream.
    pub fn open_alone(&mut self, id: u32, context: &mut Context) -> Place {
        Place {
            id: self.ledger.open(Stream { id, ..Stream::default() }, context).id,
            is_alone: true,
        }
    }

    pub fn open_stream(&mut self, id: u32, context: &mut Context) -> Place {
        let halves = self.is_closed.map(|is_over| Half { is_over, ..Half::default() });
        let transaction = self.ledger.open(Stream { id, halves }, context).id;
        self.open.push(OpenStream { id, transaction, is_reset: false });
        Place { id: transaction, is_alone: false }
    }

    /// Opens a stream, after making room for it.
    pub fn admit(&mut self, id: u32, call: &mut Call) -> Place {
        if self.open.iter().filter(|open| open.is_reset).count() >= MAX_RESET
            && let Some(oldest) = self.open.iter().find(|open| open.is_reset)
        {
            self.finish(oldest.transaction, call);
        }
        if self.open.len() >= call.context.config.max_transactions
            && let Some(oldest) = self.open.first()
        {
            call.count(Limit::Transactions);
            self.finish(oldest.transaction, call);
        }
        let place = self.open_stream(id, call.context);
        if self.open.len() == MANY_STREAMS + 1 && call.direction == ToServer {
            self.raise(place, Event::Http2TooManyStreams);
        }
        place
    }

    fn place_of(&mut self, header: FrameHeader, call: &mut Call) -> Place {
        let (id, direction) = (header.stream(), call.direction);
        let has_content = matches!(header.kind(), frame::HEADERS | frame::DATA);
        let is_request = header.kind() == frame::HEADERS && direction == ToServer;
        let mut is_reused = is_request && id <= self.last_request;
        if is_request {
            self.last_request = self.last_request.max(id);
        }
        if let Some(open) = self.open.iter().rfind(|open| open.id == id).copied() {
            let half = self.ledger.get(open.transaction).map(|entry| entry.content.half(direction));
            if half.is_some_and(|half| !(half.is_over && has_content)) {
                return Place { id: open.transaction, is_alone: false };
            }
            is_reused = half.is_some();
            self.finish(open.transaction, call);
        }
        let is_idle = header.kind() == frame::PRIORITY && id > self.last_request;
        if id == 0 || !(has_content || is_idle) {
            return self.open_alone(id, call.context);
        }
        let place = self.admit(id, call);
        if is_reused {
            self.raise(place, Event::Http2StreamIdReuse);
        }
        place
    }

    pub fn begin_frame(&mut self, header: FrameHeader, call: &mut Call) -> Place {
        self.end_block(call);
        let place = self.place_of(header, call);
        self.take_note_of(header, place, call);
        place
    }

    pub fn take_note_of(&mut self, header: FrameHeader, place: Place, call: &mut Call) {
        let Some(entry) = self.ledger.get(place.id) else { return };
        let (half, is_data) =
            (entry.content.half_mut(call.direction), header.kind() == frame::DATA);
        half.frame_count = half.frame_count.saturating_add(1);
        let faults = [
            (half.frame_count > MANY_FRAMES, Event::Http2TooManyFrames),
            (!header.has_valid_stream(), Event::Http2InvalidFrameHeader),
            (!header.has_valid_length(), Event::Http2InvalidFrameLength),
            (!is_data && header.length() > LONG_FRAME, Event::Http2LongFrameData),
            (is_data && header.stream() == 0, Event::Http2DataStreamZero),
        ];
        if !half.notes.contains(&Note::Type(header.kind())) {
            note(entry, Note::Type(header.kind()), call);
        }
        entry.raise_if(faults);
    }

    /// Takes a frame of any type but DATA. `payload` may be only its start.
    pub fn receive(&mut self, header: FrameHeader, payload: &[u8], call: &mut Call) {
        if payload.len() < header.length() as usize && header.length() > LONG_FRAME {
            call.count(Limit::HeadSize);
        }
        let place = match header.kind() {
            frame::SETTINGS if header.has(frame::ACK) && header.length() == 0 => return,
            frame::HEADERS | frame::PUSH_PROMISE | frame::CONTINUATION => {
                self.receive_fields(header, payload, call)
            }
            _ => {
                let place = self.begin_frame(header, call);
                if let Some(entry) = self.ledger.get(place.id) {
                    notes(header.kind(), payload).for_each(|new| note(entry, new, call));
                }
                place
            }
        };
        self.end_frame(header, place, &[&header.0, payload], call);
    }

    /// `parts` are the frame as it was sent.
    pub fn end_frame(
        &mut self,
        header: FrameHeader,
        place: Place,
        parts: &[&[u8]],
        call: &mut Call,
    ) {
        if wants_frames(call)
            && let Some(entry) = self.ledger.get(place.id)
        {
            keep_frame(entry, &parts.concat(), call);
        }
        match header.kind() {
            _ if place.is_alone => self.finish(place.id, call),
            frame::DATA if header.has(frame::END_STREAM) => self.end_message(place.id, true, call),
            frame::RST_STREAM => {
                let reset = self.open.iter_mut().filter(|open| open.transaction == place.id);
                reset.for_each(|open| open.is_reset = true);
                self.end_message(place.id, false, call);
            }
            _ => {}
        }
    }

    pub fn deliver(&mut self, place: Place, bytes: &[u8], call: &mut Call) {
        if let Some(entry) = self.ledger.get(place.id).filter(|_| !bytes.is_empty()) {
            messages::deliver(entry, bytes, call);
        }
    }

    pub fn lose(&mut self, place: Place, length: u64, call: &mut Call) {
        if let Some(entry) = self.ledger.get(place.id).filter(|_| length > 0) {
            entry.content.half_mut(call.direction).message.lose(length, call);
        }
    }

    pub fn end_message(&mut self, transaction: u64, whole: bool, call: &mut Call) {
        let Some(entry) = self.ledger.get(transaction) else { return };
        messages::end(entry, whole, call);
        call.message_ended();
        if entry.content.halves.iter().all(|half| half.is_over) {
            self.finish(transaction, call);
        }
    }

    /// Ends both directions.
    fn finish(&mut self, transaction: u64, call: &mut Call) {
        self.open.retain(|open| open.transaction != transaction);
        let Some(entry) = self.ledger.get(transaction) else { return };
        let own = call.direction;
        for direction in [own, own.reversed()] {
            call.direction = direction;
            messages::end(entry, false, call);
            end_direction(entry, direction);
        }
        call.direction = own;
    }

    /// Nothing more will be read in the call's direction.
    pub fn close(&mut self, call: &mut Call) {
        self.end_block(call);
        self.is_closed[call.direction.index()] = true;
        for open in self.open.clone() {
            self.end_message(open.transaction, false, call);
        }
    }

    pub fn raise(&mut self, place: Place, event: Event) {
        self.ledger.get(place.id).into_iter().for_each(|entry| entry.raise(event));
    }

    /// Raises an event that concerns no frame.
    pub fn report(&mut self, event: Event, call: &mut Call) {
        let entry = self.ledger.message(call.direction, Stream::default(), call.context);
        entry.raise(event);
    }

    pub fn heap_size(&self) -> usize {
        self.open.capacity() * size_of::<OpenStream>()
            + self.tables.iter().map(Table::heap_size).sum::<usize>()
            + self.blocks.iter().flatten().map(Block::heap_size).sum::<usize>()
    }
}

/// As in Suricata, rules see a frame of the connection itself from both sides.
pub(super) fn end_direction(entry: &mut Entry<Stream>, direction: Direction) {
    match entry.content.id {
        0 => entry.advance(direction, Stage::Done),
        _ => entry.end(direction),
    }
}

pub(super) fn note(entry: &mut Entry<Stream>, note: Note, call: &mut Call) {
    if !entry.content.half_mut(call.direction).note(note) {
        call.count(Limit::MessageSize);
    }
    entry.advance(call.direction, Stage::Start);
    entry.revisit(call.direction);
}

pub(super) fn notes(kind: u8, payload: &[u8]) -> impl Iterator<Item = Note> {
    let number_at = |offset| Reader::at(payload, offset).be32();
    let single = match kind {
        frame::PRIORITY => payload.get(4).map(|&weight| Note::Priority(weight)),
        frame::RST_STREAM => number_at(0).map(Note::Reset),
        frame::GOAWAY => number_at(4).map(Note::GoAway),
        frame::WINDOW_UPDATE => number_at(0).map(|size| Note::Window(size & frame::LOW_31)),
        _ => None,
    };
    let settings = if kind == frame::SETTINGS { payload.as_chunks().0 } else { &[] };
    let setting = |&[high, low, value @ ..]: &[u8; 6]| {
        Note::Setting(u16::from_be_bytes([high, low]), u32::from_be_bytes(value))
    };
    single.into_iter().chain(settings.iter().map(setting))
}

fn keep_frame(entry: &mut Entry<Stream>, mut bytes: &[u8], call: &mut Call) {
    let frames = &mut entry.content.half_mut(call.direction).frames;
    if frames.len() > MAX_UNSEEN_FRAMES {
        return call.count(Limit::MessageSize);
    }
    let bytes = take(&mut bytes, MAX_KEPT as u64);
    frames.extend((bytes.len() as u32).to_be_bytes());
    frames.extend_from_slice(bytes);
    entry.revisit(call.direction);
}
