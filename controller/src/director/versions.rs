//! A plan uses only what all its members have.

use std::collections::HashSet;
use std::sync::LazyLock;

use weir_proto::{Plan, Sensor, VERSION};
use weir_rules::{Rule, RuleSet};

use super::Director;

/// The one release that announces no version, and says what it skips only once it is too late.
pub(super) const FIRST_RELEASE: &str = "0.1.0";
/// The detection keywords that it knows and, each before a colon, the protocols of its headers.
static FIRST_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("first-release-words.txt").split_whitespace().collect());

pub(super) fn version_name(announced: &str) -> &str {
    if announced.is_empty() { FIRST_RELEASE } else { announced }
}

impl Director {
    /// A member of the prepared proposal that would skip rules which the cluster runs or is asked
    /// to, and the cause. One of this controller's version skips only what every sensor would.
    pub(super) fn lacking(&self, plan: &Plan) -> Option<(Sensor, String)> {
        let (before, now) = (plan.before(), plan.now());
        let skips = |sensor: &Sensor| {
            self.nodes
                .live_sensor(sensor.incarnation)
                .is_some_and(|report| report.skipped_rules > 0)
        };
        let new_rules = now.rule_set != before.rule_set;
        if before.rule_set == 0 || !new_rules && before.members.iter().any(skips) {
            return None;
        }
        let unknown =
            LazyLock::new(|| unknown_to_first_release(self.rule_sets.get(&now.rule_set)?));
        let others = now.members.iter().filter(|member| member.version != VERSION);
        others.filter(|member| new_rules || before.member(member.incarnation).is_none()).find_map(
            |member| {
                let report = self.nodes.live_sensor(member.incarnation)?;
                let (count, first) = match member.version.is_empty() {
                    true => unknown.clone()?,
                    false => (report.prepared_skips as usize, report.first_skip.clone()),
                };
                let version = version_name(&member.version);
                let cause =
                    format!("weir {version} cannot evaluate {count} of the rules, such as {first}");
                (count > 0).then(|| (member.clone(), cause))
            },
        )
    }

    /// A member of a new proposal that could not even read its rule set, and the cause.
    pub(super) fn unable_to_read(&self, plan: &Plan) -> Option<(Sensor, String)> {
        let needed = u32::from(self.rule_sets.get(&plan.now().rule_set)?.format());
        let newest = |member: &Sensor| match member.formats.get("rules") {
            Some(&format) => format,
            None if member.version.is_empty() => 1,
            None => 2,
        };
        let member = plan.now().members.iter().find(|member| newest(member) < needed)?;
        let version = version_name(&member.version);
        Some((member.clone(), format!("weir {version} cannot read the lists that the rules name")))
    }

    /// The members of another version that turned out to skip rules.
    pub(super) fn skipping<'a>(
        &'a self,
        plan: &'a Plan,
    ) -> impl Iterator<Item = (&'a Sensor, u32)> {
        let others = plan.now().members.iter().filter(|member| member.version != VERSION);
        let skipped = |member: &'a Sensor| {
            Some((member, self.nodes.live_sensor(member.incarnation)?.skipped_rules))
        };
        others.filter_map(skipped).filter(|(_, count)| *count > 0)
    }

    pub(super) fn version_warnings(&self) -> Vec<String> {
        let Some(plan) = &self.orders.active else { return Vec::new() };
        let members = &plan.now().members;
        let skipping = self.skipping(plan).take(1).map(|(sensor, count)| {
            let (name, version) = (&sensor.name, version_name(&sensor.version));
            format!("sensor {name} runs weir {version}, and skips {count} rules; upgrade it")
        });
        let first_release = members.iter().find(|member| member.version.is_empty()).map(|sensor| {
            let name = &sensor.name;
            format!("sensor {name} runs weir {FIRST_RELEASE}, so each sensor uses its own settings")
        });
        let format = |sensor: &Sensor| sensor.formats.get("bucket").copied();
        let mixed = members.iter().any(|member| format(member) != format(&members[0])).then(|| {
            "sensors keep flows in different formats; those that move between them are picked up \
             midstream"
                .to_owned()
        });
        skipping.chain(first_release).chain(mixed).collect()
    }
}

/// How many rules it would skip, and the first of them.
fn unknown_to_first_release(rules: &RuleSet) -> Option<(usize, String)> {
    let unknown_word = |rule: &Rule| {
        let header = format!("{}:", rule.protocol);
        let mut words = rule.keywords().map(|keyword| keyword.name).chain([header.as_str()]);
        let word = words.find(|word| !FIRST_WORDS.contains(word))?;
        Some(format!("{}, for its `{}`", rule.id, word.trim_end_matches(':')))
    };
    let mut unknown = rules.rules().iter().filter_map(unknown_word);
    let first = unknown.next()?;
    Some((1 + unknown.count(), first))
}
