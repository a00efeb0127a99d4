//! The SMB 2 and 3 commands that lead to shares, files and pipes ([MS-SMB2] 2.2).

use weir_wire::Direction::{ToClient, ToServer};

use super::operation::name;
use super::session::{Awaited, Handle, Session};
use crate::cut::{Reader, take};
use crate::parser::Call;

const HEADER: usize = 64;
const SESSION_SETUP: u16 = 1;
const TREE_CONNECT: u16 = 3;
const CREATE: u16 = 5;
const CLOSE: u16 = 6;
const READ: u16 = 8;
const WRITE: u16 = 9;
const IOCTL: u16 = 11;
const PIPE_SHARE: u8 = 2;
const PIPE_TRANSCEIVE: u32 = 0x0011_c017;
const STATUS_PENDING: u32 = 0x103;
/// More data follows; what is there counts.
const STATUS_BUFFER_OVERFLOW: u32 = 0x8000_0005;

/// One command with its header. Offsets given to the accessors count from the end of the header.
#[derive(Clone, Copy)]
struct Command<'a>(&'a [u8]);

impl<'a> Command<'a> {
    fn u16(self, offset: usize) -> Option<u32> {
        Reader::at(self.0, HEADER + offset).le16().map(u32::from)
    }

    fn u32(self, offset: usize) -> Option<u32> {
        Reader::at(self.0, HEADER + offset).le32()
    }

    fn handle(self, offset: usize) -> Option<Handle> {
        Reader::at(self.0, HEADER + offset).array().map(Handle::from_le_bytes)
    }

    fn data(self, offset: u32, length: u32) -> &'a [u8] {
        take(&mut Reader::at(self.0, offset as usize).0, length.into())
    }

    /// The name whose offset and length stand at `at`.
    fn name(self, at: usize) -> Option<Vec<u8>> {
        Some(name(self.data(self.u16(at)?, self.u16(at + 2)?), true))
    }
}

/// Returns the handle that any further bytes of the message are data for.
pub(super) fn compound(mut rest: &[u8], session: &mut Session, call: &mut Call) -> Option<Handle> {
    loop {
        let next = Reader::at(rest, 20).le32()?;
        let is_last = (next as usize) < HEADER;
        let bytes = take(&mut rest, if is_last { u64::MAX } else { next.into() });
        let (status, kind) = (Reader::at(bytes, 8).le32()?, Reader::at(bytes, 12).le16()?);
        let id = u64::from_le_bytes(Reader::at(bytes, 24).array()?);
        let target = match (call.direction, status) {
            (ToServer, _) => request(kind, id, Command(bytes), session, call),
            (ToClient, STATUS_PENDING) => None,
            (ToClient, _) => {
                match (session.answered(id), matches!(status, 0 | STATUS_BUFFER_OVERFLOW)) {
                    (Some(Awaited::Share(name)), granted) => {
                        session.connect(
                            name,
                            granted && bytes.get(HEADER + 2) == Some(&PIPE_SHARE),
                            call,
                        );
                        None
                    }
                    (Some(awaited), true) => response(kind, awaited, Command(bytes), session, call),
                    _ => None,
                }
            }
        };
        if is_last {
            return target;
        }
    }
}

fn request(
    kind: u16,
    id: u64,
    command: Command,
    session: &mut Session,
    call: &mut Call,
) -> Option<Handle> {
    match kind {
        SESSION_SETUP => session.logon(command.0, call),
        TREE_CONNECT => session.await_response(id, Awaited::Share(command.name(4)?)),
        CREATE => session.await_response(id, Awaited::Handle(command.name(44)?)),
        CLOSE => session.close(command.handle(8)?, call),
        READ => session.await_response(id, Awaited::Data(command.handle(16)?)),
        WRITE => {
            session.data(command.handle(16)?, command.data(command.u16(2)?, command.u32(4)?), call);
            return command.handle(16);
        }
        IOCTL if command.u32(4)? == PIPE_TRANSCEIVE => {
            session.data(
                command.handle(8)?,
                command.data(command.u32(24)?, command.u32(28)?),
                call,
            );
            session.await_response(id, Awaited::Data(command.handle(8)?));
        }
        _ => {}
    }
    None
}

fn response(
    kind: u16,
    awaited: Awaited,
    command: Command,
    session: &mut Session,
    call: &mut Call,
) -> Option<Handle> {
    match (kind, awaited) {
        (CREATE, Awaited::Handle(name)) => session.opened(command.handle(64)?, name, call),
        (IOCTL, Awaited::Data(handle)) => {
            session.data(handle, command.data(command.u32(32)?, command.u32(36)?), call)
        }
        (READ, Awaited::Data(handle)) => {
            session.data(handle, command.data(command.u16(2)? & 0xff, command.u32(4)?), call);
            return Some(handle);
        }
        _ => {}
    }
    None
}
