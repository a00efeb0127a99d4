//! How a sensor leaves: handed over if it can be, and else with its flows flushed.

use std::time::Duration;

use super::{Node, Output};

/// A leaving sensor waits this long for a controller that does not answer.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(5);
/// And, once it has given up, this long for its last hits to be acknowledged.
const LAST_WORDS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Staying,
    /// By `weir drain`.
    Drained,
    /// By a signal, at this time.
    Leaving(Duration),
    /// Nobody took over, so that it flushed its flows at this time.
    Abandoning(Duration),
    Over,
}

impl Node {
    /// Asks to be drained, as on SIGTERM.
    pub fn leave(&mut self) {
        if matches!(self.departure, Departure::Staying | Departure::Drained) {
            self.departure = Departure::Leaving(self.now);
        }
    }

    pub(super) fn consider_leaving(&mut self) {
        match self.departure {
            Departure::Leaving(_) if self.plans.all().next().is_none() => self.depart(),
            Departure::Leaving(since) => {
                let answered = self.outbox.last_acknowledged().unwrap_or_default().max(since);
                let unanswered =
                    !self.outbox.is_empty() && self.now > answered + CONTROLLER_PATIENCE;
                if unanswered || self.now.saturating_sub(since) >= self.config.drain_timeout {
                    tracing::warn!("no sensor has taken over; flushing the open flows");
                    self.reporter.flows_abandoned = self.share.pool.report().open_flows;
                    self.share.finish(self.intake.frontier().unwrap_or_default());
                    self.seal_last();
                    self.conclude_logs();
                    self.departure = Departure::Abandoning(self.now);
                }
            }
            Departure::Abandoning(since)
                if (self.outbox.is_empty() && self.logs_are_dealt_with())
                    || self.now > since + LAST_WORDS =>
            {
                // Or the records of the flush would count as lost.
                self.reporter.repeat();
                self.report();
                self.depart();
            }
            _ => {}
        }
    }

    pub(super) fn depart(&mut self) {
        self.release_logs();
        match std::mem::replace(&mut self.departure, Departure::Over) {
            Departure::Staying => self.outputs.push(Output::Restart),
            Departure::Over => {}
            _ => self.outputs.push(Output::Exit),
        }
    }
}
