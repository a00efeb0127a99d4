//! What a response does to its connection: it can end its request, open a tunnel, or change the
//! protocol.

use weir_wire::Direction::ToServer;

use super::head::Head;
use super::{Http, State};
use crate::cut::starts_nocase;
use crate::parser::{Call, Parser, Verdict};
use crate::protocols::http2;
use crate::{Event, Protocol};

impl Http {
    pub(super) fn act_on_response(&mut self, input: &[u8], call: &mut Call) {
        let [request, response] = &mut self.sides;
        let Some(entry) = self.ledger.get(response.id) else { return };
        if entry.content.status() == Some(101)
            && entry.content.upgrade().is_none_or(<[u8]>::is_empty)
        {
            entry.raise(Event::HttpFailedProtocolChange);
        }
        let exchange = &entry.content;
        if exchange.opens_tunnel() {
            let early = match std::mem::take(&mut request.state) {
                State::AwaitingTunnel(held) => held,
                _ => Vec::new(),
            };
            // Spare line ends behind either head are not yet the tunnel's.
            let is_spare = |bytes: &[u8]| bytes.iter().all(|byte| matches!(byte, b'\r' | b'\n'));
            let bytes = [early, input.to_vec()].map(|b| if is_spare(&b) { Vec::new() } else { b });
            call.verdict = Some(Verdict::Switch { successor: None, bytes });
        } else if let Some(name) = exchange.upgrade() {
            upgrade(name, &exchange.request.head, input, call);
        } else if exchange.is_connect() {
            if let State::AwaitingTunnel(held) = &mut request.state {
                let held = std::mem::take(held);
                request.state = State::Idle;
                self.as_client(call, |http, call| http.feed(&held, call));
            }
        } else if request.id == response.id
            && matches!(request.state, State::Body(_))
            && exchange.refuses_announced_body()
        {
            self.as_client(call, |http, call| http.finish(&mut &[][..], call));
        }
    }

    /// Lets a response move its request on.
    pub(super) fn as_client(&mut self, call: &mut Call, action: impl FnOnce(&mut Self, &mut Call)) {
        let direction = std::mem::replace(&mut call.direction, ToServer);
        action(self, call);
        call.direction = direction;
    }
}

fn upgrade(name: &[u8], request: &Head, rest: &[u8], call: &mut Call) {
    if starts_nocase(name, b"TLS/") {
        return call.switch(Some(Protocol::Tls), rest);
    }
    let next = if name.eq_ignore_ascii_case(b"h2c") {
        let line = [request.word(0), request.word(1)].map(Option::unwrap_or_default);
        Some((Protocol::Http2, http2::note_of_request(line, request.fields())))
    } else {
        name.eq_ignore_ascii_case(b"websocket").then(|| (Protocol::WebSocket, Vec::new()))
    };
    let is_enabled = |next: Protocol| call.context.config.ports(next.descriptor(), false).is_some();
    call.verdict = Some(match next.filter(|&(successor, _)| is_enabled(successor)) {
        Some((successor, note)) => Verdict::Upgrade { successor, note, rest: rest.to_vec() },
        None => Verdict::Stop,
    });
}
