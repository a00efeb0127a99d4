//! The transactions of an SMB session.

use serde::{Deserialize, Serialize};
use weir_wire::Direction;

use crate::cut::{Reader, non_empty};
use crate::protocols::dcerpc::{self, fields::Carrier};
use crate::transaction::Content;
use crate::window::{Files, MAX_FILE_NAME};

type Field = crate::field::Field<Operation>;

pub(super) const FIELDS: &[Field] = &[
    Field::bytes("smb.named_pipe", |smb, _| smb.share(true)).request().also(&["smb_named_pipe"]),
    Field::bytes("smb.share", |smb, _| smb.share(false)).request().also(&["smb_share"]),
    Field::bytes("smb.ntlmssp_user", |smb, _| non_empty(smb.user_and_domain()?.0)).request(),
    Field::bytes("smb.ntlmssp_domain", |smb, _| non_empty(smb.user_and_domain()?.1)).request(),
    dcerpc::fields::stub_data(),
    dcerpc::fields::interface(),
    dcerpc::fields::operation(),
];

#[derive(Debug, Deserialize, Serialize)]
pub(crate) enum Operation {
    Connect { share: Vec<u8>, is_pipe: bool },
    Logon { user: Vec<u8>, domain: Vec<u8> },
    Transfer { direction: Direction, files: Files },
    Rpc(dcerpc::Message),
}

/// A name up to its terminator, in UTF-8 if it was in UTF-16.
pub(super) fn name(bytes: &[u8], wide: bool) -> Vec<u8> {
    if !wide {
        return bytes.iter().copied().take_while(|&byte| byte != 0).take(MAX_FILE_NAME).collect();
    }
    let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
    let characters = char::decode_utf16(units.take_while(|&unit| unit != 0).take(MAX_FILE_NAME));
    characters.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect::<String>().into_bytes()
}

impl Operation {
    fn share(&self, of_pipes: bool) -> Option<&[u8]> {
        match self {
            Self::Connect { share, is_pipe } if *is_pipe == of_pipes => non_empty(share),
            _ => None,
        }
    }

    fn user_and_domain(&self) -> Option<(&[u8], &[u8])> {
        if let Self::Logon { user, domain } = self { Some((user, domain)) } else { None }
    }

    /// Finds an NTLMSSP AUTHENTICATE message, whatever it is wrapped in.
    pub fn logon(message: &[u8]) -> Option<Self> {
        let blob = &message[memchr::memmem::find(message, b"NTLMSSP\0\x03\0\0\0")?..];
        let field = |at: usize| {
            let (length, offset) = (Reader::at(blob, at).le16()?, Reader::at(blob, at + 4).le32()?);
            let bytes = Reader::at(blob, offset as usize).bytes(length.into())?;
            Some(name(bytes, blob.get(60).is_none_or(|flags| flags & 1 != 0)))
        };
        Some(Self::Logon { domain: field(28)?, user: field(36)? })
    }
}

impl Carrier for Operation {
    fn rpc(&self) -> Option<&dcerpc::Message> {
        if let Self::Rpc(message) = self { Some(message) } else { None }
    }
}

impl Content for Operation {
    fn files(&self, wanted: Direction) -> Option<&Files> {
        match self {
            Self::Transfer { direction, files } if *direction == wanted => Some(files),
            _ => None,
        }
    }

    fn files_mut(&mut self, wanted: Direction) -> Option<&mut Files> {
        match self {
            Self::Transfer { direction, files } if *direction == wanted => Some(files),
            _ => None,
        }
    }

    fn heap_size(&self) -> usize {
        match self {
            Self::Connect { share, .. } => share.capacity(),
            Self::Logon { user, domain } => user.capacity() + domain.capacity(),
            Self::Transfer { files, .. } => files.heap_size(),
            Self::Rpc(message) => message.heap_size(),
        }
    }
}
