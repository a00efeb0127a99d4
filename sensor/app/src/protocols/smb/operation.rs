//! The transactions of an SMB session: a command with its response, a file, or a DCERPC call.

use std::fmt;

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use super::logon::{Logon, Ntlm};
use super::names::V1_DIALECTS;
use super::open::Handle;
use super::status::Status;
use super::{v1, v2};
use crate::cut::{Reader, non_empty};
use crate::file::{Files, MAX_FILE_NAME};
use crate::protocols::dcerpc::{self, Carrier, Exchange};
use crate::transaction::Content;

type Field = crate::field::Field<Operation>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("smb.named_pipe", |smb, _| smb.share(true)).request().also(&["smb_named_pipe"]),
    Field::bytes("smb.share", |smb, _| smb.share(false)).request().also(&["smb_share"]),
    Field::bytes("smb.ntlmssp_user", |smb, _| non_empty(&smb.ntlm()?.user)).request(),
    Field::bytes("smb.ntlmssp_domain", |smb, _| non_empty(&smb.ntlm()?.domain)).request(),
    Field::number("smb.version", |smb, _| smb.version()),
    dcerpc::fields::stub_data(),
    dcerpc::fields::interface(),
    dcerpc::fields::operation(),
];

pub(super) const MAX_DIALECTS: usize = 32;
const PIPE_SHARE: u8 = 2;
/// From 1601, where Windows counts from, to 1970.
const EPOCH_SECONDS: u64 = 11_644_473_600;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Header {
    /// 2 stands for SMB 3 too.
    pub version: u8,
    pub command: u16,
    pub message: u64,
    pub session: u64,
    pub tree: u32,
}

impl Header {
    /// It writes to a pipe and reads the answer. Such messages are inspected, but are no files.
    pub fn is_transaction(&self) -> bool {
        self.command == if self.version == 1 { v1::TRANSACTION.into() } else { v2::IOCTL }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) enum Dialect {
    #[default]
    Unknown,
    /// An index into [`V1_DIALECTS`].
    V1(u8),
    V2(u16),
}

impl Dialect {
    pub fn v1(name: &[u8]) -> Self {
        let index = V1_DIALECTS.iter().position(|known| known.as_bytes() == name);
        index.map_or(Self::Unknown, |index| Self::V1(index as u8))
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unknown => f.write_str("unknown"),
            Self::V1(index) => {
                f.write_str(V1_DIALECTS.get(usize::from(index)).unwrap_or(&"unknown"))
            }
            Self::V2(0x2ff) => f.write_str("2.??"),
            Self::V2(number) => write!(f, "{:x}.{:02x}", number >> 8, number & 0xff),
        }
    }
}

/// Shown as Suricata shows it, which also swaps the bytes of the last two groups.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Guid(pub [u8; 16]);

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = u128::from_le_bytes(self.0);
        let [b, c, d, e] = [32, 48, 64, 80].map(|shift| (all >> shift) as u16);
        write!(f, "{:08x}-{b:04x}-{c:04x}-{d:04x}-{e:04x}{:08x}", all as u32, (all >> 96) as u32)
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Negotiate {
    pub offers: Vec<Vec<u8>>,
    pub client: Option<Guid>,
    pub server: Option<Guid>,
    /// Of a read and of a write.
    pub max_sizes: Option<[u32; 2]>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Connect {
    pub share: Vec<u8>,
    /// SMB 2 tells a share's type by a number, and SMB 1 by the service that the server names.
    pub share_type: Option<u8>,
    pub services: [Option<Vec<u8>>; 2],
}

impl Connect {
    pub fn to(share: Vec<u8>) -> Self {
        Self { share, share_type: None, services: [None, None] }
    }

    pub fn is_pipe(&self) -> bool {
        self.share_type == Some(PIPE_SHARE)
            || self.services[1].as_ref().is_some_and(|service| service.starts_with(b"IPC"))
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Create {
    pub name: Vec<u8>,
    pub disposition: Option<u32>,
    pub options: u32,
    pub handle: Option<Handle>,
    /// Of its creation, last access, last write and last change, in seconds since 1970.
    pub times: [u64; 4],
    pub size: u64,
}

impl Create {
    pub fn new(name: Vec<u8>, disposition: Option<u32>, options: u32) -> Self {
        Self { name, disposition, options, handle: None, times: [0; 4], size: 0 }
    }

    pub fn read_times(&mut self, mut reader: Reader) -> Option<()> {
        for time in &mut self.times {
            *time = (reader.le64()? / 10_000_000).saturating_sub(EPOCH_SECONDS);
        }
        Some(())
    }
}

/// All the writing or all the reading through one handle.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Transfer {
    pub direction: Direction,
    pub handle: Handle,
    pub name: Vec<u8>,
    pub share: Vec<u8>,
    pub files: Files,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Detail {
    None,
    /// It only carries events.
    Fault,
    Negotiate(Box<Negotiate>),
    Logon(Box<Logon>),
    Connect(Box<Connect>),
    Create(Box<Create>),
    /// An IOCTL's code.
    Control(u32),
    Rename {
        names: Box<[Vec<u8>; 2]>,
        handle: Option<Handle>,
    },
    Disposition {
        name: Vec<u8>,
        handle: Option<Handle>,
        deletes: bool,
    },
    Transfer(Box<Transfer>),
    Rpc(Box<Exchange>),
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Operation {
    pub(super) header: Header,
    pub(super) dialect: Dialect,
    pub(super) status: Option<Status>,
    pub(super) detail: Detail,
}

/// A name up to its terminator, in UTF-8 if it was in UTF-16.
pub(crate) fn name(bytes: &[u8], wide: bool) -> Vec<u8> {
    if !wide {
        return bytes.iter().copied().take_while(|&byte| byte != 0).take(MAX_FILE_NAME).collect();
    }
    let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
    let characters = char::decode_utf16(units.take_while(|&unit| unit != 0).take(MAX_FILE_NAME));
    characters.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect::<String>().into_bytes()
}

impl Operation {
    pub(super) fn new(header: Header, dialect: Dialect, detail: Detail) -> Self {
        Self { header, dialect, status: None, detail }
    }

    fn version(&self) -> Option<u64> {
        (!matches!(self.detail, Detail::Fault)).then_some(self.header.version.into())
    }

    fn share(&self, of_pipes: bool) -> Option<&[u8]> {
        let Detail::Connect(connect) = &self.detail else { return None };
        // Until the response comes, Suricata takes any for a share. Rules on pipes must not miss it.
        let is_ipc =
            || connect.share.last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b"IPC$"));
        let fits = connect.is_pipe() == of_pipes || self.status.is_none() && is_ipc();
        non_empty(&connect.share).filter(|_| fits)
    }

    fn ntlm(&self) -> Option<&Ntlm> {
        if let Detail::Logon(logon) = &self.detail { logon.ntlm.as_ref() } else { None }
    }
}

impl Carrier for Operation {
    fn exchange(&self) -> Option<&Exchange> {
        if let Detail::Rpc(exchange) = &self.detail { Some(exchange) } else { None }
    }

    fn exchange_mut(&mut self) -> Option<&mut Exchange> {
        if let Detail::Rpc(exchange) = &mut self.detail { Some(exchange) } else { None }
    }
}

impl Content for Operation {
    fn files(&self, direction: Direction) -> Option<&Files> {
        match &self.detail {
            Detail::Transfer(transfer) if transfer.direction == direction => Some(&transfer.files),
            _ => None,
        }
    }

    fn files_mut(&mut self, direction: Direction) -> Option<&mut Files> {
        match &mut self.detail {
            Detail::Transfer(transfer) if transfer.direction == direction => {
                Some(&mut transfer.files)
            }
            _ => None,
        }
    }

    fn shown(&mut self, direction: Direction) {
        self.exchange_mut().into_iter().for_each(|exchange| exchange.shown(direction));
        self.files_mut(direction).into_iter().for_each(Files::shown);
    }

    fn heap_size(&self) -> usize {
        fn total<'a>(texts: impl IntoIterator<Item = &'a Vec<u8>>) -> usize {
            texts.into_iter().map(|text| size_of_val(text) + text.capacity()).sum()
        }
        match &self.detail {
            Detail::None | Detail::Fault | Detail::Control(_) => 0,
            Detail::Negotiate(negotiate) => size_of::<Negotiate>() + total(&negotiate.offers),
            Detail::Logon(logon) => logon.heap_size(),
            Detail::Connect(connect) => {
                size_of::<Connect>()
                    + total(connect.services.iter().flatten().chain([&connect.share]))
            }
            Detail::Create(create) => size_of::<Create>() + create.name.capacity(),
            Detail::Rename { names, .. } => total(&**names),
            Detail::Disposition { name, .. } => name.capacity(),
            Detail::Transfer(transfer) => {
                size_of::<Transfer>()
                    + total([&transfer.name, &transfer.share])
                    + transfer.files.heap_size()
            }
            Detail::Rpc(exchange) => size_of::<Exchange>() + exchange.heap_size(),
        }
    }
}
