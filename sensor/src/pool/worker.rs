//! One engine, and the thread that serves it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};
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

    /// In as few runs as their skews allow.
    pub fn inspect_batches<'a>(&mut self, batches: impl Iterator<Item = &'a Batch> + Clone) {
        let mut run = Vec::with_capacity(batches.clone().map(Batch::len).sum());
        let mut skew = Skew::NONE;
        for batch in batches {
            let mut frames = batch.iter();
            for (range, own) in batch.runs() {
                if own != skew {
                    self.inspect(&run, std::mem::replace(&mut skew, own));
                    run.clear();
                }
                run.extend(frames.by_ref().take(range.len()));
            }
        }
        if !run.is_empty() {
            self.inspect(&run, skew);
        }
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
    /// A worker that is behind takes on several tasks at once, until they have this weight.
    pub appetite: usize,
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
                Next::Task(task) => {
                    let is_lending =
                        self.lends && !self.tasks.is_empty() && self.exchange.idle() > 0;
                    let mut tasks = if is_lending { vec![task] } else { self.with_others(task) };
                    timesheet.time(|| self.perform(&mut tasks, is_lending, &mut worker));
                    self.hand_in(tasks, &mut worker);
                }
            }
        }
    }

    /// Adds those that wait behind it, since an engine is faster with many packets at once.
    fn with_others(&self, task: Task) -> Vec<Task> {
        let (mut weight, mut tasks) = (task.frames.weight(), vec![task]);
        while weight < self.appetite
            && let Ok(task) = self.tasks.try_recv()
        {
            weight += task.frames.weight();
            tasks.push(task);
        }
        tasks
    }

    /// The first takes all results along, so that none comes behind a watermark.
    fn hand_in(&self, tasks: Vec<Task>, worker: &mut Worker) {
        let cpu = cpu::thread_time();
        for task in tasks {
            let _ = self.done.send(Done {
                lane: self.lane,
                task,
                hits: std::mem::take(&mut worker.hits),
                records: worker.take_records(),
                notices: std::mem::take(worker.engine.notices()),
                cpu,
            });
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

    fn perform(&mut self, tasks: &mut [Task], is_lending: bool, worker: &mut Worker) {
        for (bucket, state) in tasks.iter_mut().flat_map(|task| task.arrivals.drain(..)) {
            if let Some(state) = self.receive(&state, worker) {
                worker.engine.put(bucket, state);
            }
        }
        worker.engine.set_memory_limit(self.allowance.as_ref().map(|it| it.of(self.lane)));
        let batches = tasks.iter().map(|task| &task.frames);
        if is_lending {
            batches.for_each(|batch| self.lend(batch, worker));
        } else {
            worker.inspect_batches(batches);
        }
        tasks.last().into_iter().for_each(|task| worker.sweep(task.sweep));
        if let Some(allowance) = &self.allowance {
            // Even a worker without packets must give back what another needs now.
            worker.engine.stay_under_limit(worker.swept, &mut worker.hits);
            allowance.note_need(self.lane, worker.engine.memory_needed());
        }
    }

    fn lend(&mut self, batch: &Batch, worker: &mut Worker) {
        let frames: Vec<_> = batch.iter().collect();
        for (run, skew) in batch.runs() {
            worker.engine.set_skew(skew);
            worker.engine.inspect_lending(&frames[run], &mut self.exchange, &mut worker.hits);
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
