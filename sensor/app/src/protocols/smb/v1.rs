//! The SMB 1 commands that lead to shares, files and pipes ([MS-CIFS] 2.2.4).

use weir_wire::Direction::{ToClient, ToServer};

use super::operation::name;
use super::session::{Awaited, Handle, Session};
use crate::cut::{Reader, take};
use crate::parser::Call;

const HEADER: usize = 32;
const CLOSE: u8 = 0x04;
const WRITE: u8 = 0x0b;
const TRANSACTION: u8 = 0x25;
const OPEN_ANDX: u8 = 0x2d;
const READ_ANDX: u8 = 0x2e;
const WRITE_ANDX: u8 = 0x2f;
const SESSION_SETUP_ANDX: u8 = 0x73;
const TREE_CONNECT_ANDX: u8 = 0x75;
const NT_CREATE_ANDX: u8 = 0xa2;
const TRANSACT_NAMED_PIPE: u16 = 0x26;
const MAX_CHAIN: usize = 16;

/// One command of a message.
struct Block<'a> {
    message: &'a [u8],
    words: &'a [u8],
    /// Where the bytes behind the words begin.
    bytes: usize,
}

impl Block<'_> {
    fn word(&self, offset: usize) -> Option<u16> {
        Reader::at(self.words, offset).le16()
    }

    fn handle(&self, offset: usize) -> Option<Handle> {
        self.word(offset).map(Handle::from)
    }

    /// A string this far into the bytes. A wide one is aligned to the message.
    fn name(&self, skip: usize) -> Vec<u8> {
        let wide = self.message.get(11).is_some_and(|flags| flags & 0x80 != 0);
        name(
            Reader::at(self.message, (self.bytes + skip).next_multiple_of(1 + usize::from(wide))).0,
            wide,
        )
    }

    /// The data whose length and offset stand at these places in the words.
    fn data(&self, length: usize, high_length: Option<usize>, offset: usize) -> Option<&[u8]> {
        let high = high_length.and_then(|at| self.word(at)).unwrap_or(0);
        let length = u64::from(high) << 16 | u64::from(self.word(length)?);
        Some(take(&mut Reader::at(self.message, self.word(offset)?.into()).0, length))
    }
}

/// Returns the handle that any further bytes of the message are data for.
pub(super) fn message(message: &[u8], session: &mut Session, call: &mut Call) -> Option<Handle> {
    // The process and multiplex ids, without the tree and user ids that lie between them.
    let id = u64::from_le_bytes(Reader::at(message, 24).array()?) & 0xffff_0000_ffff_0000;
    let (mut command, mut at) = (*message.get(4)?, HEADER);
    let mut target = None;
    for _ in 0..MAX_CHAIN {
        let mut reader = Reader::at(message, at);
        let words = reader.u8().and_then(|count| reader.bytes(2 * usize::from(count)))?;
        let block = Block { message, words, bytes: at + 1 + words.len() + 2 };
        target = match call.direction {
            ToServer => request(command, id, &block, session, call),
            ToClient => response(command, id, &block, session, call),
        };
        let chains = matches!(
            command,
            OPEN_ANDX..=WRITE_ANDX | SESSION_SETUP_ANDX | TREE_CONNECT_ANDX | NT_CREATE_ANDX
        );
        match (words.first(), block.word(2).map(usize::from)) {
            (Some(&next), Some(offset)) if chains && next != 0xff && offset > at => {
                (command, at) = (next, offset)
            }
            _ => break,
        }
    }
    target
}

fn request(
    command: u8,
    id: u64,
    block: &Block,
    session: &mut Session,
    call: &mut Call,
) -> Option<Handle> {
    match command {
        SESSION_SETUP_ANDX => session.logon(block.message, call),
        // Suricata's buffers lack the first backslash in this dialect, and rules are written for them.
        TREE_CONNECT_ANDX => session.await_response(
            id,
            Awaited::Share(block.name(block.word(6)?.into()).get(1..)?.to_vec()),
        ),
        NT_CREATE_ANDX | OPEN_ANDX => session.await_response(id, Awaited::Handle(block.name(0))),
        READ_ANDX => session.await_response(id, Awaited::Data(block.handle(4)?)),
        CLOSE => session.close(block.handle(0)?, call),
        WRITE => {
            let data =
                take(&mut Reader::at(block.message, block.bytes + 3).0, block.word(2)?.into());
            session.data(block.handle(0)?, data, call);
        }
        WRITE_ANDX => {
            session.data(block.handle(4)?, block.data(20, Some(18), 22)?, call);
            return block.handle(4);
        }
        TRANSACTION if block.word(28)? == TRANSACT_NAMED_PIPE => {
            session.data(block.handle(30)?, block.data(22, None, 24)?, call);
            session.await_response(id, Awaited::Data(block.handle(30)?));
        }
        _ => {}
    }
    None
}

fn response(
    command: u8,
    id: u64,
    block: &Block,
    session: &mut Session,
    call: &mut Call,
) -> Option<Handle> {
    if !matches!(command, TREE_CONNECT_ANDX | NT_CREATE_ANDX | OPEN_ANDX | READ_ANDX | TRANSACTION)
    {
        return None;
    }
    match (command, session.answered(id)?) {
        (_, Awaited::Share(name)) => session.connect(
            name,
            Reader::at(block.message, block.bytes).0.starts_with(b"IPC"),
            call,
        ),
        (NT_CREATE_ANDX, Awaited::Handle(name)) => session.opened(block.handle(5)?, name, call),
        (OPEN_ANDX, Awaited::Handle(name)) => session.opened(block.handle(4)?, name, call),
        (TRANSACTION, Awaited::Data(handle)) => {
            session.data(handle, block.data(12, None, 14)?, call)
        }
        (READ_ANDX, Awaited::Data(handle)) => {
            session.data(handle, block.data(10, Some(14), 12)?, call);
            return Some(handle);
        }
        _ => {}
    }
    None
}
