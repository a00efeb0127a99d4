//! Traffic labels: the flowbits `traffic/id/NAME` and `traffic/label/NAME`, which alerts show.

use hashbrown::HashMap;
use weir_rules::{Rule, RuleSet};

use crate::marks::Name;
use crate::{Detector, Marks};

/// The kind and the name of each flowbit that is a label.
pub struct Labels(HashMap<Name, (Box<str>, Box<str>)>);

impl Labels {
    pub fn of(rules: &RuleSet) -> Self {
        let labels = rules.rules().iter().flat_map(Rule::traffic_labels);
        let entry = |(kind, name): (&str, &str)| {
            (Name::of(&format!("traffic/{kind}/{name}")), (kind.into(), name.into()))
        };
        Self(labels.map(entry).collect())
    }
}

impl Detector {
    /// The kind, `id` or `label`, and the name of each that is set, in order.
    pub fn traffic_labels(&self, marks: &Marks) -> Vec<(&str, &str)> {
        let set = marks.bits().iter().filter_map(|bit| self.labels.0.get(bit));
        let mut labels: Vec<_> = set.map(|(kind, name)| (&**kind, &**name)).collect();
        labels.sort_unstable();
        labels
    }
}
