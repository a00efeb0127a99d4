//! `modbus` in EVE.

use weir_eve::{Binary, Json};
use weir_wire::Direction::{ToClient, ToServer};

use super::Exchange;
use super::message::{Category, Data, Faults, Items, Message, Table, Write};
use crate::transaction::At;

/// By number, as are the next two. An empty name has none.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "", "RdCoils", "RdDiscreteInputs", "RdHoldRegs", "RdInputRegs", "WrSingleCoil", "WrSingleReg",
    "RdExcStatus", "Diagnostic", "Program484", "Poll484", "GetCommEventCtr", "GetCommEventLog",
    "ProgramController", "PollController", "WrMultCoils", "WrMultRegs", "ReportServerID",
    "Program884", "ResetCommLink", "RdFileRec", "WrFileRec", "MaskWrReg", "RdWrMultRegs",
    "RdFIFOQueue",
];

#[rustfmt::skip]
const EXCEPTIONS: &[&str] = &[
    "", "IllegalFunction", "IllegalDataAddr", "IllegalDataValue", "ServerDeviceFail", "Ack",
    "ServerDeviceBusy", "NegAck", "MemParityErr", "", "GatewayPathUnavailable",
    "GatewayTargetFailToResp",
];

#[rustfmt::skip]
const DIAGNOSTICS: &[&str] = &[
    "RetQueryData", "RestartCommOpt", "RetDiagReg", "ChangeInputDelimiter", "ForceListenOnlyMode",
    "", "", "", "", "", "ClearCtrDiagReg", "RetBusMsgCount", "RetBusCommErrCount",
    "RetBusExcErrCount", "RetServerMsgCount", "RetServerNoRespCount", "RetServerNAKCount",
    "RetServerBusyCount", "RetBusCharOverrunCount", "RetOverrunErrCount", "ClearOverrunCounterFlag",
    "GetClearPlusStats",
];

fn name(names: &[&'static str], number: impl Into<usize>) -> Option<&'static str> {
    names.get(number.into()).copied().filter(|name| !name.is_empty())
}

/// `READ | COILS`
fn joined<'a>(flags: impl IntoIterator<Item = (bool, &'a str)>) -> String {
    let set: Vec<_> =
        flags.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect();
    if set.is_empty() { "NONE".to_owned() } else { set.join(" | ") }
}

pub(super) fn record(exchange: &Exchange, at: At, json: &mut Json) {
    if exchange.is_logged {
        describe(exchange, at, json);
    }
}

pub(super) fn describe(exchange: &Exchange, at: At, json: &mut Json) {
    json.object("modbus", |json| {
        json.put("id", at.id.wrapping_add(1));
        for (key, direction) in [("request", ToServer), ("response", ToClient)] {
            let Some(mut message) = exchange.message(direction) else { continue };
            message.faults.add_if(direction == ToClient && exchange.is_mismatched(), Faults::VALUE);
            json.object(key, |json| {
                header(&message, json);
                data(message.data, json);
            });
        }
    });
}

fn header(message: &Message, json: &mut Json) {
    let function = message.function & 0x7f;
    json.put("transaction_id", message.transaction_id).put("protocol_id", message.protocol_id);
    json.put("unit_id", message.unit).put("function_raw", message.function);
    let fallback = if function == 43 { "MEI" } else { "Unknown" };
    json.put("function_code", name(FUNCTIONS, function).unwrap_or(fallback));
    let access = [
        (message.reads(), "READ"),
        (message.writes(), "WRITE"),
        (message.table() == Some(Table::Discretes), "DISCRETES"),
        (message.table() == Some(Table::Coils), "COILS"),
        (message.table() == Some(Table::Input), "INPUT"),
        (message.table() == Some(Table::Holding), "HOLDING"),
        (matches!(function, 5 | 6), "SINGLE | WRITE_SINGLE"),
        (matches!(function, 15 | 16 | 23), "MULTIPLE | WRITE_MULTIPLE"),
    ];
    let category = match message.category() {
        Some(Category::Assigned) => "PUBLIC_ASSIGNED",
        Some(Category::Unassigned) => "PUBLIC_UNASSIGNED",
        Some(Category::User) => "USER_DEFINED",
        Some(Category::Reserved) => "RESERVED",
        None => "NONE",
    };
    json.put("access_type", joined(access)).put("category", category);
    let faults = Faults::ALL.map(|(fault, name, _)| (message.faults.has(fault), name));
    json.put("error_flags", joined(faults));
}

fn data(data: Data, json: &mut Json) {
    let mut coded = |key, raw: u16, code: &str, data: Option<&[u8]>| {
        json.object(key, |json| {
            _ = json.put("raw", raw).put("code", code).put("data", data.map(Binary))
        });
    };
    let items = |json: &mut Json, items: Items| {
        json.put("address", items.address).put("quantity", items.quantity);
    };
    match data {
        Data::Exception(raw) => {
            coded("exception", raw.into(), name(EXCEPTIONS, raw).unwrap_or("Unknown"), None);
        }
        Data::Diagnostic(raw, data) => {
            coded("diagnostic", raw, name(DIAGNOSTICS, raw).unwrap_or("Reserved"), Some(data));
        }
        Data::Encapsulated(raw, data) => {
            let code = name(&["CANOpenGenRefReqResp", "RdDevId"], raw.wrapping_sub(13));
            coded("mei", raw.into(), code.unwrap_or("Unknown"), Some(data));
        }
        Data::Values(values) => {
            _ = json.object("read", |json| _ = json.put("data", Binary(values)))
        }
        Data::Other(data) => _ = json.put("data", Binary(data)),
        Data::Access { read, write } => {
            json.object("read", |json| read.into_iter().for_each(|read| items(json, read)));
            json.object("write", |json| match write {
                Some(Write::One { address, value }) => {
                    _ = json.put("address", address).put("data", value)
                }
                Some(Write::Several(written, values)) => {
                    items(json.put("data", Binary(values)), written)
                }
                Some(Write::Masked { address, and, or }) => {
                    json.put("address", address).put("and_mask", and).put("or_mask", or);
                }
                None => {}
            });
        }
    }
}
