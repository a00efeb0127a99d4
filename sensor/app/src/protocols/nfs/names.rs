//! What EVE calls the numbers of RPC and NFS.

use super::v4;

const V2: &[&str] = &[
    "NULL",
    "GETATTR",
    "SETATTR",
    "ROOT",
    "LOOKUP",
    "READLINK",
    "READ",
    "WRITECACHE",
    "WRITE",
    "CREATE",
    "REMOVE",
    "RENAME",
    "LINK",
    "SYMLINK",
    "MKDIR",
    "RMDIR",
    "READDIR",
    "STATFS",
];

const V3: &[&str] = &[
    "NULL",
    "GETATTR",
    "SETATTR",
    "LOOKUP",
    "ACCESS",
    "READLINK",
    "READ",
    "WRITE",
    "CREATE",
    "MKDIR",
    "SYMLINK",
    "MKNOD",
    "REMOVE",
    "RMDIR",
    "RENAME",
    "LINK",
    "READDIR",
    "READDIRPLUS",
    "FSSTAT",
    "FSINFO",
    "PATHCONF",
    "COMMIT",
];

pub(super) fn procedure(version: u8, number: u32) -> Option<&'static str> {
    match (version, number) {
        (2, _) => V2.get(number as usize).copied(),
        (3, _) => V3.get(number as usize).copied(),
        (4, v4::CREATE) => Some("CREATE"),
        (4, v4::READ) => Some("READ"),
        (4, v4::REMOVE) => Some("REMOVE"),
        (4, v4::RENAME) => Some("RENAME"),
        (4, v4::WRITE) => Some("WRITE"),
        _ => None,
    }
}

pub(super) fn flavor(number: u32) -> Option<&'static str> {
    if number == 6 {
        Some("GSS")
    } else {
        ["NULL", "UNIX", "SHORT", "DH"].get(number as usize).copied()
    }
}

pub(super) fn status(code: u32) -> Option<&'static str> {
    Some(match code {
        0 => "OK",
        1 => "ERR_PERM",
        2 => "ERR_NOENT",
        5 => "ERR_IO",
        6 => "ERR_NXIO",
        13 => "ERR_ACCES",
        17 => "ERR_EXIST",
        18 => "ERR_XDEV",
        19 => "ERR_NODEV",
        20 => "ERR_NOTDIR",
        21 => "ERR_ISDIR",
        22 => "ERR_INVAL",
        27 => "ERR_FBIG",
        28 => "ERR_NOSPC",
        30 => "ERR_ROFS",
        31 => "ERR_MLINK",
        63 => "ERR_NAMETOOLONG",
        66 => "ERR_NOTEMPTY",
        69 => "ERR_DQUOT",
        70 => "ERR_STALE",
        71 => "ERR_REMOTE",
        10001 => "ERR_BADHANDLE",
        10002 => "ERR_NOT_SYNC",
        10003 => "ERR_BAD_COOKIE",
        10004 => "ERR_NOTSUPP",
        10005 => "ERR_TOOSMALL",
        10006 => "ERR_SERVERFAULT",
        10007 => "ERR_BADTYPE",
        10008 => "ERR_JUKEBOX",
        _ => return None,
    })
}
