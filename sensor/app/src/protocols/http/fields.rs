//! HTTP's keywords.

use weir_wire::Direction::{self, ToClient, ToServer};

use super::exchange::Exchange;
use super::head::Head;
use super::uri::{Target, UriPart};
use crate::argument::{Invalid, Result, name_and_value, one_of};
use crate::cut::non_empty;
use crate::field::Each;
use crate::transaction::At;
use crate::{Expansion, Shorthand, Stage};

type Field = crate::field::Field<Exchange>;

/// A buffer that is ready with the header fields.
const fn in_head(
    name: &'static str,
    read: for<'a> fn(&'a Exchange, At<'a>) -> Option<&'a [u8]>,
) -> Field {
    Field::bytes(name, read).ready_at(Stage::Head)
}

#[rustfmt::skip]
pub(crate) const FIELDS: &[Field] = &[
    Field::bytes("http.method", |http, _| http.request.head.word(0))
        .request().modifier("http_method", "M").few_values().lacking(b" \t\n"),
    Field::bytes("http.uri", |http, at| http.uri(at.scratch))
        .request().modifier("http_uri", "U").typically(128).parts(name_uri_part, uri_part),
    Field::bytes("http.uri.raw", |http, _| http.request.head.word(1))
        .request().modifier("http_raw_uri", "I").typically(128).parts(name_uri_part, raw_uri_part),
    Field::bytes("http.request_line", |http, _| http.request.head.start_line())
        .request().also(&["http_request_line"]).in_snort3("http_raw_request").typically(128).lacking(b"\n"),
    Field::bytes("http.response_line", |http, _| http.response.head.start_line())
        .response().also(&["http_response_line"]).in_snort3("http_raw_status").lacking(b"\n"),
    Field::bytes("http.protocol", |http, at| http.head(at).word([2, 0][at.direction.index()]))
        .also(&["http_protocol"]).in_snort3("http_version").few_values(),
    Field::bytes("http.stat_code", |http, _| http.response.head.word(1))
        .response().modifier("http_stat_code", "S").few_values().lacking(b" \t\n"),
    Field::bytes("http.stat_msg", |http, _| http.response.head.word(2))
        .response().modifier("http_stat_msg", "Y").few_values().lacking(b"\n"),
    in_head("http.start", start).also(&["http_start"]).typically(256),
    in_head("http.header", header)
        .modifier("http_header", "H").typically(256).parts(name_header_part, header_part),
    in_head("http.header.raw", raw_header)
        .modifier("http_raw_header", "D").typically(256).parts(name_header_part, header_part),
    in_head("http.header_names", header_names).also(&["http_header_names"]),
    Field::list("http.request_header", |http, _, each| each_field(&http.request.head, each))
        .ready_at(Stage::Head).request().also(&["http_request_header"]),
    Field::list("http.response_header", |http, _, each| each_field(&http.response.head, each))
        .ready_at(Stage::Head).response().also(&["http_response_header"]),
    in_head("http.cookie", |http, at| http.head(at).field(cookie_field(at.direction)))
        .modifier("http_cookie", "CK").in_snort3("http_raw_cookie").typically(128),
    in_head("http.host", |http, at| http.host(at.scratch))
        .request().modifier("http_host", "W").lower_case().lacking(b"\n"),
    in_head("http.host.raw", raw_host).request().modifier("http_raw_host", "Z"),
    in_head("http.user_agent", |http, _| http.request.head.field(b"user-agent"))
        .request().modifier("http_user_agent", "V").lacking(b"\n"),
    in_head("http.accept", |http, _| http.request.head.field(b"accept"))
        .request().also(&["http_accept"]),
    in_head("http.accept_enc", |http, _| http.request.head.field(b"accept-encoding"))
        .request().also(&["http_accept_enc"]),
    in_head("http.accept_lang", |http, _| http.request.head.field(b"accept-language"))
        .request().also(&["http_accept_lang"]),
    in_head("http.referer", |http, _| http.request.head.field(b"referer"))
        .request().also(&["http_referer"]),
    in_head("http.connection", |http, at| http.head(at).field(b"connection"))
        .also(&["http_connection"]).few_values(),
    in_head("http.content_len", |http, at| http.head(at).field(b"content-length"))
        .also(&["http_content_len"]),
    in_head("http.content_type", |http, at| http.head(at).field(b"content-type"))
        .also(&["http_content_type"]),
    in_head("http.location", |http, _| http.response.head.field(b"location")).response(),
    in_head("http.server", |http, _| http.response.head.field(b"server")).response(),
    Field::windows("http.request_body", |http, _, index| [&http.request.body.window].get(index).copied())
        .request().modifier("http_client_body", "P"),
    Field::windows("http.response_body", |http, _, index| [&http.response.body.window].get(index).copied())
        .response().modifier("http_server_body", "Q"),
    Field::frame("http1.request", |http, _| http.frame(ToServer))
        .request().ready_at(Stage::Done).also(&["http.request"]).typically(512),
    Field::frame("http1.response", |http, _| http.frame(ToClient))
        .response().ready_at(Stage::Done).also(&["http.response"]).typically(8192),
];

pub(super) const SHORTHANDS: &[Shorthand] = &[
    Shorthand { name: "uricontent", expand: |_, _| Ok(("http.uri", Expansion::Content)) },
    Shorthand { name: "urilen", expand: uri_length },
];

/// Snort 2 measures the raw URI, and includes a range's ends.
fn uri_length(argument: &str, for_snort: bool) -> Result<(&'static str, Expansion)> {
    let (range, form) =
        argument.split_once(',').unwrap_or((argument, if for_snort { "raw" } else { "norm" }));
    let range = if for_snort { &range.replace("<>", "<=>") } else { range };
    let buffer = one_of(form, "norm or raw", &[("norm", "http.uri"), ("raw", "http.uri.raw")])?;
    Ok((buffer, Expansion::Size(range.parse()?)))
}

fn push_fields<'a>(out: &mut Vec<u8>, fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) {
    for (name, value) in fields {
        out.extend_from_slice(name);
        out.extend_from_slice(b": ");
        out.extend_from_slice(value);
        out.extend_from_slice(b"\r\n");
    }
}

fn cookie_field(direction: Direction) -> &'static [u8] {
    match direction {
        ToServer => b"cookie",
        ToClient => b"set-cookie",
    }
}

/// A buffer that is written out from all the fields of a complete head.
fn listing<'a>(
    http: &Exchange,
    at: At<'a>,
    name: &'static str,
    write: impl FnOnce(&Head, &mut Vec<u8>),
) -> Option<&'a [u8]> {
    let head = http.head(at);
    head.block()?;
    non_empty(at.scratch.derive(name, |out| write(head, out)))
}

fn header<'a>(http: &'a Exchange, at: At<'a>) -> Option<&'a [u8]> {
    let cookie = cookie_field(at.direction);
    listing(http, at, "http.header", |head, out| {
        push_fields(out, head.fields().filter(|(name, _)| !name.eq_ignore_ascii_case(cookie)));
    })
}

fn start<'a>(http: &'a Exchange, at: At<'a>) -> Option<&'a [u8]> {
    listing(http, at, "http.start", |head, out| {
        out.extend_from_slice(head.start_line().unwrap_or_default());
        out.extend_from_slice(b"\r\n");
        push_fields(out, head.fields());
        out.extend_from_slice(b"\r\n");
    })
}

fn header_names<'a>(http: &'a Exchange, at: At<'a>) -> Option<&'a [u8]> {
    listing(http, at, "http.header_names", |head, out| {
        push_names(out, head.fields().map(|(name, _)| name))
    })
}

pub(crate) fn push_names<'a>(out: &mut Vec<u8>, names: impl Iterator<Item = &'a [u8]>) {
    for name in names {
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(name);
    }
    if !out.is_empty() {
        out.extend_from_slice(b"\r\n\r\n");
    }
}

fn raw_header<'a>(http: &'a Exchange, at: At<'a>) -> Option<&'a [u8]> {
    let (block, trailers) = (http.head(at).block()?, http.head(at).trailers());
    if trailers.is_empty() {
        return non_empty(block);
    }
    Some(
        at.scratch.derive("http.header.raw", |out| out.extend([block, trailers, b"\r\n"].concat())),
    )
}

/// As `Name: value`, which is how most are sent.
fn each_field(head: &Head, each: Each) -> bool {
    head.fields().enumerate().any(|(index, (name, value))| match head.field_as_sent(index) {
        Some(line) => each(line),
        None => each(&[name, b": ", value].concat()),
    })
}

fn raw_host<'a>(http: &'a Exchange, at: At<'a>) -> Option<&'a [u8]> {
    match http.authority_in_target() {
        Some(_) => http.host(at.scratch),
        None => http.request.head.field(b"host"),
    }
}

/// Snort 3's `http_header:field NAME`.
pub(crate) fn name_header_part(option: &str) -> Result<String> {
    match name_and_value(option) {
        ("field", name) if !name.is_empty() && !name.contains(',') => Ok(name.to_ascii_lowercase()),
        _ => Err(Invalid::Unsupported(format!("the option `{option}`"))),
    }
}

fn header_part<'a>(http: &'a Exchange, at: At<'a>, name: &str) -> Option<&'a [u8]> {
    http.head(at).field(name.as_bytes())
}

pub(crate) fn uri_part_named(name: &str) -> Result<UriPart> {
    one_of(name, "a part of a URI", UriPart::NAMES)
}

/// Snort 3's `http_uri:path`.
pub(crate) fn name_uri_part(option: &str) -> Result<String> {
    Ok(uri_part_named(option)?.name().to_owned())
}

fn uri_part<'a>(http: &'a Exchange, at: At<'a>, name: &str) -> Option<&'a [u8]> {
    match uri_part_named(name).ok()? {
        part @ (UriPart::Path | UriPart::Query | UriPart::Fragment) => {
            Target::parse(http.uri(at.scratch)?).part(part)
        }
        _ => raw_uri_part(http, at, name),
    }
}

fn raw_uri_part<'a>(http: &'a Exchange, _: At<'a>, name: &str) -> Option<&'a [u8]> {
    Target::of(&http.request.head).part(uri_part_named(name).ok()?)
}
