//! DNP3 (IEEE 1815): link frames and transport segments. Each application fragment is a transaction.

mod fragment;
mod layouts;
mod objects;

use crc::{CRC_16_DNP, Crc};
use serde::{Deserialize, Serialize};

use self::fragment::Fragment;
use crate::delimit::{Delimiter, Extent};
use crate::descriptor::Descriptor;
use crate::event::events;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Event, Limit};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 33,
    name: "dnp3",
    tcp_ports: Some(&[20_000]),
    udp_ports: Some(&[20_000]),
    probe,
    parser: ParserType::of::<Dnp3>(1),
    fields: &fragment::FIELDS,
    events: EVENTS,
    logger: Some(
        &Logger::new("dnp3", fragment::record).in_alerts(fragment::describe).events_in_capitals(),
    ),
    is_endless: true,
    ..Descriptor::DEFAULT
};

events! {
    Dnp3Flooded "dnp3.flooded",
    Dnp3LenTooSmall "dnp3.len_too_small",
    Dnp3BadLinkCrc "dnp3.bad_link_crc",
    Dnp3BadTransportCrc "dnp3.bad_transport_crc",
    Dnp3UnknownObject "dnp3.unknown_object",
    Dnp3TooManyPoints "dnp3.too_many_points",
    Dnp3TooManyObjects "dnp3.too_many_objects",
    Dnp3TooLongReassembly "dnp3.too_long_reassembly",
}

const START: [u8; 2] = [5, 0x64];
/// With its CRC.
const LINK_HEADER: usize = 10;
/// The bytes of the header that its length counts.
const COUNTED: u8 = 5;
/// Each has a CRC behind it.
const BLOCK: usize = 16;
const FROM_MASTER: u8 = 0x80;
const FINAL_SEGMENT: u8 = 0x80;
const FIRST_SEGMENT: u8 = 0x40;
const MAX_FRAGMENT: usize = 64 << 10;
const MAX_UNANSWERED: u16 = 500;

static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_DNP);

/// The data of a block, if its CRC is right.
fn checked(block: &[u8]) -> Option<&[u8]> {
    let (data, &crc) = block.split_last_chunk()?;
    (CRC.checksum(data) == u16::from_le_bytes(crc)).then_some(data)
}

fn probe(sample: &Sample) -> Fit {
    if !sample.bytes.starts_with(&START) {
        return Fit::No;
    }
    match sample.bytes.get(..LINK_HEADER).map(checked) {
        None => Fit::TooShort,
        Some(None) => sample.by_port(true).or_if_known(true),
        Some(Some(header)) => {
            let is_backwards = (header[3] & FROM_MASTER != 0) != sample.is_request();
            if is_backwards && sample.may_be_backwards { Fit::Backwards } else { Fit::ByContent }
        }
    }
}

/// As on a serial line, what begins no frame is passed over. So a gap needs no other care.
fn measure(bytes: &[u8]) -> Option<Extent> {
    if !START.starts_with(&bytes[..bytes.len().min(2)]) {
        let noise = memchr::memchr(START[0], &bytes[1..]).map_or(bytes.len(), |next| next + 1);
        return Some(Extent::whole(noise));
    }
    let header = checked(bytes.get(..LINK_HEADER)?);
    let data = header.map_or(0, |header| usize::from(header[2].saturating_sub(COUNTED)));
    Some(Extent::whole(LINK_HEADER + data + 2 * data.div_ceil(BLOCK)))
}

#[derive(Debug, Default, Deserialize, Serialize)]
struct Dnp3 {
    ledger: Ledger<Fragment>,
    delimiters: [Delimiter; 2],
    /// Those whose final segment has yet to come.
    unfinished: [Option<Fragment>; 2],
    /// Requests since the last response.
    unanswered: u16,
}

impl Parser for Dnp3 {
    fn feed(&mut self, mut input: &[u8], call: &mut Call) {
        let side = call.direction.index();
        while let Some((frame, _)) = self.delimiters[side].next(&mut input, measure) {
            if frame.starts_with(&START)
                && let Err(event) = self.link_frame(&frame, call)
            {
                self.ledger.message(call.direction, Fragment::default(), call.context).raise(event);
            }
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.delimiters[call.direction.index()] = Delimiter::default();
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        self.finish(None, call);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        let unfinished = self.unfinished.iter().flatten().map(|fragment| fragment.bytes.capacity());
        self.delimiters.iter().map(Delimiter::heap_size).chain(unfinished).sum()
    }
}

impl Dnp3 {
    fn link_frame(&mut self, frame: &[u8], call: &mut Call) -> Result<(), Event> {
        let (header, blocks) = frame.split_at(LINK_HEADER.min(frame.len()));
        let Some(&[_, _, length, control, dst0, dst1, src0, src1]) = checked(header) else {
            return Err(Event::Dnp3BadLinkCrc);
        };
        // Confirmed and unconfirmed user data, from the primary station.
        let has_user_data = matches!(control & 0x4f, 0x43 | 0x44);
        if length < COUNTED + 2 * u8::from(has_user_data) {
            return Err(Event::Dnp3LenTooSmall);
        }
        let (Some(&transport), true) = (blocks.first(), has_user_data) else { return Ok(()) };
        if !blocks.chunks(BLOCK + 2).all(|block| checked(block).is_some()) {
            return Err(Event::Dnp3BadTransportCrc);
        }
        let side = call.direction.index();
        if transport & FIRST_SEGMENT != 0 {
            self.finish(None, call);
            let [dst, src] = [[dst0, dst1], [src0, src1]].map(u16::from_le_bytes);
            self.unfinished[side] = Some(Fragment { control, dst, src, ..Fragment::default() });
        }
        let Some(fragment) = &mut self.unfinished[side] else { return Ok(()) };
        let data = blocks.chunks(BLOCK + 2).flat_map(|block| &block[..block.len() - 2]);
        fragment.bytes.extend(data.skip(1));
        if fragment.bytes.len() > MAX_FRAGMENT {
            call.count(Limit::MessageSize);
            self.finish(Some(Event::Dnp3TooLongReassembly), call);
        } else if transport & FINAL_SEGMENT != 0 {
            fragment.is_whole = true;
            self.finish(None, call);
        }
        Ok(())
    }

    /// Shows the fragment that is being joined, as far as it has come.
    fn finish(&mut self, event: Option<Event>, call: &mut Call) {
        let Some(fragment) = self.unfinished[call.direction.index()].take() else { return };
        let fault = fragment.is_whole.then(|| fragment.fault()).flatten();
        if matches!(fault, Some(Event::Dnp3TooManyObjects | Event::Dnp3TooManyPoints)) {
            call.count(Limit::MessageSize);
        }
        self.unanswered = match fragment.is_response() {
            true => 0,
            false => self.unanswered + u16::from(fragment.wants_response()),
        };
        let is_flood = self.unanswered > MAX_UNANSWERED;
        self.unanswered *= u16::from(!is_flood);
        let entry = self.ledger.message(call.direction, fragment, call.context);
        let events = [event, fault, is_flood.then_some(Event::Dnp3Flooded)];
        events.into_iter().flatten().for_each(|event| entry.raise(event));
        call.message_ended();
    }
}
