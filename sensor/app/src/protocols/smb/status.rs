//! The outcome of an SMB command.

use serde::{Deserialize, Serialize};
use weir_eve::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Status {
    Nt(u32),
    /// From an SMB 1 server that was not asked for NT's codes ([MS-CIFS] 2.2.2.4).
    Dos {
        class: u8,
        code: u16,
    },
}

impl Status {
    pub const SUCCESS: Self = Self::Nt(0);
    pub const PENDING: Self = Self::Nt(0x103);
    pub const END_OF_FILE: Self = Self::Nt(0xc000_0011);
    /// More data follows; what is there counts.
    const BUFFER_OVERFLOW: Self = Self::Nt(0x8000_0005);

    pub fn is_granted(self) -> bool {
        matches!(self, Self::SUCCESS | Self::BUFFER_OVERFLOW | Self::Dos { class: 1, code: 234 })
    }

    /// A code without a name is given as a decimal number.
    pub fn log(self, json: &mut Json) {
        let (number, prefix, names) = match self {
            Self::Nt(code) => (code, "STATUS_", NT),
            Self::Dos { class: 2, code } => (code.into(), "SRV_", SERVER),
            Self::Dos { code, .. } => (code.into(), "", &[][..]),
        };
        match names.binary_search_by_key(&number, |&(code, _)| code) {
            Ok(index) => json.put("status", format_args!("{prefix}{}", names[index].1)),
            Err(_) => json.put("status", format_args!("{number}")),
        };
        let digits = if matches!(self, Self::Nt(_)) { 1 } else { 4 };
        json.put("status_code", format_args!("0x{number:0digits$x}"));
    }
}

const SERVER: &[(u32, &str)] =
    &[(1, "ERROR"), (2, "BADPW"), (3, "BADTYPE"), (4, "ACCESS"), (91, "BADUID")];

/// Those of [MS-ERREF] 2.3.1 that file servers send, in order.
const NT: &[(u32, &str)] = &[
    (0x0000_0000, "SUCCESS"),
    (0x0000_0102, "TIMEOUT"),
    (0x0000_0103, "PENDING"),
    (0x0000_0104, "REPARSE"),
    (0x0000_0105, "MORE_ENTRIES"),
    (0x0000_0107, "SOME_NOT_MAPPED"),
    (0x0000_010b, "NOTIFY_CLEANUP"),
    (0x0000_010c, "NOTIFY_ENUM_DIR"),
    (0x8000_0005, "BUFFER_OVERFLOW"),
    (0x8000_0006, "NO_MORE_FILES"),
    (0x8000_0012, "NO_MORE_EAS"),
    (0x8000_0013, "INVALID_EA_NAME"),
    (0x8000_0014, "EA_LIST_INCONSISTENT"),
    (0x8000_001a, "NO_MORE_ENTRIES"),
    (0x8000_002d, "STOPPED_ON_SYMLINK"),
    (0xc000_0001, "UNSUCCESSFUL"),
    (0xc000_0002, "NOT_IMPLEMENTED"),
    (0xc000_0003, "INVALID_INFO_CLASS"),
    (0xc000_0004, "INFO_LENGTH_MISMATCH"),
    (0xc000_0005, "ACCESS_VIOLATION"),
    (0xc000_0008, "INVALID_HANDLE"),
    (0xc000_000d, "INVALID_PARAMETER"),
    (0xc000_000e, "NO_SUCH_DEVICE"),
    (0xc000_000f, "NO_SUCH_FILE"),
    (0xc000_0010, "INVALID_DEVICE_REQUEST"),
    (0xc000_0011, "END_OF_FILE"),
    (0xc000_0013, "NO_MEDIA_IN_DEVICE"),
    (0xc000_0016, "MORE_PROCESSING_REQUIRED"),
    (0xc000_0017, "NO_MEMORY"),
    (0xc000_001c, "INVALID_SYSTEM_SERVICE"),
    (0xc000_001e, "INVALID_LOCK_SEQUENCE"),
    (0xc000_001f, "INVALID_VIEW_SIZE"),
    (0xc000_0022, "ACCESS_DENIED"),
    (0xc000_0023, "BUFFER_TOO_SMALL"),
    (0xc000_0024, "OBJECT_TYPE_MISMATCH"),
    (0xc000_0033, "OBJECT_NAME_INVALID"),
    (0xc000_0034, "OBJECT_NAME_NOT_FOUND"),
    (0xc000_0035, "OBJECT_NAME_COLLISION"),
    (0xc000_0039, "OBJECT_PATH_INVALID"),
    (0xc000_003a, "OBJECT_PATH_NOT_FOUND"),
    (0xc000_003b, "OBJECT_PATH_SYNTAX_BAD"),
    (0xc000_003e, "DATA_ERROR"),
    (0xc000_003f, "CRC_ERROR"),
    (0xc000_0043, "SHARING_VIOLATION"),
    (0xc000_0044, "QUOTA_EXCEEDED"),
    (0xc000_004f, "EAS_NOT_SUPPORTED"),
    (0xc000_0050, "EA_TOO_LARGE"),
    (0xc000_0051, "NONEXISTENT_EA_ENTRY"),
    (0xc000_0052, "NO_EAS_ON_FILE"),
    (0xc000_0054, "FILE_LOCK_CONFLICT"),
    (0xc000_0055, "LOCK_NOT_GRANTED"),
    (0xc000_0056, "DELETE_PENDING"),
    (0xc000_005a, "INVALID_OWNER"),
    (0xc000_005e, "NO_LOGON_SERVERS"),
    (0xc000_005f, "NO_SUCH_LOGON_SESSION"),
    (0xc000_0061, "PRIVILEGE_NOT_HELD"),
    (0xc000_0062, "INVALID_ACCOUNT_NAME"),
    (0xc000_0064, "NO_SUCH_USER"),
    (0xc000_006a, "WRONG_PASSWORD"),
    (0xc000_006c, "PASSWORD_RESTRICTION"),
    (0xc000_006d, "LOGON_FAILURE"),
    (0xc000_006e, "ACCOUNT_RESTRICTION"),
    (0xc000_006f, "INVALID_LOGON_HOURS"),
    (0xc000_0070, "INVALID_WORKSTATION"),
    (0xc000_0071, "PASSWORD_EXPIRED"),
    (0xc000_0072, "ACCOUNT_DISABLED"),
    (0xc000_0073, "NONE_MAPPED"),
    (0xc000_0078, "INVALID_SID"),
    (0xc000_0079, "INVALID_SECURITY_DESCR"),
    (0xc000_007e, "RANGE_NOT_LOCKED"),
    (0xc000_007f, "DISK_FULL"),
    (0xc000_009a, "INSUFFICIENT_RESOURCES"),
    (0xc000_00a2, "MEDIA_WRITE_PROTECTED"),
    (0xc000_00a5, "BAD_IMPERSONATION_LEVEL"),
    (0xc000_00ab, "INSTANCE_NOT_AVAILABLE"),
    (0xc000_00ac, "PIPE_NOT_AVAILABLE"),
    (0xc000_00ad, "INVALID_PIPE_STATE"),
    (0xc000_00ae, "PIPE_BUSY"),
    (0xc000_00af, "ILLEGAL_FUNCTION"),
    (0xc000_00b0, "PIPE_DISCONNECTED"),
    (0xc000_00b1, "PIPE_CLOSING"),
    (0xc000_00b5, "IO_TIMEOUT"),
    (0xc000_00ba, "FILE_IS_A_DIRECTORY"),
    (0xc000_00bb, "NOT_SUPPORTED"),
    (0xc000_00be, "BAD_NETWORK_PATH"),
    (0xc000_00c3, "INVALID_NETWORK_RESPONSE"),
    (0xc000_00c4, "UNEXPECTED_NETWORK_ERROR"),
    (0xc000_00c9, "NETWORK_NAME_DELETED"),
    (0xc000_00ca, "NETWORK_ACCESS_DENIED"),
    (0xc000_00cb, "BAD_DEVICE_TYPE"),
    (0xc000_00cc, "BAD_NETWORK_NAME"),
    (0xc000_00ce, "TOO_MANY_SESSIONS"),
    (0xc000_00cf, "SHARING_PAUSED"),
    (0xc000_00d0, "REQUEST_NOT_ACCEPTED"),
    (0xc000_00d4, "NOT_SAME_DEVICE"),
    (0xc000_00d5, "FILE_RENAMED"),
    (0xc000_00d9, "PIPE_EMPTY"),
    (0xc000_00da, "CANT_ACCESS_DOMAIN_INFO"),
    (0xc000_00df, "NO_SUCH_DOMAIN"),
    (0xc000_00e2, "OPLOCK_NOT_GRANTED"),
    (0xc000_00e3, "INVALID_OPLOCK_PROTOCOL"),
    (0xc000_00e5, "INTERNAL_ERROR"),
    (0xc000_00e9, "UNEXPECTED_IO_ERROR"),
    (0xc000_0101, "DIRECTORY_NOT_EMPTY"),
    (0xc000_0102, "FILE_CORRUPT_ERROR"),
    (0xc000_0103, "NOT_A_DIRECTORY"),
    (0xc000_0106, "NAME_TOO_LONG"),
    (0xc000_011f, "TOO_MANY_OPENED_FILES"),
    (0xc000_0120, "CANCELLED"),
    (0xc000_0121, "CANNOT_DELETE"),
    (0xc000_0123, "FILE_DELETED"),
    (0xc000_0128, "FILE_CLOSED"),
    (0xc000_0133, "TIME_DIFFERENCE_AT_DC"),
    (0xc000_0148, "INVALID_LEVEL"),
    (0xc000_014b, "PIPE_BROKEN"),
    (0xc000_015b, "LOGON_TYPE_NOT_GRANTED"),
    (0xc000_0184, "INVALID_DEVICE_STATE"),
    (0xc000_018b, "NO_TRUST_SAM_ACCOUNT"),
    (0xc000_018c, "TRUSTED_DOMAIN_FAILURE"),
    (0xc000_018d, "TRUSTED_RELATIONSHIP_FAILURE"),
    (0xc000_0192, "NETLOGON_NOT_STARTED"),
    (0xc000_0193, "ACCOUNT_EXPIRED"),
    (0xc000_0198, "NOLOGON_INTERDOMAIN_TRUST_ACCOUNT"),
    (0xc000_0199, "NOLOGON_WORKSTATION_TRUST_ACCOUNT"),
    (0xc000_019a, "NOLOGON_SERVER_TRUST_ACCOUNT"),
    (0xc000_019c, "FS_DRIVER_REQUIRED"),
    (0xc000_0203, "USER_SESSION_DELETED"),
    (0xc000_0205, "INSUFF_SERVER_RESOURCES"),
    (0xc000_0206, "INVALID_BUFFER_SIZE"),
    (0xc000_020c, "CONNECTION_DISCONNECTED"),
    (0xc000_020d, "CONNECTION_RESET"),
    (0xc000_0224, "PASSWORD_MUST_CHANGE"),
    (0xc000_0225, "NOT_FOUND"),
    (0xc000_022d, "RETRY"),
    (0xc000_0234, "ACCOUNT_LOCKED_OUT"),
    (0xc000_0257, "PATH_NOT_COVERED"),
    (0xc000_026d, "DFS_UNAVAILABLE"),
    (0xc000_0275, "NOT_A_REPARSE_POINT"),
    (0xc000_0279, "IO_REPARSE_TAG_NOT_HANDLED"),
    (0xc000_035c, "NETWORK_SESSION_EXPIRED"),
    (0xc000_0388, "DOWNGRADE_DETECTED"),
    (0xc000_0418, "NTLM_BLOCKED"),
];
