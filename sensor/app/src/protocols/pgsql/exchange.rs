//! What is kept of a PostgreSQL request and its responses. Passwords and rows are not.

use serde::{Deserialize, Serialize};

use super::{MAX_RESPONSES, SASL_FINAL};
use crate::cut::Reader;
use crate::transaction::Content;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Rows {
    pub count: u64,
    pub bytes: u64,
}

impl Rows {
    pub fn add(&mut self, bytes: u64) {
        (self.count, self.bytes) = (self.count + 1, self.bytes.saturating_add(bytes));
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) enum Request {
    #[default]
    None,
    Tls,
    Gssapi,
    /// The process id and its key.
    Cancel([u8; 8]),
    Startup(Vec<u8>),
    Password,
    SaslStart(Vec<u8>),
    SaslResponse(Vec<u8>),
    Query(Vec<u8>),
    /// The statement of a `Parse` message.
    Prepare(Vec<u8>),
    Copy {
        rows: Rows,
        is_done: bool,
    },
    Terminate,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Exchange {
    pub request: Request,
    /// Whether the server agreed to TLS.
    pub consent: Option<bool>,
    /// The body of the latest response with each tag.
    pub latest: Vec<(u8, Vec<u8>)>,
    /// Names and values, each ended by a 0.
    pub parameters: Vec<u8>,
    pub sasl_final: Option<Vec<u8>>,
    /// Of the latest result that had any.
    pub rows: Rows,
    pub copied: Rows,
    /// Apart from rows.
    pub responses: u16,
}

impl Exchange {
    pub fn query(&self) -> Option<&[u8]> {
        match &self.request {
            Request::Query(text) | Request::Prepare(text) => Some(text),
            _ => None,
        }
    }

    pub fn response(&self, wanted: u8) -> Option<Reader<'_>> {
        self.latest.iter().find(|(tag, _)| *tag == wanted).map(|(_, body)| Reader(body))
    }

    pub fn respond(&mut self, tag: u8, body: &[u8], size: u64) {
        let mut reader = Reader(body);
        match tag {
            b'D' => {
                let lengths = 2 + 4 * u64::from(reader.be16().unwrap_or(0));
                return self.rows.add(size.saturating_sub(lengths));
            }
            b'd' => return self.copied.add(size),
            b'Z' => return,
            b'T' => self.rows = Rows::default(),
            _ => {}
        }
        self.responses = self.responses.saturating_add(1);
        match tag {
            b'S' if self.responses > MAX_RESPONSES => {}
            b'S' => self.parameters.extend_from_slice(body),
            b'R' if reader.be32() == Some(SASL_FINAL) => self.sasl_final = Some(reader.0.to_vec()),
            _ => {
                self.latest.retain(|(earlier, _)| *earlier != tag);
                self.latest.push((tag, body.to_vec()));
            }
        }
    }
}

impl Content for Exchange {
    fn heap_size(&self) -> usize {
        use Request::*;
        let request = match &self.request {
            Startup(own) | SaslStart(own) | SaslResponse(own) | Query(own) | Prepare(own) => {
                Some(own)
            }
            _ => Option::None,
        };
        let bodies = self.latest.iter().map(|(_, body)| body);
        let kept = bodies.chain(request).chain(&self.sasl_final).chain([&self.parameters]);
        self.latest.capacity() * size_of::<(u8, Vec<u8>)>() + kept.map(Vec::capacity).sum::<usize>()
    }
}
