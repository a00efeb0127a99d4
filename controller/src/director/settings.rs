//! Which value of each result-changing setting the whole cluster uses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use weir_proto::{OwnSettings, Settings};

/// What the controller's config sets holds. Elsewhere most sensors' value does; a tie goes to the
/// default, then to the value in force. A key that some sensor does not know is left out.
pub(super) fn agree<'a>(
    controller: &OwnSettings,
    sensors: impl Iterator<Item = &'a Settings>,
    in_force: Option<&Settings>,
) -> Settings {
    let mut configs: BTreeMap<u64, (&Settings, usize)> = BTreeMap::new();
    sensors.for_each(|settings| configs.entry(settings.tag).or_insert((settings, 0)).1 += 1);
    let value = |(key, own): (&String, &String)| {
        let mut votes: BTreeMap<&String, usize> = BTreeMap::new();
        for (settings, sensors) in configs.values() {
            *votes.entry(settings.values.get(key)?).or_default() += sensors;
        }
        let current = in_force.and_then(|settings| settings.values.get(key));
        let rank = |&(value, votes): &(&String, usize)| {
            (votes, value == own, Some(value) == current, Reverse(value.clone()))
        };
        let winner =
            votes.into_iter().max_by_key(rank).filter(|_| !controller.chosen.contains(key));
        Some((key.clone(), winner.map_or(own, |(value, _)| value).clone()))
    };
    Settings::new(controller.all.values.iter().filter_map(value).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(value: &str) -> Settings {
        let known = Some(("key".to_owned(), value.to_owned())).filter(|_| value != "unknown");
        Settings::new(known.into_iter().collect())
    }

    #[test]
    fn the_controller_decides_and_else_most_sensors_do() {
        let cases: [(Option<&str>, &[&str], &str, &str); 7] = [
            (Some("set"), &["a", "a"], "a", "set"),
            (None, &["a", "a"], "default", "a"),
            (None, &["a", "default"], "a", "default"),
            (None, &["a", "default", "a"], "a", "a"),
            (None, &["a", "b"], "b", "b"),
            (None, &[], "a", "default"),
            (Some("set"), &["a", "unknown"], "a", "unknown"),
        ];
        for (chosen, sensors, in_force, expected) in cases {
            let controller = OwnSettings {
                all: settings(chosen.unwrap_or("default")),
                chosen: chosen.iter().map(|_| "key".to_owned()).collect(),
            };
            let sensors: Vec<_> = sensors.iter().map(|value| settings(value)).collect();
            let agreed = agree(&controller, sensors.iter(), Some(&settings(in_force)));
            assert_eq!(agreed, settings(expected), "{chosen:?}, {sensors:?}");
        }
    }
}
