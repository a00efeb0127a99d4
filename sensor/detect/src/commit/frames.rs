//! Rules on frames, whose alerts show the frame that matched.

use weir_app::{FieldId, Transaction};

use super::Commit;
use crate::MatchedOn;
use crate::check::{Check, Source};
use crate::keyword::frame;
use crate::program::{Block, Op};
use crate::signature::Signature;

impl<'a> Commit<'a> {
    /// For messages that [belong to no transaction](Transaction::holds_only_frames).
    pub(super) fn visit_frames(&mut self, frames: &Transaction) {
        let (detector, tools) = (self.detector, &mut *self.tools);
        let (prefilter, transformer) = (&mut tools.prefilter, &mut tools.transformer);
        detector.transaction_rules.scan(
            frames,
            (&[], &mut Default::default()),
            prefilter,
            transformer,
            &mut tools.profiler,
            &mut tools.queue,
        );
        self.sort_queue();
        while let Some(rule) = self.tools.queue.pop() {
            let signature = &detector.signatures[rule as usize];
            if let Some(field) = signature.frame().filter(|&field| frame::is_series(field)) {
                self.match_each_frame(signature, field, frames);
            }
        }
    }

    /// One of the subject's runs, as a window onto the frame `stream`. Where one that precedes a
    /// gap begins is not known, so it is taken for the last.
    pub(super) fn stream_frame(&self, run: usize) -> Block<'a> {
        let base = self.tools.flow.stream_offset.min(u32::MAX.into()) as usize;
        Block { bytes: self.subject.stream[run], base, complete: false }
    }

    pub(super) fn match_stream_frame(&mut self, ops: &[Op]) -> Option<MatchedOn> {
        let mut runs = 0..self.subject.due_chunks().len();
        let matches = |&run: &usize| {
            let block = self.stream_frame(run);
            self.tools.machine.matches(ops, block)
        };
        runs.find(matches).map(MatchedOn::Stream)
    }

    /// For a [series](frame::is_series), of which nothing need be remembered.
    pub(super) fn match_each_frame(
        &mut self,
        signature: &Signature,
        field: FieldId,
        transaction: &Transaction,
    ) {
        if !signature.scope.holds_as(Some(transaction.protocol), self.subject) {
            return;
        }
        let (start, mut has_matched) = (self.tools.profiler.now(), false);
        transaction.any_value(field, |value| {
            self.tools.machine.forget_values();
            let holds = self.admits(signature)
                && signature.checks.iter().all(|check| match check {
                    Check::Buffer { view, ops } if view.source == Source::App(field) => {
                        let bytes = self.tools.transformer.apply(&view.transforms, value.bytes);
                        self.tools.machine.matches(ops, Block { bytes, ..value.into() })
                    }
                    _ => self.holds(check, transaction),
                });
            if holds {
                has_matched = true;
                self.change_bits(signature, transaction);
                self.fire(signature, true, || visit(transaction, Some((field, value.into()))));
            }
            false
        });
        self.tools.profiler.count_check(signature.id, start, has_matched);
    }

    pub(super) fn fire_on(&mut self, signature: &Signature, transaction: &Transaction) {
        self.change_bits(signature, transaction);
        self.fire(signature, true, || {
            let mut on = None;
            if let Some(field) = signature.frame() {
                transaction.any_value(field, |value| {
                    on = Some(visit(transaction, Some((field, value.into()))));
                    true
                });
            }
            on.unwrap_or_else(|| visit(transaction, None))
        });
    }
}

fn visit(transaction: &Transaction, frame: Option<(FieldId, Block)>) -> MatchedOn {
    let mut members = transaction.describe();
    if let Some((field, bytes)) = frame {
        weir_eve::extend(&mut members, |json| {
            let holes = transaction.holes_in(bytes.bytes);
            frame::write(json, field.spec().name, transaction.direction, bytes, &holes);
        });
    }
    MatchedOn::Visit { id: transaction.id, members, forwarded_for: transaction.forwarded_for() }
}
