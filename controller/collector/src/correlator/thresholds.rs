//! `threshold` and `detection_filter`.
//!
//! As in Suricata 7, a period starts at its first match and includes the instant `seconds` later.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_proto::Hit;
use weir_rules::{Rate, RuleId, ThresholdKind, Track};

use super::SECOND;
use super::catalog::Handling;
use super::journal::Section;
use super::table::{Saved, Table};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
enum Keyword {
    DetectionFilter,
    Threshold,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
enum Tracked {
    Source(IpAddr),
    Destination(IpAddr),
    Pair(IpAddr, IpAddr),
    Flow(u64),
    Rule,
}

impl Tracked {
    fn of(track: Track, hit: &Hit) -> Self {
        let ends = hit.endpoints.unwrap_or_default();
        let (src, dst) = (ends.src(), ends.dst());
        match track {
            Track::Source => Self::Source(src),
            Track::Destination => Self::Destination(dst),
            Track::Flow if hit.flow_id != 0 => Self::Flow(hit.flow_id),
            Track::Pair | Track::Flow => Self::Pair(src.min(dst), src.max(dst)),
            Track::Rule => Self::Rule,
        }
    }
}

/// Matches in the current period. The key has no `rev`, so counts outlive a rule update.
pub struct Thresholds(Table<(RuleId, Keyword, Tracked), u64>);

impl Thresholds {
    pub fn new(capacity: usize) -> Self {
        Self(Table::new(Section::Thresholds, capacity))
    }

    /// Counts one match, and says whether it alerts.
    pub fn allow(&mut self, rule: &Handling, hit: &Hit) -> bool {
        let id = rule.signature.id;
        if let Some(rate) = &rule.detection_filter
            && self.count(id, Keyword::DetectionFilter, rate, hit) <= rate.count.into()
        {
            return false;
        }
        let Some(threshold) = &rule.threshold else { return true };
        let matches = self.count(id, Keyword::Threshold, &threshold.rate, hit);
        let count = u64::from(threshold.rate.count);
        match threshold.kind {
            ThresholdKind::Limit => matches <= count,
            ThresholdKind::Threshold => matches.is_multiple_of(count),
            ThresholdKind::Both => matches == count,
            ThresholdKind::Backoff { multiplier } => {
                self.prolong(id, &threshold.rate, hit, matches);
                let due =
                    std::iter::successors(Some(count), |it| it.checked_mul(multiplier.into()));
                due.take(u64::BITS as usize).any(|due| due == matches)
            }
        }
    }

    /// Lets the period begin anew, but not the count.
    fn prolong(&mut self, id: RuleId, rate: &Rate, hit: &Hit, matches: u64) {
        self.0.remove(&(id, Keyword::Threshold, Tracked::of(rate.track, hit)));
        *self.matches(id, Keyword::Threshold, rate, hit) = matches;
    }

    fn count(&mut self, id: RuleId, keyword: Keyword, rate: &Rate, hit: &Hit) -> u64 {
        let matches = self.matches(id, keyword, rate, hit);
        *matches += 1;
        *matches
    }

    fn matches(&mut self, id: RuleId, keyword: Keyword, rate: &Rate, hit: &Hit) -> &mut u64 {
        let expiry = hit.time.saturating_add(u64::from(rate.seconds) * SECOND);
        self.0.entry((id, keyword, Tracked::of(rate.track, hit)), hit.time, expiry)
    }

    pub fn table(&mut self) -> &mut dyn Saved {
        &mut self.0
    }
}
