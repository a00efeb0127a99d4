//! How many questions a balancer that reads a file can afford.
//!
//! Each stops the reading, so the other sensors run dry and work in small, cold batches. Among long
//! transfers that pays. In ordinary traffic most flows end soon after, or are never trimmed.

/// What a question must save, in bytes, to pay for the next.
const PRICE: u64 = 192 << 10;
const AT_FIRST: u64 = 192 * PRICE;
const MOST: u64 = 1024 * PRICE;
/// Whole payload counts for this fraction, so that a change in the traffic is found out.
const WHOLE_SHARE: u64 = 64;

/// Why a flow looks like a transfer.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    LongRecord,
    Volume,
}

/// By sign, since one can be right where the other is mostly wrong.
pub(super) struct Allowances([u64; 2]);

impl Default for Allowances {
    fn default() -> Self {
        Self([AT_FIRST; 2])
    }
}

impl Allowances {
    /// For bytes that were trimmed off a flow after a question.
    pub fn earn(&mut self, sign: Sign, bytes: u64) {
        self.0[sign as usize] = MOST.min(self.0[sign as usize] + bytes);
    }

    pub fn note_whole(&mut self, bytes: u64) {
        for sign in [Sign::LongRecord, Sign::Volume] {
            self.earn(sign, bytes / WHOLE_SHARE);
        }
    }

    /// False if the question must be left out.
    pub fn spend(&mut self, sign: Sign) -> bool {
        let left = &mut self.0[sign as usize];
        left.checked_sub(PRICE).map(|rest| *left = rest).is_some()
    }
}
