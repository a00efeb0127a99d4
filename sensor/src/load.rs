//! Where the workers' time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use weir_detect::{Profile, RuleCost, ScanGroup};
use weir_proto::Endpoints;
use weir_rules::RuleId;

const REPORTED_RULES: usize = 256;
const REPORTED_FLOWS: usize = 8;

/// The work of all engines over some interval.
#[derive(Default)]
pub struct Sample {
    buckets: BTreeMap<u16, weir_proto::BucketLoad>,
    flows: Vec<weir_proto::HeavyFlow>,
    fixed_work: u64,
    rule_work: u64,
    rules: BTreeMap<RuleId, RuleCost>,
    /// The time that the prefilter spent on each.
    pub scans: BTreeMap<ScanGroup, u64>,
    /// How often a rule got past the prefilter.
    pub checks: u64,
    /// The time spent in detection, the prefilter included.
    pub detect_nanos: u64,
}

impl Sample {
    pub(crate) fn add(&mut self, load: weir_engine::Load, profile: Profile) {
        for part in load.buckets {
            let total = self.buckets.entry(part.bucket).or_default();
            total.bucket = part.bucket.into();
            total.packets += part.packets;
            total.bytes += part.bytes;
            total.work += part.work;
        }
        self.flows.extend(load.heaviest.into_iter().map(heavy_flow));
        self.fixed_work += load.fixed_work;
        self.rule_work += load.rule_work;
        self.checks += profile.checks;
        self.detect_nanos += profile.nanos;
        for (group, nanos) in profile.scans {
            *self.scans.entry(group).or_default() += nanos;
        }
        for part in profile.rules {
            let blank = RuleCost { id: part.id, checks: 0, matches: 0, nanos: 0 };
            let total = self.rules.entry(part.id).or_insert(blank);
            total.checks += part.checks;
            total.matches += part.matches;
            total.nanos += part.nanos;
        }
    }

    /// The rules that were checked, the costliest first.
    pub fn costliest(&self) -> Vec<&RuleCost> {
        let mut rules: Vec<_> = self.rules.values().collect();
        rules.sort_by_key(|rule| Reverse(rule.nanos));
        rules
    }

    /// Shares out `busy`, which was measured, in the proportions that were sampled.
    pub(crate) fn into_report(mut self, interval: Duration, busy: Duration) -> weir_proto::Load {
        let busy = busy.as_nanos() as u64;
        let rule_nanos = share(busy, self.rule_work, self.fixed_work + self.rule_work);
        let cost = |rule: &RuleCost| weir_proto::RuleCost {
            gid: rule.id.gid,
            sid: rule.id.sid,
            nanos: share(rule_nanos, rule.nanos, self.detect_nanos),
        };
        let rules = self.costliest().into_iter().take(REPORTED_RULES).map(cost).collect();
        let scan = |(group, &nanos): (&ScanGroup, &u64)| {
            (group.to_string(), share(rule_nanos, nanos, self.detect_nanos))
        };
        let scan_nanos = self.scans.iter().map(scan).collect();
        self.flows.sort_by_key(|flow| Reverse(flow.bytes));
        self.flows.truncate(REPORTED_FLOWS);
        weir_proto::Load {
            interval_nanos: interval.as_nanos() as u64,
            fixed_nanos: busy - rule_nanos,
            rule_nanos,
            buckets: self.buckets.into_values().collect(),
            rules,
            flows: self.flows,
            scan_nanos,
        }
    }
}

fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

fn heavy_flow(flow: weir_engine::HeavyFlow) -> weir_proto::HeavyFlow {
    let weir_engine::HeavyFlow { bucket, protocol, client, server, packets, bytes } = flow;
    let ports = Some((client.port(), server.port()));
    let endpoints = Some(Endpoints::new(protocol, client.ip(), server.ip(), ports));
    weir_proto::HeavyFlow { bucket: bucket.into(), endpoints, packets, bytes }
}
