//! A session description (RFC 8866) in the body of a SIP message: its keywords and its record.

use weir_eve::Json;

use super::Message;
use crate::cut::chomp;

type Field = crate::field::Field<Message>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("sdp.origin", |sip, _| of_session(sip, b'o').next()),
    Field::bytes("sdp.session_name", |sip, _| of_session(sip, b's').next()),
    Field::bytes("sdp.session_info", |sip, _| of_session(sip, b'i').next()),
    Field::bytes("sdp.uri", |sip, _| of_session(sip, b'u').next()),
    Field::bytes("sdp.email", |sip, _| of_session(sip, b'e').next()),
    Field::bytes("sdp.phone_number", |sip, _| of_session(sip, b'p').next()),
    Field::bytes("sdp.connection_data", |sip, _| of_session(sip, b'c').next()),
    Field::bytes("sdp.timezone", |sip, _| of_session(sip, b'z').next()),
    Field::bytes("sdp.encryption_key", |sip, _| of_session(sip, b'k').next()),
    Field::list("sdp.time", |sip, _, each| of_session(sip, b't').any(each)),
    Field::list("sdp.repeat_time", |sip, _, each| of_session(sip, b'r').any(each)),
    Field::list("sdp.bandwidth", |sip, _, each| of_session(sip, b'b').any(each)),
    Field::list("sdp.attribute", |sip, _, each| of_session(sip, b'a').any(each)),
    Field::list("sdp.media.media", |sip, _, each| of_media(sip, b'm').any(each)),
    Field::list("sdp.media.media_info", |sip, _, each| of_media(sip, b'i').any(each)),
    Field::list("sdp.media.connection_data", |sip, _, each| of_media(sip, b'c').any(each)),
    Field::list("sdp.media.encryption_key", |sip, _, each| of_media(sip, b'k').any(each)),
];

/// The type of a line and its value.
type Line<'a> = (u8, &'a [u8]);

/// None if `body` is something else.
fn lines(body: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let body = if body.starts_with(b"v=0") { body } else { &[] };
    body.split_inclusive(|&byte| byte == b'\n').filter_map(|line| match chomp(line) {
        [kind, b'=', value @ ..] => Some((*kind, value)),
        _ => None,
    })
}

fn of_type<'a>(
    lines: impl Iterator<Item = Line<'a>>,
    wanted: u8,
) -> impl Iterator<Item = &'a [u8]> {
    lines.filter_map(move |(kind, value)| (kind == wanted).then_some(value))
}

fn of_session(sip: &Message, wanted: u8) -> impl Iterator<Item = &[u8]> {
    of_type(lines(sip.body()).take_while(|(kind, _)| *kind != b'm'), wanted)
}

fn of_media(sip: &Message, wanted: u8) -> impl Iterator<Item = &[u8]> {
    of_type(lines(sip.body()).skip_while(|(kind, _)| *kind != b'm'), wanted)
}

pub(super) fn log(body: &[u8], json: &mut Json) {
    let lines: Vec<Line> = lines(body).collect();
    let mut sections = lines.chunk_by(|_, (kind, _)| *kind != b'm');
    let session = sections.next().unwrap_or_default();
    for (kind, key) in [
        (b'o', "origin"),
        (b's', "session_name"),
        (b'i', "session_info"),
        (b'u', "uri"),
        (b'e', "email"),
        (b'p', "phone_number"),
        (b'z', "timezone"),
    ] {
        json.put(key, values(session, kind).next());
    }
    common(session, json);
    let times = session.chunk_by(|_, (kind, _)| *kind == b'r').filter(|time| time[0].0 == b't');
    json.objects("time_descriptions", times, |json, time| {
        json.put("time", time[0].1).put("repeat_time", values(time, b'r').next());
    });
    json.objects("media_descriptions", sections, |json, media| {
        json.put("media", media[0].1).put("media_info", values(media, b'i').next());
        common(media, json);
    });
}

fn values<'a>(lines: &[Line<'a>], wanted: u8) -> impl Iterator<Item = &'a [u8]> {
    of_type(lines.iter().copied(), wanted)
}

/// What both a session and its media can have.
fn common(lines: &[Line], json: &mut Json) {
    json.put("connection_data", values(lines, b'c').next());
    json.put("encryption_key", values(lines, b'k').next());
    json.list("bandwidths", values(lines, b'b')).list("attributes", values(lines, b'a'));
}
