//! The transactions of NFS, with their keywords and their `rpc` and `nfs` objects in EVE.

use crc::{CRC_32_ISO_HDLC, Crc};
use serde::{Deserialize, Serialize};
use weir_eve::Json;
use weir_wire::Direction;

use super::names;
use super::rpc::{Head, Request, Unix};
use crate::argument::{Comparison, Result};
use crate::field::Predicate;
use crate::file::{Files, MAX_FILE_NAME};
use crate::transaction::{At, Content};

type Field = crate::field::Field<Operation>;

pub(super) const FIELDS: &[Field] = &[
    Field::test("nfs_procedure", |argument| in_head(argument, |head| head.procedure)).request(),
    Field::test("nfs.version", |argument| in_head(argument, |head| head.version.into()))
        .request()
        .also(&["nfs_version"]),
];

/// As in Suricata, these keywords' ranges include their ends.
fn in_head(argument: &str, read: fn(Head) -> u32) -> Result<Predicate<Operation>> {
    let wanted: Comparison = argument.replace("<>", "<=>").parse()?;
    Ok(Box::new(move |nfs, _, _| nfs.head.is_some_and(|head| wanted.holds(read(head)))))
}

const GETATTR: u32 = 1;

/// All the reading or all the writing of one file.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Blocks {
    pub direction: Direction,
    pub count: u32,
    pub last_xid: u32,
    pub has_first: bool,
    pub has_last: bool,
    pub files: Files,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Operation {
    /// In NFS 4 its procedure is one operation of a compound. `None` for bytes that are no call.
    pub head: Option<Head>,
    unix: Option<Unix>,
    pub name: Vec<u8>,
    pub new_name: Option<Vec<u8>>,
    /// Stands for a handle in records.
    handle_hash: Option<u32>,
    /// By the RPC layer, once it has replied.
    pub is_accepted: Option<bool>,
    pub status: Option<u32>,
    pub blocks: Option<Box<Blocks>>,
}

pub(super) fn bounded(name: &[u8]) -> Vec<u8> {
    name[..name.len().min(MAX_FILE_NAME)].to_vec()
}

impl Operation {
    pub fn new(request: &Request, procedure: u32) -> Self {
        let mut head = request.head;
        head.procedure = procedure;
        Self { head: Some(head), unix: request.unix(), ..Self::default() }
    }

    pub fn set_handle(&mut self, handle: &[u8]) {
        static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
        self.handle_hash = Some(CRC.checksum(handle));
    }
}

impl Head {
    fn is_dull(&self) -> bool {
        self.version < 4 && self.procedure == GETATTR
    }
}

impl Content for Operation {
    fn files(&self, direction: Direction) -> Option<&Files> {
        self.blocks.as_ref().filter(|blocks| blocks.direction == direction).map(|b| &b.files)
    }

    fn files_mut(&mut self, direction: Direction) -> Option<&mut Files> {
        self.blocks.as_mut().filter(|blocks| blocks.direction == direction).map(|b| &mut b.files)
    }

    fn heap_size(&self) -> usize {
        let machine = self.unix.as_ref().map(|unix| &unix.machine);
        let texts = self.new_name.iter().chain(machine).chain([&self.name]).map(Vec::capacity);
        let blocks =
            self.blocks.iter().map(|blocks| size_of::<Blocks>() + blocks.files.heap_size());
        texts.chain(blocks).sum()
    }
}

pub(super) fn record(nfs: &Operation, at: At, json: &mut Json) {
    if !nfs.head.is_some_and(|head| head.is_dull()) {
        log(nfs, at, json);
    }
}

fn named(json: &mut Json, key: &str, number: u32, name: Option<&str>) {
    match name {
        Some(name) => json.put(key, name),
        None => json.put(key, format_args!("{number}")),
    };
}

pub(super) fn log(nfs: &Operation, at: At, json: &mut Json) {
    let Some(head) = nfs.head else { return };
    // Suricata's records have neither names in NFS 2, nor a name or a user for a transfer in NFS 4.
    // The name of a file is in its `fileinfo` all the same.
    let is_anonymous = head.version == 4 && nfs.blocks.is_some();
    let shown = |name| if is_anonymous || head.version == 2 { &[][..] } else { name };
    json.object("rpc", |json| {
        json.put("xid", head.xid);
        json.put("status", nfs.is_accepted.map(|yes| if yes { "ACCEPTED" } else { "DENIED" }));
        let flavor = if is_anonymous { 0 } else { head.flavor };
        named(json, "auth_type", flavor, names::flavor(flavor));
        if let Some(Unix { machine, user, group }) = nfs.unix.as_ref().filter(|_| !is_anonymous) {
            json.object("creds", |json| {
                json.put("machine_name", machine).put("uid", *user).put("gid", *group);
            });
        }
    });
    json.object("nfs", |json| {
        json.put("version", head.version);
        named(json, "procedure", head.procedure, names::procedure(head.version, head.procedure));
        json.put("filename", shown(&nfs.name));
        json.put("hhash", nfs.handle_hash.map(|hash| format!("{hash:x}")));
        json.put("id", at.id.saturating_add(1)).put("file_tx", nfs.blocks.is_some());
        json.put("type", "response");
        nfs.status.into_iter().for_each(|code| named(json, "status", code, names::status(code)));
        if let Some(blocks) = &nfs.blocks {
            json.object(["write", "read"][blocks.direction.index()], |json| {
                json.put("first", blocks.has_first).put("last", blocks.has_last);
                json.put("last_xid", blocks.last_xid).put("chunks", blocks.count);
            });
        }
        if let Some(to) = &nfs.new_name {
            json.object("rename", |json| {
                _ = json.put("from", shown(&nfs.name)).put("to", shown(to))
            });
        }
    });
}
