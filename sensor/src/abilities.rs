//! What a sensor announces, so that plans use nothing that it lacks.

use weir_proto::{OwnSettings, Sensor, VERSION};

const SETTINGS_FORMAT: u32 = 1;

/// A registration without name and addresses. Without `own` it cannot follow a plan's settings.
pub fn abilities(own: Option<&OwnSettings>) -> Sensor {
    let formats = [
        ("bucket", Some(weir_engine::BUCKET_FORMAT.into())),
        ("link", Some(weir_wire::link::REVISION as u32)),
        ("rules", Some(weir_rules::RuleSet::FORMAT.into())),
        ("settings", own.map(|_| SETTINGS_FORMAT)),
    ];
    let known = formats.into_iter().filter_map(|(name, version)| Some((name.to_owned(), version?)));
    Sensor {
        version: VERSION.into(),
        formats: known.collect(),
        settings: own.map(|own| own.all.clone()),
        ..Sensor::default()
    }
}
