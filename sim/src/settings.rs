//! A few settings that change the simulation's alerts, in place of a config file.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use rand::prelude::*;
use weir_proto::{OwnSettings, Settings};

/// Each with its default and another value.
const KEYS: [(&str, [u64; 2]); 3] =
    [("body_limit", [100_000, 24]), ("chunk", [2560, 32]), ("tcp_timeout", [600, 15])];

/// A config that sets each key with this probability.
pub fn draw(rng: &mut StdRng, probability: f64) -> OwnSettings {
    let (mut values, mut chosen) = (BTreeMap::new(), Vec::new());
    for (key, choices) in KEYS {
        let is_set = rng.random_bool(probability);
        let value = if is_set { choices[rng.random_range(0..2)] } else { choices[0] };
        values.insert(key.to_owned(), value.to_string());
        chosen.extend(is_set.then(|| key.to_owned()));
    }
    OwnSettings { all: Settings::new(values), chosen: chosen.into_iter().collect() }
}

pub fn engines(
    common: &weir_engine::Settings,
    values: &BTreeMap<String, String>,
) -> weir_engine::Settings {
    let [body_limit, chunk, tcp_timeout] =
        KEYS.map(|(key, _)| values[key].parse().expect("these are numbers"));
    let mut engines = common.clone();
    engines.app.response_body.limit = ByteSize(body_limit);
    engines.flow.chunk = ByteSize(chunk);
    engines.flow.timeouts.tcp_established = Duration::from_secs(tcp_timeout);
    engines
}
