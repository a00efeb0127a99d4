//! Says which dead sensors may have left alerts on disk.

use std::collections::BTreeSet;

use weir_proto::{Fate, SensorRecord, SpoolReport};

/// The departed sensors of which a running one has since found no spool, by incarnation.
#[derive(Default)]
pub(super) struct Spools(BTreeSet<u64>);

fn spool(sensor: &SensorRecord) -> Option<(u64, &SpoolReport)> {
    let report = sensor.report.as_ref()?;
    Some((report.incarnation, report.spool.as_ref()?))
}

impl Spools {
    pub fn warnings(&mut self, sensors: &[SensorRecord]) -> Vec<String> {
        let live = sensors.iter().filter(|sensor| sensor.fate() == Fate::Live);
        let live: Vec<_> = live.filter_map(spool).map(|(_, spool)| spool).collect();
        let (cleared, mut warnings) = (std::mem::take(&mut self.0), Vec::new());
        for sensor in sensors.iter().filter(|sensor| sensor.fate() != Fate::Live) {
            let Some((incarnation, left)) = spool(sensor) else { continue };
            let neighbours: Vec<_> = live.iter().filter(|other| other.id == left.id).collect();
            if cleared.contains(&incarnation)
                || neighbours.iter().any(|other| !other.owners.contains(&incarnation))
            {
                self.0.insert(incarnation);
            } else if sensor.fate() == Fate::Died {
                let remedy = match neighbours.is_empty() {
                    true => "start a sensor with that sensor.state_dir to deliver them",
                    false => "a sensor that shares the folder delivers what it can read",
                };
                warnings.push(format!(
                    "sensor {} died and may have left alerts in the spool {}/{incarnation:016x} \
                     ({} undelivered at its last report); {remedy}",
                    sensor.name, left.place, left.undelivered
                ));
            }
        }
        warnings
    }
}
