//! The balancer's logic: frames and orders go in, link frames and reports come out.

mod following;
mod grid;
mod link;
mod notices;
#[cfg(test)]
mod tests;
mod timeline;
mod trimming;

use std::collections::BTreeMap;
use std::time::Duration;

use weir_proto::{BalancerReport, BalancerTally};
use weir_wire::link::SensorTime;
use weir_wire::{Frame, Piece, Placement, Placer, PlacerCounters, Skew, Time};

use following::Slot;
use grid::{Grid, Losses};
pub use link::Link;
use notices::Questions;
use timeline::Timeline;
use trimming::Savings;

/// How long live traffic stays in the input's buffer at the start, while no sensor answers.
const STARTUP_PATIENCE: Duration = Duration::from_secs(15);
/// The most that one pause of the balancer itself counts towards a link's silence.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// With this many frames left over from earlier rounds, a link is taken to be stalled.
const STALLED: usize = 2;

/// The balancer while it has a slot in the active plan.
struct Duty {
    placement: Placement,
    placer: Placer,
    grid: Grid,
    skew: Skew,
}

pub struct Core {
    name: String,
    incarnation: u64,
    lossless: bool,
    /// The size of the table of flows to trim. 0: it trims none.
    trim_flows: usize,
    questions: Questions,
    heartbeat: Duration,
    last_heartbeat: Option<Duration>,
    /// In the active plan, or else in the proposed one.
    slot: Option<Slot>,
    duty: Option<Duty>,
    /// The links while there is no duty, whose grid otherwise has them.
    idle_links: Vec<Link>,
    /// The latest proposal that it has seen.
    probing: u64,
    /// For how long it has had a duty and no answer, until the first comes.
    unanswered_for: Option<Duration>,
    hold_at: Option<u64>,
    /// Why the capture ended; empty if it simply did.
    ended: Option<String>,
    timeline: Timeline,
    /// While there is no placer to keep them: the time that it has promised, and the input's.
    time: Time,
    input_time: Time,
    received: u64,
    bytes: u64,
    dropped: BTreeMap<&'static str, u64>,
    losses: Losses,
    savings: Savings,
    /// What earlier grids and placers counted. Two tallies, as a balancer that is paused just
    /// after a cut loses its slot before it has reported the first.
    last_tallies: [Option<BalancerTally>; 2],
    placed_before: PlacerCounters,
}

impl Core {
    /// A `lossless` balancer reads only while every sensor gives it credit.
    pub fn new(name: &str, incarnation: u64, lossless: bool, heartbeat: Duration) -> Self {
        Self {
            name: name.into(),
            incarnation,
            lossless,
            trim_flows: 0,
            questions: Questions::default(),
            heartbeat,
            last_heartbeat: None,
            slot: None,
            duty: None,
            idle_links: Vec::new(),
            probing: 0,
            unanswered_for: Some(Duration::ZERO),
            hold_at: None,
            ended: None,
            timeline: Timeline::of_capture(),
            time: Time::ZERO,
            input_time: Time::ZERO,
            received: 0,
            bytes: 0,
            dropped: BTreeMap::new(),
            losses: Losses::default(),
            savings: Savings::default(),
            last_tallies: [None, None],
            placed_before: PlacerCounters::default(),
        }
    }

    /// For live traffic, whose time is `origin` plus what [`Core::tick`] is given.
    pub fn live(self, origin: Time) -> Self {
        Self { timeline: Timeline::live(origin), ..self }
    }

    /// Whether to read from a capture file now. Credit is not exact, so a burst may follow one yes.
    pub fn can_read(&self) -> bool {
        let is_waiting = self.is_holding() || self.awaits_notices();
        self.ended.is_none() && !is_waiting && (!self.lossless || self.is_served())
    }

    /// Whether a packet of any bucket would reach all its shards.
    pub fn is_served(&self) -> bool {
        self.duty.as_ref().is_some_and(|duty| duty.grid.has_credit())
    }

    /// Whether as many frames have been read as the orders allow.
    #[inline]
    pub fn is_holding(&self) -> bool {
        self.hold_at.is_some_and(|limit| self.received >= limit)
    }

    /// Whether to leave live traffic unread. After a restart the plan's sensors may be dead, and
    /// the cluster's time is not known until one answers.
    pub fn awaits_sensors(&self) -> bool {
        self.duty.is_some() && self.unanswered_for.is_some_and(|time| time < STARTUP_PATIENCE)
    }

    #[inline(always)]
    pub fn push(&mut self, frame: Frame<'_>) {
        self.push_stamped(frame, frame.time);
    }

    /// For a frame whose time a clock has corrected.
    #[inline(always)]
    pub fn push_stamped(&mut self, frame: Frame<'_>, stamp: Time) {
        self.bytes += frame.data.len() as u64;
        let Some(duty) = &mut self.duty else { return self.discard("no_plan", 1) };
        let time = duty.prepare(&mut self.timeline, frame.time, stamp);
        let Duty { placer, grid, .. } = duty;
        self.received += 1;
        placer.place_watching(
            Frame { time, ..frame },
            #[inline(always)]
            |packet, may_open| grid.forward(&packet, may_open),
        );
        if let Some(group) = grid.take_question() {
            self.ask(group);
        }
    }

    /// As [`Core::push`] for each of some whole Ethernet frames that arrived together.
    pub fn push_burst(&mut self, time: Time, frames: &[&[u8]]) {
        self.push_burst_stamped(time, time, frames);
    }

    pub fn push_burst_stamped(&mut self, time: Time, stamp: Time, frames: &[&[u8]]) {
        self.bytes += frames.iter().map(|frame| frame.len() as u64).sum::<u64>();
        let count = frames.len() as u64;
        let Some(duty) = &mut self.duty else { return self.discard("no_plan", count) };
        let time = duty.prepare(&mut self.timeline, time, stamp);
        let Duty { placer, grid, .. } = duty;
        self.received += count;
        placer.place_burst_watching(
            time,
            frames,
            #[inline(always)]
            |piece, openings| match piece {
                Piece::Run(run) => grid.forward_run(&run, openings),
                Piece::Single(packet) => grid.forward(&packet, openings != 0),
            },
        );
    }

    /// Counts frames that were received but are not pushed.
    #[cold]
    pub fn discard(&mut self, reason: &'static str, frames: u64) {
        self.received += frames;
        *self.dropped.entry(reason).or_default() += frames;
    }

    /// Live traffic has been read up to this time.
    pub fn advance(&mut self, time: Time) {
        match &mut self.duty {
            Some(Duty { placer, grid, .. }) => {
                placer.advance(self.timeline.of_frame(time, || None), |packet| {
                    grid.forward_fragment(&packet)
                });
            }
            None => self.input_time = time,
        }
    }

    /// The capture is over; early, if there is an `error`.
    pub fn end(&mut self, error: Option<String>) {
        self.ended = Some(error.unwrap_or_default());
        self.flush();
    }

    /// Queues every packet that still waits, as before the balancer stops.
    pub fn flush(&mut self) {
        if let Some(Duty { placer, grid, .. }) = &mut self.duty {
            placer.finish(|packet| grid.forward_fragment(&packet));
        }
        self.beat(|_| true);
    }

    /// Acts on notices, and queues heartbeats if they are due. `now` is from any clock that does not
    /// run backwards.
    pub fn tick(&mut self, now: Duration) {
        self.take_notices(now);
        let elapsed = self.last_heartbeat.map(|then| now.saturating_sub(then));
        if elapsed.is_some_and(|elapsed| elapsed < self.heartbeat) {
            return;
        }
        self.last_heartbeat = Some(now);
        self.listen(now, elapsed.unwrap_or_default().min(LONGEST_PAUSE));
        // A heartbeat would send off a frame that is nearly empty, and so fill a stalled link's
        // queue within seconds, however little traffic there is.
        self.beat(|link| link.sender.queued().len() < STALLED);
    }

    fn listen(&mut self, now: Duration, elapsed: Duration) {
        self.links_mut().iter_mut().for_each(|link| link.listen(elapsed));
        if let Some(time) = sensors_time(self.links()) {
            self.timeline.keep_up(now, time);
        }
        if self.links().iter().any(|link| link.in_use && link.is_up()) {
            self.unanswered_for = None;
        } else if let (Some(_), Some(time)) = (&self.duty, &mut self.unanswered_for) {
            *time += elapsed;
        }
    }

    /// A link that only a proposal has is probed with heartbeats that promise nothing.
    fn beat(&mut self, is_due: impl Fn(&Link) -> bool) {
        let time = self.duty.as_ref().map_or(Time::ZERO, |duty| duty.placer.now());
        let (epoch, ended) = (self.epoch(), self.ended.is_some());
        for link in self.links_mut().iter_mut().filter(|link| is_due(link)) {
            match link.in_use {
                true => link.sender.heartbeat(epoch, time, ended),
                false => link.sender.heartbeat(0, Time::ZERO, false),
            }
        }
    }

    /// The id of its slot in the active plan.
    pub fn id(&self) -> Option<u16> {
        self.link_id().filter(|_| self.duty.is_some())
    }

    /// The id under which its links are made, which a mere proposal gives too.
    pub fn link_id(&self) -> Option<u16> {
        self.slot.as_ref().map(|slot| slot.id)
    }

    /// The latest proposal whose links it is trying.
    pub fn probing(&self) -> u64 {
        self.probing
    }

    /// The plan whose cut it has queued; 0 without one.
    pub fn epoch(&self) -> u64 {
        self.duty.as_ref().map_or(0, |duty| duty.grid.epoch)
    }

    pub fn links(&self) -> &[Link] {
        self.duty.as_ref().map_or(&self.idle_links, |duty| duty.grid.links())
    }

    /// The caller carries each sender's queued frames to its sensor, and credit back.
    pub fn links_mut(&mut self) -> &mut [Link] {
        self.duty.as_mut().map_or(&mut self.idle_links, |duty| duty.grid.links_mut())
    }

    /// All of a report but what only the node knows: link bytes, busy time and missed frames.
    pub fn report(&self) -> BalancerReport {
        let duty = self.duty.as_ref();
        let placed = sum(self.placed_before, duty.map(|d| d.placer.counters()).unwrap_or_default());
        let losses = self.losses();
        let trimmed = self.savings.plus(duty.map(|d| d.grid.savings()).unwrap_or_default());
        let dropped = self.dropped.iter().map(|(reason, count)| (*reason, *count));
        let current = duty.map(|duty| duty.grid.tally());
        let (steps, shifts) = (self.timeline.corrections().named(), self.timeline.degraded());
        BalancerReport {
            incarnation: self.incarnation,
            epoch: self.epoch(),
            holding: self.is_holding(),
            ended: self.ended.is_some(),
            error: self.ended.clone().unwrap_or_default(),
            received: self.received,
            bytes: self.bytes,
            trimmed_packets: trimmed.packets,
            trimmed_bytes: trimmed.bytes,
            dropped: named(dropped.chain([("no_sensors", losses.no_sensors)])),
            degraded: degraded(placed, losses.link_full).into_iter().chain(named(shifts)).collect(),
            counters: named(steps.into_iter().chain([("time_corrected", placed.time_corrected)])),
            probing: Some(self.probing),
            silent_links: self.links().iter().filter_map(Link::silence).collect(),
            waiting: duty.map_or(0, |duty| duty.placer.held()),
            backlog: self.links().iter().map(|link| link.sender.queued().len() as u64).sum(),
            tallies: self.last_tallies.iter().flatten().cloned().chain(current).collect(),
            ..BalancerReport::default()
        }
    }

    pub(crate) fn losses(&self) -> Losses {
        self.duty.as_ref().map_or(self.losses, |duty| self.losses.plus(duty.grid.losses()))
    }

    /// The packets of each bucket under this plan.
    pub(crate) fn bucket_packets(&self) -> Vec<u64> {
        self.duty.iter().flat_map(|duty| duty.grid.bucket_packets()).collect()
    }
}

impl Duty {
    /// The cluster's time for a frame. Tells the links how far its stamp lies from that.
    #[inline(always)]
    fn prepare(&mut self, timeline: &mut Timeline, time: Time, stamp: Time) -> Time {
        let time = timeline.of_frame(time, || sensors_time(self.grid.links()));
        let skew = self.placer.skew(time, stamp);
        if skew != self.skew {
            self.set_skew(skew);
        }
        time
    }

    #[cold]
    fn set_skew(&mut self, skew: Skew) {
        self.skew = skew;
        self.grid.links_mut().iter_mut().for_each(|link| link.sender.set_skew(skew));
    }
}

/// The furthest that any sensor has come. None if none answers.
fn sensors_time(links: &[Link]) -> Option<SensorTime> {
    let times = links.iter().filter(|link| link.is_up()).map(|link| link.sender.sensor_time());
    times.reduce(|one, other| SensorTime {
        floor: one.floor.max(other.floor),
        estimate: one.estimate.max(other.estimate),
    })
}

fn sum(a: PlacerCounters, b: PlacerCounters) -> PlacerCounters {
    PlacerCounters {
        time_corrected: a.time_corrected + b.time_corrected,
        fragments_held: a.fragments_held + b.fragments_held,
        datagrams_misplaced: a.datagrams_misplaced + b.datagrams_misplaced,
        datagrams_evicted: a.datagrams_evicted + b.datagrams_evicted,
    }
}

pub(crate) fn degraded(placed: PlacerCounters, link_full: u64) -> BTreeMap<String, u64> {
    named([
        ("datagrams_misplaced", placed.datagrams_misplaced),
        ("datagrams_evicted", placed.datagrams_evicted),
        ("link_full", link_full),
    ])
}

/// The counts that are not zero.
pub(crate) fn named(
    counts: impl IntoIterator<Item = (&'static str, u64)>,
) -> BTreeMap<String, u64> {
    counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| (name.into(), count))
        .collect()
}
