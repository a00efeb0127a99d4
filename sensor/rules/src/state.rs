//! The options that remember something between packets.

mod bits;
mod rate;
mod tag;

use serde::{Deserialize, Serialize};

pub use bits::{BitOp, Flowbit, Flowint, FlowintOp, Operand, Xbit, XbitTrack};
pub use rate::{Rate, Suppress, SuppressTrack, Threshold, ThresholdKind, Track};
pub use tag::{Tag, TagScope, TagUnit};

use crate::{Action, Cause};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct State {
    pub flowbits: Vec<Flowbit>,
    pub flowints: Vec<Flowint>,
    /// `xbits` and `hostbits`, which share their names.
    pub xbits: Vec<Xbit>,
    pub threshold: Option<Threshold>,
    /// Matches count from the one after `count` within `seconds`; applied before `threshold`.
    pub detection_filter: Option<Rate>,
    /// An alert is silenced if any of these applies to it.
    pub suppress: Vec<Suppress>,
    pub tags: Vec<Tag>,
}

impl State {
    /// Whether the collector keeps state for this rule, and so needs its hits in packet order.
    pub fn spans_flows(&self) -> bool {
        !self.xbits.is_empty() || self.threshold.is_some() || self.detection_filter.is_some()
    }

    /// Refuses an effect on the sensor that depends on a test which only the collector can make.
    pub(crate) fn check_one_way(&self, action: Action) -> Result<(), Cause> {
        let tests_xbits = self.xbits.iter().any(|bit| bit.op.is_test());
        // Flow variables change on every match, whatever a threshold makes of the alert.
        let effects = [
            ("pass", action == Action::Pass),
            ("changing a flowbit", self.flowbits.iter().any(|bit| !bit.op.is_test())),
            ("changing a flowint", self.flowints.iter().any(|int| !int.op.is_test())),
            ("tag", !self.tags.is_empty()),
        ];
        let counts = self.threshold.is_some_and(|threshold| threshold.kind != ThresholdKind::Limit);
        match effects.into_iter().find(|(_, present)| *present) {
            Some((effect, _)) if tests_xbits => {
                Err(Cause::NeedsCollector(effect, "the test of xbits or hostbits"))
            }
            Some(("pass", _)) if counts => Err(Cause::NeedsCollector("pass", "threshold")),
            Some(("pass", _)) if self.detection_filter.is_some() => {
                Err(Cause::NeedsCollector("pass", "detection_filter"))
            }
            _ => Ok(()),
        }
    }
}

/// The comma-separated fields of an argument, each as its first word and the rest.
pub(crate) fn fields(argument: &str) -> impl Iterator<Item = (&str, &str)> {
    argument.split(',').map(str::trim).filter(|field| !field.is_empty()).map(|field| {
        // Suricata lets a colon slip in, as in `expire: 10`.
        let (name, value) = field.split_once(char::is_whitespace).unwrap_or((field, ""));
        (name.trim_end_matches(':'), value.trim())
    })
}

pub(crate) fn number<T: std::str::FromStr>(keyword: &'static str, text: &str) -> Result<T, Cause> {
    text.trim()
        .trim_matches('"')
        .parse()
        .map_err(|_| Cause::argument(keyword, "a whole number in range", text))
}
