//! The commands of SMB 1 ([MS-CIFS] 2.2.4).

use weir_wire::Direction::{ToClient, ToServer};

use super::logon::Logon;
use super::open::{Block, Handle, Rest};
use super::operation::{Connect, Create, Detail, Dialect, Guid, Header, Negotiate, Operation};
use super::operation::{MAX_DIALECTS, name};
use super::session::Session;
use super::status::Status;
use crate::Event;
use crate::cut::{Reader, take};
use crate::parser::Call;

const HEADER: usize = 32;
const CLOSE: u8 = 0x04;
const RENAME: u8 = 0x07;
const WRITE: u8 = 0x0b;
const LOCKING_ANDX: u8 = 0x24;
pub(super) const TRANSACTION: u8 = 0x25;
const WRITE_AND_CLOSE: u8 = 0x2c;
const OPEN_ANDX: u8 = 0x2d;
const READ_ANDX: u8 = 0x2e;
const WRITE_ANDX: u8 = 0x2f;
const TRANSACTION2: u8 = 0x32;
const TRANSACTION2_SECONDARY: u8 = 0x33;
pub(super) const NEGOTIATE: u8 = 0x72;
const SESSION_SETUP_ANDX: u8 = 0x73;
const TREE_CONNECT_ANDX: u8 = 0x75;
const NT_TRANSACTION_SECONDARY: u8 = 0xa1;
const NT_CREATE_ANDX: u8 = 0xa2;
const NT_CANCEL: u8 = 0xa4;

const TRANSACT_NAMED_PIPE: u16 = 0x26;
const SET_PATH_INFO: u16 = 6;
const SET_FILE_INFO: u16 = 8;
/// Information levels. Those above 1000 are passed through to the file system.
const DISPOSITION_LEVELS: [u16; 2] = [0x102, 1013];
const RENAME_LEVEL: u16 = 1010;
const REPLY: u8 = 0x80;
const NT_STATUS: u16 = 0x4000;
const UNICODE: u16 = 0x8000;
const MAX_CHAIN: usize = 16;

/// One command of a message.
struct Command<'a> {
    message: &'a [u8],
    code: u8,
    is_wide: bool,
    words: &'a [u8],
    /// Where the bytes behind the words begin.
    bytes: usize,
}

impl<'a> Command<'a> {
    fn at(&self, offset: usize) -> Reader<'a> {
        Reader::at(self.words, offset)
    }

    fn word(&self, offset: usize) -> Option<u16> {
        self.at(offset).le16()
    }

    fn handle(&self, offset: usize) -> Option<Handle> {
        self.word(offset).map(Handle::V1)
    }

    /// A file offset, whose upper half only the longer form of a command has.
    fn offset(&self, low: usize, high: usize) -> Option<u64> {
        Some(u64::from(self.at(high).le32().unwrap_or(0)) << 32 | u64::from(self.at(low).le32()?))
    }

    /// Reads the string at `*skip` within the bytes, and moves that behind it. A wide one is
    /// aligned to the message.
    fn string(&self, skip: &mut usize, is_wide: bool) -> Vec<u8> {
        let unit = 1 + usize::from(is_wide);
        let start = (self.bytes + *skip).next_multiple_of(unit);
        let rest = Reader::at(self.message, start).0;
        let units = rest.chunks(unit).take_while(|unit| unit.iter().any(|&byte| byte != 0));
        *skip = start - self.bytes + (units.count() + 1) * unit;
        name(rest, is_wide)
    }

    fn software(&self, mut skip: usize) -> [Vec<u8>; 2] {
        [(); 2].map(|()| self.string(&mut skip, self.is_wide))
    }

    /// The data whose length and offset stand at these places in the words.
    fn data(&self, length: usize, offset: usize) -> Option<&'a [u8]> {
        let length = self.word(length)?.into();
        Some(take(&mut Reader::at(self.message, self.word(offset)?.into()).0, length))
    }

    /// The same for a read or write, whose length has two halves, and whose end may still be to come.
    fn transfer(
        &self,
        block: Block,
        [low, high, offset]: [usize; 3],
        session: &mut Session,
        call: &mut Call,
    ) -> Option<Rest> {
        let length = u32::from(self.word(high).unwrap_or(0)) << 16 | u32::from(self.word(low)?);
        let bytes = self.message.get(self.word(offset)?.into()..)?;
        session.more_data(Rest { block, length }, bytes, call)
    }
}

pub(super) fn moves_data(message: &[u8]) -> bool {
    matches!(message, [0xff, b'S', b'M', b'B', READ_ANDX | WRITE_ANDX, ..])
}

/// Gives the place of any further bytes of the message.
pub(super) fn message(message: &[u8], session: &mut Session, call: &mut Call) -> Option<Rest> {
    session.fault_if(message.len() <= HEADER, Event::SmbMalformedData)?;
    // A server breaks an opportunistic lock with a request.
    if message[4] != LOCKING_ANDX {
        session.check_direction(message[9] & REPLY != 0, call.direction);
    }
    if call.direction == ToServer {
        session.next_request();
    }
    let word = |offset| Reader::at(message, offset).le16();
    let (flags, tree, user) = (word(10)?, word(24)?, word(28)?);
    let id = u64::from(word(26)?) << 16 | u64::from(word(30)?);
    let status = match Reader::at(message, 5).array()? {
        [class @ 1..=255, 0, a, b] if flags & NT_STATUS == 0 => {
            Status::Dos { class, code: u16::from_le_bytes([a, b]) }
        }
        code => Status::Nt(u32::from_le_bytes(code)),
    };
    let (mut code, mut at, mut target) = (*message.get(4)?, HEADER, None);
    for _ in 0..MAX_CHAIN {
        let mut reader = Reader::at(message, at);
        let words = reader.u8().and_then(|count| reader.bytes(2 * usize::from(count)));
        let words = session.fault_if(words.is_none(), Event::SmbMalformedData).and(words)?;
        let (is_wide, bytes) = (flags & UNICODE != 0, at + 1 + words.len() + 2);
        let command = Command { message, code, is_wide, words, bytes };
        // A negotiation has no tree yet, and SMB 2 answers it under message id 0.
        let (message, tree) = if code == NEGOTIATE { (0, 0) } else { (id, tree.into()) };
        let header =
            Header { version: 1, command: code.into(), message, session: user.into(), tree };
        target = match call.direction {
            ToServer => request(header, &command, session, call),
            ToClient => response(header, status, &command, session, call),
        };
        let chains = matches!(
            code,
            OPEN_ANDX..=WRITE_ANDX | SESSION_SETUP_ANDX | TREE_CONNECT_ANDX | NT_CREATE_ANDX
        );
        match (words.first(), command.word(2).map(usize::from)) {
            (Some(&next), Some(offset)) if chains && next != 0xff && offset > at => {
                (code, at) = (next, offset)
            }
            _ => break,
        }
    }
    target
}

fn request(
    header: Header,
    command: &Command,
    session: &mut Session,
    call: &mut Call,
) -> Option<Rest> {
    let (is_wide, bytes) = (command.is_wide, Reader::at(command.message, command.bytes).0);
    let detail = match command.code {
        NEGOTIATE => {
            let is_list = bytes.strip_suffix(&[0]).is_some_and(|list| {
                list.split(|&byte| byte == 0).all(|offer| matches!(offer, [2, _, ..]))
            });
            session.fault_if(!is_list, Event::SmbNegotiateMalformedDialects);
            let offers =
                bytes.split(|&byte| byte == 0).filter_map(|offer| offer.strip_prefix(&[2]));
            let offers =
                offers.take(MAX_DIALECTS).map(|offer| name(take(&mut { offer }, 64), false));
            Detail::Negotiate(Box::new(Negotiate {
                offers: offers.collect(),
                ..Negotiate::default()
            }))
        }
        SESSION_SETUP_ANDX => {
            let mut logon = Logon::of(command.message, session);
            logon.software[0] = client_software(command);
            Detail::Logon(Box::new(logon))
        }
        TREE_CONNECT_ANDX => {
            let mut skip = command.word(6)?.into();
            // Suricata's buffers lack the first backslash in this dialect, and rules are written for them.
            let mut connect = Connect::to(command.string(&mut skip, is_wide).get(1..)?.to_vec());
            connect.services[0] = Some(command.string(&mut skip, false));
            Detail::Connect(Box::new(connect))
        }
        NT_CREATE_ANDX | OPEN_ANDX => {
            let (name, options) = (command.string(&mut 0, is_wide), command.at(39).le32());
            Detail::Create(Box::new(Create::new(name, command.at(35).le32(), options.unwrap_or(0))))
        }
        RENAME => {
            // A byte that tells the format precedes each name.
            let mut skip = 1;
            let from = command.string(&mut skip, is_wide);
            let names = Box::new([from, command.string(&mut (skip + 1), is_wide)]);
            Detail::Rename { names, handle: None }
        }
        CLOSE => {
            session.request_close(header, command.handle(0)?, call);
            return None;
        }
        READ_ANDX => {
            let block = Block { header, handle: command.handle(4)?, offset: command.offset(6, 20) };
            session.await_response(header).read = Some(block);
            return None;
        }
        WRITE | WRITE_AND_CLOSE => {
            let offset = command.at(4).le32().map(u64::from);
            let block = Block { header, handle: command.handle(0)?, offset };
            let mut data = bytes.get(if command.code == WRITE { 3 } else { 1 }..)?;
            session.data(block, take(&mut data, command.word(2)?.into()), call);
            if command.code == WRITE_AND_CLOSE {
                session.close(block.handle, call);
            }
            return None;
        }
        WRITE_ANDX => {
            let block = Block { header, handle: command.handle(4)?, offset: command.offset(6, 24) };
            return command.transfer(block, [20, 18, 22], session, call);
        }
        TRANSACTION => {
            command.word(28).filter(|&function| function == TRANSACT_NAMED_PIPE)?;
            let block = Block { header, handle: command.handle(30)?, offset: None };
            session.await_response(header).read = Some(block);
            return session.data(block, command.data(22, 24)?, call).and(None);
        }
        TRANSACTION2 => set_info(command, session)?,
        LOCKING_ANDX => return None,
        _ => Detail::None,
    };
    session.request(header, detail, call);
    if matches!(command.code, TRANSACTION2_SECONDARY | NT_TRANSACTION_SECONDARY | NT_CANCEL) {
        session.forget(header);
    }
    None
}

fn client_software(command: &Command) -> Option<[Vec<u8>; 2]> {
    let mut skip = usize::from(command.word(14)?);
    if command.words.len() == 26 {
        // Without a token there are two passwords, the account and its domain.
        skip += usize::from(command.word(16)?);
        (0..2).for_each(|_| drop(command.string(&mut skip, command.is_wide)));
    }
    Some(command.software(skip))
}

/// `None` for what is neither a renaming nor a deletion.
fn set_info(command: &Command, session: &mut Session) -> Option<Detail> {
    let (mut parameters, info) = (Reader(command.data(18, 20)?), command.data(22, 24)?);
    let (handle, level, from) = match command.word(28)? {
        SET_FILE_INFO => {
            let handle = Handle::V1(parameters.le16()?);
            (Some(handle), parameters.le16()?, session.name_of(handle))
        }
        SET_PATH_INFO => (None, parameters.le16()?, name(parameters.0.get(4..)?, command.is_wide)),
        _ => return None,
    };
    if DISPOSITION_LEVELS.contains(&level) {
        return Some(Detail::Disposition { name: from, handle, deletes: info.first()? & 1 != 0 });
    }
    let to = take(&mut Reader::at(info, 12).0, Reader::at(info, 8).le32()?.into());
    let names = Box::new([from, name(to, command.is_wide)]);
    (level == RENAME_LEVEL).then_some(Detail::Rename { names, handle })
}

fn response(
    header: Header,
    status: Status,
    command: &Command,
    session: &mut Session,
    call: &mut Call,
) -> Option<Rest> {
    let block = session.response(header, status, call, |operation| describe(operation, command))?;
    match command.code {
        READ_ANDX => command.transfer(block, [10, 14, 12], session, call),
        _ => session.data(block, command.data(12, 14)?, call).and(None),
    }
}

/// A refusal has no words.
fn describe(operation: &mut Operation, command: &Command) -> Option<()> {
    match &mut operation.detail {
        Detail::Negotiate(negotiate) => {
            operation.dialect = Dialect::v1(negotiate.offers.get(usize::from(command.word(0)?))?);
            negotiate.server = Reader::at(command.message, command.bytes).array().map(Guid);
        }
        Detail::Logon(logon) => {
            let token = command.word(4).map(|_| command.word(6).unwrap_or(0))?;
            logon.software[1] = Some(command.software(token.into()));
        }
        Detail::Connect(connect) => {
            connect.services[1] = command.word(0).map(|_| command.string(&mut 0, false));
        }
        Detail::Create(create) if command.code == OPEN_ANDX => {
            (create.handle, create.size) = (command.handle(4), command.at(12).le32()?.into());
        }
        Detail::Create(create) => {
            create.handle = command.handle(5);
            create.read_times(command.at(11))?;
            create.size = command.at(55).le64()?;
        }
        _ => {}
    }
    Some(())
}
