//! `http` in EVE.

use std::net::{IpAddr, SocketAddr};

use weir_eve::Json;

use super::exchange::Exchange;
use super::uri::Authority;
use crate::cut::{parse, split_once};
use crate::transaction::At;

pub(super) fn write(http: &Exchange, at: At, json: &mut Json) {
    let (request, response) = (&http.request.head, &http.response.head);
    let media_type = response.field(b"content-type").and_then(|v| v.split(|&b| b == b';').next());
    json.object("http", |json| {
        json.put("hostname", http.host(at.scratch));
        json.put("http_port", http.authority().and_then(Authority::port_number));
        json.put("url", request.word(1));
        json.put("http_user_agent", request.field(b"user-agent"));
        json.put("xff", request.field(b"x-forwarded-for"));
        json.put("http_content_type", media_type);
        if let Some(range) = response.field(b"content-range") {
            json.object("content_range", |json| content_range(range, json));
        }
        json.put("http_refer", request.field(b"referer"));
        json.put("http_method", request.word(0)).put("protocol", request.word(2));
        json.put("status", http.status());
        json.put("status_string", response.word(1).filter(|_| http.status().is_none()));
        json.put("redirect", response.field(b"location"));
        json.put("length", http.response.sent_length.saturating_add(http.chunk_overhead));
    });
}

pub(super) fn forwarded_for(http: &Exchange) -> Option<IpAddr> {
    last_address(http.request.head.field(b"x-forwarded-for")?)
}

/// Of those in X-Forwarded-For: the client of the proxy that sent the request.
pub(crate) fn last_address(all: &[u8]) -> Option<IpAddr> {
    let last = all.rsplit(|byte| matches!(byte, b',' | b' ')).next()?;
    let bracketed = || parse(last.strip_prefix(b"[")?.strip_suffix(b"]")?);
    parse(last).or_else(|| Some(parse::<SocketAddr>(last)?.ip())).or_else(bracketed)
}

/// Describes `bytes 0-99/1234`, in which either half may be `*`.
fn content_range(value: &[u8], json: &mut Json) {
    let (range, size) = split_once(value, b'/').unwrap_or_default();
    let (start, end) = split_once(range, b'-').unwrap_or_default();
    let start = start.rsplit(|&byte| byte == b' ').next().and_then(parse::<u64>);
    json.put("raw", value).put("start", start);
    json.put("end", parse::<u64>(end)).put("size", parse::<u64>(size));
}
