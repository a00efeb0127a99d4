//! Optimistic reassignment: other threads scan a batch's bytes while its owner commits in order.
//!
//! The owner first runs the batch through copies of its flows, without parsers or rules, to foresee
//! what each packet will give the rules to scan. A result is used only if the real subject turns
//! out equal to the foreseen one, so a wrong forecast costs time and never changes a hit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use weir_app::Protocol;
use weir_detect::{Candidates, Class, Detector, Scratch, Subject};
use weir_flow::{Arrival, Flow, Reach, Runs, Workspace};
use weir_wire::{Direction, FlowKey, Placed};

use crate::Settings;
use crate::bucket::State;
use crate::inspector::{key_of, subject_of};

/// Fewer bytes are scanned sooner than they are handed over.
const MIN_BYTES: usize = 128;
/// A flow that holds more is not worth copying for each batch.
const MAX_COPY: usize = 256 << 10;

pub trait Executor {
    /// Asks idle threads to call [`Jobs::work`], and returns at once. They need not: the engine does
    /// what nobody has taken.
    fn lend(&mut self, jobs: &Arc<Jobs>);
}

/// What a thread needs to scan for others.
#[derive(Default)]
pub struct Helper(Scratch);

/// The scans of one batch, with their bytes.
pub struct Jobs {
    detector: Arc<Detector>,
    bytes: Vec<u8>,
    scans: Vec<Scan>,
    /// The first scan that no thread has taken.
    next: AtomicUsize,
}

struct Scan {
    /// The packet's position in the batch.
    packet: usize,
    /// Without its bytes.
    subject: Subject<'static>,
    payload: Range<usize>,
    runs: SmallVec<[Range<usize>; 1]>,
    result: OnceLock<Candidates>,
}

/// One packet's claim on a scan.
pub(crate) struct Loan {
    jobs: Arc<Jobs>,
    scan: usize,
}

impl Jobs {
    /// Scans until nothing is left.
    pub fn work(&self, helper: &mut Helper) {
        while self.work_once(&mut helper.0) {}
    }

    fn work_once(&self, scratch: &mut Scratch) -> bool {
        let Some(scan) = self.scans.get(self.next.fetch_add(1, Ordering::Relaxed)) else {
            return false;
        };
        self.result_of(scan, scratch);
        true
    }

    /// Does the scan, or waits for the thread that is doing it.
    fn result_of<'a>(&self, scan: &'a Scan, scratch: &mut Scratch) -> &'a Candidates {
        scan.result.get_or_init(|| {
            let runs: Runs = self.runs(scan).collect();
            let subject = Subject {
                payload: &self.bytes[scan.payload.clone()],
                stream: &runs,
                ..scan.subject
            };
            let mut candidates = Candidates::default();
            self.detector.scan(scratch, &subject, &mut candidates);
            candidates
        })
    }

    fn runs(&self, scan: &Scan) -> impl Iterator<Item = &[u8]> {
        scan.runs.iter().map(|run| &self.bytes[run.clone()])
    }

    pub(crate) fn len(&self) -> usize {
        self.scans.len()
    }

    pub(crate) fn loan_for(self: &Arc<Self>, packet: usize) -> Option<Loan> {
        let scan = self.scans.binary_search_by_key(&packet, |scan| scan.packet).ok()?;
        Some(Loan { jobs: Arc::clone(self), scan })
    }

    pub(crate) fn cancel(&self) {
        self.next.store(self.scans.len(), Ordering::Relaxed);
    }

    fn add(&mut self, packet: usize, subject: Subject<'static>, payload: &[u8], runs: &[&[u8]]) {
        if payload.len() + runs.iter().map(|run| run.len()).sum::<usize>() < MIN_BYTES {
            return;
        }
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let (payload, runs) = (keep(payload), runs.iter().map(|run| keep(run)).collect());
        self.scans.push(Scan { packet, subject, payload, runs, result: OnceLock::new() });
    }
}

impl Loan {
    /// The result of the scan, if that was of what `subject` holds.
    pub fn redeem(&self, subject: &Subject<'_>, scratch: &mut Scratch) -> Option<&Candidates> {
        let (jobs, scan) = (&self.jobs, &self.jobs.scans[self.scan]);
        let terms = |s: &Subject<'_>| {
            let flow = (s.class, s.src, s.dst, s.ports, s.protocol, s.direction, s.stream_sizes);
            let news = (s.first_in_direction, s.protocol_detected, s.stream_due);
            (flow, news, s.app, s.established, s.payload_in_stream)
        };
        let is_foreseen = terms(subject) == terms(&scan.subject)
            && subject.payload == &jobs.bytes[scan.payload.clone()]
            && (!subject.stream_due || subject.stream.iter().copied().eq(jobs.runs(scan)));
        if !is_foreseen {
            return None;
        }
        // Rather than wait for another thread, take a later scan.
        while scan.result.get().is_none() && jobs.work_once(scratch) {}
        Some(jobs.result_of(scan, scratch))
    }
}

/// What a flow's copy takes to stay as it is for the batch.
struct Known {
    class: Class,
    app: Option<Protocol>,
}

/// Runs batches ahead on copies of their flows.
pub(crate) struct Forecast {
    workspace: Workspace,
    tunnels: weir_wire::Tunnels,
}

impl Forecast {
    pub fn new(settings: &Settings) -> Self {
        // Checking twice would cost more than the rare wrong forecast.
        Self {
            tunnels: weir_wire::Tunnels::new(&settings.flow.tunnels),
            workspace: Workspace::new(weir_flow::Config {
                checksums: false,
                ..settings.flow.clone()
            }),
        }
    }

    pub fn jobs<'a>(
        &mut self,
        batch: &[Placed<'_>],
        state_of: impl Fn(u16) -> Option<&'a State>,
        detector: &Arc<Detector>,
    ) -> Arc<Jobs> {
        let bytes =
            Vec::with_capacity(batch.iter().map(|placed| 2 * placed.frame.data.len()).sum());
        let scans = Vec::with_capacity(batch.len());
        let mut jobs =
            Jobs { detector: Arc::clone(detector), bytes, scans, next: AtomicUsize::new(0) };
        let mut copies = BTreeMap::new();
        for (at, placed) in batch.iter().enumerate() {
            let Ok(packet) = placed.frame.decode() else { continue };
            let packet = self.tunnels.innermost(packet);
            let config = &self.workspace.config;
            let Some((key, sender)) = key_of(&packet, config.by_vlan) else { continue };
            let (time, midstream) = (placed.frame.time, config.midstream);
            let arrival = Arrival { packet: &packet, key, sender, time, length: 0, midstream };
            let copy = copies.entry(key).or_insert_with(|| copy_of(state_of(placed.bucket)?, &key));
            if let Some(flow) = copy {
                self.foresee(flow, &arrival, at, &mut jobs);
            }
        }
        Arc::new(jobs)
    }

    fn foresee(
        &mut self,
        flow: &mut Flow<Known>,
        arrival: &Arrival<'_>,
        at: usize,
        jobs: &mut Jobs,
    ) {
        let (tracked, reach) = (flow.track(arrival, &mut self.workspace), Reach::Acknowledged);
        let (direction, payload) = (tracked.direction, arrival.packet.payload);
        let subject = Subject {
            established: tracked.established,
            payload_in_stream: tracked.in_stream,
            app: flow.attached.app,
            ..subject_of(flow, direction, flow.attached.class, arrival.time)
        };
        let Some(tcp) = &mut flow.tcp else { return jobs.add(at, subject, payload, &[]) };
        while tcp.deliver(direction.reversed(), reach, &mut self.workspace.pool).is_some() {}
        if tcp.raw_is_due(direction, reach, &self.workspace) {
            jobs.add(
                at,
                Subject { stream_due: true, ..subject },
                payload,
                &tcp.raw(direction, reach),
            );
            tcp.release(direction, reach);
        } else {
            jobs.add(at, subject, payload, &[]);
        }
    }
}

/// A copy of a flow that is known, and has something to scan.
fn copy_of(state: &State, key: &FlowKey) -> Option<Flow<Known>> {
    let flow = state.flows.get(state.flows.find(key)?);
    let session = &flow.attached;
    let class = session
        .class
        .filter(|_| !session.is_encrypted() && session.charged.streams as usize <= MAX_COPY)?;
    let mut copy = flow.copy_with(Known { class, app: session.protocol() });
    if let Some(tcp) = &mut copy.tcp {
        Direction::BOTH.into_iter().for_each(|direction| tcp.stop_parsing(direction));
    }
    Some(copy)
}
