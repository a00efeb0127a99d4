//! HTTP/2 in EVE: `http`, and `dns` beside it if the stream carries a message of DNS.

use std::net::IpAddr;

use weir_eve::Json;
use weir_wire::Direction::{self, ToClient, ToServer};

use super::fields::priority;
use super::frame::{ERRORS, SETTING_IDS};
use super::header::Item;
use super::stream::{Half, Note, Stream};
use crate::Protocol;
use crate::cut::parse;
use crate::protocols::http::log::last_address;
use crate::protocols::http::message::Header;
use crate::transaction::At;

/// Frames such as PING and WINDOW_UPDATE have no record.
pub(super) fn record(stream: &Stream, at: At, json: &mut Json) {
    let has_news = |half: &Half| {
        !half.message.head.items().is_empty()
            || half.message.sent_length > 0
            || half.notes.iter().any(|note| !matches!(note, Note::Type(_) | Note::Window(_)))
    };
    if stream.halves.iter().any(has_news) {
        let direction = if stream.dns(ToClient).is_some() { ToClient } else { ToServer };
        alert(stream, At { direction, ..at }, json);
    }
}

pub(super) fn alert(stream: &Stream, at: At, json: &mut Json) {
    json.object("http", |json| http(stream, json));
    if let Some((dns, logger)) = stream.dns(at.direction).zip(Protocol::Dns.descriptor().logger) {
        logger.record(dns, at, json);
    }
}

pub(super) fn forwarded_for(stream: &Stream) -> Option<IpAddr> {
    last_address(stream.fields(ToServer).value(b"x-forwarded-for")?)
}

fn http(stream: &Stream, json: &mut Json) {
    json.put("version", "2");
    for (key, direction) in ["request_headers", "response_headers"].into_iter().zip(Direction::BOTH)
    {
        let fields = stream.fields(direction);
        json.objects(key, fields.items(), |json, item| {
            match *item {
                Item::Field { name, value } => {
                    json.put("name", name.of(fields.text())).put("value", value.of(fields.text()))
                }
                Item::SizeUpdate(size) => json.put("table_size_update", size),
            };
        });
    }
    let (request, response) = (stream.asked(), stream.fields(ToClient));
    json.put("hostname", request.authority()).put("url", request.value(b":path"));
    json.put("http_user_agent", request.value(b"user-agent"));
    json.put("http_method", request.value(b":method"));
    json.put("status", response.status().and_then(parse::<u16>));
    let length = response.value(b"content-length").or_else(|| request.value(b"content-length"));
    json.put("length", length.and_then(parse::<u64>));
    json.object("http2", |json| {
        json.put("stream_id", stream.id);
        for (key, half) in ["request", "response"].into_iter().zip(&stream.halves) {
            json.object(key, |json| notes(&half.notes, json));
        }
    });
}

/// EVE joins the words of a name. It has them in capitals, or else only their first letters.
fn spell(names: &[(&str, u64)], number: u32, in_capitals: bool) -> Option<String> {
    let (name, _) = names.iter().find(|&&(_, known)| known == u64::from(number))?;
    let letters = name.split('_').flat_map(str::char_indices);
    let cased = |(at, letter): (usize, char)| match at == 0 || in_capitals {
        true => letter,
        false => letter.to_ascii_lowercase(),
    };
    Some(letters.map(cased).collect())
}

fn notes(notes: &[Note], json: &mut Json) {
    let settings = notes.iter().filter_map(|&note| match note {
        Note::Setting(id, value) => Some((spell(SETTING_IDS, id.into(), true)?, value)),
        _ => None,
    });
    json.objects("settings", settings, |json, (name, value)| {
        json.put("settings_id", name).put("settings_value", value);
    });
    let mut errors = notes.iter().filter_map(|&note| match note {
        Note::Reset(code) | Note::GoAway(code) => {
            let name = spell(ERRORS, code, matches!(note, Note::GoAway(_)));
            Some(name.unwrap_or_else(|| code.to_string()))
        }
        _ => None,
    });
    let mut priorities = notes.iter().copied().filter_map(priority);
    json.put("error_code", errors.next()).put("priority", priorities.next());
    let repeated = errors.next().map(|_| "error_code");
    json.put("has_multiple", repeated.or(priorities.next().map(|_| "priority")));
}
