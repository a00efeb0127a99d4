//! Requests and responses: their header blocks, their bodies, and the DNS messages in them.

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{self, ToClient, ToServer};

use super::Place;
use super::connection::{Connection, note};
use super::frame::{self, FrameHeader};
use super::header::{Fields, Item};
use super::hpack::Decoded;
use super::stream::{Note, Stream};
use crate::cut::{Reader, take};
use crate::ledger::Entry;
use crate::parser::{Call, Verdict};
use crate::protocols::http::message::{Fault, Header};
use crate::protocols::{dns, doh2};
use crate::{Event, Limit, Protocol, Stage};

/// A header block, as far as it has come.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Block {
    /// Of the frame that began it.
    header: FrameHeader,
    place: Place,
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Block {
    pub fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }
}

/// The parts of a HEADERS or PUSH_PROMISE frame.
#[derive(Default)]
struct Opening<'a> {
    promised: Option<u32>,
    weight: Option<u8>,
    fragment: &'a [u8],
    padding: &'a [u8],
}

impl<'a> Opening<'a> {
    fn parse(header: FrameHeader, payload: &'a [u8]) -> Option<Self> {
        let (mut reader, mut opening) = (Reader(payload), Self::default());
        let is_padded = header.kind() != frame::CONTINUATION && header.has(frame::PADDED);
        let padding = if is_padded { reader.u8()? } else { 0 };
        if header.kind() == frame::PUSH_PROMISE {
            opening.promised = Some(reader.be32()? & frame::LOW_31);
        } else if header.kind() == frame::HEADERS && header.has(frame::HAS_PRIORITY) {
            opening.weight = Some(reader.array::<5>()?[4]);
        }
        (opening.fragment, opening.padding) =
            reader.0.split_at(reader.0.len().checked_sub(padding.into())?);
        Some(opening)
    }
}

impl Connection {
    /// Takes HEADERS, PUSH_PROMISE or CONTINUATION.
    pub fn receive_fields(
        &mut self,
        header: FrameHeader,
        payload: &[u8],
        call: &mut Call,
    ) -> Place {
        let (side, parsed) = (call.direction.index(), Opening::parse(header, payload));
        let is_malformed = parsed.is_none();
        let Opening { promised, weight, mut fragment, padding } = parsed.unwrap_or_default();
        let continues = |block: &mut Block| {
            header.kind() == frame::CONTINUATION && block.header.stream() == header.stream()
        };
        let earlier = self.blocks[side].take_if(continues);
        let is_stray = header.kind() == frame::CONTINUATION && earlier.is_none();
        let place = match (&earlier, promised) {
            (Some(block), _) => {
                self.take_note_of(header, block.place, call);
                block.place
            }
            (None, Some(id)) if id != 0 && call.direction == ToClient => {
                self.push(header, id, call)
            }
            (None, _) => self.begin_frame(header, call),
        };
        let mut block =
            earlier.unwrap_or(Block { header, place, bytes: Vec::new(), is_cut: false });
        let most = call.context.config.max_head_size.as_u64();
        let room = if block.is_cut { 0 } else { most.saturating_sub(block.bytes.len() as u64) };
        block.bytes.extend_from_slice(take(&mut fragment, room));
        let is_excessive = !fragment.is_empty() || u64::from(header.length()) > most;
        block.is_cut |= is_excessive || is_malformed;
        if let Some(entry) = self.ledger.get(place.id) {
            weight.into_iter().for_each(|weight| note(entry, Note::Priority(weight), call));
            let faults = [
                (is_malformed, Event::Http2InvalidFrameData),
                (is_stray, Event::Http2ContinuationWithoutHeaders),
                (is_excessive, Event::Http2ReassemblyLimitReached),
                (padding.iter().any(|&byte| byte != 0), Event::Http2ExtraHeaderData),
            ];
            entry.raise_if(faults);
        }
        self.blocks[side] = Some(block);
        if header.has(frame::END_HEADERS) || place.is_alone {
            self.end_block(call);
        }
        place
    }

    /// Opens a stream that the server has promised, and on which the client sends nothing.
    fn push(&mut self, header: FrameHeader, id: u32, call: &mut Call) -> Place {
        self.end_block(call);
        let place = self.admit(id, call);
        if let Some(entry) = self.ledger.get(place.id) {
            entry.content.half_mut(ToServer).is_over = true;
        }
        self.take_note_of(header, place, call);
        place
    }

    /// Decodes the block that waits in the call's direction, if one does.
    pub fn end_block(&mut self, call: &mut Call) {
        let (direction, most) = (call.direction, call.context.config.max_head_size.as_u64());
        let Some(block) = self.blocks[direction.index()].take() else { return };
        let (table, mut entry) =
            (&mut self.tables[direction.index()], self.ledger.get(block.place.id));
        let mut is_cut = block.is_cut;
        // The table must follow even a block whose stream has had to make room.
        table.decode(&block.bytes, &mut |decoded| {
            let Some(entry) = &mut entry else { return };
            let fields = &mut entry.content.half_mut(direction).message.head;
            let result = match decoded {
                Decoded::Field(name, value) => fields.push(name, value, most),
                Decoded::SizeUpdate(size) => fields.add(Item::SizeUpdate(size)),
                Decoded::Fault(Event::Http2InvalidFrameData) if block.is_cut => Ok(()),
                Decoded::Fault(
                    event @ (Event::Http2HeaderTableOverflow | Event::Http2CompressionBomb),
                ) => Err(event),
                Decoded::Fault(event) => return entry.raise(event),
            };
            is_cut |= result.is_err();
            result.unwrap_or_else(|event| entry.raise(event));
        });
        if block.is_cut {
            table.forget();
        }
        if is_cut {
            call.count(Limit::HeadSize);
        }
        let Some(entry) = entry.filter(|_| block.header.kind() != frame::PUSH_PROMISE) else {
            return;
        };
        end_header(entry, call);
        if block.header.kind() == frame::HEADERS && block.header.has(frame::END_STREAM) {
            self.end_message(block.place.id, true, call);
        }
    }
}

fn end_header(entry: &mut Entry<Stream>, call: &mut Call) {
    let direction = call.direction;
    let half = entry.content.half_mut(direction);
    if half.has_header {
        return entry.revise(direction);
    }
    if direction == ToClient && matches!(half.message.head.status(), Some([b'1', _, _])) {
        return;
    }
    half.has_header = true;
    if !half.message.expect_codings() {
        call.count(Limit::Decompression);
    }
    match direction {
        ToServer => check_request(entry),
        ToClient => prepare_range(entry),
    }
    if call.context.config.ports(Protocol::Doh2.descriptor(), false).is_some() {
        look_for_dns(entry, call);
    }
    if !entry.content.half(direction).awaits_dns {
        entry.advance(direction, Stage::Head);
    }
}

fn check_request(entry: &mut Entry<Stream>) {
    let fields = entry.content.fields(ToServer);
    let Some(authority) = fields.value(b":authority") else { return };
    let differs = fields.value(b"host").is_some_and(|host| !host.eq_ignore_ascii_case(authority));
    let faults = [
        (authority.contains(&b'@'), Event::Http2UserinfoInUri),
        (differs, Event::Http2AuthorityHostMismatch),
    ];
    entry.raise_if(faults);
}

fn prepare_range(entry: &mut Entry<Stream>) {
    let stream = &mut entry.content;
    if stream.half(ToClient).message.has_invalid_range() {
        return entry.raise(Event::Http2InvalidRange);
    }
    if stream.fields(ToClient).status() == Some(b"206") {
        let path = stream.path().to_vec();
        let [request, response] = &mut stream.halves;
        let request: &Fields = &request.message.head;
        if let Some(target) = request.value(b":path") {
            response.message.expect_range(request.authority(), target, &path);
        }
    }
}

fn look_for_dns(entry: &mut Entry<Stream>, call: &mut Call) {
    let half = entry.content.half_mut(call.direction);
    let fields = &half.message.head;
    half.awaits_dns = fields.value(b"content-type").is_some_and(doh2::is_media_type);
    if half.awaits_dns {
        call.verdict = Some(Verdict::Rename(Protocol::Doh2));
    } else if call.direction == ToServer
        && let Some(query) = doh2::query_in(fields.value(b":path"), fields.value(b"accept"))
    {
        call.verdict = Some(Verdict::Rename(Protocol::Doh2));
        carry(entry, dns::parse(&query, true, call), call.direction);
    }
}

fn carry(
    entry: &mut Entry<Stream>,
    parsed: Option<(dns::Datagram, Vec<Event>)>,
    direction: Direction,
) {
    let Some((message, events)) = parsed else { return };
    entry.content.half_mut(direction).dns = Some(Box::new(message));
    events.into_iter().for_each(|event| entry.raise(event));
}

pub(super) fn deliver(entry: &mut Entry<Stream>, bytes: &[u8], call: &mut Call) {
    let half = entry.content.half_mut(call.direction);
    if half.is_over {
        return;
    }
    let fault = half.message.append(bytes, false, call);
    if half.awaits_dns && half.message.body.window.size().bytes > doh2::MAX_MESSAGE {
        half.awaits_dns = false;
        let events = [Event::Http2DnsRequestTooLong, Event::Http2DnsResponseTooLong];
        entry.raise(events[call.direction.index()]);
        entry.advance(call.direction, Stage::Head);
    }
    report(fault, entry);
}

/// Ends the message in the call's direction, unless it is over.
pub(super) fn end(entry: &mut Entry<Stream>, whole: bool, call: &mut Call) {
    let half = entry.content.half_mut(call.direction);
    if std::mem::replace(&mut half.is_over, true) {
        return;
    }
    let fault = half.message.finish(whole, call);
    if std::mem::take(&mut half.awaits_dns) {
        let parsed = half.message.body.window.bytes().and_then(|body| dns::parse(body, true, call));
        carry(entry, parsed, call.direction);
    }
    report(fault, entry);
    if entry.stage(call.direction).is_some() {
        entry.advance(call.direction, Stage::Body);
    }
}

fn report(fault: Option<Fault>, entry: &mut Entry<Stream>) {
    match fault {
        None => {}
        Some(Fault::Bomb) => entry.raise(Event::Http2CompressionBomb),
        Some(Fault::Corrupt | Fault::Greedy) => entry.raise(Event::Http2FailedDecompression),
    }
}
