//! The `smb` object of EVE.

use weir_eve::Json;

use super::names::{self, DISPOSITIONS};
use super::open::Handle;
use super::operation::{Connect, Create, Detail, Guid, Header, Negotiate, Operation};
use super::status::Status;
use crate::transaction::At;

const DIRECTORY: u32 = 1;
const DELETE_ON_CLOSE: u32 = 0x1000;

pub(super) fn write(operation: &Operation, at: At, json: &mut Json) {
    let has_record = match operation.detail {
        Detail::Transfer(_) => !operation.header.is_transaction(),
        Detail::Fault => false,
        _ => true,
    };
    if has_record {
        json.object("smb", |json| members(operation, at.id, json));
    }
}

fn members(operation: &Operation, id: u64, json: &mut Json) {
    let Operation { header, dialect, status, detail } = operation;
    json.put("id", id.saturating_add(1)).put("dialect", format_args!("{dialect}"));
    command(header, json);
    let answered = matches!(detail, Detail::Rpc(exchange) if exchange.is_answered());
    status.or(answered.then_some(Status::SUCCESS)).into_iter().for_each(|status| status.log(json));
    json.put("session_id", header.session).put("tree_id", header.tree);
    match detail {
        Detail::None | Detail::Fault => {}
        Detail::Negotiate(detail) => negotiate(detail, json),
        Detail::Logon(logon) => logon.log(json),
        Detail::Connect(detail) => connect(detail, header, json),
        Detail::Create(detail) => create(detail, json),
        Detail::Control(code) => match names::control_code(*code) {
            Some(name) => _ = json.put("function", format_args!("FSCTL_{name}")),
            None => _ = json.put("function", format_args!("{code}")),
        },
        Detail::Rename { names, handle } => {
            if header.version == 2 {
                json.object("set_info", |json| {
                    json.put("class", "FILE_INFO").put("info_level", "SMB2_FILE_RENAME_INFO");
                });
            }
            json.object("rename", |json| _ = json.put("from", &names[0]).put("to", &names[1]));
            fuid(*handle, json);
        }
        Detail::Disposition { name, handle, deletes } => {
            json.put("filename", name).put("access", access(*deletes));
            fuid(*handle, json);
        }
        Detail::Transfer(transfer) => {
            json.put("filename", &transfer.name).put("share", &transfer.share);
            fuid(Some(transfer.handle), json);
        }
        Detail::Rpc(exchange) => exchange.log(true, json),
    }
}

fn command(&Header { version, command, .. }: &Header, json: &mut Json) {
    match if version == 1 { names::v1_command(command as u8) } else { names::v2_command(command) } {
        Some(name) => json.put("command", format_args!("SMB{version}_COMMAND_{name}")),
        None => json.put("command", format_args!("{command}")),
    };
}

fn access(deletes: bool) -> &'static str {
    if deletes { "delete on close" } else { "normal" }
}

fn fuid(handle: Option<Handle>, json: &mut Json) {
    match handle {
        Some(handle) => json.put("fuid", format_args!("{handle}")),
        None => json.put("fuid", ""),
    };
}

fn negotiate(negotiate: &Negotiate, json: &mut Json) {
    let text = |guid: Option<Guid>| guid.map(|guid| guid.to_string());
    json.list("client_dialects", &negotiate.offers).put("client_guid", text(negotiate.client));
    json.put("server_guid", text(negotiate.server).unwrap_or_default());
    if let Some([read, write]) = negotiate.max_sizes {
        json.put("max_read_size", read).put("max_write_size", write);
    }
}

fn connect(connect: &Connect, header: &Header, json: &mut Json) {
    json.put(if connect.is_pipe() { "named_pipe" } else { "share" }, &connect.share);
    let [request, response] = connect.services.each_ref().map(Option::as_ref);
    json.object("service", |json| _ = json.put("request", request).put("response", response));
    let share_type = match connect.share_type {
        Some(1) => "FILE",
        Some(2) => "PIPE",
        Some(3) => "PRINT",
        _ => "UNKNOWN",
    };
    json.put("share_type", (header.version == 2).then_some(share_type));
}

fn create(create: &Create, json: &mut Json) {
    match &create.name[..] {
        [] => json.put("filename", "<share_root>"),
        name if create.options & DIRECTORY != 0 => json.put("directory", name),
        name => json.put("filename", name),
    };
    let disposition = create.disposition.map(|number| DISPOSITIONS.get(number as usize));
    json.put("disposition", disposition.map(|name| name.copied().unwrap_or("UNKNOWN")));
    json.put("access", access(create.options & DELETE_ON_CLOSE != 0));
    for (key, time) in ["created", "accessed", "modified", "changed"].into_iter().zip(create.times)
    {
        json.put(key, time);
    }
    json.put("size", create.size);
    fuid(create.handle, json);
}
