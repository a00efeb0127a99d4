//! The commands of SMB 2 and 3 ([MS-SMB2] 2.2).

use serde::{Deserialize, Serialize};
use weir_wire::Direction::{ToClient, ToServer};

use super::logon::Logon;
use super::open::{Block, Handle, Rest};
use super::operation::{Connect, Create, Detail, Dialect, Guid, Header, Negotiate, Operation};
use super::operation::{MAX_DIALECTS, name};
use super::session::{MAX_BLOCK, Session};
use super::status::Status;
use super::v1;
use crate::Event;
use crate::cut::{Reader, take};
use crate::parser::Call;
use crate::protocols::dcerpc;

const HEADER: usize = 64;
const NEGOTIATE: u16 = 0;
const SESSION_SETUP: u16 = 1;
const TREE_CONNECT: u16 = 3;
const CREATE: u16 = 5;
const CLOSE: u16 = 6;
const READ: u16 = 8;
const WRITE: u16 = 9;
pub(super) const IOCTL: u16 = 11;
const CANCEL: u16 = 12;
const QUERY_INFO: u16 = 16;
const SET_INFO: u16 = 17;

const RESPONSE: u32 = 1;
const ASYNC: u32 = 2;
const RELATED: u32 = 4;
const PIPE_TRANSCEIVE: u32 = 0x0011_c017;
const FILE_INFO: u8 = 1;
const RENAME_INFO: u8 = 10;
const DISPOSITION_INFO: u8 = 13;

/// One command with its header. Offsets given to the accessors count from the end of the header.
#[derive(Clone, Copy)]
struct Command<'a> {
    bytes: &'a [u8],
    /// The file of the command before it, if it is related to that.
    inherited: Option<Handle>,
    /// How many more bytes of it will be streamed.
    left: u32,
}

impl<'a> Command<'a> {
    fn at(self, offset: usize) -> Reader<'a> {
        Reader::at(self.bytes, HEADER + offset)
    }

    fn u16(self, offset: usize) -> Option<u32> {
        self.at(offset).le16().map(u32::from)
    }

    fn u32(self, offset: usize) -> Option<u32> {
        self.at(offset).le32()
    }

    fn handle(self, offset: usize) -> Option<Handle> {
        self.inherited.or(self.at(offset).array().map(Handle::V2))
    }

    fn data(self, offset: u32, length: u32) -> &'a [u8] {
        take(&mut Reader::at(self.bytes, offset as usize).0, length.into())
    }

    /// Whether a block of a file is longer than it may be, or than its message.
    fn is_too_long(self, offset: u32, length: u32, most: u32) -> bool {
        let end = u64::from(offset) + u64::from(length);
        length > most || length > 0 && end > self.bytes.len() as u64 + u64::from(self.left)
    }

    /// The name whose offset and length stand at `at`.
    fn name(self, at: usize) -> Option<Vec<u8>> {
        Some(name(self.data(self.u16(at)?, self.u16(at + 2)?), true))
    }
}

/// The length of the command that begins with `start`, if another follows it in the same message.
pub(super) fn compounded_length(start: [u8; 24]) -> Option<u32> {
    let length = Reader::at(&start, 20).le32()?;
    (start.starts_with(b"\xfeSMB") && length as usize >= HEADER).then_some(length)
}

pub(super) fn moves_data(command: &[u8]) -> bool {
    command.starts_with(b"\xfeSMB") && matches!(Reader::at(command, 12).le16(), Some(READ | WRITE))
}

/// Gives the place of the `left` further bytes of the command.
pub(super) fn command(
    bytes: &[u8],
    left: u32,
    chain: &mut Chain,
    session: &mut Session,
    call: &mut Call,
) -> Option<Rest> {
    let at = |offset| Reader::at(bytes, offset);
    // Each command begins with the size of its fixed part, plus one if more may follow.
    let fixed = at(HEADER).le16().map(|size| HEADER + usize::from(size & !1));
    let is_short = fixed.is_none_or(|fixed| fixed > bytes.len());
    session.fault_if(is_short && left == 0, Event::SmbMalformedData);
    let flags = at(16).le32()?;
    session.check_direction(flags & RESPONSE != 0, call.direction);
    let mut header = Header {
        version: 2,
        command: at(12).le16()?,
        message: at(24).le64()?,
        session: at(40).le64()?,
        tree: if flags & ASYNC == 0 { at(36).le32()? } else { 0 },
    };
    match call.direction {
        ToServer => {
            session.next_request();
            let inherited = chain.relate(&mut header, flags & RELATED != 0, session, call);
            request(header, Command { bytes, inherited, left }, chain, session, call)
        }
        ToClient => {
            let command = Command { bytes, inherited: None, left };
            response(header, Status::Nt(at(8).le32()?), command, session, call)
        }
    }
}

/// What the related commands of a compound take from those before them.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Chain {
    header: Option<Header>,
    handle: Option<Handle>,
    /// Of a create, until a related command needs its file.
    name: Option<Vec<u8>>,
}

impl Chain {
    pub fn heap_size(&self) -> usize {
        self.name.as_ref().map_or(0, Vec::capacity)
    }

    fn relate(
        &mut self,
        header: &mut Header,
        is_related: bool,
        session: &mut Session,
        call: &mut Call,
    ) -> Option<Handle> {
        let Some(earlier) = self.header.filter(|_| is_related) else {
            *self = Self { header: Some(*header), ..Self::default() };
            return None;
        };
        (header.session, header.tree) = (earlier.session, earlier.tree);
        if matches!(header.command, READ | WRITE | IOCTL | SET_INFO | CLOSE) && self.name.is_some()
        {
            session.open(self.handle?, self.name.take(), call);
        }
        self.handle
    }
}

fn request(
    header: Header,
    command: Command,
    chain: &mut Chain,
    session: &mut Session,
    call: &mut Call,
) -> Option<Rest> {
    let mut block = |handle, offset| {
        chain.handle = Some(handle);
        Block { header, handle, offset }
    };
    let detail = match header.command {
        NEGOTIATE => {
            let offers = command.at(36).0.as_chunks().0.iter();
            let count = command.u16(2)? as usize;
            session
                .fault_if(count == 0 || count > offers.len(), Event::SmbNegotiateMalformedDialects);
            let offers = offers.take(MAX_DIALECTS.min(count));
            let text = |&offer| Dialect::V2(u16::from_le_bytes(offer)).to_string().into_bytes();
            Detail::Negotiate(Box::new(Negotiate {
                offers: offers.map(text).collect(),
                client: command.at(12).array().map(Guid),
                ..Negotiate::default()
            }))
        }
        SESSION_SETUP => Detail::Logon(Box::new(Logon::of(command.bytes, session))),
        TREE_CONNECT => Detail::Connect(Box::new(Connect::to(command.name(4)?))),
        CREATE => {
            let create = Create::new(command.name(44)?, command.u32(36), command.u32(40)?);
            chain.handle = Some(Handle::Alias(header.message));
            chain.name = Some(create.name.clone());
            Detail::Create(Box::new(create))
        }
        CLOSE => {
            session.request_close(header, command.handle(8)?, call);
            return None;
        }
        READ => {
            let block = block(command.handle(16)?, command.at(8).le64());
            let is_too_long = command.u32(4)? > session.max_block(ToClient);
            session.fault_if(is_too_long, Event::SmbReadRequestTooLarge);
            session.await_response(header).read = Some(block);
            return None;
        }
        WRITE => {
            let block = block(command.handle(16)?, command.at(8).le64());
            let (offset, length) = (command.u16(2)?, command.u32(4)?);
            let is_too_long = command.is_too_long(offset, length, session.max_block(ToServer));
            session.fault_if(is_too_long, Event::SmbWriteRequestTooLarge);
            return session.more_data(
                Rest { block, length },
                command.bytes.get(offset as usize..)?,
                call,
            );
        }
        IOCTL if command.u32(4)? == PIPE_TRANSCEIVE => {
            let block = block(command.handle(8)?, None);
            let data = command.data(command.u32(24)?, command.u32(28)?);
            let awaited =
                if session.carries_rpc(block.handle) || dcerpc::begins_stream(data, ToServer) {
                    session.await_response(header)
                } else {
                    session.request(header, Detail::Control(PIPE_TRANSCEIVE), call)
                };
            awaited.read = Some(block);
            session.data(block, data, call);
            return None;
        }
        IOCTL => Detail::Control(command.u32(4)?),
        SET_INFO => set_info(command, session)?,
        // Too frequent, and too dull, for a record.
        QUERY_INFO | CANCEL => return None,
        _ => Detail::None,
    };
    session.request(header, detail, call);
    None
}

/// `None` for what is neither a renaming nor a deletion.
fn set_info(command: Command, session: &mut Session) -> Option<Detail> {
    let (handle, info) = (command.handle(16)?, command.data(command.u16(8)?, command.u32(4)?));
    match command.at(2).array()? {
        [FILE_INFO, RENAME_INFO] => {
            let to = take(&mut Reader::at(info, 20).0, Reader::at(info, 16).le32()?.into());
            let names = Box::new([session.name_of(handle), name(to, true)]);
            Some(Detail::Rename { names, handle: Some(handle) })
        }
        [FILE_INFO, DISPOSITION_INFO] => {
            let deletes = info.first()? & 1 != 0;
            Some(Detail::Disposition {
                name: session.name_of(handle),
                handle: Some(handle),
                deletes,
            })
        }
        _ => None,
    }
}

fn response(
    header: Header,
    status: Status,
    command: Command,
    session: &mut Session,
    call: &mut Call,
) -> Option<Rest> {
    let describe = |operation: &mut Operation| describe(operation, status, command);
    if header.command == NEGOTIATE {
        let exceeds = |at| status.is_granted() && command.u32(at) > Some(MAX_BLOCK);
        session.fault_if(exceeds(32), Event::SmbNegotiateMaxReadSizeTooLarge);
        session.fault_if(exceeds(36), Event::SmbNegotiateMaxWriteSizeTooLarge);
        // It may answer the negotiation of SMB 1.
        session.response(
            Header { command: v1::NEGOTIATE.into(), ..header },
            status,
            call,
            describe,
        );
    }
    let block = session.response(header, status, call, describe)?;
    match header.command {
        READ => {
            let (offset, length) = (command.u16(2)? & 0xff, command.u32(4)?);
            let is_too_long = command.is_too_long(offset, length, session.max_block(ToClient));
            session.fault_if(is_too_long, Event::SmbReadResponseTooLarge);
            session.more_data(Rest { block, length }, command.bytes.get(offset as usize..)?, call)
        }
        _ => session.data(block, command.data(command.u32(32)?, command.u32(36)?), call).and(None),
    }
}

fn describe(operation: &mut Operation, status: Status, command: Command) -> Option<()> {
    match &mut operation.detail {
        _ if !status.is_granted() => {}
        Detail::Negotiate(negotiate) => {
            operation.dialect = Dialect::V2(command.at(4).le16()?);
            negotiate.server = command.at(8).array().map(Guid);
            negotiate.max_sizes = Some([command.u32(32)?, command.u32(36)?]);
        }
        Detail::Connect(connect) => connect.share_type = command.at(2).u8(),
        Detail::Create(create) => {
            create.handle = command.handle(64);
            create.read_times(command.at(8))?;
            create.size = command.at(48).le64()?;
        }
        _ => {}
    }
    Some(())
}
