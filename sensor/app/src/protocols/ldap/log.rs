//! The `ldap` object of EVE. The password of a simple bind is never written.

use ldap_parser::filter::{AttributeValue, Filter};
use ldap_parser::ldap::{
    AuthenticationChoice, LdapMessage, LdapOID, LdapResult, ProtocolOp, SearchRequest,
};
use weir_eve::{Binary, Hex, Json};

use super::names::{OPERATIONS, RESULT_CODES, name_of};
use super::operation::{Envelope, Operation};
use crate::transaction::At;

pub(super) fn write(ldap: &Operation, _: At, json: &mut Json) {
    json.object("ldap", |json| {
        if let Some(envelope) = ldap.envelope {
            json.object("request", |json| {
                message(json.put("message_id", envelope.id), envelope, ldap.request());
            });
        }
        json.objects("responses", &ldap.outcomes, |json, outcome| {
            json.put("message_id", ldap.envelope.is_none().then_some(outcome.envelope.id));
            message(json, outcome.envelope, ldap.response(outcome));
        });
    });
}

fn message(json: &mut Json, envelope: Envelope, parsed: Option<LdapMessage>) {
    let name = name_of(envelope.operation, OPERATIONS);
    json.put("operation", name);
    let Some((name, parsed)) = name.zip(parsed) else { return };
    json.object(name, |json| {
        parsed.protocol_op.result().into_iter().for_each(|outcome| result(json, outcome));
        details(json, &parsed.protocol_op);
    });
    json.objects("controls", parsed.controls.iter().flatten(), |json, control| {
        json.put("control_type", &*control.control_type.0).put("criticality", control.criticality);
        json.put("control_value", control.control_value.as_deref().map(Hex));
    });
}

fn result(json: &mut Json, result: &LdapResult) {
    match name_of(result.result_code.0, RESULT_CODES) {
        Some(name) => json.put("result_code", name),
        None => json.put("result_code", format_args!("unknown-{}", result.result_code.0)),
    };
    json.put("matched_dn", &*result.matched_dn.0).put("message", &*result.diagnostic_message.0);
}

fn values<'a>(values: &'a [AttributeValue]) -> impl Iterator<Item = Binary<'a>> {
    values.iter().map(|value| Binary(&value.0))
}

fn extension(json: &mut Json, name: Option<&LdapOID>, value: Option<&[u8]>) {
    json.put("name", name.map(|name| &*name.0)).put("value", value.map(Binary));
}

fn search(json: &mut Json, search: &SearchRequest) {
    json.put("base_object", &*search.base_object.0).put("scope", search.scope.0);
    json.put("deref_alias", search.deref_aliases.0).put("size_limit", search.size_limit);
    json.put("time_limit", search.time_limit).put("types_only", search.types_only);
    if let Filter::Present(attribute) = &search.filter {
        json.object("filter", |json| _ = json.put("type", "present").put("value", &*attribute.0));
    }
    json.list("attributes", search.attributes.iter().map(|attribute| &*attribute.0));
}

fn details(json: &mut Json, operation: &ProtocolOp) {
    match operation {
        ProtocolOp::BindRequest(bind) => {
            json.put("version", bind.version).put("name", &*bind.name.0);
            if let AuthenticationChoice::Sasl(sasl) = &bind.authentication {
                json.object("sasl", |json| {
                    json.put("mechanism", &*sasl.mechanism.0);
                    // Those of PLAIN are a password too.
                    let credentials = sasl.credentials.as_deref();
                    json.put(
                        "credentials",
                        credentials.filter(|_| sasl.mechanism.0 != "PLAIN").map(Hex),
                    );
                });
            }
        }
        ProtocolOp::BindResponse(bind) => {
            json.put("server_sasl_creds", bind.server_sasl_creds.as_deref().map(Hex));
        }
        ProtocolOp::SearchRequest(request) => search(json, request),
        ProtocolOp::SearchResultEntry(entry) => {
            json.put("base_object", &*entry.object_name.0);
            json.objects("attributes", &entry.attributes, |json, attribute| {
                json.put("type", &*attribute.attr_type.0)
                    .list("values", values(&attribute.attr_vals));
            });
        }
        ProtocolOp::ModifyRequest(modify) => {
            json.put("object", &*modify.object.0);
            json.objects("changes", &modify.changes, |json, change| {
                match ["add", "delete", "replace"].get(change.operation.0 as usize) {
                    Some(name) => json.put("operation", *name),
                    None => json.put("operation", format_args!("{}", change.operation.0)),
                };
                json.object("modification", |json| {
                    json.put("attribute_type", &*change.modification.attr_type.0);
                    json.list("attribute_values", values(&change.modification.attr_vals));
                });
            });
        }
        ProtocolOp::AddRequest(add) => {
            json.put("entry", &*add.entry.0);
            json.objects("attributes", &add.attributes, |json, attribute| {
                json.put("name", &*attribute.attr_type.0)
                    .list("values", values(&attribute.attr_vals));
            });
        }
        ProtocolOp::DelRequest(name) => _ = json.put("dn", &*name.0),
        ProtocolOp::ModDnRequest(rename) => {
            json.put("entry", &*rename.entry.0).put("new_rdn", &*rename.newrdn.0);
            json.put("delete_old_rdn", rename.deleteoldrdn);
            json.put("new_superior", rename.newsuperior.as_ref().map(|name| &*name.0));
        }
        ProtocolOp::CompareRequest(compare) => {
            json.put("entry", &*compare.entry.0).object("attribute_value_assertion", |json| {
                json.put("description", &*compare.ava.attribute_desc.0);
                json.put("value", Binary(&compare.ava.assertion_value));
            });
        }
        ProtocolOp::AbandonRequest(id) => _ = json.put("message_id", id.0),
        ProtocolOp::ExtendedRequest(request) => {
            extension(json, Some(&request.request_name), request.request_value.as_deref());
        }
        ProtocolOp::ExtendedResponse(response) => {
            extension(json, response.response_name.as_ref(), response.response_value.as_deref());
        }
        ProtocolOp::IntermediateResponse(response) => {
            extension(json, response.response_name.as_ref(), response.response_value.as_deref());
        }
        _ => {}
    }
}
