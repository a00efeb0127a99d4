//! The settings that can change a result, which a cluster's plan carries.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde_yaml_ng::Value;
use weir_proto::OwnSettings;

use super::document::{DEFAULTS, lookup};
use super::{Config, Settings};

/// Sections or single keys: all that `Config::engines` and `Config::detection` read, but for what
/// only concerns one machine, such as its memory.
const SHARED: [&str; 9] = [
    "flow",
    "app",
    "engine",
    "detect.pcre_match_limit",
    "analysis.flows",
    "analysis.scans.enabled",
    "outputs.eve.payload",
    "outputs.eve.community_id_seed",
    "logs.types",
];
/// A plan must fit into one write to etcd, along with everything else.
const MOST_BYTES: usize = 64 << 10;

impl Settings {
    pub fn shared(&self) -> Result<OwnSettings> {
        let config = serde_yaml_ng::to_value(&self.config)?;
        let mut values = BTreeMap::new();
        for key in keys() {
            let value = exact(lookup(&config, &key), self.document.get(&key));
            values.insert(key, serde_json::to_string(&value)?);
        }
        let bytes: usize = values.values().map(String::len).sum();
        anyhow::ensure!(
            bytes <= MOST_BYTES,
            "the settings that a plan carries take {bytes} bytes, and the limit is {MOST_BYTES}"
        );
        let chosen =
            values.keys().filter(|key| self.document.get(key).is_some()).cloned().collect();
        Ok(OwnSettings { all: weir_proto::Settings::new(values), chosen })
    }

    /// This config with a plan's values. Keys that the plan lacks get their defaults.
    pub fn under(&self, plan: &BTreeMap<String, String>) -> Result<Config> {
        let mut document = self.document.clone();
        SHARED.iter().for_each(|key| document.remove(key));
        for (key, value) in plan {
            let value = serde_json::from_str(value).with_context(|| format!("the plan's {key}"))?;
            document.insert(key, value);
        }
        document.interpret().context("the plan's settings")
    }
}

/// A mapping whose keys are the user's is one setting.
fn keys() -> Vec<String> {
    let (mut keys, mut open) = (Vec::new(), SHARED.map(String::from).to_vec());
    while let Some(key) = open.pop() {
        match lookup(&DEFAULTS, &key).as_mapping().filter(|section| !section.is_empty()) {
            Some(section) => open
                .extend(section.keys().filter_map(Value::as_str).map(|own| format!("{key}.{own}"))),
            None => keys.push(key),
        }
    }
    keys
}

/// A size is printed rounded, so one that would not read back the same is given in bytes.
fn exact(printed: &Value, written: Option<&Value>) -> Value {
    let size = |value: &Value| serde_yaml_ng::from_value::<ByteSize>(value.clone()).ok();
    match (printed.as_str().and(size(printed)), written.and_then(size)) {
        (Some(rounded), Some(size)) if rounded != size => size.as_u64().into(),
        _ => printed.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Settings {
        Settings::parse(text).unwrap()
    }

    #[test]
    fn a_plan_gives_a_sensor_exactly_the_engines_of_the_controllers_config() {
        let controller = settings(
            "flow: {midstream: yes, depth: 1234567, timeouts: {udp_new: 1m 1ms, ports: [{protocol: tcp, \
             port: 22, state: established, timeout: 2h}]}}\napp.response_body.limit: 100001 B\n\
             analysis: {flows: true, scans: {enabled: true}}\noutputs.eve: {payload: true, community_id_seed: 3}\nlogs: all\n\
             detect.pcre_match_limit: 7\nengine.flood.connections: 9",
        );
        let sensor = settings("flow.chunk: 99\napp.file.limit: 1\nmemory.limit: 5MiB");
        let followed = sensor.under(&controller.shared().unwrap().all.values).unwrap();
        let memory_limit = Some(5 << 20);
        let wanted = weir_engine::Settings { memory_limit, ..controller.config.engines() };
        assert_eq!(format!("{:?}", followed.engines()), format!("{wanted:?}"));
        assert_eq!(followed.flow.depth.as_u64(), 1_234_567);
        assert_eq!(followed.app.response_body.limit.as_u64(), 100_001);
        assert_eq!(followed.detection().pcre_match_limit, 7);
    }

    #[test]
    fn equal_values_are_equal_however_they_are_written() {
        let own = settings("flow: {depth: 1048576, midstream: off, timeouts: {tcp_new: 1m}}");
        let own = own.shared().unwrap();
        assert_eq!(own.all, Settings::default().shared().unwrap().all);
        assert!(own.chosen.iter().eq(["flow.depth", "flow.midstream", "flow.timeouts.tcp_new"]));
    }

    #[test]
    fn a_setting_from_a_later_version_is_refused_by_name() {
        let plan = [("flow.novelty".to_owned(), "1".to_owned())].into();
        assert!(format!("{:#}", Settings::default().under(&plan).unwrap_err()).contains("novelty"));
    }
}
