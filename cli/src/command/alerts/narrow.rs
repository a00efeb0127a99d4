//! The conditions on an alert that the store cannot test by itself.

use serde_json::Value;
use weir_collector::{Event, Format};
use weir_rules::RuleId;

/// `2018959`, `1:2018959`, or `1:2018959:4` as fast.log has it.
#[derive(Clone, Copy, Debug)]
pub struct Sid {
    gid: Option<u32>,
    pub sid: u32,
}

impl Sid {
    pub fn names(self, id: RuleId) -> bool {
        id.sid == self.sid && self.gid.is_none_or(|gid| gid == id.gid)
    }
}

pub fn parse_sid(text: &str) -> Result<Sid, &'static str> {
    let parts = text.trim_matches(['[', ']', ' ']).split(':').map(str::parse);
    match parts.collect::<Result<Vec<u32>, _>>().as_deref() {
        Ok(&[sid]) => Ok(Sid { gid: None, sid }),
        Ok(&[gid, sid] | &[gid, sid, _]) => Ok(Sid { gid: Some(gid), sid }),
        _ => Err("expected a sid such as 2018959 or 1:2018959"),
    }
}

#[derive(Debug, clap::Args)]
pub struct Narrowing {
    /// Only alerts of these rules, as SID or GID:SID
    #[arg(long, value_name = "SID", value_delimiter = ',', value_parser = parse_sid)]
    pub sid: Vec<Sid>,
    /// Only alerts in these flows, by their flow_id
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    flow: Vec<u64>,
    /// Only alerts from or to these ports
    #[arg(long, value_name = "N", value_delimiter = ',')]
    port: Vec<u16>,
    /// Only alerts with all these words, in any case, in their message or another field
    #[arg(long, value_name = "WORDS")]
    text: Option<String>,
}

impl Narrowing {
    /// Whether the store's own search, by bare sids, says it all.
    pub fn is_idle(&self) -> bool {
        let Self { sid, flow, port, text } = self;
        sid.iter().all(|sid| sid.gid.is_none())
            && flow.is_empty()
            && port.is_empty()
            && text.is_none()
    }

    pub fn admits(&self, alert: &Event, format: &Format) -> bool {
        let ends = alert.hit.endpoints.unwrap_or_default();
        let has_ports = !ends.portless && !matches!(ends.protocol, 1 | 58);
        let id = alert.signature.as_ref().map(|signature| signature.id);
        any_or_none(&self.sid, |wanted| id.is_some_and(|id| wanted.names(id)))
            && any_or_none(&self.flow, |&flow| flow == alert.hit.flow_id)
            && any_or_none(&self.port, |&port| {
                has_ports && [ends.src_port, ends.dst_port].contains(&port.into())
            })
            && self.text.as_ref().is_none_or(|words| has_words(alert, format, words))
    }
}

fn any_or_none<T>(wanted: &[T], holds: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(holds)
}

fn has_words(alert: &Event, format: &Format, words: &str) -> bool {
    let mut line = Vec::new();
    format.eve(alert, &mut line);
    let record = serde_json::from_slice(&line).unwrap_or_default();
    words.split_whitespace().all(|word| mentions(&record, &word.to_lowercase()))
}

/// The names of fields do not count.
fn mentions(value: &Value, word: &str) -> bool {
    match value {
        Value::String(text) => text.to_lowercase().contains(word),
        Value::Array(items) => items.iter().any(|item| mentions(item, word)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, word)),
        _ => false,
    }
}
