//! `frame`: a message or record as it was sent, and what an alert says of it.

use weir_app::{FieldId, Hole, Protocol, Shape};
use weir_eve::{Base64, Json, Printable};
use weir_rules::{Rule, RuleSet};
use weir_wire::Direction;

use crate::cause::{Cause, Result};
use crate::program::Block;
use crate::syntax::unquoted;

/// An alert shows this much of a frame, and a byte less of it as text, as Suricata does.
const MOST_SHOWN: usize = 4096;
pub const STREAM: &str = "stream";

/// `sip.request.line` as SIP and `request.line`.
fn split(name: &str) -> (Option<Protocol>, &str) {
    let parts =
        name.split_once('.').and_then(|(own, rest)| Some((Protocol::from_name(own)?, rest)));
    parts.map_or((None, name), |(protocol, kind)| (Some(protocol), kind))
}

/// The protocol may be left to the rule's header.
pub fn parse(argument: &str, rule: &Rule) -> Result<FieldId> {
    let name = unquoted(argument);
    let (protocol, kind) = split(name);
    let protocol = protocol.or_else(|| Protocol::from_name(&rule.protocol));
    let is_meant = |field: &FieldId| {
        field.spec().is_frame
            && split(field.spec().name).1 == kind
            && protocol.is_some_and(|protocol| field.protocols().contains(&protocol))
    };
    let found = FieldId::from_frame(name).or_else(|| FieldId::all().find(is_meant));
    found.ok_or_else(|| Cause::Unsupported(format!("the frame `{name}`")))
}

/// The protocol, if the frame is `stream`: all that one side sends.
pub fn whole_stream(argument: &str, rule: &Rule) -> Option<Protocol> {
    let (protocol, kind) = split(unquoted(argument));
    protocol.or_else(|| Protocol::from_name(&rule.protocol)).filter(|_| kind == STREAM)
}

/// Each visit shows new ones, and each of them is matched on its own.
pub fn is_series(field: FieldId) -> bool {
    field.spec().is_frame && field.spec().shape == Some(Shape::Multi)
}

/// The protocols whose frames some rule reads.
pub fn wanted(rules: &RuleSet) -> Vec<Protocol> {
    let frames = rules.rules().iter().flat_map(|rule| {
        let keywords = rule.keywords().filter(|keyword| keyword.name == "frame");
        keywords.filter_map(|keyword| parse(keyword.argument, rule).ok())
    });
    let mut protocols: Vec<_> = frames.flat_map(FieldId::protocols).copied().collect();
    protocols.sort_unstable();
    protocols.dedup();
    protocols
}

pub fn write(json: &mut Json, name: &str, direction: Direction, frame: Block, holes: &[Hole]) {
    let missing: usize = holes.iter().map(|hole| hole.length as usize).sum();
    let mut shown = frame.bytes[..frame.bytes.len().min(MOST_SHOWN)].to_vec();
    for hole in holes.iter().rev().filter(|hole| hole.at <= MOST_SHOWN) {
        shown.splice(hole.at..hole.at, format!("[{} bytes missing]", hole.length).into_bytes());
    }
    let start = |most: usize| &shown[..shown.len().min(most)];
    let direction = if direction == Direction::ToServer { "toserver" } else { "toclient" };
    json.object("frame", |json| {
        json.put("type", split(name).1).put("direction", direction);
        json.put("length", frame.base + frame.bytes.len() + missing);
        json.put("payload", Base64(start(MOST_SHOWN)));
        json.put("payload_printable", Printable(start(MOST_SHOWN - 1)));
        json.put("complete", frame.complete);
    });
}
