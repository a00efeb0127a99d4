//! TFTP (RFC 1350): the requests to read and to write. The transfer itself is another flow.

use serde::{Deserialize, Serialize};
use weir_eve::Json;

use crate::cut::split_once;
use crate::datagram::{Datagram, Datagrams};
use crate::descriptor::Descriptor;
use crate::logger::Logger;
use crate::parser::ParserType;
use crate::transaction::{At, Content};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 17,
    name: "tftp",
    udp_ports: Some(&[69]),
    probe: |sample| sample.by_port(matches!(sample.bytes, [0, 1 | 2, .., 0])),
    parser: ParserType::of::<Datagrams<Request>>(1),
    logger: Some(&Logger::new("tftp", log).sender_first()),
    ..Descriptor::DEFAULT
};

const MODES: [&str; 3] = ["netascii", "octet", "mail"];

#[derive(Debug, Deserialize, Serialize)]
struct Request {
    writes: bool,
    file: Vec<u8>,
    /// An index of [`MODES`].
    mode: usize,
}

impl Content for Request {
    fn heap_size(&self) -> usize {
        self.file.capacity()
    }
}

impl Datagram for Request {
    fn read(bytes: &[u8]) -> Option<Self> {
        let [0, opcode @ (1 | 2), rest @ ..] = bytes else { return None };
        let (file, rest) = split_once(rest, 0)?;
        let (mode, _options) = split_once(rest, 0)?;
        let mode = MODES.iter().position(|known| mode.eq_ignore_ascii_case(known.as_bytes()))?;
        Some(Self { writes: *opcode == 2, file: file.to_vec(), mode })
    }
}

fn log(request: &Request, _: At, json: &mut Json) {
    json.object("tftp", |json| {
        json.put("packet", if request.writes { "write" } else { "read" });
        json.put("file", &request.file).put("mode", MODES.get(request.mode));
    });
}
