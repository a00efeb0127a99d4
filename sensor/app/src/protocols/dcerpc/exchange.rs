//! A DCERPC request with its response.

use std::fmt;

use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction;

use super::Carrier;
use super::pdu::{self, AUTH3, BIND, REQUEST, RESPONSE};
use crate::cut::non_empty;
use crate::transaction::Content;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RpcFacts<'a> {
    /// The interface that the call's context is bound to.
    pub interfaces: &'a [RpcInterface],
    pub opnum: Option<u16>,
    /// Without `any_frag`, `dcerpc.iface` needs this.
    pub first_fragment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct RpcInterface {
    /// In the order in which a UUID is written.
    pub uuid: [u8; 16],
    /// The major version.
    pub version: u16,
}

/// What pairs a response with its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct CallId {
    pub number: u32,
    /// Only datagrams have one.
    pub activity: Option<[u8; 16]>,
}

/// An interface that a bind has proposed.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Binding {
    pub context: u16,
    pub interface: RpcInterface,
    pub minor_version: u16,
    /// The server's result, of which 0 accepts.
    pub answer: Option<u16>,
}

/// A PDU, with its fragments joined.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Message {
    pub kind: u8,
    pub has_first_fragment: bool,
    pub fragments: u32,
    pub stub_size: u64,
    /// What a `dcerpc` record adds to that.
    pub overhead: u64,
    /// Until rules have seen it.
    pub stub: Vec<u8>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Exchange {
    pub(super) id: CallId,
    pub(super) version: [u8; 2],
    /// The direction of the request.
    pub(super) caller: Direction,
    /// The request, then the response.
    pub(super) messages: [Option<Message>; 2],
    pub(super) opnum: Option<u16>,
    /// Those that a bind proposes, or the one that a call uses.
    pub(super) bindings: Vec<Binding>,
}

struct Uuid([u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e] =
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|at| weir_eve::Hex(&self.0[at]));
        write!(f, "{a}-{b}-{c}-{d}-{e}")
    }
}

impl Message {
    fn is_call(&self) -> bool {
        matches!(self.kind, REQUEST | RESPONSE)
    }

    fn log_name(message: Option<&Self>, key: &str, absent: &str, json: &mut Json) {
        match message.map(|message| (message.kind, pdu::name(message.kind))) {
            None => json.put(key, absent),
            Some((_, Some(name))) => json.put(key, name),
            Some((kind, None)) => json.put(key, format_args!("{kind}")),
        };
    }

    fn log_stub(
        message: Option<&Self>,
        key: &str,
        opnum: Option<u16>,
        in_smb: bool,
        json: &mut Json,
    ) {
        let Some(message) = message.filter(|message| message.is_call()) else { return };
        json.object(key, |json| {
            json.put("opnum", opnum.filter(|_| !in_smb)).put("frag_cnt", message.fragments);
            let overhead = if in_smb { 0 } else { message.overhead };
            json.put("stub_data_size", message.stub_size.saturating_add(overhead));
        });
    }
}

impl Exchange {
    pub(super) fn message_mut(&mut self, direction: Direction) -> &mut Option<Message> {
        &mut self.messages[usize::from(direction != self.caller)]
    }

    fn call(&self, direction: Direction) -> Option<&Message> {
        self.messages[usize::from(direction != self.caller)].as_ref().filter(|m| m.is_call())
    }

    pub fn is_answered(&self) -> bool {
        self.messages[1].is_some()
    }

    pub fn stub(&self, direction: Direction) -> Option<&[u8]> {
        non_empty(&self.call(direction)?.stub)
    }

    pub fn facts(&self, direction: Direction) -> Option<RpcFacts<'_>> {
        let interface = self.bindings.first().map(|bound| std::slice::from_ref(&bound.interface));
        Some(RpcFacts {
            interfaces: interface.unwrap_or_default(),
            opnum: self.opnum,
            first_fragment: self.call(direction)?.has_first_fragment,
        })
    }

    /// EVE lays the same facts out differently within an `smb` record.
    pub fn log(&self, in_smb: bool, json: &mut Json) {
        let [request, response] = self.messages.each_ref().map(Option::as_ref);
        let kind = request.map(|request| request.kind);
        let opnum = self.opnum.filter(|_| kind == Some(REQUEST));
        // It only completes a bind.
        if kind == Some(AUTH3) && !in_smb {
            return;
        }
        json.object("dcerpc", |json| {
            Message::log_name(request, "request", "REQUEST_LOST", json);
            json.put("opnum", opnum.filter(|_| in_smb));
            Message::log_stub(request, "req", opnum, in_smb, json);
            if matches!(kind, Some(BIND | REQUEST)) && self.id.activity.is_none() {
                json.objects("interfaces", &self.bindings, |json, bound| {
                    let RpcInterface { uuid, version } = bound.interface;
                    json.put("uuid", format_args!("{}", Uuid(uuid)));
                    json.put("version", format_args!("{version}.{}", bound.minor_version));
                    if let Some(result) = bound.answer.filter(|_| !in_smb || opnum.is_none()) {
                        // Suricata's reason is always 0.
                        json.put("ack_result", result).put("ack_reason", in_smb.then_some(0));
                    }
                });
            }
            Message::log_name(response, "response", "UNREPLIED", json);
            Message::log_stub(response, "res", None, in_smb, json);
            match self.id.activity {
                Some(activity) => json
                    .put("activityuuid", format_args!("{}", Uuid(activity)))
                    .put("seqnum", self.id.number),
                None => json.put("call_id", self.id.number),
            };
            if !in_smb {
                json.put("rpc_version", format_args!("{}.{}", self.version[0], self.version[1]));
            }
        });
    }
}

impl Carrier for Exchange {
    fn exchange(&self) -> Option<&Exchange> {
        Some(self)
    }

    fn exchange_mut(&mut self) -> Option<&mut Exchange> {
        Some(self)
    }
}

impl Content for Exchange {
    fn shown(&mut self, direction: Direction) {
        self.message_mut(direction).iter_mut().for_each(|message| message.stub = Vec::new());
    }

    fn heap_size(&self) -> usize {
        let stubs = self.messages.iter().flatten().map(|message| message.stub.capacity());
        stubs.sum::<usize>() + self.bindings.capacity() * size_of::<Binding>()
    }
}
