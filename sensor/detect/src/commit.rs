//! Verifies candidates in order, and applies what their matches do to the flow.

mod effects;
mod files;
mod frames;

use std::net::IpAddr;

use weir_app::{App, Transaction};
use weir_wire::{DecodeEvents, protocol};

use crate::check::{Check, Source};
use crate::keyword::frame;
use crate::keyword::speaks::Spoken;
use crate::marks::Progress;
use crate::program::{Block, Op};
use crate::scratch::Tools;
use crate::signature::{Kind, Signature};
use crate::{Detector, Marks, Match, MatchedOn, Subject};

/// In [`Progress::checks`]: the rule has had its one match.
const FINISHED: u8 = u8::MAX;

enum Advance {
    Matched,
    /// This many checks have matched, and the next may at a later visit.
    Waits(u8),
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    Nothing,
    Packet,
    Flow,
}

/// The inspection of one subject: first of its packet and stream, then of each transaction.
pub struct Commit<'a> {
    detector: &'a Detector,
    tools: &'a mut Tools,
    subject: &'a Subject<'a>,
    marks: &'a mut Marks,
    matches: &'a mut Vec<Match>,
    findings: weir_flow::Findings,
    pass: Pass,
    bypass: bool,
    earlier_matches: usize,
    /// For the profiler.
    began: Option<u64>,
}

impl<'a> Commit<'a> {
    /// Its candidates are those in the queue of its tools.
    #[inline(always)]
    pub(crate) fn new(
        detector: &'a Detector,
        (tools, began): (&'a mut Tools, Option<u64>),
        subject: &'a Subject,
        marks: &'a mut Marks,
        app: Option<&App>,
        matches: &'a mut Vec<Match>,
    ) -> Self {
        tools.machine.lookups.adopt(&detector.lists);
        tools.in_raw.clear();
        if detector.asks_protocols {
            tools.flow.spoken = app.map(Spoken::of).unwrap_or_default();
        }
        Self {
            findings: subject
                .packet
                .map(|_| std::mem::take(&mut tools.findings))
                .unwrap_or_default(),
            pass: Pass::Nothing,
            bypass: false,
            earlier_matches: matches.len(),
            began,
            detector,
            tools,
            subject,
            marks,
            matches,
        }
    }

    #[inline(always)]
    pub(crate) fn inspect_packet(&mut self) {
        if self.marks.is_silenced() {
            return;
        }
        if let Some(packet) = self.subject.packet.filter(|_| self.marks.is_tagging()) {
            let tagged = |id| self.matches.push(Match { id, on: MatchedOn::Tag, findings: None });
            self.marks.tag_packet(packet.ip.bytes().len(), self.subject.time, tagged);
        }
        let events = self.subject.packet.map_or(DecodeEvents::NONE, |packet| packet.events);
        if !(self.tools.queue.is_empty() && self.marks.bits().is_empty())
            || events != DecodeEvents::NONE
            || self.findings.has_events()
        {
            self.verify_packet_rules(events);
        }
    }

    /// Lets `pass` and `bypass` rules have their effect.
    #[inline(always)]
    pub(crate) fn finish(&mut self) {
        let has_effects = self.bypass || self.pass != Pass::Nothing || self.marks.has_variables();
        if has_effects || self.matches.len() > self.earlier_matches {
            self.apply_effects();
        }
        self.tools.profiler.count_time(self.began);
    }

    fn apply_effects(&mut self) {
        if self.marks.has_variables() {
            self.show_variables();
        }
        if self.bypass {
            self.marks.bypass();
        }
        if self.pass != Pass::Nothing {
            let is_pass = |found: &Match| {
                self.detector
                    .index_of
                    .get(&found.id)
                    .is_some_and(|&rule| self.detector.signatures[rule as usize].pass)
            };
            self.matches.extract_if(self.earlier_matches.., |found| !is_pass(found)).for_each(drop);
        }
        if self.pass == Pass::Flow {
            self.marks.pass();
        }
        for findings in
            self.matches[self.earlier_matches..].iter().flat_map(|found| &found.findings)
        {
            self.tools.machine.lookups.note_sent(findings, self.subject.time);
        }
    }

    fn verify_packet_rules(&mut self, events: DecodeEvents) {
        let rules = &self.detector.packet_rules;
        if !self.marks.bits().is_empty() {
            self.tools.queue.extend(rules.waiting_for(self.marks.bits()));
        }
        if events != DecodeEvents::NONE {
            self.tools.queue.extend(rules.by_decode_events(events));
        }
        if self.findings.has_events() {
            self.tools.queue.extend(rules.raised_by(self.findings));
        }
        self.sort_queue();
        while let Some(rule) = self.tools.queue.pop() {
            let signature = &self.detector.signatures[rule as usize];
            let start = self.tools.profiler.now();
            let found = self.match_packet(signature);
            self.tools.profiler.count_check(signature.id, start, found.is_some());
            let Some(on) = found else { continue };
            self.fire(signature, on != MatchedOn::Packet, || on);
            if signature.state().is_some() {
                self.tools
                    .queue
                    .extend(rules.waiting_for(self.marks.bits()).filter(|&later| later > rule));
                self.sort_queue();
            }
        }
    }

    /// So that it pops each rule once, in order.
    fn sort_queue(&mut self) {
        if self.tools.queue.len() > 1 {
            self.tools.queue.sort_unstable_by(|a, b| b.cmp(a));
            self.tools.queue.dedup();
            // Few rules are in the cache. Asked for together, they come in the time of one.
            let signatures =
                self.tools.queue.iter().map(|&rule| &self.detector.signatures[rule as usize]);
            signatures.for_each(|signature| weir_flow::prefetch_start(&*signature.checks, 64));
        }
    }

    fn admits(&self, signature: &Signature) -> bool {
        signature.admits(self.subject, self.marks, &self.tools.flow, &self.detector.lists)
            && signature.admits_segment(self.subject, self.findings)
    }

    fn match_packet(&mut self, signature: &Signature) -> Option<MatchedOn> {
        let subject = self.subject;
        let is_due = match signature.kind {
            Kind::Recognition => subject.protocol_detected,
            kind => kind.reads_stream() || subject.packet.is_some(),
        };
        if !(is_due && self.admits(signature) && signature.scope.holds(subject)) {
            return None;
        }
        self.tools.machine.forget_values();
        let mut on = MatchedOn::Packet;
        for check in &signature.checks {
            match check.payload_ops() {
                Some(ops) if signature.reads_whole_stream() => on = self.match_stream_frame(ops)?,
                Some(ops) => on = self.match_payload(signature.kind, ops)?,
                None if self.header_matches(check) => {}
                None => return None,
            }
        }
        Some(on)
    }

    fn match_payload(&mut self, kind: Kind, ops: &[Op]) -> Option<MatchedOn> {
        let subject = self.subject;
        let mut matches = |bytes: &[u8]| {
            !bytes.is_empty() && self.tools.machine.matches(ops, Block::whole(bytes))
        };
        if kind.reads_stream()
            && let Some(chunk) = subject.due_chunks().iter().position(|chunk| matches(chunk))
        {
            return Some(MatchedOn::Stream(chunk));
        }
        let reads_packet = match kind {
            Kind::Stream => !subject.payload_in_stream,
            Kind::OnlyStream => subject.protocol != protocol::TCP,
            _ => true,
        };
        (reads_packet && matches(subject.payload)).then_some(MatchedOn::Packet)
    }

    fn header_matches(&mut self, check: &Check) -> bool {
        let Check::Buffer { view, ops } = check else { return false };
        let Source::Header(header) = view.source else { return false };
        let Tools { machine, transformer, .. } = &mut *self.tools;
        let mut matches = |bytes: &[u8]| {
            machine.matches(ops, Block::whole(transformer.apply(&view.transforms, bytes)))
        };
        match (self.subject.packet, header.address_in(self.subject)) {
            (Some(packet), _) => header.of(packet).is_some_and(matches),
            (None, Some(IpAddr::V4(address))) => matches(&address.octets()),
            (None, Some(IpAddr::V6(address))) => matches(&address.octets()),
            (None, None) => false,
        }
    }

    /// For each transaction that has changed in the subject's direction, oldest first.
    pub fn visit(&mut self, transaction: &Transaction) {
        if self.marks.stores_files(transaction.id, transaction.direction) {
            transaction.files().for_each(|file| file.choose());
        }
        if self.marks.is_silenced() {
            return;
        }
        if transaction.holds_only_frames() {
            return self.visit_frames(transaction);
        }
        let detector = self.detector;
        let Tools { prefilter, transformer, profiler, queue, resumed, in_raw, .. } =
            &mut *self.tools;
        resumed.clear();
        self.marks.take_progress(transaction.id, transaction.direction, |progress| {
            let rule = detector.on_transactions(progress.rule, transaction.direction);
            resumed.extend(rule.map(|rule| (rule, progress.checks)));
        });
        resumed.sort_unstable();
        queue.extend(resumed.iter().map(|&(rule, _)| rule));
        detector.transaction_rules.scan(
            transaction,
            (self.subject.raw(), in_raw),
            prefilter,
            transformer,
            profiler,
            queue,
        );
        self.sort_queue();
        while let Some(rule) = self.tools.queue.pop() {
            let resumed = self.tools.resumed.binary_search_by_key(&rule, |entry| entry.0);
            let checks = resumed.map_or(0, |at| self.tools.resumed[at].1);
            if let Some(checks) =
                self.resume(rule, checks, transaction).filter(|_| !transaction.is_last())
            {
                let rule = detector.signatures[rule as usize].id;
                self.marks.keep_progress(Progress {
                    transaction: transaction.id,
                    direction: transaction.direction,
                    rule,
                    checks,
                });
            }
        }
    }

    /// Gives the progress that is worth keeping.
    fn resume(&mut self, rule: u32, checks: u8, transaction: &Transaction) -> Option<u8> {
        let signature = &self.detector.signatures[rule as usize];
        if signature.extras.as_ref().is_some_and(|extras| extras.is_per_file) {
            return self.resume_for_each_file(signature, checks, transaction);
        }
        if let Some(field) = signature.frame().filter(|&field| frame::is_series(field)) {
            self.match_each_frame(signature, field, transaction);
            return None;
        }
        if checks == FINISHED {
            return Some(FINISHED);
        }
        let start = self.tools.profiler.now();
        let advance = self.advance(signature, checks, transaction);
        self.tools.profiler.count_check(signature.id, start, matches!(advance, Advance::Matched));
        let recurs = self.detector.transaction_rules.recurs(rule);
        match advance {
            Advance::Matched => {
                self.choose_files(signature, transaction);
                self.fire_on(signature, transaction);
                Some(FINISHED)
            }
            Advance::Waits(checks) => (!recurs
                || signature.checks[..checks.into()].iter().any(Check::changes))
            .then_some(checks),
            Advance::Never => None,
        }
    }

    /// Makes the checks in order. A rule's flowbits and header tests count at the visit that
    /// completes it, so that the outcome does not depend on when it became a candidate.
    fn advance(&mut self, signature: &Signature, passed: u8, transaction: &Transaction) -> Advance {
        if !signature.scope.holds_as(Some(transaction.protocol), self.subject) {
            return Advance::Never;
        }
        self.tools.machine.forget_values();
        for (check, index) in signature.checks.iter().zip(0..) {
            // What does not change is checked again, for the values that it extracts.
            if index < passed && check.changes() && !check.has_findings() {
                continue;
            }
            let is_ready = match check {
                Check::Buffer { view, ops } if view.source.buffer().is_some() && view.changes() => {
                    view.is_fresh(transaction) || transaction.is_last() && Op::allow_absence(ops)
                }
                Check::Buffer { view, .. } => {
                    view.stage(transaction.direction) <= transaction.stage
                }
                Check::Fact(_) => true,
            };
            if !is_ready {
                return Advance::Waits(index);
            }
            let is_last = usize::from(index) + 1 == signature.checks.len();
            if is_last && !self.admits(signature) || !self.holds(check, transaction) {
                return if check.changes() { Advance::Waits(index) } else { Advance::Never };
            }
        }
        Advance::Matched
    }

    fn holds(&mut self, check: &Check, transaction: &Transaction) -> bool {
        let Tools { machine, transformer, in_raw, .. } = &mut *self.tools;
        let subject = self.subject;
        match check {
            Check::Fact(fact) => {
                fact.holds(transaction, self.marks, subject.time, &self.detector.lists)
            }
            Check::Buffer { view, ops } => match view.source {
                Source::Header(_) => self.header_matches(check),
                Source::Payload => in_raw.matches(machine, ops, subject.raw()),
                _ => {
                    let mut any = false;
                    view.any_in(transaction, transformer, |block| {
                        let matches = machine.matches(ops, block);
                        any |= matches;
                        matches && !machine.wants_more_values()
                    });
                    any || Op::allow_absence(ops) && view.is_absent(transaction)
                }
            },
        }
    }

    /// `spans_packets` is whether the match was on a stream or a transaction.
    fn fire(&mut self, signature: &Signature, spans_packets: bool, on: impl FnOnce() -> MatchedOn) {
        let mut passes_flow = spans_packets || signature.judges_flow;
        if let Some(extras) = &signature.extras {
            self.bypass |= extras.controls.bypass;
            passes_flow = extras.controls.passes_flow.unwrap_or(passes_flow);
            extras.state.iter().for_each(|state| state.apply(self.marks));
            extras.filestore.iter().for_each(|store| self.choose_in_flow(store));
            if !extras.tags.is_empty() {
                self.marks.start_tagging(signature.id, &extras.tags, self.subject.time);
            }
        }
        if signature.pass {
            self.pass = self.pass.max(if passes_flow { Pass::Flow } else { Pass::Packet });
        }
        let captured = self.keep_taken();
        let machine = &mut self.tools.machine;
        if signature.reports && !machine.lookups.is_repeat(self.subject.time) {
            let is_witness = signature.extras.as_ref().is_some_and(|extras| extras.is_witness);
            let on = if is_witness { MatchedOn::Seen(machine.seen.clone()) } else { on() };
            let findings = machine.lookups.take_findings();
            let mut found = Match { id: signature.id, findings, on };
            self.add_findings(signature, &mut found, captured);
            self.matches.push(found);
        }
    }
}
