//! What the balancers are told of the flows whose payload this sensor no longer reads.

use weir_wire::trim::Notice;

use super::Node;

impl Node {
    /// The caller must then [take](Self::take_notices) them after each poll.
    pub fn give_notices(&mut self) {
        self.share.pool.give_notices();
    }

    /// For a balancer that waits: inspects all its packets so far. False if some must wait longer,
    /// for a handoff, a cut or another balancer.
    pub fn catch_up(&mut self, balancer: u16) -> bool {
        let is_possible = self.intake.weight(balancer) == 0 && self.share.incoming.weight() == 0;
        if is_possible && self.share.pool.queued() > 0 {
            self.share.pool.drain();
        }
        is_possible
    }

    /// Each with the id of the balancer that it is for.
    pub fn take_notices(&mut self) -> Vec<(u16, Notice)> {
        self.share.pool.take_notices()
    }
}
