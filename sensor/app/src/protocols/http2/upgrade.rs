//! After an upgrade to h2c, the HTTP/1 request that asked for it is that of stream 1.

use weir_wire::Direction::{self, ToServer};

use super::connection::{Connection, end_direction, notes};
use super::frame;
use super::stream::Note;
use crate::protocols::doh2::from_base64url;
use crate::{Context, Event, Stage};

type Request<'a> = Vec<(&'a [u8], &'a [u8])>;

/// What HTTP/1 leaves for [`Connection::adopt_request`].
pub(crate) fn note_of_request<'a>(
    [method, target]: [&'a [u8]; 2],
    fields: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Vec<u8> {
    let mut request: Request = vec![(b":method", method), (b":path", target)];
    request.extend(fields.map(|(name, value)| match name.eq_ignore_ascii_case(b"host") {
        true => (&b":authority"[..], value),
        false => (name, value),
    }));
    postcard::to_stdvec(&request).unwrap_or_default()
}

impl Connection {
    /// Does nothing without a note.
    pub fn adopt_request(&mut self, note: &[u8], context: &mut Context) {
        let Ok(request) = postcard::from_bytes::<Request>(note) else { return };
        let (settings, fields): (Request, Request) =
            request.into_iter().partition(|(name, _)| name.eq_ignore_ascii_case(b"http2-settings"));
        let (place, most) = (self.open_stream(1, context), context.config.max_head_size.as_u64());
        self.last_request = 1;
        if let Some(entry) = self.ledger.get(place.id) {
            let half = entry.content.half_mut(ToServer);
            (half.has_header, half.is_over) = (true, true);
            // HTTP/1 has reported a head that is too large.
            _ = fields
                .iter()
                .try_for_each(|(name, value)| half.message.head.push(name, value, most));
            entry.advance(ToServer, Stage::Body);
        }
        let Some((_, settings)) = settings.first() else { return };
        let place = self.open_alone(0, context);
        let Some(entry) = self.ledger.get(place.id) else { return };
        match from_base64url(settings).filter(|payload| payload.len().is_multiple_of(6)) {
            Some(payload) => {
                let half = entry.content.half_mut(ToServer);
                half.note(Note::Type(frame::SETTINGS));
                notes(frame::SETTINGS, &payload).for_each(|note| _ = half.note(note));
            }
            None => entry.raise(Event::Http2InvalidHttp1Settings),
        }
        Direction::BOTH.into_iter().for_each(|direction| end_direction(entry, direction));
    }
}
