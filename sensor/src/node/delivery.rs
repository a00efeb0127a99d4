//! The node's end of the courier, which runs within the node's own calls or on a thread.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError};
use weir_proto::{Hit, HitAck, SpoolReport, ToController, hit::Kind};
use weir_transport::{Event, HitsLine};

use super::courier::{Courier, Parcel, Progress};
use super::outbox::{MEMORY_BYTES, WINDOW};
use crate::spool::Folder;

/// The least time between batches: with hits, with only a watermark, and with no news at all.
const HIT_PACE: Duration = Duration::from_millis(10);
const WATERMARK_PACE: Duration = Duration::from_millis(50);
const QUIET_PACE: Duration = Duration::from_secs(1);
/// The longest that the thread sleeps, since retries and spooling go by time.
const TICK: Duration = Duration::from_millis(100);

enum Order {
    Take(Parcel),
    Inherit(Box<Courier>),
}

enum Carrier {
    Inline(Box<Courier>),
    Thread { orders: Sender<Order>, progress: Arc<Mutex<Progress>>, thread: JoinHandle<Courier> },
}

pub struct Delivery {
    carrier: Carrier,
    /// As of the last look.
    progress: Progress,
    parcels: u64,
    /// The hits and bytes of each parcel that the courier has not taken yet.
    queued: VecDeque<(u64, usize)>,
    queued_bytes: usize,
    /// Hits for which that queue had no room.
    refused: u64,
    watermark: u64,
    sealed: Duration,
}

impl Delivery {
    pub fn new(name: String, incarnation: u64, folder: Option<Folder>) -> Self {
        Self {
            carrier: Carrier::Inline(Box::new(Courier::new(name, incarnation, folder))),
            progress: Progress::default(),
            parcels: 0,
            queued: VecDeque::new(),
            queued_bytes: 0,
            refused: 0,
            watermark: 0,
            sealed: Duration::ZERO,
        }
    }

    /// From now on the caller touches no disk and encodes nothing. `clock` is the node's zero.
    pub fn on_thread(self, line: HitsLine, clock: Instant) -> io::Result<Self> {
        let courier = self.carrier.stop();
        let (orders, inbox) = crossbeam_channel::unbounded();
        let progress = Arc::new(Mutex::new(self.progress.clone()));
        let shown = progress.clone();
        let thread = thread::Builder::new().name("hits".into());
        let thread = thread.spawn(move || run(courier, &inbox, &line, &shown, clock))?;
        Ok(Self { carrier: Carrier::Thread { orders, progress, thread }, ..self })
    }

    pub fn inherit(&mut self, earlier: Self) {
        self.order(Order::Inherit(Box::new(earlier.carrier.stop())), self.sealed);
    }

    /// Puts unacknowledged hits on disk, and returns how many could not be.
    pub fn close(self, now: Duration) -> usize {
        self.carrier.stop().close(now)
    }

    /// Whether it is time for a batch. While batches pile up, they are made fewer and larger.
    pub fn is_due(&self, hits: usize, watermark: u64, now: Duration) -> bool {
        let elapsed = now.saturating_sub(self.sealed);
        match (hits, self.progress.batches + self.queued.len() >= WINDOW) {
            (4096.., _) => true,
            (1.., piled_up) => elapsed >= if piled_up { QUIET_PACE } else { HIT_PACE },
            (0, true) => false,
            (0, false) if watermark > self.watermark => elapsed >= WATERMARK_PACE,
            (0, false) => elapsed >= QUIET_PACE,
        }
    }

    pub fn seal(&mut self, hits: &mut Vec<Hit>, watermark: u64, now: Duration, raised: u64) {
        let mut hits = std::mem::take(hits);
        if self.queued_bytes > MEMORY_BYTES {
            self.refused += std::mem::take(&mut hits).len() as u64;
        }
        let bytes = hits.iter().map(weight).sum();
        self.queued.push_back((hits.len() as u64, bytes));
        self.queued_bytes += bytes;
        self.parcels += 1;
        (self.watermark, self.sealed) = (self.watermark.max(watermark), now);
        self.order(Order::Take(Parcel { hits, watermark, raised }), now);
    }

    /// A thread hears of this on its own line.
    pub fn acknowledge(&mut self, ack: &HitAck, now: Duration) {
        if let Carrier::Inline(courier) = &mut self.carrier {
            courier.acknowledge(ack, now);
            self.look();
        }
    }

    /// And of this.
    pub fn rewind(&mut self) {
        if let Carrier::Inline(courier) = &mut self.carrier {
            courier.rewind();
        }
    }

    pub fn poll(&mut self, now: Duration, send: impl FnMut(ToController)) {
        if let Carrier::Inline(courier) = &mut self.carrier {
            courier.poll(now, send);
        }
        self.look();
    }

    fn order(&mut self, order: Order, now: Duration) {
        match &mut self.carrier {
            Carrier::Inline(courier) => obey(courier, order, now),
            Carrier::Thread { orders, .. } => {
                orders.send(order).unwrap_or_else(|_| panic!("the thread for hits has panicked"));
            }
        }
        self.look();
    }

    fn look(&mut self) {
        match &mut self.carrier {
            Carrier::Inline(courier) => self.progress = courier.progress(),
            Carrier::Thread { progress, .. } => {
                if let Ok(progress) = progress.try_lock() {
                    self.progress.clone_from(&progress);
                }
            }
        }
        let taken = self.queued.len() - (self.parcels - self.progress.taken) as usize;
        self.queued_bytes -= self.queued.drain(..taken).map(|(_, bytes)| bytes).sum::<usize>();
    }

    /// The number of the last call of `seal`.
    pub fn sequence(&self) -> u64 {
        self.parcels
    }

    /// Whether the hits of that call, and all before them, are stored.
    pub fn has_delivered(&self, sequence: u64) -> bool {
        self.progress.delivered >= sequence
    }

    pub fn is_empty(&self) -> bool {
        self.has_delivered(self.parcels)
    }

    /// More hits might soon be lost.
    pub fn is_backed_up(&self) -> bool {
        self.progress.backed_up || self.queued_bytes > MEMORY_BYTES / 2
    }

    pub fn last_acknowledged(&self) -> Option<Duration> {
        self.progress.acknowledged
    }

    pub fn memory(&self) -> usize {
        self.progress.memory + self.queued_bytes
    }

    pub fn spooled_bytes(&self) -> u64 {
        self.progress.spooled_bytes
    }

    /// Hits that there was no room for, and spooled batches that could not be read.
    pub fn lost(&self) -> u64 {
        self.progress.lost + self.refused
    }

    pub fn unreadable_files(&self) -> u64 {
        self.progress.survey.unreadable
    }

    pub fn warnings(&self) -> &[String] {
        &self.progress.survey.warnings
    }

    pub fn spool_report(&self) -> Option<SpoolReport> {
        let queued: u64 = self.queued.iter().map(|(hits, _)| hits).sum();
        let report = self.progress.survey.report.clone()?;
        Some(SpoolReport { undelivered: self.progress.hits + queued, ..report })
    }
}

impl Carrier {
    /// Waits until all that was handed over is taken.
    fn stop(self) -> Courier {
        match self {
            Self::Inline(courier) => *courier,
            Self::Thread { orders, thread, .. } => {
                drop(orders);
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
        }
    }
}

/// About what a hit takes in memory.
fn weight(hit: &Hit) -> usize {
    size_of::<Hit>()
        + match &hit.kind {
            Some(Kind::Rule(found)) => found.transaction.len() + found.payload.len(),
            Some(Kind::Tagged(packet)) => packet.frame.len(),
            Some(Kind::Packets(kept)) => kept.packets.iter().map(|packet| packet.frame.len()).sum(),
            _ => 0,
        }
}

fn obey(courier: &mut Courier, order: Order, now: Duration) {
    match order {
        Order::Take(parcel) => courier.take(parcel, now),
        Order::Inherit(earlier) => courier.inherit(*earlier),
    }
}

fn run(
    mut courier: Courier,
    orders: &Receiver<Order>,
    line: &HitsLine,
    progress: &Mutex<Progress>,
    clock: Instant,
) -> Courier {
    let mut news = Select::new();
    news.recv(orders);
    news.recv(line.events());
    loop {
        let now = clock.elapsed();
        for event in line.events().try_iter() {
            match event {
                Event::Controller => courier.rewind(),
                Event::Ack(ack) => courier.acknowledge(&ack, now),
                // The control line meets the same refusal, and ends the sensor.
                _ => {}
            }
        }
        match orders.try_recv() {
            Ok(order) => obey(&mut courier, order, now),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return courier,
        }
        courier.poll(now, |message| line.send(message));
        let latest = courier.progress();
        *progress.lock().unwrap_or_else(PoisonError::into_inner) = latest;
        let _ = news.ready_timeout(TICK);
    }
}
