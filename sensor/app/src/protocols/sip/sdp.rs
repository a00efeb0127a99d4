//! A session description (RFC 8866), as a SIP record shows it.

use weir_eve::Json;

use crate::cut::chomp;

/// The type of a line and its value.
type Line<'a> = (u8, &'a [u8]);

/// Writes nothing if `body` is something else.
pub(super) fn log(body: &[u8], json: &mut Json) {
    if !body.starts_with(b"v=0") {
        return;
    }
    let lines = body.split_inclusive(|&byte| byte == b'\n').filter_map(|line| match chomp(line) {
        [kind, b'=', value @ ..] => Some((*kind, value)),
        _ => None,
    });
    let lines: Vec<Line> = lines.collect();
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
    lines.iter().filter(move |(kind, _)| *kind == wanted).map(|&(_, value)| value)
}

/// What both a session and its media can have.
fn common(lines: &[Line], json: &mut Json) {
    json.put("connection_data", values(lines, b'c').next());
    json.put("encryption_key", values(lines, b'k').next());
    json.list("bandwidths", values(lines, b'b')).list("attributes", values(lines, b'a'));
}
