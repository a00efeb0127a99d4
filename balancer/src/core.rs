//! The balancer's logic: frames and orders go in, link frames and reports come out.

mod grid;
mod link;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use weir_proto::{BalancerReport, BalancerTally, Orders, Plan, Sensor};
use weir_wire::link::{Ends, Sender, SensorTime};
use weir_wire::{Frame, Piece, Placement, Placer, PlacerCounters, Skew, Time};

use grid::{Grid, Losses};
pub use link::Link;
use timeline::Timeline;

/// How long live traffic stays in the input's buffer at the start, while no sensor answers.
const STARTUP_PATIENCE: Duration = Duration::from_secs(15);
/// The most that one pause of the balancer itself counts towards a link's silence.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// With this many frames left over from earlier rounds, a link is taken to be stalled.
const STALLED: usize = 2;

/// What links are made for. They last as long as it stays the same.
#[derive(Clone, PartialEq)]
struct Slot {
    id: u16,
    secret: Vec<u8>,
}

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
    /// What earlier grids and placers counted.
    last_tally: Option<BalancerTally>,
    placed_before: PlacerCounters,
}

impl Core {
    /// A `lossless` balancer reads only while every sensor gives it credit.
    pub fn new(name: &str, incarnation: u64, lossless: bool, heartbeat: Duration) -> Self {
        Self {
            name: name.into(),
            incarnation,
            lossless,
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
            last_tally: None,
            placed_before: PlacerCounters::default(),
        }
    }

    /// For live traffic, whose time is `origin` plus what [`Core::tick`] is given.
    pub fn live(self, origin: Time) -> Self {
        Self { timeline: Timeline::live(origin), ..self }
    }

    /// Acts on orders that have passed their check; if the active plan is new, this is the cut.
    /// `frame_size` gives the longest link frame that reaches a sensor.
    pub fn follow(&mut self, orders: &Orders, frame_size: impl Fn(&Sensor) -> usize) {
        self.hold_at = orders.hold_at;
        if orders.active.is_none() && orders.proposed.is_none() {
            return;
        }
        let mut slots = orders.active.iter().chain(&orders.proposed);
        let slot = slots.find_map(|plan| self.slot_in(plan, orders));
        let is_mine = |plan: &&Plan| slot.is_some() && self.slot_in(plan, orders) == slot;
        let active = orders.active.as_ref().filter(is_mine);
        let proposed = orders.proposed.as_ref().filter(is_mine);
        let goes_on = |duty: &Duty| {
            active.is_some_and(|plan| {
                duty.placement == placement_of(plan) && duty.grid.epoch <= plan.epoch
            })
        };
        if slot != self.slot || !self.duty.as_ref().is_none_or(goes_on) {
            self.stand_down();
        }
        if std::mem::replace(&mut self.slot, slot.clone()) != slot {
            self.idle_links.clear();
        }
        let Some(slot) = slot else { return };
        let links = self.wanted_links(&slot, (active, proposed), orders, frame_size);
        match active {
            Some(plan) => self.enter(&slot, plan, links),
            None => self.idle_links = links,
        }
    }

    fn slot_in(&self, plan: &Plan, orders: &Orders) -> Option<Slot> {
        let slot =
            plan.slot(&self.name).filter(|slot| !orders.gone_balancers.contains(&slot.id))?;
        Some(Slot { id: slot.id.try_into().ok()?, secret: plan.secret.clone() })
    }

    /// Those of the active plan, and then those that the proposal adds.
    fn wanted_links(
        &mut self,
        slot: &Slot,
        (active, proposed): (Option<&Plan>, Option<&Plan>),
        orders: &Orders,
        frame_size: impl Fn(&Sensor) -> usize,
    ) -> Vec<Link> {
        let idle = std::mem::take(&mut self.idle_links);
        let known = self.duty.as_mut().map_or(idle, |duty| duty.grid.take_links());
        let mut known: BTreeMap<_, _> =
            known.into_iter().map(|link| (link.sensor.incarnation, link)).collect();
        let is_new_proposal = proposed.is_some_and(|plan| plan.epoch != self.probing);
        self.probing = proposed.map_or(self.probing, |plan| plan.epoch);
        let mut seen: BTreeSet<u64> = orders.gone.iter().copied().collect();
        let sensors = [(active, true), (proposed, false)].into_iter().flat_map(|(plan, in_use)| {
            plan.into_iter().flat_map(Plan::audience).map(move |sensor| (sensor, in_use))
        });
        let link = |(sensor, in_use): (&Sensor, bool)| {
            let mut link = known.remove(&sensor.incarnation).unwrap_or_else(|| {
                let ends = Ends {
                    balancer: slot.id,
                    balancer_incarnation: self.incarnation,
                    sensor_incarnation: sensor.incarnation,
                };
                let sender = Sender::new(ends, &slot.secret, frame_size(sensor));
                Link::new(sensor.clone(), sender.lossless(self.lossless))
            });
            link.in_use = in_use;
            // The sensor may have closed its end between two proposals.
            if is_new_proposal && !in_use {
                link.forget_answers();
            }
            link
        };
        sensors.filter(|(sensor, _)| seen.insert(sensor.incarnation)).map(link).collect()
    }

    fn enter(&mut self, slot: &Slot, plan: &Plan, mut links: Vec<Link>) {
        let skew = self.duty.as_ref().map_or(Skew::NONE, |duty| duty.skew);
        links.iter_mut().for_each(|link| link.sender.set_skew(skew));
        match &mut self.duty {
            Some(duty) if duty.grid.epoch == plan.epoch => {
                return duty.grid.seat_links(plan, links);
            }
            Some(duty) => {
                let old = std::mem::replace(&mut duty.grid, Grid::new(plan, links, self.lossless));
                self.retire(&old);
            }
            None => {
                let placement = placement_of(plan);
                let mut placer = Placer::new(placement, &slot.secret, slot.id);
                let input_time = self.timeline.aligned(self.input_time).unwrap_or_default();
                placer.advance(self.time.max(input_time), |_| {});
                let grid = Grid::new(plan, links, self.lossless);
                self.duty = Some(Duty { placement, placer, grid, skew });
            }
        }
        self.beat(|_| true);
    }

    /// Gives up the duty. Fragments that still wait are counted as sent.
    fn stand_down(&mut self) {
        let Some(Duty { mut placer, mut grid, .. }) = self.duty.take() else { return };
        placer.finish(|packet| grid.forward(&packet));
        (self.time, self.placed_before) =
            (placer.now(), sum(self.placed_before, placer.counters()));
        self.retire(&grid);
        self.idle_links = grid.take_links();
    }

    fn retire(&mut self, grid: &Grid) {
        self.last_tally = Some(grid.tally());
        self.losses = self.losses.plus(grid.losses());
    }

    /// Whether to read from a capture file now. Credit is not exact, so a burst may follow one yes.
    pub fn can_read(&self) -> bool {
        self.ended.is_none() && !self.is_holding() && (!self.lossless || self.is_served())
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
        placer.place(
            Frame { time, ..frame },
            #[inline(always)]
            |packet| grid.forward(&packet),
        );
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
        placer.place_burst(
            time,
            frames,
            #[inline(always)]
            |piece| match piece {
                Piece::Run(run) => grid.forward_run(&run),
                Piece::Single(packet) => grid.forward(&packet),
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
                placer
                    .advance(self.timeline.of_frame(time, || None), |packet| grid.forward(&packet));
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
            placer.finish(|packet| grid.forward(&packet));
        }
        self.beat(|_| true);
    }

    /// Queues heartbeats if they are due. `now` is from any clock that does not run backwards.
    pub fn tick(&mut self, now: Duration) {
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
            dropped: named(dropped.chain([("no_sensors", losses.no_sensors)])),
            degraded: degraded(placed, losses.link_full).into_iter().chain(named(shifts)).collect(),
            counters: named(steps.into_iter().chain([("time_corrected", placed.time_corrected)])),
            probing: Some(self.probing),
            silent_links: self.links().iter().filter_map(Link::silence).collect(),
            waiting: duty.map_or(0, |duty| duty.placer.held()),
            backlog: self.links().iter().map(|link| link.sender.queued().len() as u64).sum(),
            tallies: self.last_tally.iter().cloned().chain(current).collect(),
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

fn placement_of(plan: &Plan) -> Placement {
    match plan.placement() {
        weir_proto::Placement::Pair => Placement::Pair,
        weir_proto::Placement::Flow => Placement::Flow,
    }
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
