//! DNS over HTTP/2 (RFC 8484). A connection takes this name at its first DNS message, and its parser
//! goes on. Its streams have the keywords of both protocols.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::http2::{self, Stream};
use crate::argument::Result;
use crate::cut::{contains_nocase, split_once, starts_nocase};
use crate::descriptor::Descriptor;
use crate::field::{AnyField, Downcast, FieldTable, Predicate};
use crate::transaction::{At, Content};
use crate::window::Window;
use crate::{Protocol, Spec, Value};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 25,
    name: "doh2",
    answers_to: &[Protocol::Http, Protocol::Http2, Protocol::Dns],
    tcp_ports: Some(&[]),
    parser: http2::PARSER,
    fields: &Fields,
    has_files: true,
    logger: Some(&http2::LOGGER),
    ..Descriptor::DEFAULT
};

pub(super) const MAX_MESSAGE: u64 = 65_535;
const MEDIA_TYPE: &[u8] = b"application/dns-message";

pub(super) fn is_media_type(content_type: &[u8]) -> bool {
    starts_nocase(content_type, MEDIA_TYPE)
}

pub(super) fn from_base64url(mut text: &[u8]) -> Option<Vec<u8>> {
    while let [rest @ .., b'='] = text {
        text = rest;
    }
    URL_SAFE_NO_PAD.decode(text).ok()
}

/// The query that a GET request has in its target.
pub(super) fn query_in(target: Option<&[u8]>, accept: Option<&[u8]>) -> Option<Vec<u8>> {
    let (path, query) = split_once(target?, b'?')?;
    let text = query.split(|&byte| byte == b'&').find_map(|item| item.strip_prefix(b"dns="))?;
    let is_doh = path.ends_with(b"/dns-query") || contains_nocase(accept?, MEDIA_TYPE);
    from_base64url(text).filter(|_| is_doh)
}

struct Fields;

impl FieldTable for Fields {
    fn all(&self) -> Vec<&'static dyn AnyField> {
        static OF_DNS: LazyLock<Vec<Carried>> = LazyLock::new(|| {
            Protocol::Dns.descriptor().fields.all().into_iter().map(Carried).collect()
        });
        let of_dns = OF_DNS.iter().map(|field| field as &dyn AnyField);
        http2::fields::FIELDS.all().into_iter().chain(of_dns).collect()
    }
}

/// A field of DNS, read from the message that a stream carries.
struct Carried(&'static dyn AnyField);

fn message<'a>(content: &'a dyn Content, at: At) -> Option<&'a dyn Content> {
    Some(Stream::of(content)?.dns(at.direction)?)
}

impl AnyField for Carried {
    fn spec(&self) -> &Spec {
        self.0.spec()
    }

    fn single<'a>(&self, content: &'a dyn Content, at: At<'a>) -> Option<&'a [u8]> {
        self.0.single(message(content, at)?, at)
    }

    fn window<'a>(&self, content: &'a dyn Content, at: At<'a>, index: usize) -> Option<&'a Window> {
        self.0.window(message(content, at)?, at, index)
    }

    fn any(&self, content: &dyn Content, at: At, test: &mut dyn FnMut(Value) -> bool) -> bool {
        message(content, at).is_some_and(|message| self.0.any(message, at, test))
    }

    fn name_part(&self, option: &str) -> Option<Result<String>> {
        self.0.name_part(option)
    }

    fn part<'a>(&self, content: &'a dyn Content, at: At<'a>, part: &str) -> Option<&'a [u8]> {
        self.0.part(message(content, at)?, at, part)
    }

    fn number(&self, content: &dyn Content, at: At) -> Option<u64> {
        self.0.number(message(content, at)?, at)
    }

    fn compile(&self, argument: &str) -> Result<Predicate<dyn Content>> {
        let holds = self.0.compile(argument)?;
        Ok(Box::new(move |content, at, now| {
            message(content, at).is_some_and(|message| holds(message, at, now))
        }))
    }
}
