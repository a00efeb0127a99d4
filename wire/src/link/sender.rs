//! The balancer's end of a link.

use std::collections::VecDeque;

use super::draft::Draft;
use super::format::{
    Ends, HEADER, Header, Key, Kind, MIN_FRAME, RECORD, Record, Refusal, SensorTime,
};
use crate::trim::Notice;
use crate::{Placed, Skew, Time};

/// The most that it keeps until they are taken.
const MAX_NOTICES: usize = 4096;

/// Bundles and splits packets into link frames, and queues those for a port.
///
/// It sends whatever it is given: keeping to [`Sender::has_credit`] is up to the caller. So a
/// heartbeat never waits for credit behind a packet.
pub struct Sender {
    frame_size: usize,
    /// The header of the next frame, or of the open one.
    header: Header,
    /// Empty, and without room, if no frame is being filled.
    open: Draft,
    packets: u64,
    queue: VecDeque<Vec<u8>>,
    /// Used frames, kept so that none is allocated in the steady state.
    spare: Vec<Vec<u8>>,
    /// `None` until the sensor has answered.
    limit: Option<u64>,
    answers: u64,
    sensor_time: SensorTime,
    /// The sensor's, as its credit says.
    revision: u64,
    invites_notices: bool,
    notices: Vec<Notice>,
    /// How many questions it has asked, and whether the last is still open.
    questions: u64,
    is_asking: bool,
    /// The epoch in which it first said that the capture had ended.
    ended_in: Option<u64>,
    /// Of the packets that are pushed now, and of those at the end of the open frame.
    skew: Skew,
    open_skew: Skew,
}

impl Sender {
    /// No frame will be longer than `frame_size`, which is raised to [`MIN_FRAME`] if need be.
    pub fn new(ends: Ends, secret: &[u8], frame_size: usize) -> Self {
        Self {
            frame_size: frame_size.clamp(MIN_FRAME, u16::MAX.into()),
            header: Header::new(Kind::Packets, &ends, Key::new(secret).token(&ends)),
            open: Draft::default(),
            packets: 0,
            queue: VecDeque::new(),
            spare: Vec::new(),
            limit: None,
            answers: 0,
            sensor_time: SensorTime::default(),
            revision: 0,
            invites_notices: false,
            notices: Vec::new(),
            questions: 0,
            is_asking: false,
            ended_in: None,
            skew: Skew::NONE,
            open_skew: Skew::NONE,
        }
    }

    /// Tells the sensor whether this balancer waits for credit, so that it need not shed work.
    pub fn lossless(self, lossless: bool) -> Self {
        Self { header: Header { lossless, ..self.header }, ..self }
    }

    /// Lets a sensor that can give notices know that they are wanted.
    pub fn inviting_notices(self, invites_notices: bool) -> Self {
        Self { invites_notices, ..self }
    }

    /// The packets that were pushed or skipped.
    pub fn packets(&self) -> u64 {
        self.packets
    }

    /// The packets that follow have stamps that lie this far from their times.
    pub fn set_skew(&mut self, skew: Skew) {
        self.skew = skew;
    }

    /// Adds a packet, under the epoch of the last heartbeat.
    #[inline(always)]
    pub fn push(&mut self, packet: &Placed<'_>) {
        self.push_all(std::iter::once(*packet));
    }

    /// As [`Sender::push`] for each.
    #[inline(always)]
    pub fn push_all<'a>(&mut self, mut packets: impl Iterator<Item = Placed<'a>>) {
        loop {
            let (origin, mut latest) = (self.origin(), None);
            let goes_on = self.skew == self.open_skew;
            self.packets += self.open.fill(
                #[inline(always)]
                || {
                    latest = packets.next();
                    let packet = latest.as_ref().filter(|_| goes_on)?;
                    Some((Self::record(origin, packet)?, packet.frame.data))
                },
            ) as u64;
            // A copy, so that the common case keeps its packet in registers.
            let Some(misfit) = latest else { return };
            self.push_across_frames(&{ misfit });
        }
    }

    /// The time and number that the open frame's records count from.
    #[inline(always)]
    fn origin(&self) -> (Time, u64) {
        (self.header.time, self.header.number)
    }

    /// `None` if the packet is too far from the open frame's first.
    #[inline(always)]
    fn record((time, number): (Time, u64), packet: &Placed<'_>) -> Option<Record> {
        Some(Record {
            nanos_after: packet.frame.time.0.wrapping_sub(time.0).try_into().ok()?,
            numbers_after: packet.number.wrapping_sub(number).try_into().ok()?,
            ..Self::first_record(packet)
        })
    }

    #[inline(always)]
    fn first_record(Placed { frame, bucket, .. }: &Placed<'_>) -> Record {
        let (length, wire_len, link) = (frame.data.len() as u32, frame.wire_len, frame.link);
        Record { nanos_after: 0, numbers_after: 0, length, wire_len, bucket: *bucket, link }
    }

    /// A packet is split only if no frame could hold it, since the receiver must then copy it.
    #[inline(never)]
    fn push_across_frames(&mut self, packet: &Placed<'_>) {
        let mut rest = packet.frame.data;
        let skew = if self.revision >= 1 { self.skew } else { Skew::NONE };
        let records = |before| if skew == before { RECORD } else { 2 * RECORD };
        let must_split = HEADER + records(Skew::NONE) + rest.len() > self.frame_size;
        let least = records(self.open_skew) + if must_split { 1 } else { rest.len() };
        let record = Self::record(self.origin(), packet)
            .filter(|_| least <= self.open.room())
            .unwrap_or_else(|| {
                self.begin(packet, 0);
                Self::first_record(packet)
            });
        if std::mem::replace(&mut self.open_skew, skew) != skew {
            self.open.append(&Record::of_skew(skew).encode());
        }
        self.open.append(&record.encode());
        self.packets += 1;
        loop {
            let (now, later) = rest.split_at(rest.len().min(self.open.room()));
            self.open.append(now);
            if later.is_empty() {
                return;
            }
            rest = later;
            self.begin(packet, rest.len().min(self.frame_size - HEADER) as u16);
        }
    }

    fn begin(&mut self, packet: &Placed<'_>, continued: u16) {
        self.flush();
        let (time, number, packets) = (packet.frame.time, packet.number, self.packets);
        self.header = Header { time, number, packets, continued, ..self.header };
        let buffer = self.spare.pop().unwrap_or_default();
        (self.open, self.open_skew) = (Draft::new(buffer, self.frame_size), Skew::NONE);
        self.open.append(&self.header.encode());
    }

    /// Gives up a packet that was meant for this link. The sensor will count it as lost.
    pub fn skip(&mut self) {
        self.flush();
        self.packets += 1;
    }

    /// Queues the frame that is being filled.
    pub fn flush(&mut self) {
        if !self.open.is_empty() {
            self.queue.push_back(std::mem::take(&mut self.open).seal());
            self.header.sequence += 1;
        }
    }

    /// Flushes, and promises that no later packet is earlier than `time`, or, if `ended`, that
    /// there will be none. With a new epoch this is the cut.
    pub fn heartbeat(&mut self, epoch: u64, time: Time, ended: bool) {
        self.flush();
        // On a stalled link, a heartbeat replaces the one before, unless that could be the cut.
        let is_beat = |frame: &&Vec<u8>| {
            Header::decode(frame).is_ok_and(|(h, _)| h.kind != Kind::Packets && h.epoch == epoch)
        };
        if self.queue.iter().rev().take(2).filter(is_beat).count() == 2 {
            self.spare.extend(self.queue.pop_back());
        }
        self.header.epoch = epoch;
        let kind = if ended { Kind::End } else { Kind::Heartbeat };
        let mut header = Header { kind, time, packets: self.packets, continued: 0, ..self.header };
        if ended {
            header.set_ended_in(*self.ended_in.get_or_insert(epoch));
        } else if self.gets_notices() {
            let number = if self.is_asking { self.questions } else { 0 };
            header = Header { kind: Kind::Invitation, number, ..header };
        }
        let mut frame = self.spare.pop().unwrap_or_default();
        frame.clear();
        frame.extend_from_slice(&header.encode());
        self.queue.push_back(frame);
    }

    /// The frames that wait for the port, oldest first.
    pub fn queued(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.queue.iter().map(Vec::as_slice)
    }

    /// The port has taken this many of the queued frames. Returns their size.
    pub fn sent(&mut self, frames: usize) -> usize {
        const MAX_SPARE: usize = 256;
        let before = self.spare.len();
        self.spare.extend(self.queue.drain(..frames.min(self.queue.len())));
        let bytes = self.spare[before..].iter().map(Vec::len).sum();
        self.spare.truncate(MAX_SPARE);
        bytes
    }

    /// The memory that queued frames take.
    #[inline(always)]
    pub fn backlog(&self) -> usize {
        self.queue.len() * self.frame_size
    }

    /// Takes a frame of credit or of notices from the sensor.
    pub fn accept(&mut self, frame: &[u8]) -> Result<(), Refusal> {
        let (header, body) = Header::decode(frame)?;
        match header.kind {
            _ if header.token != self.header.token => return Err(Refusal::Stranger),
            Kind::Credit => {
                self.limit = self.limit.max(Some(header.sequence));
                self.revision = header.packets;
                self.sensor_time = SensorTime { floor: header.time, estimate: Time(header.number) };
                self.answers += 1;
            }
            Kind::Notices if self.invites_notices => {
                let room = MAX_NOTICES.saturating_sub(self.notices.len());
                self.notices.extend(body.as_chunks().0.iter().take(room).map(Notice::decode));
                self.is_asking &= header.number != self.questions;
            }
            _ => return Err(Refusal::Stranger),
        }
        Ok(())
    }

    /// Whether it invites notices, and the sensor can give them.
    pub fn gets_notices(&self) -> bool {
        self.invites_notices && self.revision >= 2
    }

    /// Those that have come since the last call.
    pub fn take_notices(&mut self) -> impl Iterator<Item = Notice> {
        self.notices.drain(..)
    }

    /// From the next heartbeat on, asks the sensor to say when it has inspected all packets before
    /// it and sent their notices. With false, withdraws the question.
    pub fn set_asking(&mut self, is_asking: bool) {
        self.questions += u64::from(is_asking);
        self.is_asking = is_asking;
    }

    /// Whether its question is still open.
    pub fn is_asking(&self) -> bool {
        self.is_asking
    }

    /// How often the sensor has answered. It does so for every heartbeat.
    pub fn answers(&self) -> u64 {
        self.answers
    }

    /// As of its latest answer.
    pub fn sensor_time(&self) -> SensorTime {
        self.sensor_time
    }

    /// Whether the sensor has ever answered, which shows that the link works both ways.
    pub fn is_answered(&self) -> bool {
        self.limit.is_some()
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        self.limit.is_some_and(|limit| self.header.sequence < limit)
    }
}
