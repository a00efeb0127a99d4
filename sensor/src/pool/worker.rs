//! One engine, and the thread that serves it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};
use smallvec::SmallVec;
use weir_engine::{Bucket, Engine, Executor, Helper, Jobs, Remains};
use weir_eve::Records;
use weir_proto::Hit;
use weir_wire::trim::Notice;
use weir_wire::{Placed, Skew, Time};

use super::allowance::Allowance;
use crate::batch::Batch;
use crate::cpu;

pub struct Worker {
    pub engine: Engine,
    pub hits: Vec<Hit>,
    pub swept: Time,
    pub remains: Vec<Remains>,
}

impl Worker {
    pub fn new(engine: Engine) -> Self {
        Self { engine, hits: Vec::new(), swept: Time(0), remains: Vec::new() }
    }

    pub fn inspect(&mut self, run: &[Placed<'_>], skew: Skew) {
        self.engine.set_skew(skew);
        self.engine.inspect_batch(run, &mut self.hits);
    }

    pub fn sweep(&mut self, now: Time) {
        self.swept = self.swept.max(now);
        self.engine.sweep(self.swept, &mut self.hits);
    }

    pub fn take_records(&mut self) -> Option<Records> {
        let records = self.engine.records();
        (!records.is_blank()).then(|| records.take())
    }
}

/// A worker on the caller's thread. It gathers a few frames, which stay in the first-level cache,
/// so that the engine can prefetch their flows.
pub struct Inline {
    worker: Worker,
    frames: Batch,
}

impl Inline {
    const FRAMES: usize = 32;

    pub fn new(engine: Engine) -> Self {
        Self { worker: Worker::new(engine), frames: Batch::default() }
    }

    #[inline]
    pub fn push(&mut self, placed: &Placed<'_>, stamp: Time) {
        self.frames.push(placed, stamp);
        if self.frames.len() == Self::FRAMES {
            self.caught_up();
        }
    }

    /// The worker, once it has inspected all that was pushed.
    pub fn caught_up(&mut self) -> &mut Worker {
        if !self.frames.is_empty() {
            let frames: SmallVec<[_; Self::FRAMES]> = self.frames.iter().collect();
            for (run, skew) in self.frames.runs() {
                self.worker.inspect(&frames[run], skew);
            }
        }
        self.frames.clear();
        &mut self.worker
    }

    pub fn queued(&self) -> u64 {
        self.frames.len() as u64
    }

    pub fn uncollected(&self) -> usize {
        self.worker.hits.len()
    }
}

/// Runs between two tasks, however many are queued.
pub type Call = Box<dyn FnOnce(&mut Worker) + Send>;

#[derive(Default)]
pub struct Task {
    /// Buckets on their way from other workers, needed by these frames.
    pub arrivals: Vec<(u16, Receiver<Bucket>)>,
    pub frames: Batch,
    pub sweep: Time,
}

pub struct Done {
    pub lane: usize,
    /// To be filled again.
    pub task: Task,
    pub hits: Vec<Hit>,
    pub records: Option<Records>,
    pub notices: Vec<(u16, Notice)>,
    /// The thread's total.
    pub cpu: Duration,
}

/// The wall time that a worker has spent on tasks, the one in hand included: under overload a
/// single task can outlast the interval over which load is judged.
#[derive(Clone, Default)]
pub struct Timesheet(Arc<Mutex<(Duration, Option<Instant>)>>);

impl Timesheet {
    fn entries(&self) -> MutexGuard<'_, (Duration, Option<Instant>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn time(&self, work: impl FnOnce()) {
        self.entries().1 = Some(Instant::now());
        work();
        *self.entries() = (self.total(), None);
    }

    pub fn total(&self) -> Duration {
        let (finished, started) = *self.entries();
        finished + started.map_or(Duration::ZERO, |started| started.elapsed())
    }
}

/// Where workers that are behind meet those with nothing to do.
#[derive(Clone)]
pub struct Exchange {
    idle: Arc<AtomicUsize>,
    offer: Sender<Arc<Jobs>>,
    offers: Receiver<Arc<Jobs>>,
}

impl Exchange {
    pub fn new(workers: usize) -> Self {
        let (offer, offers) = crossbeam_channel::bounded(workers);
        Self { idle: Arc::default(), offer, offers }
    }

    fn idle(&self) -> usize {
        self.idle.load(Ordering::Relaxed)
    }
}

impl Executor for Exchange {
    fn lend(&mut self, jobs: &Arc<Jobs>) {
        for _ in 0..self.idle() {
            // An offer that finds no room is one that the owner works off alone.
            let _ = self.offer.try_send(Arc::clone(jobs));
        }
    }
}

pub struct Post {
    pub lane: usize,
    pub calls: Receiver<Call>,
    pub tasks: Receiver<Task>,
    pub done: Sender<Done>,
    pub exchange: Exchange,
    pub lends: bool,
    pub allowance: Option<Allowance>,
}

enum Next {
    Call(Call),
    Task(Task),
    Help(Arc<Jobs>),
}

impl Post {
    /// Returns when the dispatcher is dropped.
    pub fn serve(mut self, mut worker: Worker, timesheet: &Timesheet) {
        let mut helper = Helper::default();
        while let Some(next) = self.wait() {
            match next {
                Next::Call(call) => call(&mut worker),
                Next::Help(jobs) => jobs.work(&mut helper),
                Next::Task(mut task) => {
                    timesheet.time(|| self.perform(&mut task, &mut worker));
                    let hits = std::mem::take(&mut worker.hits);
                    let _ = self.done.send(Done {
                        lane: self.lane,
                        task,
                        hits,
                        records: worker.take_records(),
                        notices: std::mem::take(worker.engine.notices()),
                        cpu: cpu::thread_time(),
                    });
                }
            }
        }
    }

    fn wait(&self) -> Option<Next> {
        let idle = usize::from(self.lends && self.tasks.is_empty());
        if idle > 0 {
            self.exchange.idle.fetch_add(1, Ordering::Relaxed);
        }
        let next = select_biased! {
            recv(self.calls) -> call => call.map(Next::Call),
            recv(self.tasks) -> task => task.map(Next::Task),
            recv(self.exchange.offers) -> jobs => jobs.map(Next::Help),
        };
        if idle > 0 {
            self.exchange.idle.fetch_sub(1, Ordering::Relaxed);
        }
        next.ok()
    }

    fn perform(&mut self, task: &mut Task, worker: &mut Worker) {
        for (bucket, state) in task.arrivals.drain(..) {
            if let Some(state) = self.receive(&state, worker) {
                worker.engine.put(bucket, state);
            }
        }
        worker.engine.set_memory_limit(self.allowance.as_ref().map(|it| it.of(self.lane)));
        let frames: Vec<_> = task.frames.iter().collect();
        let behind = !self.tasks.is_empty();
        for (run, skew) in task.frames.runs() {
            if self.lends && behind && self.exchange.idle() > 0 {
                worker.engine.set_skew(skew);
                worker.engine.inspect_lending(&frames[run], &mut self.exchange, &mut worker.hits);
            } else {
                worker.inspect(&frames[run], skew);
            }
        }
        worker.sweep(task.sweep);
        if let Some(allowance) = &self.allowance {
            // Even a worker without packets must give back what another needs now.
            worker.engine.stay_under_limit(worker.swept, &mut worker.hits);
            allowance.note_need(self.lane, worker.engine.memory_needed());
        }
    }

    /// Goes on answering calls, since the giver may itself be waiting for a bucket from here.
    fn receive(&self, state: &Receiver<Bucket>, worker: &mut Worker) -> Option<Bucket> {
        loop {
            select_biased! {
                recv(state) -> state => return state.ok(),
                recv(self.calls) -> call => call.ok()?(worker),
            }
        }
    }
}
