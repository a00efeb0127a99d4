//! One worker's buckets: whose turn it is, what has expired, and how much they hold.

mod agenda;
mod batch;
mod eviction;
mod forgetting;
mod pipeline;
mod trimmed;

use std::collections::BTreeMap;
use std::ops::Range;

use weir_app::Limit;
use weir_detect::Scratch;
use weir_eve::Records;
use weir_flow::{Deadlines, Flows};
use weir_proto::{FlowEnd, Hit};
use weir_wire::trim::Trimmed;
use weir_wire::{BUCKETS, Malformed, Placed, Skew, Time};

use crate::bucket::{Adoption, COMPONENTS, State};
use crate::inspector::{Decoded, Inspector};
use crate::lending::{Executor, Forecast, Loan};
use crate::report::{Loss, Tally};
use crate::session::Session;
use crate::{Bucket, Load, Report, Rules, Settings, Work};

/// Hits leave an engine unsorted. Packet times must not run backwards within a bucket, nor behind
/// a sweep.
pub struct Engine {
    places: Box<[Place; BUCKETS]>,
    deadlines: Deadlines,
    inspector: Inspector,
    forecast: Forecast,
    desk: batch::Desk,
    /// The sum of the places' charges.
    memory: usize,
    /// The share of the limit that they may fill.
    usable_memory: u64,
}

/// The memory of flows that have ended.
pub struct Remains {
    _flows: Flows<Session>,
}

/// What every packet reads of its bucket, kept dense.
#[repr(align(32))] // so that none takes two cache lines
struct Place {
    state: Option<Box<State>>,
    /// Nothing in the state expires before this.
    earliest: Time,
    charged: usize,
}

impl Engine {
    pub fn new(settings: &Settings, rules: Rules) -> Self {
        let vacant = |_| Place { state: None, earliest: Time::MAX, charged: 0 };
        Self {
            places: Box::new(std::array::from_fn(vacant)),
            deadlines: Deadlines::default(),
            inspector: Inspector::new(settings, rules),
            forecast: Forecast::new(settings),
            desk: batch::Desk::default(),
            memory: 0,
            usable_memory: eviction::usable(settings.memory_limit),
        }
    }

    pub fn inspect(&mut self, placed: &Placed<'_>, hits: &mut Vec<Hit>) {
        self.inspect_decoded(placed, &self.inspector.decode(&placed.frame), None, hits);
    }

    fn inspect_decoded(
        &mut self,
        placed: &Placed<'_>,
        packet: &Decoded<'_>,
        loan: Option<&Loan>,
        hits: &mut Vec<Hit>,
    ) {
        if let Some(trimmed) = Trimmed::parse(&placed.frame) {
            return self.inspect_trimmed(placed, &trimmed, hits);
        }
        let (index, time) = (index_of(placed.bucket), placed.frame.time);
        let began = self.inspector.meter.begin(index as u16, placed.frame.wire_len);
        if self.places[index].earliest < time {
            self.state_of(placed.bucket).into_iter().for_each(weir_flow::prefetch);
            self.expire(index, time, hits);
        }
        let place = &mut self.places[index];
        let is_new = place.state.is_none();
        let state = place.state.get_or_insert_with(|| self.inspector.new_state());
        let owned = state.owned.total();
        let (keeps_packets, first) = (self.inspector.recorder.config.enabled, hits.len());
        if keeps_packets {
            self.inspector.recorder.begin_frame(placed, self.inspector.skew);
        }
        let changed = self.inspector.frame(state, placed, packet, loan, hits);
        if keeps_packets {
            self.inspector.recorder.end_frame(&mut state.trails, placed, (hits, first));
        }
        if changed || is_new {
            self.take_stock(index);
        } else {
            let growth = state.owned.total().wrapping_sub(owned);
            place.charged = place.charged.wrapping_add(growth);
            self.memory = self.memory.wrapping_add(growth);
        }
        self.stay_under_limit(time, hits);
        self.limit_trails();
        self.inspector.meter.end(began);
    }

    /// The same hits as [`Self::inspect`] gives, with the scanning offered to other threads.
    pub fn inspect_lending(
        &mut self,
        batch: &[Placed<'_>],
        executor: &mut dyn Executor,
        hits: &mut Vec<Hit>,
    ) {
        let state_of = |bucket| self.places[index_of(bucket)].state.as_deref();
        let jobs = self.forecast.jobs(batch, state_of, &self.inspector.rules.detector);
        self.inspector.tallies.add(Tally::ScansLent, jobs.len() as u64);
        executor.lend(&jobs);
        for (at, placed) in batch.iter().enumerate() {
            let packet = self.inspector.decode(&placed.frame);
            self.inspect_decoded(placed, &packet, jobs.loan_for(at).as_ref(), hits);
        }
        jobs.cancel();
    }

    /// Ends whatever expired before `now`, after which no earlier hit can come. When and how often
    /// this is called changes no hit.
    pub fn sweep(&mut self, now: Time, hits: &mut Vec<Hit>) {
        while self.deadlines.earliest() < now {
            self.expire_group(now, hits);
        }
        self.inspector.report_census(Time::MAX, hits);
    }

    /// Ends every flow. `end` is the time of the capture's last packet, the same on every engine.
    pub fn finish(&mut self, end: Time, hits: &mut Vec<Hit>) {
        self.finish_buckets(0..BUCKETS, end, hits, drop);
    }

    /// [`Self::finish`], for some buckets only. What their flows held goes to `leave`: a process that
    /// is about to end need not free it.
    pub fn finish_buckets(
        &mut self,
        buckets: Range<usize>,
        end: Time,
        hits: &mut Vec<Hit>,
        mut leave: impl FnMut(Remains),
    ) {
        self.sweep(end, hits);
        let timeouts = self.inspector.workspace.config.timeouts.clone();
        for index in buckets {
            let Some(mut state) = self.take(index as u16).0 else { continue };
            let mut flows = std::mem::take(&mut state.flows);
            flows.end_all(&timeouts, |flow| {
                self.inspector.end(&mut state, flow, end, FlowEnd::Shutdown, hits);
            });
            while let Some(failed) = state.handshakes.pop() {
                self.inspector.count_incomplete(failed);
            }
            leave(Remains { _flows: flows });
        }
        self.inspector.report_census(end, hits);
    }

    pub fn take(&mut self, bucket: u16) -> Bucket {
        let state = self.places[index_of(bucket)].state.take();
        self.take_stock(index_of(bucket));
        Bucket(state)
    }

    /// Replaces what the bucket held. Takes constant time if `state` comes from the same rules.
    pub fn put(&mut self, bucket: u16, Bucket(mut state): Bucket) {
        if let Some(state) = &mut state {
            state.adapt_to(&self.inspector.rules.detector);
            let held = &mut self.inspector.recorder.held;
            *held =
                state.trails.values().fold(*held, |sum, trail| sum.saturating_add(trail.size()));
            self.inspector
                .losses
                .add(Loss::UnreadableState, std::mem::take(&mut state.skipped) as u64);
        }
        self.places[index_of(bucket)].state = state;
        self.take_stock(index_of(bucket));
    }

    /// The bucket's old owner died: its TCP connections will be picked up midstream, and counted.
    pub fn adopt(&mut self, bucket: u16) {
        let place = &mut self.places[index_of(bucket)];
        place.state.get_or_insert_with(|| self.inspector.new_state()).adoption = Adoption::Fresh;
        self.take_stock(index_of(bucket));
    }

    /// Open flows go on under the new rules. Sweep to the time of the switch first.
    pub fn set_rules(&mut self, rules: Rules) {
        self.inspector.set_rules(rules);
        for bucket in 0..BUCKETS as u16 {
            let state = self.take(bucket);
            self.put(bucket, state);
        }
    }

    /// Open flows go on under the new settings, apart from the memory limit. Sweep first.
    pub fn set_settings(&mut self, settings: &Settings) {
        self.inspector.configure(settings);
        self.forecast = Forecast::new(settings);
        self.forget_trails();
    }

    /// The packets that follow have stamps that lie this far from their times. Outputs show those.
    #[inline]
    pub fn set_skew(&mut self, skew: Skew) {
        self.inspector.skew = skew;
    }

    /// Names the work that is not done from now on.
    pub fn set_shedding(&mut self, shed: &[Work]) {
        self.inspector.shed = shed.to_vec();
    }

    pub fn set_memory_limit(&mut self, bytes: Option<u64>) {
        self.usable_memory = eviction::usable(bytes);
    }

    /// Lends the engine a clock, with which it times a sample of packets for [`Self::take_load`].
    pub fn set_stopwatch(&mut self, ticks: fn() -> u64) {
        self.inspector.meter.stopwatch = Some(ticks);
    }

    /// Saves the counting, where nobody will [take the load](Self::take_load).
    pub fn ignore_load(&mut self) {
        self.inspector.meter.is_on = false;
    }

    /// The work since the last call.
    pub fn take_load(&mut self) -> Load {
        self.inspector.meter.take()
    }

    /// The log records that were written and not yet taken.
    pub fn records(&mut self) -> &mut Records {
        &mut self.inspector.logs.records
    }

    pub fn scratch_mut(&mut self) -> &mut Scratch {
        &mut self.inspector.scratch
    }

    pub fn report(&self) -> Report {
        let inspector = &self.inspector;
        let named = |(name, value): (&str, u64)| (name.to_owned(), value);
        let tallies = inspector.tallies.named().chain(inspector.workspace.counters.named());
        let malformed = Malformed::ALL.iter().zip(inspector.malformed);
        let malformed = malformed.map(|(why, count)| (format!("malformed.{why}"), count));
        let limits = Limit::ALL
            .map(|limit| (format!("limit.{}", limit.name()), inspector.app_counters.get(limit)));
        let files = inspector.keeper.counters().into_iter().chain(inspector.recorder.counters());
        let files = files.map(named);
        let not_moved = ("decoders_not_moved", inspector.app_counters.decoders_not_moved);
        let unread = inspector.unread.named(&inspector.app_counters);
        let details =
            malformed.chain(unread).chain(limits).chain(files).filter(|(_, count)| *count > 0);
        Report {
            counters: tallies.map(named).chain(details).collect(),
            degraded: inspector.losses.named().chain([not_moved]).map(named).collect(),
            memory: self.memory_by_component(),
            open_flows: self.states().map(|state| state.flows.len() as u64).sum(),
        }
    }

    fn memory_by_component(&self) -> BTreeMap<String, u64> {
        let mut sums = [0; COMPONENTS.len()];
        for state in self.states() {
            sums.iter_mut().zip(state.memory()).for_each(|(sum, bytes)| *sum += bytes);
        }
        let own =
            size_of_val(&*self.places) + self.deadlines.heap_size() + self.inspector.heap_size();
        let components = COMPONENTS.into_iter().zip(sums).chain([("engine", own)]);
        components.map(|(name, bytes)| (name.to_owned(), bytes as u64)).collect()
    }

    #[inline]
    fn state_of(&self, bucket: u16) -> Option<&State> {
        self.places[index_of(bucket)].state.as_deref()
    }

    fn states(&self) -> impl Iterator<Item = &State> {
        self.places.iter().filter_map(|place| place.state.as_deref())
    }

    #[inline(never)]
    fn expire(&mut self, index: usize, now: Time, hits: &mut Vec<Hit>) {
        if let Some(state) = &mut self.places[index].state {
            while let Some(mut flow) =
                state.flows.pop_expired(now, &self.inspector.workspace.config)
            {
                let deadline = flow.deadline();
                self.inspector.end(state, &mut flow, deadline, FlowEnd::Timeout, hits);
            }
            while let Some(failed) = state.handshakes.pop_expired(now) {
                self.inspector.count_incomplete(failed);
            }
            while state.fragments.drop_expired(now) {
                self.inspector.tallies.count(Tally::DatagramsTimedOut);
            }
            state.expectations.sweep(now);
        }
        self.places[index].state.take_if(|state| state.is_empty());
        self.take_stock(index);
    }

    /// Takes note of a bucket's memory and earliest deadline.
    #[inline]
    fn take_stock(&mut self, index: usize) {
        let place = &mut self.places[index];
        let (earliest, charged) = (place.state.as_ref())
            .map_or((Time::MAX, 0), |state| (state.earliest(), state.memory().iter().sum()));
        self.memory = self.memory - place.charged + charged;
        place.charged = charged;
        if std::mem::replace(&mut place.earliest, earliest) != earliest {
            self.deadlines.set(index, earliest);
        }
    }
}

#[inline]
fn index_of(bucket: u16) -> usize {
    usize::from(bucket) % BUCKETS
}
