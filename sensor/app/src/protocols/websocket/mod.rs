//! WebSocket (RFC 6455), which follows an upgrade of HTTP. Each frame is a transaction.

mod frame;
mod message;

use serde::{Deserialize, Serialize};

use self::frame::Frame;
use self::message::{MAX_PAYLOAD, Message};
use crate::cut::take;
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::{Event, Limit, Protocol};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 24,
    name: "websocket",
    tcp_ports: Some(&[]),
    parser: ParserType::of::<WebSocket>(1),
    fields: &frame::FIELDS,
    events: EVENTS,
    logger: Some(&Logger::new("websocket", frame::log).sender_first().receiver_first(|_| true)),
    ..Descriptor::DEFAULT
};

events! {
    WebSocketSkipEndOfPayload "websocket.skip_end_of_payload",
    WebSocketReassemblyLimit "websocket.reassembly_limit_reached",
    WebSocketDecompressionBomb "websocket.decompression_bomb",
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct WebSocket {
    ledger: Ledger<Frame>,
    sides: [Side; 2],
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Side {
    /// The one that is being read, until it is shown.
    frame: Frame,
    /// Once its header is complete.
    reading: Option<Reading>,
    message: Message,
    /// A gap has hidden a header.
    is_lost: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Reading {
    header: frame::Header,
    /// How much of the payload has gone by.
    offset: u64,
    is_shown: bool,
}

impl Parser for WebSocket {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let side = &mut self.sides[call.direction.index()];
        while !input.is_empty() && !side.is_lost {
            match side.reading {
                None => side.read_header(&mut input),
                Some(reading) => side.read_payload(reading, &mut input, call),
            }
            side.proceed(&mut self.ledger, call);
        }
    }

    fn gap(&mut self, length: u64, call: &mut Call) {
        let side = &mut self.sides[call.direction.index()];
        side.message.lose();
        match &mut side.reading {
            Some(reading) if length <= reading.header.length.saturating_sub(reading.offset) => {
                reading.offset += length;
                side.proceed(&mut self.ledger, call);
            }
            _ if side.is_lost => {}
            _ => {
                call.count(Limit::ParserGaveUp);
                self.close(call);
            }
        }
    }

    fn close(&mut self, call: &mut Call) {
        let side = &mut self.sides[call.direction.index()];
        side.show(&mut self.ledger, call);
        *side = Side { is_lost: true, ..Side::default() };
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.sides.iter().map(|side| side.frame.size() + side.message.heap_size()).sum()
    }
}

impl Side {
    fn read_header(&mut self, input: &mut &[u8]) {
        let Some(header) = self.frame.read_header(input) else { return };
        if !header.is_control() {
            self.message.begin_frame(header);
        }
        self.reading = Some(Reading { header, offset: 0, is_shown: false });
    }

    fn read_payload(&mut self, reading: Reading, input: &mut &[u8], call: &Call) {
        let Reading { header, offset, is_shown } = reading;
        let end = if is_shown { header.length } else { header.length.min(MAX_PAYLOAD as u64) };
        let piece = take(input, end.saturating_sub(offset));
        self.reading = Some(Reading { offset: offset + piece.len() as u64, ..reading });
        if !is_shown && call.context.config.wanted_frames.contains(&Protocol::WebSocket) {
            self.frame.sent.extend_from_slice(piece);
        }
        if header.is_control() {
            if !is_shown {
                header.unmask(piece, offset, |bytes| self.frame.payload.extend_from_slice(bytes));
            }
        } else if self.message.is_wanted() {
            header.unmask(piece, offset, |bytes| self.message.append(bytes));
        }
    }

    /// Shows the frame once it is complete, or as much of it has come as is inspected.
    fn proceed(&mut self, ledger: &mut Ledger<Frame>, call: &mut Call) {
        let Some(Reading { header, offset, .. }) = self.reading else { return };
        let is_complete = offset >= header.length;
        if is_complete && header.ends_message() {
            self.message.flush();
        }
        if is_complete || offset >= MAX_PAYLOAD as u64 {
            self.show(ledger, call);
        }
        if is_complete {
            self.reading = None;
            call.message_ended();
        }
    }

    fn show(&mut self, ledger: &mut Ledger<Frame>, call: &mut Call) {
        let Some(reading) = self.reading.as_mut().filter(|reading| !reading.is_shown) else {
            return;
        };
        reading.is_shown = true;
        let (header, mut frame) = (reading.header, std::mem::take(&mut self.frame));
        let (mut is_cut, mut is_bomb) = (false, false);
        if !header.is_control() {
            (is_cut, is_bomb) = self.message.take_faults();
            frame.payload = self.message.payload(header);
        }
        let is_long = header.length > MAX_PAYLOAD as u64;
        if is_cut || is_long {
            call.count(Limit::MessageSize);
        }
        if is_bomb {
            call.count(Limit::Decompression);
        }
        let entry = ledger.message(call.direction, frame, call.context);
        let faults = [
            (is_long, Event::WebSocketSkipEndOfPayload),
            (is_cut && header.is_continuation(), Event::WebSocketReassemblyLimit),
            (is_bomb, Event::WebSocketDecompressionBomb),
        ];
        entry.raise_if(faults);
    }
}
