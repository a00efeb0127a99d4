//! Rules that judge each file on its own, and what `filestore` does when its rule matches.

use weir_app::Transaction;
use weir_wire::Direction;

use super::{Advance, Commit, FINISHED};
use crate::keyword::file::{Filestore, StoreScope};
use crate::signature::Signature;

impl Commit<'_> {
    /// Files follow one another, so the progress that is kept is that of the one that is still
    /// open, and the next visit shows that first. Files that match together raise one alert.
    pub(super) fn resume_for_each_file(
        &mut self,
        signature: &Signature,
        mut checks: u8,
        transaction: &Transaction,
    ) -> Option<u8> {
        let (start, mut has_matched) = (self.tools.profiler.now(), false);
        let (mut kept, mut findings) = (0, None);
        for (index, file) in transaction.files().enumerate() {
            let alone = transaction.with_only_file(index);
            let progress = match std::mem::take(&mut checks) {
                FINISHED => FINISHED,
                passed => match self.advance(signature, passed, &alone) {
                    Advance::Matched => {
                        self.choose_files(signature, &alone);
                        has_matched = true;
                        findings = findings.or(self.tools.machine.lookups.take_findings());
                        FINISHED
                    }
                    Advance::Waits(passed) => passed,
                    Advance::Never => return None,
                },
            };
            kept = if file.is_over() { kept } else { progress };
        }
        self.tools.profiler.count_check(signature.id, start, has_matched);
        if has_matched {
            self.tools.machine.lookups.findings = *findings.unwrap_or_default();
            self.fire_on(signature, transaction);
        }
        Some(kept)
    }

    pub(super) fn choose_files(&mut self, signature: &Signature, transaction: &Transaction) {
        if signature.extras.as_ref().is_some_and(|extras| extras.stores_document) {
            transaction.choose_document();
        }
        let Some(store) = signature.extras.as_ref().and_then(|extras| extras.filestore) else {
            return;
        };
        if store.scope == StoreScope::File {
            return transaction.files().for_each(|file| file.choose());
        }
        for direction in Direction::BOTH.into_iter().filter(|&direction| store.covers(direction)) {
            transaction.each_file(direction, |file| file.choose());
            self.marks.store_files(Some(transaction.id), direction);
        }
    }

    pub(super) fn choose_in_flow(&mut self, store: &Filestore) {
        let directions = Direction::BOTH.into_iter().filter(|&direction| store.covers(direction));
        for direction in directions.filter(|_| store.scope == StoreScope::Flow) {
            self.marks.store_files(None, direction);
        }
    }
}
