//! `enip` in EVE.

use weir_eve::{Binary, Hex, Json, Scalar};
use weir_wire::Direction::{ToClient, ToServer};

use super::Exchange;
use super::cip::{CLASS, Cip};
use super::message::{Identity, Message};
use super::names::{
    CIP_STATUSES, CLASSES, COMMANDS, CONNECTION_FAILURES, DEVICE_TYPES, Names, SEGMENTS, SERVICES,
    STATUSES, VENDORS,
};
use crate::cut::non_empty;
use crate::transaction::At;

const CONNECTION_FAILURE: u8 = 1;

fn name_of(names: Names, number: u64) -> Option<&'static str> {
    names.iter().find(|(_, known)| *known == number).map(|&(name, _)| name)
}

/// A number by its name, or as `unknown-7`.
struct Named<N>(Names, N);

impl<N: Into<u64>> Scalar for Named<N> {
    fn write(self, json: &mut Json) {
        let number = self.1.into();
        match name_of(self.0, number) {
            Some(name) => name.write(json),
            None => format_args!("unknown-{number}").write(json),
        }
    }
}

pub(super) fn record(exchange: &Exchange, _: At, json: &mut Json) {
    json.object("enip", |json| {
        for (key, direction) in [("request", ToServer), ("response", ToClient)] {
            if let Some(own) = exchange.message(direction) {
                json.object(key, |json| message(own, json));
            }
        }
    });
}

fn message(message: Message, json: &mut Json) {
    json.put("command", Named(COMMANDS, message.command));
    json.put("status", Named(STATUSES, message.status));
    if let Some([version, options]) = message.registration() {
        json.object("register_session", |json| {
            json.put("protocol_version", version).put("options", options);
        });
    }
    if let Some(service) = message.service() {
        json.object("list_services", |json| {
            json.put("protocol_version", service.protocol_version);
            json.put("capabilities", service.capabilities)
                .put("service_name", Binary(service.name));
        });
    }
    if let Some(device) = message.identity() {
        json.object("identity", |json| identity(device, json));
    }
    if let Some(outer) = message.cip().next() {
        json.object("cip", |json| {
            cip(json, outer);
            json.objects("multiple", outer.parts(), cip);
        });
    }
}

fn identity(identity: Identity, json: &mut Json) {
    let [major, minor] = identity.revision;
    json.put("protocol_version", identity.protocol_version);
    json.put("revision", format_args!("{major}.{minor}"));
    json.put("vendor_id", Named(VENDORS, identity.vendor));
    json.put("device_type", Named(DEVICE_TYPES, identity.device_type));
    json.put("product_code", identity.product_code).put("status", identity.status);
    json.put("serial", identity.serial).put("product_name", Binary(identity.product_name));
    json.put("state", identity.state);
}

fn cip(json: &mut Json, cip: Cip) {
    json.put("service", Named(SERVICES, cip.service));
    json.objects("path", cip.path(), |json, (kind, value)| {
        json.put("segment_type", Named(SEGMENTS, kind)).put("value", value);
    });
    json.put("class_name", cip.in_path(CLASS).next().map(|class| Named(CLASSES, class)));
    if let Some((status, additional)) = cip.status {
        json.put("status", Named(CIP_STATUSES, status));
        json.put("status_extended", non_empty(additional).map(Hex));
        let failure = cip.extended_status().filter(|_| status == CONNECTION_FAILURE);
        let meaning = failure.and_then(|code| name_of(CONNECTION_FAILURES, code.into()));
        json.put("status_extended_meaning", meaning);
    }
}
