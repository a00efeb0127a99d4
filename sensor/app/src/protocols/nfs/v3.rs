//! The procedures of NFS 2 and 3 (RFC 1094 and RFC 1813).

use super::operation::{Operation, bounded};
use super::rpc::{Head, Xdr};
use super::session::{Asking, Purpose, Session, Step};
use crate::parser::Call;

const V2_HANDLE: usize = 32;
const V2_ATTRIBUTES: usize = 68;
const V3_ATTRIBUTES: usize = 84;
const FILE_SYNC: u32 = 2;

/// The procedures that say more than which one they are.
#[derive(Clone, Copy, PartialEq)]
enum Procedure {
    Null,
    Lookup,
    Create,
    /// It makes or removes an entry of a directory.
    Entry,
    Rename,
    /// It asks about a file whose name is worth having.
    Inquire,
    ReadDirectoryPlus,
    Read,
    Write,
    Commit,
    Other,
}

impl Procedure {
    fn of(head: Head) -> Self {
        match (head.version, head.procedure) {
            (_, 0) | (2, 3 | 7) => Self::Null,
            (2, 4) | (3, 3) => Self::Lookup,
            (2, 9) | (3, 8) => Self::Create,
            (2, 10 | 14 | 15) | (3, 9 | 12 | 13) => Self::Entry,
            (2, 11) | (3, 14) => Self::Rename,
            (_, 1) | (3, 4) => Self::Inquire,
            (3, 17) => Self::ReadDirectoryPlus,
            (_, 6) => Self::Read,
            (2, 8) | (3, 7) => Self::Write,
            (3, 21) => Self::Commit,
            _ => Self::Other,
        }
    }
}

fn handle<'a>(xdr: &mut Xdr<'a>, head: Head) -> Option<&'a [u8]> {
    if head.version == 2 { xdr.fixed(V2_HANDLE) } else { xdr.handle() }
}

/// Passes over attributes that need not be there.
fn skip_attributes(xdr: &mut Xdr) -> Option<()> {
    if xdr.flag()? { xdr.fixed(V3_ATTRIBUTES).map(drop) } else { Some(()) }
}

/// Without `arguments` it is encrypted. `None` if it is malformed.
pub(super) fn call(asking: &mut Asking, arguments: Option<Xdr>) -> Option<()> {
    let head = asking.request.head;
    let (procedure, number) = (Procedure::of(head), head.procedure);
    let Some(mut xdr) = arguments.filter(|_| procedure != Procedure::Null) else {
        asking.open(Operation::new(asking.request, number), Purpose::End);
        return Some(());
    };
    let file = handle(&mut xdr, head)?;
    match (procedure, head.version) {
        (Procedure::Read, 2) => asking.read(number, file, xdr.word()?.into()),
        (Procedure::Read, _) => asking.read(number, file, xdr.hyper()?),
        (Procedure::Write, 2) => {
            let offset = xdr.skip("w")?.word()?.into();
            asking.write(number, file, (offset, xdr.skip("w")?.data()?, true));
        }
        (Procedure::Write, _) => {
            let (offset, stability) = (xdr.hyper()?, xdr.skip("w")?.word()?);
            asking.write(number, file, (offset, xdr.data()?, stability == FILE_SYNC));
        }
        (Procedure::Commit, _) if asking.commit(file) => {}
        _ => {
            let (mut operation, mut purpose) = (asking.operation_on(number, file), Purpose::End);
            match procedure {
                Procedure::Lookup | Procedure::Create => {
                    operation.name = bounded(xdr.opaque()?);
                    purpose = Purpose::Name(operation.name.clone());
                }
                Procedure::Entry => operation.name = bounded(xdr.opaque()?),
                Procedure::Rename => {
                    operation.name = bounded(xdr.opaque()?);
                    handle(&mut xdr, head)?;
                    operation.new_name = Some(bounded(xdr.opaque()?));
                }
                Procedure::Other => operation.name = Vec::new(),
                _ => {}
            }
            asking.open(operation, purpose);
        }
    }
    Some(())
}

/// `None` if it is malformed.
pub(super) fn reply(
    session: &mut Session,
    (head, step): (Head, &Step),
    status: &mut Option<u32>,
    mut xdr: Xdr,
    call: &mut Call,
) -> Option<()> {
    let procedure = Procedure::of(head);
    *status = Some(if procedure == Procedure::Null { 0 } else { xdr.word()? });
    match &step.purpose {
        _ if *status != Some(0) => {}
        // The reply to a creation need not have the handle.
        Purpose::Name(name)
            if head.version == 2 || procedure == Procedure::Lookup || xdr.flag()? =>
        {
            let found = handle(&mut xdr, head)?;
            session.name(found, name);
            let lookup = step.transaction.filter(|_| procedure == Procedure::Lookup);
            let lookup = lookup.and_then(|id| session.ledger.get(id));
            lookup.into_iter().for_each(|entry| entry.content.set_handle(found));
        }
        &Purpose::Read { ref handle, offset } => {
            let block = if head.version == 2 {
                let size = Xdr(xdr.fixed(V2_ATTRIBUTES)?).skip("sw")?.word()?;
                let bytes = xdr.data()?;
                (offset, bytes, offset + bytes.len() as u64 >= size.into())
            } else {
                skip_attributes(&mut xdr)?;
                let (count, is_last, bytes) = (xdr.word()?, xdr.flag()?, xdr.data()?);
                (offset, bytes, is_last && bytes.len() >= count as usize)
            };
            session.transfers.read(handle, block, &mut session.ledger, call);
        }
        _ if procedure == Procedure::ReadDirectoryPlus => {
            skip_attributes(&mut xdr)?;
            xdr.skip("h")?;
            while xdr.flag()? {
                let name = xdr.skip("h")?.opaque()?;
                skip_attributes(xdr.skip("h")?)?;
                if xdr.flag()? {
                    let found = xdr.handle()?;
                    if !matches!(name, b"." | b"..") {
                        session.name(found, name);
                    }
                }
            }
        }
        _ => {}
    }
    Some(())
}
