//! `--context`: the log records of an alert's flow, and the DNS answer that named its server.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use chrono::DateTime;
use serde::Deserialize;
use serde_json::Value;
use weir_collector::Event;
use weir_proto::hit::Kind;

use crate::terminal::safe;

/// The most records that are shown of one flow.
const FLOW_RECORDS: usize = 1000;

#[derive(Deserialize)]
struct Heading<'a> {
    #[serde(default)]
    flow_id: u64,
    event_type: Cow<'a, str>,
}

/// The start of an alert's flow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    client: IpAddr,
    server: IpAddr,
    micros: i64,
}

impl Call {
    fn of(alert: &Event) -> Self {
        let ends = alert.hit.endpoints.unwrap_or_default();
        let (mut client, mut server, mut start) = (ends.src(), ends.dst(), alert.hit.stamp());
        if let Some(Kind::Rule(found)) = &alert.hit.kind {
            start = found.flow.map_or(start, |flow| flow.start);
            if found.to_client {
                (client, server) = (server, client);
            }
        }
        Self { client, server, micros: (start / 1000).cast_signed() }
    }
}

/// An answer to the client itself ranks above one to another host, such as its resolver, and a
/// later one above an earlier one.
type Rank = (bool, i64);

#[derive(Default)]
pub struct Context {
    flows: HashMap<u64, Vec<String>>,
    calls: HashMap<IpAddr, HashMap<Call, Option<(Rank, String)>>>,
    /// Records of any flow. Without some, logs were off.
    pub seen: u64,
    pub left_out: u64,
}

impl Context {
    /// Reads each file once, whatever the number of alerts.
    pub fn gather(alerts: &[Event], files: &[PathBuf]) -> Result<Self> {
        let mut context = Self::default();
        for alert in alerts {
            let call = Call::of(alert);
            context.calls.entry(call.server).or_default().insert(call, None);
            context.flows.insert(alert.hit.flow_id, Vec::new());
        }
        context.flows.remove(&0);
        for path in files {
            let named = || path.display().to_string();
            for line in BufReader::new(File::open(path).with_context(named)?).split(b'\n') {
                context.consider(&String::from_utf8_lossy(&line.with_context(named)?));
            }
        }
        context.flows.values_mut().for_each(|lines| lines.sort_by_cached_key(|line| time_of(line)));
        Ok(context)
    }

    /// A line that is no record may be one that is still being written.
    fn consider(&mut self, line: &str) {
        let Ok(Heading { flow_id, event_type }) = serde_json::from_str(line) else { return };
        if matches!(&*event_type, "alert" | "stats") {
            return;
        }
        self.seen += 1;
        match self.flows.get_mut(&flow_id) {
            Some(lines) if lines.len() < FLOW_RECORDS => lines.push(line.to_owned()),
            Some(_) => self.left_out += 1,
            None => {}
        }
        if event_type == "dns" {
            self.consider_answer(line);
        }
    }

    fn consider_answer(&mut self, line: &str) {
        let record: Value = serde_json::from_str(line).unwrap_or_default();
        let address = |value: &Value| value.as_str()?.parse::<IpAddr>().ok();
        let ends = [address(&record["src_ip"]), address(&record["dest_ip"])];
        let answers = record["dns"]["answers"].as_array().into_iter().flatten();
        for server in answers.filter_map(|answer| address(&answer["rdata"])) {
            for (call, best) in self.calls.get_mut(&server).into_iter().flatten() {
                let rank = (ends.contains(&Some(call.client)), micros(&record));
                if rank.1 <= call.micros && best.as_ref().is_none_or(|(best, _)| rank > *best) {
                    *best = Some((rank, line.to_owned()));
                }
            }
        }
    }

    /// EVE lines: the DNS answer, and then the flow's records in order of time.
    pub fn of(&self, alert: &Event) -> impl Iterator<Item = &str> {
        let call = Call::of(alert);
        let answer = self.calls.get(&call.server).and_then(|calls| calls.get(&call)?.as_ref());
        let own = self.flows.get(&alert.hit.flow_id).into_iter().flatten();
        answer.map(|(_, line)| line).into_iter().chain(own).map(String::as_str)
    }
}

fn micros(record: &Value) -> i64 {
    let text = record["timestamp"].as_str().unwrap_or_default();
    DateTime::parse_from_str(text, "%FT%T%.f%z").map_or(i64::MAX, |time| time.timestamp_micros())
}

fn time_of(line: &str) -> i64 {
    micros(&serde_json::from_str(line).unwrap_or_default())
}

/// A record as one line for people: its time, its type and the fields of that type.
pub fn summary(line: &str) -> String {
    let record: Value = serde_json::from_str(line).unwrap_or_default();
    let kind = record["event_type"].as_str().unwrap_or_default();
    let time = record["timestamp"].as_str().and_then(|time| time.get(11..26)).unwrap_or_default();
    let mut text = format!("    {time}  {kind:<8}");
    add_fields(&mut text, "", &record[kind]);
    safe(&text).into_owned()
}

fn add_fields(text: &mut String, name: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| add_fields(text, name, item)),
        Value::Object(fields) => {
            for (own, field) in fields {
                add_fields(text, format!("{name}.{own}").trim_start_matches('.'), field);
            }
        }
        Value::String(word) if !word.is_empty() && !word.contains([' ', '"']) => {
            *text += &format!(" {name}={word}");
        }
        other => *text += &format!(" {name}={other}"),
    }
}
