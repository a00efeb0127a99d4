//! Which rules search the same bytes, so that shards can divide the searching and not repeat it.

use std::collections::BTreeMap;
use std::fmt;

use weir_rules::{Rule, RuleId, RuleSet, Scan, Workload};
use weir_wire::{Direction, protocol};

use crate::check::{Check, View};
use crate::parse::Parser;
use crate::program::Op;
use crate::signature::{Kind, Signature};
use crate::{Config, Subject, transaction_rules};

/// Some bytes of the traffic, with all the prefilters that read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScanGroup {
    input: &'static str,
    to_client: bool,
}

/// Its name in reports and summaries, such as `http.uri to server`.
impl fmt::Display for ScanGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.input, if self.to_client { "client" } else { "server" })
    }
}

impl ScanGroup {
    fn new(input: &'static str, direction: Direction) -> Self {
        Self { input, to_client: direction == Direction::ToClient }
    }

    fn of_payload(ip_protocol: u8, direction: Direction) -> Self {
        let input = match ip_protocol {
            protocol::TCP => "tcp",
            protocol::UDP => "udp",
            _ => "ip",
        };
        Self::new(input, direction)
    }

    pub(crate) fn of_subject(subject: &Subject) -> Self {
        Self::of_payload(subject.protocol, subject.heading())
    }

    pub(crate) fn of_view(view: &View, direction: Direction) -> Self {
        let name = view.source.buffer().map_or("payload", |buffer| buffer.spec().name);
        Self::new(if view.is_download(direction) { "file.data" } else { name }, direction)
    }
}

/// Time that sensors have spent, in any one unit. What is empty is estimated.
#[derive(Clone, Debug, Default)]
pub struct Measurements {
    pub rules: BTreeMap<RuleId, u64>,
    /// By the name of the [`ScanGroup`].
    pub scans: BTreeMap<String, u64>,
}

/// The scan groups of a rule set, with estimates of what they and the rules cost.
pub struct ScanGroups {
    groups: Vec<ScanGroup>,
    estimate: Workload,
}

// The estimates say only what holds for most networks. They are in bytes searched for each hundred packets.
/// Most bytes are TCP's, and go to the client.
const TCP_BYTES: [u64; 2] = [10_000, 20_000];
const UDP_BYTES: u64 = 4_000;
const OTHER_BYTES: u64 = 200;
/// A buffer is read once in a hundred packets, and beginning a search is worth this many bytes.
const START_BYTES: u64 = 100;
/// A rule's estimate in `weir_rules::costs` is what it would cost to verify it, were so many bytes searched for it.
const BYTES_FOR_A_CHECK: u64 = 1_000;
/// A regular expression without a clue reads every byte, and so many times as slowly as a prefilter.
const REGEX_SLOWNESS: u64 = 10;

impl ScanGroups {
    /// It parses every rule, but builds no matcher.
    pub fn of(set: &RuleSet) -> Self {
        let config = Config::default();
        let mut parser = Parser::new(&config);
        let mut costs = weir_rules::costs(set, &BTreeMap::new());
        let mut members: BTreeMap<ScanGroup, (u64, Vec<usize>)> = BTreeMap::new();
        for (index, rule) in set.rules().iter().enumerate() {
            let (mut searched, mut unfiltered) = (0, 0);
            for signature in signatures(&mut parser, rule) {
                let (inputs, ops) = inputs(&signature);
                let has_clue = ops.iter().any(|op| matches!(op, Op::Content(it) if !it.negated));
                let waits = signature.state().is_some_and(|state| state.required_bit().is_some());
                let reads_all =
                    !has_clue && !waits && ops.iter().any(|op| matches!(op, Op::Pcre(_)));
                for (group, bytes) in inputs {
                    searched += bytes;
                    unfiltered += bytes * u64::from(reads_all);
                    let (_, rules) = members.entry(group).or_insert((bytes, Vec::new()));
                    if has_clue && rules.last() != Some(&index) {
                        rules.push(index);
                    }
                }
            }
            costs[index] =
                1 + costs[index] * searched / BYTES_FOR_A_CHECK / 100 + unfiltered * REGEX_SLOWNESS;
        }
        members.retain(|_, (_, rules)| !rules.is_empty());
        let scan = |(bytes, rules): (u64, Vec<usize>)| Scan {
            cost: (bytes as f64 * Scan::growth(rules.len() as f64)) as u64,
            rules,
        };
        let (groups, scans) = members.into_iter().map(|(group, it)| (group, scan(it))).unzip();
        Self { groups, estimate: Workload { rules: costs, scans } }
    }

    /// In the order of [`Workload::scans`].
    pub fn groups(&self) -> &[ScanGroup] {
        &self.groups
    }

    /// `set` is the one that it was made of.
    pub fn workload(&self, set: &RuleSet, measured: &Measurements) -> Workload {
        let mut workload = self.estimate.clone();
        let is_known = |rule: &Rule| measured.rules.get(&rule.id).is_some_and(|&cost| cost > 0);
        let has_rules = set.rules().iter().any(is_known);
        let of = |group: &ScanGroup| measured.scans.get(&group.to_string()).copied().unwrap_or(0);
        let scans: Vec<u64> = self.groups.iter().map(|it| of(it).min(u64::MAX >> 24)).collect();
        let (scans_total, estimated) = (scans.iter().sum::<u64>(), workload.total());
        if has_rules {
            workload.rules = weir_rules::costs(set, &measured.rules);
        } else if scans_total > 0 {
            workload.rules.fill(1);
        }
        if scans_total > 0 {
            workload.scans.iter_mut().zip(scans).for_each(|(scan, cost)| scan.cost = cost);
        } else if has_rules {
            // Older sensors time only the rules. Searching is taken to cost no more than they do.
            let scale = workload.rules.iter().sum::<u64>() as f64 / estimated as f64;
            workload
                .scans
                .iter_mut()
                .for_each(|scan| scan.cost = (scan.cost as f64 * scale) as u64);
        }
        workload
    }
}

/// None for a rule that is skipped.
fn signatures(parser: &mut Parser, rule: &Rule) -> impl Iterator<Item = Signature> + use<> {
    let parts = parser.parse(rule, false).ok();
    parts.into_iter().flat_map(|(main, companion)| companion.into_iter().chain([main]))
}

/// Where its clue is searched for, each with the bytes to expect there, and the program that gives the clue.
fn inputs(signature: &Signature) -> (Vec<(ScanGroup, u64)>, &[Op]) {
    let scope = &signature.scope;
    let directions = Direction::BOTH.into_iter().filter(|&way| scope.has_direction(way));
    if signature.kind == Kind::Transaction {
        let Some((view, ops)) = transaction_rules::searched_by(signature) else {
            return Default::default();
        };
        let bytes = START_BYTES + transaction_rules::typical_length(view) as u64;
        return (directions.map(|way| (ScanGroup::of_view(view, way), bytes)).collect(), ops);
    }
    let Some(ops) = signature.checks.iter().find_map(Check::payload_ops) else {
        return Default::default();
    };
    let inputs = directions.flat_map(|way| {
        let inputs = [
            (protocol::TCP, scope.has_ip_protocol(protocol::TCP), TCP_BYTES[way.index()]),
            (protocol::UDP, scope.has_ip_protocol(protocol::UDP), UDP_BYTES),
            (protocol::ICMP, scope.has_other_than_tcp_and_udp(), OTHER_BYTES),
        ];
        let inputs = inputs.into_iter().filter(|&(_, is_read, _)| is_read);
        inputs.map(move |(protocol, _, bytes)| (ScanGroup::of_payload(protocol, way), bytes))
    });
    (inputs.collect(), ops)
}
