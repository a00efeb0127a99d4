//! Bits that last as long as one transaction.

use super::{Marks, Name};

/// Of one flow. Beyond it the oldest is forgotten.
const MOST_BITS: usize = 4096;

impl Marks {
    pub(crate) fn transaction_bit(&self, transaction: u64, name: Name) -> bool {
        self.0.as_ref().is_some_and(|stored| stored.transaction_bits.contains(&(transaction, name)))
    }

    /// Says whether another bit had to give way.
    pub(crate) fn set_transaction_bit(
        &mut self,
        transaction: u64,
        name: Name,
        value: bool,
    ) -> bool {
        let bits = &mut self.stored().transaction_bits;
        bits.retain(|&bit| bit != (transaction, name));
        bits.extend(value.then_some((transaction, name)));
        let is_full = bits.len() > MOST_BITS;
        bits.drain(..usize::from(is_full));
        is_full
    }

    /// Whether no `config` rule has switched the transaction's record off.
    #[inline]
    pub fn logs_transaction(&self, transaction: u64) -> bool {
        !self.transaction_bit(transaction, Name::UNLOGGED)
    }

    /// For one that is finished.
    #[inline]
    pub fn forget_transaction(&mut self, transaction: u64) {
        if let Some(stored) = &mut self.0 {
            stored.transaction_bits.retain(|&(id, _)| id != transaction);
        }
    }
}
