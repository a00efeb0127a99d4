//! The sensor's end of its links, one from each balancer.

use super::format::{Ends, Header, Key, Kind, RECORD, REVISION, Record, Refusal, SensorTime};
use super::notices::Notices;
use crate::capture::MAX_FRAME;
use crate::trim::Notice;
use crate::{BUCKETS, Frame, Placed, Skew, Time};

/// What a link delivers. From one balancer, times never run backwards, even across its restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Packet {
        epoch: u64,
        packet: Placed<'a>,
    },
    /// No later packet of this balancer is earlier than `time`. If `ended`, its capture is over.
    Heartbeat {
        balancer: u16,
        epoch: u64,
        time: Time,
        ended: bool,
    },
    /// Packets that never arrived. `epoch` is that of the last frame before them, if there was one.
    Lost {
        balancer: u16,
        epoch: u64,
        packets: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReceiverCounters {
    /// The size of the frames that were taken.
    pub bytes: u64,
    /// Frames that were refused, by [`Refusal`]; another version counts as malformed.
    pub malformed: u64,
    pub strangers: u64,
    pub stale: u64,
}

pub struct Receiver {
    incarnation: u64,
    window: u64,
    balancers: Vec<Balancer>,
    counters: ReceiverCounters,
    time: SensorTime,
}

struct Balancer {
    id: u16,
    key: Key,
    time: Time,
    link: Option<Link>,
    /// The incarnation before the link's, whose frames may still be on their way.
    retired: Option<u64>,
}

/// What is known of one incarnation of a balancer.
struct Link {
    ends: Ends,
    token: u64,
    lossless: bool,
    epoch: u64,
    next_sequence: u64,
    /// Packets begun, or reported lost.
    packets: u64,
    /// A split packet, whose bytes so far are in `pieces`.
    unfinished: Option<Unfinished>,
    pieces: Vec<u8>,
    granted: u64,
    owes_answer: bool,
    notices: Notices,
}

#[derive(Clone, Copy)]
struct Unfinished {
    header: Header,
    record: Record,
    skew: Skew,
}

impl Receiver {
    /// Each balancer may have `window` frames on their way to this incarnation of a sensor.
    pub fn new(incarnation: u64, window: u64) -> Self {
        let (balancers, counters, time) = Default::default();
        Self { incarnation, window: window.max(1), balancers, counters, time }
    }

    /// Credit tells balancers this, so that one that starts can go on from the cluster's time.
    pub fn set_time(&mut self, time: SensorTime) {
        self.time = time;
    }

    /// Takes frames from just these balancers, each given by its id and its plan's secret.
    pub fn set_balancers<'a>(&mut self, known: impl IntoIterator<Item = (u16, &'a [u8])>) {
        let mut before = std::mem::take(&mut self.balancers);
        for (id, secret) in known {
            let key = Key::new(secret);
            let is_same = |balancer: &Balancer| balancer.id == id && balancer.key == key;
            if !self.balancers.iter().any(is_same) {
                let new = Balancer { id, key, time: Time::ZERO, link: None, retired: None };
                let kept = before.iter().position(is_same).map(|index| before.swap_remove(index));
                self.balancers.push(kept.unwrap_or(new));
            }
        }
    }

    /// Delivers what a frame holds, and returns the id of the balancer that sent it.
    #[inline]
    pub fn accept(
        &mut self,
        frame: &[u8],
        mut deliver: impl FnMut(Event<'_>),
    ) -> Result<u16, Refusal> {
        self.accept_stamped(frame, |event, _| deliver(event))
    }

    /// As [`Receiver::accept`], with the stamp of each packet.
    #[inline]
    pub fn accept_stamped(
        &mut self,
        frame: &[u8],
        mut deliver: impl FnMut(Event<'_>, Time),
    ) -> Result<u16, Refusal> {
        let result = Header::decode(frame).and_then(|(header, body)| {
            let (link, time) = self.link_of(&header)?;
            link.accept(&header, body, time, &mut deliver).map(|()| header.balancer)
        });
        match result {
            Ok(_) => self.counters.bytes += frame.len() as u64,
            Err(Refusal::Malformed | Refusal::Version(_)) => self.counters.malformed += 1,
            Err(Refusal::Stranger) => self.counters.strangers += 1,
            Err(Refusal::Stale) => self.counters.stale += 1,
        }
        result
    }

    fn link_of(&mut self, header: &Header) -> Result<(&mut Link, &mut Time), Refusal> {
        let ends = Ends {
            balancer: header.balancer,
            balancer_incarnation: header.incarnation,
            sensor_incarnation: self.incarnation,
        };
        let is_sender = |balancer: &&mut Balancer| match &balancer.link {
            Some(link) if link.ends == ends => link.token == header.token,
            _ => balancer.id == ends.balancer && balancer.key.token(&ends) == header.token,
        };
        // A probe may come before the news of its plan.
        let is_probe = (header.kind, header.epoch, header.time) == (Kind::Heartbeat, 0, Time::ZERO);
        let unknown = if is_probe { Refusal::Stale } else { Refusal::Stranger };
        let balancer = self.balancers.iter_mut().find(is_sender).ok_or(unknown)?;
        if balancer.retired == Some(header.incarnation) {
            return Err(Refusal::Stale);
        }
        if let Some(old) = balancer.link.take_if(|link| link.ends != ends) {
            balancer.retired = Some(old.ends.balancer_incarnation);
        }
        let link = balancer.link.get_or_insert_with(|| Link::new(ends, header, balancer.time));
        Ok((link, &mut balancer.time))
    }

    /// Gives `send` the frames of credit that are due, each with its balancer's id. A balancer for
    /// which `has_room` is false gets no more, but may still use what it has: up to one window.
    pub fn grant(&mut self, has_room: impl Fn(u16) -> bool, mut send: impl FnMut(u16, &[u8])) {
        for Balancer { link, time, .. } in &mut self.balancers {
            let Some(link) = link else { continue };
            let wanted = link.next_sequence.saturating_add(self.window);
            let is_worth_a_frame = wanted.saturating_sub(link.granted) >= self.window.div_ceil(4);
            if is_worth_a_frame && has_room(link.ends.balancer) {
                (link.granted, link.owes_answer) = (wanted, true);
            }
            if std::mem::take(&mut link.owes_answer) {
                let credit = Header {
                    sequence: link.granted,
                    packets: REVISION,
                    time: self.time.floor.max(*time),
                    number: self.time.estimate.0,
                    ..Header::new(Kind::Credit, &link.ends, link.token)
                };
                send(link.ends.balancer, &credit.encode());
            }
        }
    }

    /// Keeps a notice for a balancer, if that has invited them.
    pub fn notify(&mut self, balancer: u16, notice: Notice) {
        let links = self.balancers.iter_mut().flat_map(|balancer| &mut balancer.link);
        links
            .filter(|link| link.ends.balancer == balancer)
            .for_each(|link| link.notices.add(notice));
    }

    /// The balancers that wait until all their packets are inspected, and the notices sent.
    pub fn asking(&self) -> impl Iterator<Item = u16> {
        let links = self.balancers.iter().flat_map(|balancer| &balancer.link);
        links.filter(|link| link.notices.is_asked()).map(|link| link.ends.balancer)
    }

    /// Gives `send` frames of notices. The balancers in `caught_up` are told to wait no longer.
    pub fn send_notices(&mut self, caught_up: &[u16], mut send: impl FnMut(u16, &[u8])) {
        for link in self.balancers.iter_mut().flat_map(|balancer| &mut balancer.link) {
            let (id, header) =
                (link.ends.balancer, Header::new(Kind::Notices, &link.ends, link.token));
            link.notices.send(header, caught_up.contains(&id), |frame| send(id, frame));
        }
    }

    /// Whether no balancer that has been heard sends without credit.
    pub fn lossless(&self) -> bool {
        self.balancers.iter().flat_map(|balancer| &balancer.link).all(|link| link.lossless)
    }

    pub fn counters(&self) -> ReceiverCounters {
        self.counters
    }
}

impl Link {
    fn new(ends: Ends, first: &Header, since: Time) -> Self {
        Self {
            ends,
            token: first.token,
            lossless: first.lossless,
            epoch: first.epoch,
            next_sequence: 0,
            packets: 0,
            unfinished: None,
            pieces: Vec::new(),
            granted: 0,
            owes_answer: false,
            notices: Notices::since(since),
        }
    }

    #[inline]
    fn accept(
        &mut self,
        header: &Header,
        body: &[u8],
        time: &mut Time,
        deliver: &mut impl FnMut(Event<'_>, Time),
    ) -> Result<(), Refusal> {
        if matches!(header.kind, Kind::Credit | Kind::Notices) {
            return Err(Refusal::Malformed);
        }
        if header.sequence < self.next_sequence || header.epoch < self.epoch {
            return Err(Refusal::Stale);
        }
        let (continuation, records) =
            body.split_at_checked(header.continued.into()).ok_or(Refusal::Malformed)?;
        let lost = self.count_losses(header);
        if lost > 0 {
            let (balancer, epoch) = (header.balancer, self.epoch);
            deliver(Event::Lost { balancer, epoch, packets: lost }, *time);
        }
        if let Some(epoch) = header.ended_in().filter(|e| (self.epoch..header.epoch).contains(e)) {
            // Word of the end may have been lost, and other shards have flushed under that plan.
            *time = header.time.max(*time);
            let balancer = header.balancer;
            deliver(Event::Heartbeat { balancer, epoch, time: *time, ended: true }, *time);
        }
        (self.epoch, self.next_sequence) = (header.epoch, header.sequence);
        if header.kind != Kind::Packets {
            // Credit can be lost, so each heartbeat is answered with the latest.
            self.owes_answer = true;
            if header.kind == Kind::Invitation {
                self.notices.invite(header.number);
            }
            *time = header.time.max(*time);
            let Header { balancer, epoch, kind, .. } = *header;
            deliver(
                Event::Heartbeat { balancer, epoch, time: *time, ended: kind == Kind::End },
                *time,
            );
            return Ok(());
        }
        self.next_sequence = header.sequence.saturating_add(1);
        self.continue_packet(continuation, time, deliver);
        self.read_records(header, records, time, deliver)
    }

    fn count_losses(&mut self, header: &Header) -> u64 {
        let missing =
            self.unfinished.map_or(0, |packet| packet.record.length as usize - self.pieces.len());
        let goes_on = header.kind == Kind::Packets
            && header.sequence == self.next_sequence
            && (1..=missing).contains(&header.continued.into());
        let abandoned = self.unfinished.take_if(|_| !goes_on).is_some();
        let unseen = header.packets.saturating_sub(self.packets);
        self.packets = self.packets.max(header.packets);
        unseen.saturating_add(abandoned.into())
    }

    fn continue_packet(
        &mut self,
        bytes: &[u8],
        time: &mut Time,
        deliver: &mut impl FnMut(Event<'_>, Time),
    ) {
        let Some(Unfinished { header, record, skew }) = self.unfinished else { return };
        self.pieces.extend_from_slice(bytes);
        if self.pieces.len() == record.length as usize {
            self.unfinished = None;
            deliver(packet(&header, &record, &self.pieces, time), sent_at(&header, &record) + skew);
        }
    }

    #[inline]
    fn read_records(
        &mut self,
        header: &Header,
        mut rest: &[u8],
        time: &mut Time,
        deliver: &mut impl FnMut(Event<'_>, Time),
    ) -> Result<(), Refusal> {
        let mut skew = Skew::NONE;
        while !rest.is_empty() {
            let (record, after) = rest.split_first_chunk::<RECORD>().ok_or(Refusal::Malformed)?;
            let record = Record::decode(record);
            let is_possible =
                usize::from(record.bucket) < BUCKETS && record.length as usize <= MAX_FRAME;
            if !is_possible || self.unfinished.is_some() {
                (skew, rest) = (record.skew().ok_or(Refusal::Malformed)?, after);
                continue;
            }
            self.packets = self.packets.saturating_add(1);
            let Some((data, next)) = after.split_at_checked(record.length as usize) else {
                self.unfinished = Some(Unfinished { header: *header, record, skew });
                self.pieces.clear();
                self.pieces.extend_from_slice(after);
                break;
            };
            deliver(packet(header, &record, data, time), sent_at(header, &record) + skew);
            rest = next;
        }
        Ok(())
    }
}

#[inline(always)]
fn sent_at(header: &Header, record: &Record) -> Time {
    Time(header.time.0.saturating_add(record.nanos_after.into()))
}

#[inline(always)]
fn packet<'a>(header: &Header, record: &Record, data: &'a [u8], time: &mut Time) -> Event<'a> {
    *time = sent_at(header, record).max(*time);
    let frame = Frame { time: *time, link: record.link, data, wire_len: record.wire_len };
    let number = header.number.wrapping_add(record.numbers_after.into());
    let packet = Placed { frame, bucket: record.bucket, balancer: header.balancer, number };
    Event::Packet { epoch: header.epoch, packet }
}
