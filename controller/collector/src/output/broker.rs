//! Alerts to Redis or Kafka, through the clients that carry log records there.

use std::io::Write;

use weir_logs::{Entry, SettingError};

use super::remote::Destination;
use crate::{Error, Event, Format};

pub struct Broker {
    client: Box<dyn weir_logs::Destination>,
    format: Format,
    /// With an alert's number in it, the `record_id` by which readers can remove repeats.
    store: String,
}

impl Broker {
    pub fn new(
        client: Result<impl weir_logs::Destination + 'static, SettingError>,
        format: Format,
        store: String,
    ) -> Result<Self, Error> {
        let client = client.map_err(|SettingError { key, cause }| Error::Setting { key, cause })?;
        Ok(Self { client: Box::new(client), format, store })
    }

    fn record(&self, id: u64, alert: &Event) -> Vec<u8> {
        let mut json = Vec::new();
        self.format.eve(alert, &mut json);
        json.truncate(json.len() - "}\n".len());
        write!(json, r#","record_id":"{}-{id}"}}"#, self.store).expect("a Vec grows");
        json
    }
}

impl Destination for Broker {
    fn deliver(&mut self, alerts: &[(u64, Event)]) -> Result<(), String> {
        let records: Vec<_> = alerts.iter().map(|(id, alert)| self.record(*id, alert)).collect();
        let entries = alerts.iter().zip(&records).map(|((_, alert), json)| Entry {
            event_type: "alert",
            flow_id: alert.hit.flow_id,
            json,
        });
        match self.client.write(&entries.collect::<Vec<_>>())?.first() {
            None => Ok(()),
            // Unlike a log record it is not given up.
            Some(&refused) => Err(format!(
                "an alert of {} bytes is too large; raise message.max.bytes",
                records[refused].len()
            )),
        }
    }

    /// The clients connect anew after each failure.
    fn disconnect(&mut self) {}
}
