//! `--profile-rules`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;

use serde_json::json;
use weir_detect::RuleCost;
use weir_rules::RuleSet;
use weir_sensor::Sample;

use crate::summary::Summary;
use crate::terminal::{count, safe};

const PRINTED: usize = 20;

/// Prints the costliest rules on standard output, and adds all that were checked to the summary.
pub fn add(mut summary: Summary, sample: &Sample, set: &RuleSet) -> Summary {
    let rules = sample.costliest();
    let per_packet = sample.checks as f64 / summary.packets.inspected.max(1) as f64;
    let message = |cost: &RuleCost| set.get(cost.id).map_or("", |rule| &rule.msg);
    let mut table = format!(
        "{:>10} {:>10} {:>6} {:>12} {:>9}  message\n",
        "sid", "ms", "share", "checks", "matches"
    );
    for cost in rules.iter().take(PRINTED) {
        let (sid, millis) = (cost.id.sid, cost.nanos as f64 / 1e6);
        let share = 100.0 * cost.nanos as f64 / sample.detect_nanos.max(1) as f64;
        let (checks, matches, message) =
            (count(cost.checks), count(cost.matches), safe(message(cost)));
        let _ = writeln!(
            table,
            "{sid:>10} {millis:>10.2} {share:>5.1}% {checks:>12} {matches:>9}  {message}"
        );
    }
    let _ = writeln!(
        table,
        "{per_packet:.2} rules checked per packet; shares are of all detection, prefilter included"
    );
    // The summary holds the same, should the reader have gone.
    let _ = std::io::stdout().write_all(table.as_bytes());

    let record = |cost: &&RuleCost| {
        let RuleCost { id, checks, matches, nanos } = cost;
        json!({"gid": id.gid, "sid": id.sid, "checks": checks, "matches": matches, "nanos": nanos})
    };
    let rules: Vec<_> = rules.iter().map(record).collect();
    let scans: BTreeMap<_, _> =
        sample.scans.iter().map(|(group, nanos)| (group.to_string(), nanos)).collect();
    let profile = json!({
        "checks_per_packet": per_packet,
        "detect_nanos": sample.detect_nanos,
        "rules": rules,
        "scan_nanos": scans,
    });
    summary.more.insert("profile".to_owned(), profile);
    summary
}
