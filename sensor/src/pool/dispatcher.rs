//! Feeds the worker threads, a batch at a time.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use weir_engine::Engine;
use weir_eve::Records;
use weir_proto::Hit;
use weir_wire::trim::Notice;
use weir_wire::{Placed, Time};

use super::Usage;
use super::allowance::Allowance;
use super::assign::Assigner;
use super::worker::{Call, Done, Exchange, Post, Task, Timesheet, Worker};
use crate::config::{Config, Dispatch};
use crate::cpu::{self, CpuError};

/// Large enough that waking a thread costs nothing beside it; small enough for a core's cache.
const BATCH_WEIGHT: usize = 192 << 10;
const NEVER: Time = Time(u64::MAX);
const WORKERS_LIVE: &str = "workers outlive the dispatcher";

pub struct Dispatcher {
    lanes: Vec<Lane>,
    assigner: Assigner,
    done: Receiver<Done>,
    spare: Vec<Task>,
    hits: Vec<Hit>,
    records: Vec<Records>,
    notices: Vec<(u16, Notice)>,
    queue_limit: usize,
    now: Time,
    moves: u64,
}

struct Lane {
    calls: Sender<Call>,
    tasks: Sender<Task>,
    filling: Task,
    /// The buckets that arrive with `filling` are known to be swept this far.
    floor: Time,
    in_flight: VecDeque<InFlight>,
    /// The latest sweep that it was asked for, and that it has done.
    asked: Time,
    swept: Time,
    cpu: Duration,
    timesheet: Timesheet,
}

struct InFlight {
    packets: usize,
    memory: usize,
    floor: Time,
}

impl Lane {
    fn start(
        config: &Config,
        post: impl FnOnce(Receiver<Call>, Receiver<Task>) -> Post,
        engine: Engine,
    ) -> Result<Self, CpuError> {
        let ((calls, their_calls), (tasks, their_tasks)) = (unbounded(), unbounded());
        let post = post(their_calls, their_tasks);
        let (cpu, priority) = (config.cpu_of(post.lane), config.priority);
        let (report, placed) = bounded(1);
        let thread = thread::Builder::new().name(format!("worker-{}", post.lane));
        let timesheet = Timesheet::default();
        let theirs = timesheet.clone();
        let run = move || {
            let _ = report.send(cpu::place_thread(cpu, priority));
            let serve = || post.serve(Worker::new(engine), &theirs);
            // The others would wait for ever for a worker that has panicked.
            if panic::catch_unwind(AssertUnwindSafe(serve)).is_err() {
                std::process::exit(101);
            }
        };
        thread.spawn(run).map_err(CpuError::Thread)?;
        placed.recv().expect(WORKERS_LIVE)?;
        Ok(Self {
            calls,
            tasks,
            filling: Task::default(),
            floor: NEVER,
            in_flight: VecDeque::new(),
            asked: Time(0),
            swept: Time(0),
            cpu: Duration::ZERO,
            timesheet,
        })
    }

    fn watermark(&self) -> Time {
        self.in_flight.iter().map(|task| task.floor).fold(self.swept.min(self.floor), Time::min)
    }
}

impl Dispatcher {
    pub fn start(
        config: &Config,
        dispatch: Dispatch,
        engines: Vec<Engine>,
        allowance: Option<Allowance>,
    ) -> Result<Self, CpuError> {
        let (finished, done) = unbounded();
        let exchange = Exchange::new(engines.len());
        let lends = dispatch == Dispatch::Optimistic;
        let queue_limit = (config.queue.as_u64() as usize).max(BATCH_WEIGHT);
        // With more in hand, a queue's length would jump by more than makes buckets move.
        let appetite = queue_limit / 4;
        let start = |(lane, engine)| {
            let (done, exchange, allowance) =
                (finished.clone(), exchange.clone(), allowance.clone());
            Lane::start(
                config,
                |calls, tasks| Post {
                    lane,
                    calls,
                    tasks,
                    done,
                    exchange,
                    lends,
                    appetite,
                    allowance,
                },
                engine,
            )
        };
        let lanes = engines.into_iter().enumerate().map(start).collect::<Result<Vec<_>, _>>()?;
        cpu::place_thread(None, config.priority)?;
        Ok(Self {
            assigner: Assigner::new(dispatch, lanes.len(), queue_limit / 4),
            lanes,
            done,
            spare: Vec::new(),
            hits: Vec::new(),
            records: Vec::new(),
            notices: Vec::new(),
            queue_limit,
            now: Time(0),
            moves: 0,
        })
    }

    #[inline]
    pub fn push(&mut self, placed: &Placed<'_>, stamp: Time) {
        let choice = self.assigner.choose(placed.bucket, placed.frame.time);
        if let Some(from) = choice.from {
            self.transfer(placed.bucket, from, choice.lane);
        }
        let frames = &mut self.lanes[choice.lane].filling.frames;
        frames.prefetch_room(placed.frame.data.len());
        frames.push(placed, stamp);
        if frames.weight() >= BATCH_WEIGHT {
            self.send(choice.lane);
        }
    }

    /// The bucket has no packet in `from`'s queue, so the request may overtake that queue.
    fn transfer(&mut self, bucket: u16, from: usize, to: usize) {
        let (give, take) = bounded(1);
        let call = move |worker: &mut Worker| drop(give.send(worker.engine.take(bucket)));
        self.lanes[from].calls.send(Box::new(call)).expect(WORKERS_LIVE);
        let swept = self.lanes[from].swept;
        let lane = &mut self.lanes[to];
        lane.filling.arrivals.push((bucket, take));
        lane.floor = lane.floor.min(swept);
        self.moves += 1;
    }

    fn send(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        let mut task = std::mem::replace(&mut lane.filling, self.spare.pop().unwrap_or_default());
        (task.sweep, lane.asked) = (self.now, self.now);
        let (packets, memory) = (task.frames.len(), task.frames.capacity());
        let floor = std::mem::replace(&mut lane.floor, NEVER);
        lane.in_flight.push_back(InFlight { packets, memory, floor });
        self.assigner.sent(index, task.frames.weight());
        lane.tasks.send(task).expect(WORKERS_LIVE);
        self.reap();
        while self.assigner.backlog(index).weight > self.queue_limit {
            self.wait();
        }
    }

    fn reap(&mut self) {
        while let Ok(done) = self.done.try_recv() {
            self.record(done);
        }
    }

    fn wait(&mut self) {
        let done = self.done.recv().expect(WORKERS_LIVE);
        self.record(done);
    }

    fn record(&mut self, mut done: Done) {
        let lane = &mut self.lanes[done.lane];
        lane.in_flight.pop_front();
        (lane.swept, lane.cpu) = (done.task.sweep, done.cpu);
        self.assigner.done(done.lane, done.task.frames.weight());
        self.hits.append(&mut done.hits);
        self.records.extend(done.records);
        self.notices.append(&mut done.notices);
        done.task.frames.clear();
        self.spare.push(done.task);
    }

    pub fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    pub fn flush(&mut self) {
        for index in 0..self.lanes.len() {
            let lane = &self.lanes[index];
            if !lane.filling.frames.is_empty() || lane.asked < self.now {
                self.send(index);
            }
        }
    }

    pub fn drain(&mut self) {
        self.flush();
        while self.lanes.iter().any(|lane| !lane.in_flight.is_empty()) {
            self.wait();
        }
    }

    pub fn collect(&mut self, hits: &mut Vec<Hit>) -> Time {
        self.reap();
        hits.append(&mut self.hits);
        self.lanes.iter().map(Lane::watermark).min().unwrap_or(self.now)
    }

    pub fn collect_records(&mut self, records: &mut Vec<Records>) {
        self.reap();
        records.append(&mut self.records);
    }

    pub fn take_notices(&mut self) -> Vec<(u16, Notice)> {
        self.reap();
        std::mem::take(&mut self.notices)
    }

    /// Runs the call that `for_lane` makes on each worker, and waits for the answers.
    pub fn call<T, F>(&mut self, mut for_lane: impl FnMut(usize) -> F) -> Vec<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut Worker) -> T + Send + 'static,
    {
        let ask = |(index, lane): (usize, &Lane)| {
            let (call, (answer, reply)) = (for_lane(index), bounded(1));
            let call = move |worker: &mut Worker| {
                let result = call(worker);
                let hits = std::mem::take(&mut worker.hits);
                let _ = answer.send((result, hits, worker.take_records()));
            };
            lane.calls.send(Box::new(call)).expect(WORKERS_LIVE);
            reply
        };
        let replies: Vec<_> = self.lanes.iter().enumerate().map(ask).collect();
        let hear = |reply: Receiver<(T, Vec<Hit>, Option<Records>)>| {
            let (answer, mut hits, records) = reply.recv().expect(WORKERS_LIVE);
            self.hits.append(&mut hits);
            self.records.extend(records);
            answer
        };
        replies.into_iter().map(hear).collect()
    }

    pub fn by_owner<T>(&mut self, items: Vec<(u16, T)>) -> Vec<Vec<(u16, T)>> {
        let mut shares: Vec<_> = self.lanes.iter().map(|_| Vec::new()).collect();
        for item in items {
            shares[self.assigner.claim(item.0)].push(item);
        }
        shares
    }

    pub fn uncollected(&self) -> usize {
        self.hits.len()
    }

    pub fn queued(&self) -> u64 {
        let of = |lane: &Lane| {
            lane.filling.frames.len()
                + lane.in_flight.iter().map(|task| task.packets).sum::<usize>()
        };
        self.lanes.iter().map(of).sum::<usize>() as u64
    }

    pub fn memory(&self) -> u64 {
        let here = self.spare.iter().chain(self.lanes.iter().map(|lane| &lane.filling));
        let away = self.lanes.iter().flat_map(|lane| &lane.in_flight).map(|task| task.memory);
        here.map(|task| task.frames.capacity()).chain(away).sum::<usize>() as u64
    }

    pub fn usage(&self) -> Vec<Usage> {
        self.lanes
            .iter()
            .map(|lane| Usage { cpu: lane.cpu, occupied: lane.timesheet.total() })
            .collect()
    }

    pub fn moves(&self) -> u64 {
        self.moves
    }
}
