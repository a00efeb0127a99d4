//! A worker's room to work in.

use weir_flow::Findings;

use crate::keyword::flow::FlowFacts;
use crate::prefilter;
use crate::profile::{Profile, Profiler};
use crate::program::Machine;
use crate::routes::Routes;
use crate::transaction_rules::RawFindings;
use crate::transform::Transformer;

/// One per worker. It serves any detector, and holds nothing that a result depends on.
#[derive(Default)]
pub struct Scratch {
    pub(crate) routes: Routes,
    pub(crate) tools: Tools,
}

#[derive(Default)]
pub struct Tools {
    pub prefilter: prefilter::Scratch,
    pub machine: Machine,
    pub transformer: Transformer,
    pub profiler: Profiler,
    /// The rules to verify next.
    pub queue: Vec<u32>,
    /// (rule, checks that it has passed) in the transaction being visited.
    pub resumed: Vec<(u32, u8)>,
    /// Of the current subject.
    pub flow: FlowFacts,
    pub in_raw: RawFindings,
    /// Of the next packet.
    pub findings: Findings,
}

impl Scratch {
    /// For the next subject that is a packet. See [`Detector::audits_tcp`](crate::Detector::audits_tcp).
    pub fn note_findings(&mut self, findings: Findings) {
        self.tools.findings = findings;
    }

    /// Times one inspection in `every` by `clock`, which gives nanoseconds.
    pub fn sample_costs(&mut self, clock: fn() -> u64, every: u32) {
        self.tools.profiler.sample(clock, every);
    }

    /// For the next subject, if [`Detector::reads_flows`](crate::Detector::reads_flows): its flow's
    /// packets and bytes by direction, and where in the stream its last run begins.
    pub fn note_flow(&mut self, totals: [[u64; 2]; 2], stream_offset: u64) {
        (self.tools.flow.totals, self.tools.flow.stream_offset) = (totals, stream_offset);
    }

    /// The work since the last call, scaled up from the sample.
    pub fn take_profile(&mut self) -> Profile {
        Profile {
            limits_reached: std::mem::take(&mut self.tools.machine.limits_reached),
            ..self.tools.profiler.take()
        }
    }
}
