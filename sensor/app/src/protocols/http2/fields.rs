//! The keywords of HTTP/2: its own, and those of HTTP/1 that have a meaning in it.

use weir_wire::Direction::{ToClient, ToServer};

use super::frame::{ERRORS, FrameHeader, SETTING_IDS, TYPES};
use super::header::Item;
use super::stream::{Note, Stream};
use crate::Stage;
use crate::argument::{Comparison, Result, named_number};
use crate::cut::non_empty;
use crate::field::{Each, Predicate};
use crate::protocols::http::fields::{self as http1, name_header_part, name_uri_part};
use crate::protocols::http::message::Header;
use crate::protocols::http::uri::{Authority, Target};
use crate::transaction::At;

type Field = crate::field::Field<Stream>;

const VERSION: &[u8] = b"HTTP/2";

const fn shared(
    name: &'static str,
    read: for<'a> fn(&'a Stream, At<'a>) -> Option<&'a [u8]>,
) -> Field {
    Field::bytes(name, read).described_in(http1::FIELDS)
}

#[rustfmt::skip]
pub(crate) const FIELDS: &[Field] = &[
    shared("http.method", |stream, at| of_request(stream, at, ":method")),
    shared("http.uri", uri).parts(name_uri_part, uri_part),
    shared("http.uri.raw", uri).parts(name_uri_part, uri_part),
    shared("http.request_line", request_line),
    shared("http.response_line", response_line),
    shared("http.protocol", |_, _| Some(VERSION)),
    shared("http.stat_code", |stream, _| stream.fields(ToClient).status()),
    shared("http.stat_msg", |_, _| Some(b"")),
    shared("http.header", header).parts(name_header_part, header_part),
    shared("http.header.raw", |stream, at| non_empty(stream.fields(at.direction).text()))
        .parts(name_header_part, header_part),
    shared("http.header_names", header_names),
    Field::list("http.request_header", each_field).described_in(http1::FIELDS),
    Field::list("http.response_header", each_field).described_in(http1::FIELDS),
    shared("http.cookie", |stream, at| own(stream, at, cookie_name(at))),
    shared("http.host", host),
    shared("http.host.raw", |stream, _| stream.fields(ToServer).authority()),
    shared("http.user_agent", |stream, at| of_request(stream, at, "user-agent")),
    shared("http.accept", |stream, at| of_request(stream, at, "accept")),
    shared("http.accept_enc", |stream, at| of_request(stream, at, "accept-encoding")),
    shared("http.accept_lang", |stream, at| of_request(stream, at, "accept-language")),
    shared("http.referer", |stream, at| of_request(stream, at, "referer")),
    shared("http.connection", |stream, at| own(stream, at, "connection")),
    shared("http.content_len", |stream, at| own(stream, at, "content-length")),
    shared("http.content_type", |stream, at| own(stream, at, "content-type")),
    shared("http.location", |stream, at| own(stream, at, "location")),
    shared("http.server", |stream, at| own(stream, at, "server")),
    Field::windows("http.request_body", |stream, _, index| (index == 0).then_some(&stream.half(ToServer).message.body.window))
        .described_in(http1::FIELDS),
    Field::windows("http.response_body", |stream, _, index| (index == 0).then_some(&stream.half(ToClient).message.body.window))
        .described_in(http1::FIELDS),
    Field::list("http2.header_name", |stream, at, each| stream.fields(at.direction).all().any(|(name, _)| each(name)))
        .ready_at(Stage::Head),
    Field::test("http2.frametype", |argument| any_note(argument, TYPES, frame_type)),
    Field::test("http2.errorcode", |argument| any_note(argument, ERRORS, error_code)),
    Field::test("http2.priority", |argument| any_note(argument, &[], priority)),
    Field::test("http2.window", |argument| any_note(argument, &[], window)),
    Field::test("http2.size_update", size_update),
    Field::test("http2.settings", setting),
    frames("http2.hdr", |stream, at, each| halves(stream, at).any(|(header, _)| each(header))),
    frames("http2.data", |stream, at, each| halves(stream, at).any(|(_, data)| !data.is_empty() && each(data))),
    frames("http2.pdu", |stream, at, each| stream.half(at.direction).frames().any(each)),
];

const fn frames(name: &'static str, read: fn(&Stream, At, Each) -> bool) -> Field {
    Field::list(name, read).framed().ready_at(Stage::Start)
}

/// The header and the payload of each new frame.
fn halves<'a>(stream: &'a Stream, at: At) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
    stream.half(at.direction).frames().filter_map(|frame| frame.split_at_checked(FrameHeader::SIZE))
}

fn own<'a>(stream: &'a Stream, at: At<'a>, name: &'static str) -> Option<&'a [u8]> {
    stream.fields(at.direction).joined(name, at.scratch)
}

fn of_request<'a>(stream: &'a Stream, at: At<'a>, name: &'static str) -> Option<&'a [u8]> {
    stream.fields(ToServer).joined(name, at.scratch)
}

fn cookie_name(at: At) -> &'static str {
    ["cookie", "set-cookie"][at.direction.index()]
}

/// As in Suricata, it is not normalised.
fn uri<'a>(stream: &'a Stream, at: At<'a>) -> Option<&'a [u8]> {
    of_request(stream, at, ":path")
}

fn uri_part<'a>(stream: &'a Stream, at: At<'a>, name: &str) -> Option<&'a [u8]> {
    let fields = stream.fields(ToServer);
    let (scheme, authority) = (fields.value(b":scheme"), fields.authority());
    Target { scheme, authority, ..Target::parse(uri(stream, at)?) }
        .part(http1::uri_part_named(name).ok()?)
}

fn host<'a>(stream: &'a Stream, at: At<'a>) -> Option<&'a [u8]> {
    let without_user = stream.fields(ToServer).authority()?.rsplit(|&byte| byte == b'@').next()?;
    Authority::parse(without_user).lower_case_host(at.scratch)
}

fn line<'a>(at: At<'a>, name: &'static str, words: &[&[u8]]) -> &'a [u8] {
    at.scratch.derive(name, |out| out.extend(words.join(&b' ').iter().chain(b"\r\n")))
}

fn request_line<'a>(stream: &'a Stream, at: At<'a>) -> Option<&'a [u8]> {
    let (method, target) = (of_request(stream, at, ":method")?, uri(stream, at));
    Some(line(at, "http.request_line", &[method, target.unwrap_or_default(), VERSION]))
}

fn response_line<'a>(stream: &'a Stream, at: At<'a>) -> Option<&'a [u8]> {
    Some(line(at, "http.response_line", &[VERSION, stream.fields(ToClient).status()?]))
}

fn header<'a>(stream: &'a Stream, at: At<'a>) -> Option<&'a [u8]> {
    let lines = stream.fields(at.direction).lines();
    non_empty(at.scratch.derive("http.header", |out| {
        for (_, line) in lines.filter(|(name, _)| *name != cookie_name(at).as_bytes()) {
            out.extend_from_slice(line);
            out.extend_from_slice(b"\r\n");
        }
    }))
}

fn header_part<'a>(stream: &'a Stream, at: At<'a>, name: &str) -> Option<&'a [u8]> {
    stream.fields(at.direction).value(name.as_bytes())
}

fn header_names<'a>(stream: &'a Stream, at: At<'a>) -> Option<&'a [u8]> {
    let names = stream.fields(at.direction).all().map(|(name, _)| name);
    non_empty(at.scratch.derive("http.header_names", |out| http1::push_names(out, names)))
}

fn each_field(stream: &Stream, at: At, each: Each) -> bool {
    stream.fields(at.direction).lines().any(|(_, line)| each(line))
}

fn frame_type(note: Note) -> Option<u32> {
    if let Note::Type(kind) = note { Some(kind.into()) } else { None }
}

fn error_code(note: Note) -> Option<u32> {
    if let Note::Reset(code) | Note::GoAway(code) = note { Some(code) } else { None }
}

pub(super) fn priority(note: Note) -> Option<u32> {
    if let Note::Priority(weight) = note { Some(weight.into()) } else { None }
}

fn window(note: Note) -> Option<u32> {
    if let Note::Window(increment) = note { Some(increment) } else { None }
}

fn holds_for_any(test: impl Fn(Note) -> bool + Send + Sync + 'static) -> Predicate<Stream> {
    Box::new(move |stream, at, _| stream.half(at.direction).notes.iter().any(|&note| test(note)))
}

fn any_note(
    argument: &str,
    names: &[(&str, u64)],
    read: fn(Note) -> Option<u32>,
) -> Result<Predicate<Stream>> {
    let wanted = Comparison::parse_with(argument, |text| named_number(text, names))?;
    Ok(holds_for_any(move |note| read(note).is_some_and(|value| wanted.holds(value))))
}

/// `SETTINGS_ENABLE_PUSH`, perhaps with a comparison of its value behind it.
fn setting(argument: &str) -> Result<Predicate<Stream>> {
    let (name, value) =
        argument.split_at(argument.find(['<', '>', '=', '!']).unwrap_or(argument.len()));
    let id = named_number(name, SETTING_IDS)?;
    let wanted = if value.is_empty() { Comparison::between(0, u64::MAX) } else { value.parse()? };
    Ok(holds_for_any(
        move |note| matches!(note, Note::Setting(own, value) if u64::from(own) == id && wanted.holds(value)),
    ))
}

fn size_update(argument: &str) -> Result<Predicate<Stream>> {
    let wanted: Comparison = argument.parse()?;
    Ok(Box::new(move |stream, at, _| {
        let mut items = stream.fields(at.direction).items().iter();
        items.any(|item| matches!(*item, Item::SizeUpdate(size) if wanted.holds(size)))
    }))
}
