//! The PROXY protocol, versions 1 and 2: a header that a load balancer puts before its client's
//! first bytes. It is no protocol of the flow's, so it is taken off before recognition.

use std::borrow::Cow;

use weir_wire::Direction;

use super::App;
use crate::cut::Reader;
use crate::recognise::Recognition;

const TEXT_STARTS: [&[u8]; 3] = [b"PROXY TCP4 ", b"PROXY TCP6 ", b"PROXY UNKNOWN"];
const MAX_TEXT: usize = 107;
const BINARY_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

enum Header {
    Absent,
    Unfinished,
    Length(usize),
}

fn header(bytes: &[u8]) -> Header {
    let agrees = |start: &[u8]| bytes.iter().zip(start).all(|(a, b)| a == b);
    if agrees(BINARY_START) {
        // Behind the version, the command and the address family.
        let mut reader = Reader::at(bytes, BINARY_START.len() + 2);
        reader
            .vector(2)
            .map_or(Header::Unfinished, |_| Header::Length(bytes.len() - reader.0.len()))
    } else if TEXT_STARTS.into_iter().any(agrees) {
        match bytes.iter().take(MAX_TEXT).position(|&byte| byte == b'\n') {
            Some(end) => Header::Length(end + 1),
            None if bytes.len() < MAX_TEXT => Header::Unfinished,
            None => Header::Absent,
        }
    } else {
        Header::Absent
    }
}

/// Over UDP, each datagram has a header of version 2.
#[inline]
fn behind_header(datagram: &[u8]) -> &[u8] {
    match datagram.starts_with(BINARY_START).then(|| header(datagram)) {
        Some(Header::Length(length)) => &datagram[length..],
        _ => datagram,
    }
}

impl App {
    /// What is left for recognition and the parser. That includes bytes that were held back because
    /// they began like a header.
    #[inline]
    pub(super) fn without_proxy_header<'a>(
        &mut self,
        direction: Direction,
        bytes: &'a [u8],
    ) -> Cow<'a, [u8]> {
        if self.transport.has_datagrams() {
            return behind_header(bytes).into();
        }
        let may_be_header = match self.sides[direction.index()].recognition {
            Recognition::InProxyHeader => true,
            Recognition::Undecided => {
                matches!(bytes, [b'P' | b'\r', ..])
                    && direction == Direction::ToServer
                    && self.transient.as_ref().is_none_or(|held| held.unrecognised[0].is_empty())
            }
            Recognition::Known(_) | Recognition::Failed => false,
        };
        if may_be_header { self.strip_headers(direction, bytes) } else { bytes.into() }
    }

    /// Each proxy of a chain may have added one.
    fn strip_headers<'a>(&mut self, direction: Direction, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.sides[direction.index()].recognition = Recognition::Undecided;
        let mut held = self.take_unrecognised(direction);
        if held.is_empty() && matches!(header(bytes), Header::Absent) {
            return bytes.into();
        }
        held.extend_from_slice(bytes);
        let mut start = 0;
        let is_unfinished = loop {
            match header(&held[start..]) {
                Header::Length(length) => start += length,
                other => break matches!(other, Header::Unfinished),
            }
        };
        held.drain(..start);
        if is_unfinished && !held.is_empty() {
            self.sides[direction.index()].recognition = Recognition::InProxyHeader;
            let transient = self.transient.get_or_insert_default();
            std::mem::swap(&mut transient.unrecognised[direction.index()], &mut held);
        }
        held.into()
    }
}
