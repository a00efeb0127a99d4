//! What held one flow back, in the rule writer's words.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;
use weir_detect::{Sign, Step};
use weir_rules::{Action, BitOp, Keyword, Rule, RuleId};

use crate::terminal::counted;

/// So many different values of a buffer are shown, and so much of each.
const VALUES: usize = 3;
const SHOWN_BYTES: usize = 200;

/// What the collector asks of a match, in order.
#[derive(Clone, Copy)]
pub enum Gate {
    OtherFlows,
    Suppress,
    DetectionFilter,
    Threshold,
}

#[derive(Default)]
struct Clues {
    saw: Vec<String>,
    is_elsewhere: bool,
    is_in_other_case: bool,
}

/// All that the engines found out about one flow.
#[derive(Default)]
pub struct Record {
    pub ends: String,
    pub app_proto: String,
    pub first: Option<u64>,
    /// The highest step that it passed.
    reached: usize,
    clues: BTreeMap<usize, Clues>,
    pub passed_by: Option<RuleId>,
    pub matches: u64,
    pub held_by: Option<Gate>,
    /// A setting and a value under which the rule matches.
    pub lifted: Option<(&'static str, &'static str)>,
}

impl Record {
    pub fn note(&mut self, step: usize, sign: Sign, payload: &[u8]) {
        if step <= self.reached {
            return;
        }
        match sign {
            Sign::Passed | Sign::PassedInStream => {
                self.reached = step;
                self.clues.retain(|&other, _| other > step);
            }
            Sign::Elsewhere => self.clues.entry(step).or_default().is_elsewhere = true,
            Sign::InOtherCase => self.clues.entry(step).or_default().is_in_other_case = true,
            Sign::Saw => {
                let (saw, value) = (&mut self.clues.entry(step).or_default().saw, quoted(payload));
                if saw.len() < VALUES && !saw.contains(&value) {
                    saw.push(value);
                }
            }
        }
    }
}

#[derive(Serialize)]
pub struct Verdict {
    flow_id: u64,
    pub flow: String,
    /// One word, for programs.
    cause: &'static str,
    pub reason: String,
    /// The keywords of the test that failed, by their positions among the rule's detection keywords.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keywords: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub saw: Vec<String>,
    #[serde(skip)]
    progress: usize,
    #[serde(skip)]
    first: Option<u64>,
}

impl Verdict {
    pub fn of(flow_id: u64, mut record: Record, rule: &Rule, steps: &[Step]) -> Self {
        let clues = record.clues.remove(&(record.reached + 1)).unwrap_or_default();
        let failed = steps.get(record.reached + 1).filter(|_| record.matches == 0);
        let ((cause, reason), beyond) = match (record.lifted, failed) {
            _ if record.matches > 0 => {
                (matched(&record, rule), 2 + usize::from(record.held_by.is_none()))
            }
            (Some((key, value)), _) => {
                (("limit", format!("{key} held it back: it matches with --set {key}={value}")), 1)
            }
            (None, Some(step)) => (missed(step, &clues, &record, rule), 0),
            (None, None) => (passed(&record, rule), 1),
        };
        let keywords = match failed {
            Some(Step::Keyword { span, .. }) => span.clone().collect(),
            _ => Vec::new(),
        };
        let speaks = Some(&record.app_proto).filter(|name| !matches!(&name[..], "" | "failed"));
        let flow = record.ends + &speaks.map(|name| format!(" ({name})")).unwrap_or_default();
        let progress = if beyond == 0 { record.reached } else { steps.len() + beyond };
        let saw = if beyond == 0 { clues.saw } else { Vec::new() };
        Self { flow_id, flow, cause, reason, keywords, saw, progress, first: record.first }
    }

    pub fn order(&self) -> impl Ord {
        (Reverse(self.progress), &self.reason, self.first)
    }
}

type Cause = (&'static str, String);

fn matched(record: &Record, rule: &Rule) -> Cause {
    let state = &rule.state;
    let (cause, but) = match record.held_by {
        None => return ("alert", "the rule fired".to_owned()),
        Some(_) if rule.noalert || rule.action == Action::Pass => {
            ("noalert", "it never alerts".to_owned())
        }
        Some(Gate::OtherFlows) => {
            let tested = state.xbits.iter().filter(|bit| bit.op.is_test());
            match tested.map(|bit| &*bit.name).collect::<Vec<_>>() {
                names if names.is_empty() => ("dataset", "its dataset held it back".to_owned()),
                names => ("xbit", format!("its test of the xbit {} failed", names.join(" or "))),
            }
        }
        Some(Gate::Suppress) => {
            ("suppress", "a `suppress` line silences it for these hosts".to_owned())
        }
        Some(Gate::DetectionFilter) => {
            let count = state.detection_filter.map_or(0, |rate| rate.count);
            ("detection_filter", format!("its detection_filter wants more than {count} in time"))
        }
        Some(Gate::Threshold) => ("threshold", "its threshold held the alert back".to_owned()),
    };
    (cause, format!("the rule matched, but {but}"))
}

fn passed(record: &Record, rule: &Rule) -> Cause {
    match record.passed_by {
        _ if rule.noalert || rule.action == Action::Pass => {
            ("noalert", "the rule matched, but it never alerts".to_owned())
        }
        Some(id) => ("pass", format!("the rule would match, but the pass rule {id} came first")),
        None => ("bypass", "the rule would match, but the flow is no longer inspected".to_owned()),
    }
}

fn missed(step: &Step, clues: &Clues, record: &Record, rule: &Rule) -> Cause {
    let (cause, reason) = match step {
        Step::Packet | Step::Transport => {
            ("header", "the rule is for another IP protocol or version")
        }
        Step::Addresses => {
            ("header", "the addresses are not those of the rule's header; mind HOME_NET")
        }
        Step::Ports => ("header", "the ports are not those of the rule's header"),
        Step::Protocol if matches!(&record.app_proto[..], "" | "failed") => {
            ("protocol", "no application protocol was recognised, and the rule needs one")
        }
        Step::Protocol => {
            ("protocol", "the rule's header or keywords are for another application protocol")
        }
        Step::Direction => {
            ("direction", "nothing went in the direction that the arrow and `flow` ask for")
        }
        &Step::Flowbit(index) => {
            let bit = &rule.state.flowbits[index];
            let was = if bit.op == BitOp::IsSet { "was not set" } else { "was set" };
            let names = bit.names.join("|");
            return (
                "flowbit",
                format!("all keywords matched, but the flowbit {names} {was} then"),
            );
        }
        &Step::Flowint(index) => {
            let name = &rule.state.flowints[index].name;
            return (
                "flowint",
                format!("all keywords matched, but the test of the flowint {name} failed"),
            );
        }
        Step::Keyword { span, buffer, is_relative } => {
            let own = rule.keywords().skip(span.start).take(span.len());
            let written: Vec<_> = own.map(written).collect();
            let how = how(buffer.as_deref(), *is_relative, clues);
            return ("keyword", format!("{} failed{how}", written.join(" ")));
        }
    };
    (cause, reason.to_owned())
}

fn written(Keyword { name, argument }: Keyword) -> String {
    if argument.is_empty() { format!("{name};") } else { format!("{name}:{argument};") }
}

fn how(buffer: Option<&str>, is_relative: bool, clues: &Clues) -> String {
    let Some(buffer) = buffer else { return String::new() };
    if clues.saw.is_empty() {
        return format!(", since {buffer} was empty or absent");
    }
    let place = if is_relative { ", after the match before it" } else { "" };
    let hint = match clues {
        Clues { is_in_other_case: true, .. } => "; it is there in another case",
        Clues { is_elsewhere: true, .. } => "; it is there in another place",
        _ => "",
    };
    format!(" on {buffer}{place}{hint}")
}

/// As a `content` would have it.
fn quoted(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\"|;\\".contains(byte);
    let mut text = String::from('"');
    let shown = &bytes[..bytes.len().min(SHOWN_BYTES)];
    for run in shown.chunk_by(|one, other| is_plain(one) == is_plain(other)) {
        if is_plain(&run[0]) {
            text += &String::from_utf8_lossy(run);
        } else {
            let digits: Vec<_> = run.iter().map(|byte| format!("{byte:02x}")).collect();
            _ = write!(text, "|{}|", digits.join(" "));
        }
    }
    let more = if shown.len() < bytes.len() { "..." } else { "" };
    format!("{text}\"{more} ({})", counted(bytes.len() as u64, "byte"))
}
