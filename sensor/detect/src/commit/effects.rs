//! What a match leaves behind in variables, in the bits of its transaction and for its alert.

use weir_app::Transaction;
use weir_rules::{BitOp, CaptureScope};

use super::Commit;
use crate::keyword::frame;
use crate::marks::Taken;
use crate::signature::Signature;
use crate::{Match, MatchedOn};

impl Commit<'_> {
    pub(super) fn change_bits(&mut self, signature: &Signature, transaction: &Transaction) {
        for &(op, name) in signature.extras.iter().flat_map(|extras| &extras.controls.bits) {
            let value = op == BitOp::Set
                || op == BitOp::Toggle && !self.marks.transaction_bit(transaction.id, name);
            let has_evicted = self.marks.set_transaction_bit(transaction.id, name, value);
            self.tools.machine.limits_reached += u64::from(has_evicted);
        }
    }

    /// Stores what the rule has captured and measured, and gives its `alert.context`.
    pub(super) fn keep_taken(&mut self) -> String {
        let (machine, mut context) = (&mut self.tools.machine, String::new());
        for taken in machine.taken.drain(..) {
            match taken {
                Taken::Text(CaptureScope::Alert, variable) => {
                    weir_eve::extend(&mut context, |json| variable.write(json));
                }
                Taken::Text(scope, variable) => {
                    machine.limits_reached += u64::from(!self.marks.store_text(scope, variable));
                }
                Taken::Entropy(buffer, entropy) => self.marks.store_entropy(&buffer, entropy),
            }
        }
        context
    }

    pub(super) fn add_findings(&self, signature: &Signature, found: &mut Match, captured: String) {
        if let (&MatchedOn::Stream(run), true) = (&found.on, signature.reads_whole_stream()) {
            let (direction, block) = (self.subject.heading(), self.stream_frame(run));
            let members = &mut found.findings.get_or_insert_default().members;
            weir_eve::extend(members, |json| {
                frame::write(json, frame::STREAM, direction, block, &[])
            });
        }
        if !captured.is_empty() {
            found.findings.get_or_insert_default().captured = captured;
        }
    }

    /// As in Suricata, each alert of a packet shows them as its last rule has left them.
    #[cold]
    pub(super) fn show_variables(&mut self) {
        for found in &mut self.matches[self.earlier_matches..] {
            let members = &mut found.findings.get_or_insert_default().members;
            weir_eve::extend(members, |json| self.marks.write_metadata(json));
        }
        self.marks.forget_packet_variables();
    }
}
