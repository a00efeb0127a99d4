//! A sensor's engines, and the threads that run them.
//!
//! Packets go in and hits come out without waiting. All else, such as taking a bucket out, first
//! lets the queues run dry, so that callers see one engine.

mod allowance;
mod assign;
mod dispatcher;
mod inline;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use weir_engine::{Bucket, Engine, Report, Rules, Settings, Work};
use weir_eve::Records;
use weir_proto::Hit;
use weir_wire::trim::Notice;
use weir_wire::{Placed, Skew, Time};

use crate::config::{Config, Dispatch};
use crate::cpu::{self, CpuError};
use crate::load::Sample;
use allowance::Allowance;
use dispatcher::Dispatcher;
use inline::Inline;
use worker::Worker;

/// One inspection in this many is timed, to learn what the rules cost.
const COST_SAMPLING: u32 = 64;
/// Fewer frames gain more by waiting for others than their copy costs.
const LONG_RUN: usize = 32;

pub struct Pool {
    crew: Crew,
    /// Checks that ran out of steps, up to the last sample.
    limits_reached: u64,
    logs_flows: bool,
}

enum Crew {
    Inline(Box<Inline>),
    Threads(Box<Dispatcher>),
}

/// How much one worker thread has worked since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    /// Wall time, so it includes waiting for a core.
    pub occupied: Duration,
}

/// What a bucket's new owner is given.
pub enum Arrival {
    State(Bucket),
    /// Its state was lost with its old owner.
    Orphan,
}

impl Pool {
    /// One engine on the caller's thread. It starts no thread and reads no clock.
    pub fn inline(settings: &Settings, rules: &Rules) -> Self {
        Self {
            crew: Crew::Inline(Box::new(Inline::new(Engine::new(settings, rules.clone())))),
            limits_reached: 0,
            logs_flows: settings.logs.has("flow"),
        }
    }

    /// Starts the workers, which share the memory limit in `settings`.
    pub fn threads(
        config: &Config,
        dispatch: Dispatch,
        settings: &Settings,
        rules: &Rules,
    ) -> Result<Self, CpuError> {
        let count = config.workers();
        let allowance = settings.memory_limit.map(|limit| Allowance::new(limit, count));
        let engines = (0..count).map(|_| Engine::new(settings, rules.clone())).collect();
        Ok(Self {
            crew: Crew::Threads(Box::new(Dispatcher::start(config, dispatch, engines, allowance)?)),
            limits_reached: 0,
            logs_flows: settings.logs.has("flow"),
        })
    }

    /// Inline for one worker, else threads. The caller's thread, which feeds them, gets the
    /// configured priority too, and is pinned if it is the worker.
    pub fn start(
        config: &Config,
        dispatch: Dispatch,
        settings: &Settings,
        rules: &Rules,
    ) -> Result<Self, CpuError> {
        if config.workers() > 1 {
            return Self::threads(config, dispatch, settings, rules);
        }
        cpu::place_thread(config.cpu_of(0), config.priority)?;
        Ok(Self::inline(settings, rules))
    }

    /// Has the engines time their work: all of it if `exact`, else a sample.
    pub fn measure(&mut self, exact: bool) {
        let every = if exact { 1 } else { COST_SAMPLING };
        self.ask(move |worker| {
            worker.engine.set_stopwatch(cpu::nanos);
            worker.engine.scratch_mut().sample_costs(cpu::nanos, every);
        });
    }

    /// Its samples will show no bucket and no flow, which saves some time.
    pub fn ignore_load(&mut self) {
        self.ask(|worker| worker.engine.ignore_load());
    }

    /// Waits while the worker's queue is full.
    #[inline(always)]
    pub(crate) fn push(&mut self, placed: &Placed<'_>, stamp: Time) {
        match &mut self.crew {
            Crew::Inline(inline) => inline.push(placed, stamp),
            Crew::Threads(dispatcher) => dispatcher.push(&{ *placed }, stamp),
        }
    }

    pub(crate) fn is_inline(&self) -> bool {
        matches!(self.crew, Crew::Inline(_))
    }

    /// As [`Self::push`] for each, but an inline engine needs no copy of a long run.
    pub(crate) fn push_all(&mut self, run: &[Placed<'_>], skew: Skew) {
        match &mut self.crew {
            Crew::Inline(inline) if run.len() >= LONG_RUN => inline.caught_up().inspect(run, skew),
            _ => run.iter().for_each(|placed| self.push(placed, placed.frame.time + skew)),
        }
    }

    /// Promises that no packet earlier than `now` will be pushed.
    pub(crate) fn advance(&mut self, now: Time) {
        match &mut self.crew {
            Crew::Inline(inline) => inline.advance(now),
            Crew::Threads(dispatcher) => dispatcher.advance(now),
        }
    }

    /// Hands over batches that are not yet full.
    pub(crate) fn flush(&mut self) {
        match &mut self.crew {
            Crew::Inline(inline) => _ = inline.caught_up(),
            Crew::Threads(dispatcher) => dispatcher.flush(),
        }
    }

    /// Appends the hits so far, and returns a time that no later hit will precede.
    pub(crate) fn collect(&mut self, hits: &mut Vec<Hit>) -> Time {
        match &mut self.crew {
            Crew::Inline(inline) => {
                hits.append(&mut inline.worker.hits);
                inline.worker.swept
            }
            Crew::Threads(dispatcher) => dispatcher.collect(hits),
        }
    }

    /// Appends the log records so far, without copying them.
    pub(crate) fn collect_records(&mut self, records: &mut Vec<Records>) {
        match &mut self.crew {
            Crew::Inline(inline) => records.extend(inline.worker.take_records()),
            Crew::Threads(dispatcher) => dispatcher.collect_records(records),
        }
    }

    pub(crate) fn give_notices(&mut self) {
        self.ask(|worker| worker.engine.give_notices());
    }

    /// Those so far, each with the id of the balancer that it is for.
    pub(crate) fn take_notices(&mut self) -> Vec<(u16, Notice)> {
        match &mut self.crew {
            Crew::Inline(inline) => std::mem::take(inline.worker.engine.notices()),
            Crew::Threads(dispatcher) => dispatcher.take_notices(),
        }
    }

    pub(crate) fn logs_flows(&self) -> bool {
        self.logs_flows
    }

    /// How many hits wait to be collected.
    #[inline]
    pub(crate) fn uncollected(&self) -> usize {
        match &self.crew {
            Crew::Inline(inline) => inline.worker.hits.len(),
            Crew::Threads(dispatcher) => dispatcher.uncollected(),
        }
    }

    /// Packets that were pushed and are not yet inspected.
    pub(crate) fn queued(&self) -> u64 {
        match &self.crew {
            Crew::Inline(inline) => inline.queued(),
            Crew::Threads(dispatcher) => dispatcher.queued(),
        }
    }

    /// One entry for each worker thread; none if inline.
    pub(crate) fn usage(&self) -> Vec<Usage> {
        match &self.crew {
            Crew::Inline(_) => Vec::new(),
            Crew::Threads(dispatcher) => dispatcher.usage(),
        }
    }

    /// Waits until all that was pushed is inspected, and all its hits can be collected.
    pub(crate) fn drain(&mut self) {
        match &mut self.crew {
            // An engine gives out what it has counted only in a sweep.
            Crew::Inline(inline) => inline.caught_up().sweep(Time::ZERO),
            Crew::Threads(dispatcher) => dispatcher.drain(),
        }
    }

    /// Flushes every flow, as at the end of a capture whose last packet came at `end`.
    pub(crate) fn finish(&mut self, end: Time) {
        self.drain();
        self.ask(move |worker| worker.engine.finish(end, &mut worker.hits));
    }

    /// For a pool that is drained, and is dropped after the last bucket.
    pub(crate) fn finish_buckets(&mut self, buckets: std::ops::Range<usize>, end: Time) {
        // Freeing flows takes as long as ending them, so most are kept. The first are freed to make
        // room for ending the rest, and all are if `flow` records need the room.
        let is_kept = !self.logs_flows && buckets.start >= weir_wire::BUCKETS / 8;
        self.ask(move |Worker { engine, hits, remains, .. }| {
            let leave = |flows| remains.extend(is_kept.then_some(flows));
            engine.finish_buckets(buckets.clone(), end, hits, leave)
        });
    }

    pub(crate) fn set_rules(&mut self, rules: Rules, settings: Option<Arc<Settings>>) {
        self.logs_flows = settings.as_ref().map_or(self.logs_flows, |it| it.logs.has("flow"));
        self.drain();
        self.ask(move |worker| {
            settings.iter().for_each(|settings| worker.engine.set_settings(settings));
            worker.engine.set_rules(rules.clone());
        });
    }

    /// Applies to the packets in the queues too.
    pub(crate) fn shed(&mut self, work: &[Work]) {
        let work = work.to_vec();
        self.ask(move |worker| worker.engine.set_shedding(&work));
    }

    /// Removes these buckets and returns them, in order of number.
    pub(crate) fn take(&mut self, buckets: Vec<u16>) -> Vec<(u16, Bucket)> {
        self.drain();
        let buckets = buckets.into_iter().map(|bucket| (bucket, ())).collect();
        let mut taken = self.at_owners(buckets, |engine, bucket, ()| (bucket, engine.take(bucket)));
        taken.sort_unstable_by_key(|(bucket, _)| *bucket);
        taken
    }

    /// None of these buckets may have a packet in a queue.
    pub(crate) fn put(&mut self, arrivals: Vec<(u16, Arrival)>) {
        self.at_owners(arrivals, |engine, bucket, arrival| match arrival {
            Arrival::State(state) => engine.put(bucket, state),
            Arrival::Orphan => engine.adopt(bucket),
        });
    }

    /// The engines' counters and memory, summed.
    pub(crate) fn report(&mut self) -> Report {
        let mut total = Report::default();
        self.ask(|worker| worker.engine.report()).iter().for_each(|report| total.add(report));
        total.counters.insert("match_limit_reached".to_owned(), self.limits_reached);
        let queues = match &self.crew {
            Crew::Inline(inline) => inline.memory(),
            Crew::Threads(dispatcher) => {
                total.counters.insert("thread_moves".to_owned(), dispatcher.moves());
                dispatcher.memory()
            }
        };
        total.memory.insert("queues".to_owned(), queues);
        total
    }

    /// The work done since the last call.
    pub(crate) fn sample(&mut self) -> Sample {
        let parts = self
            .ask(|worker| (worker.engine.take_load(), worker.engine.scratch_mut().take_profile()));
        self.limits_reached += parts.iter().map(|(_, profile)| profile.limits_reached).sum::<u64>();
        let mut sample = Sample::default();
        parts.into_iter().for_each(|(load, profile)| sample.add(load, profile));
        sample
    }

    /// Runs `question` on every worker, ahead of its queue.
    fn ask<T: Send + 'static>(
        &mut self,
        question: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        match &mut self.crew {
            Crew::Inline(inline) => vec![question(inline.caught_up())],
            Crew::Threads(dispatcher) => {
                let question = Arc::new(question);
                dispatcher.call(|_| {
                    let question = Arc::clone(&question);
                    move |worker: &mut Worker| question(worker)
                })
            }
        }
    }

    fn at_owners<I: Send + 'static, T: Send + 'static>(
        &mut self,
        items: Vec<(u16, I)>,
        action: fn(&mut Engine, u16, I) -> T,
    ) -> Vec<T> {
        let apply = move |worker: &mut Worker, items: Vec<(u16, I)>| -> Vec<T> {
            items
                .into_iter()
                .map(|(bucket, item)| action(&mut worker.engine, bucket, item))
                .collect()
        };
        match &mut self.crew {
            Crew::Inline(inline) => apply(inline.caught_up(), items),
            Crew::Threads(dispatcher) => {
                let mut shares = dispatcher.by_owner(items);
                let answers = dispatcher.call(|lane| {
                    let share = std::mem::take(&mut shares[lane]);
                    move |worker: &mut Worker| apply(worker, share)
                });
                answers.into_iter().flatten().collect()
            }
        }
    }
}
