//! The compounds of NFS 4.0 to 4.2 (RFC 7530, RFC 8881 and RFC 7862). An operation does not say how
//! long it is, so a compound is followed up to the first that is not known here.

use super::operation::{Operation, bounded};
use super::rpc::Xdr;
use super::session::{Asking, Purpose, Session, Step};
use crate::Limit;
use crate::parser::Call;

pub(super) const COMPOUND: u32 = 1;
const CLOSE: u32 = 4;
const COMMIT: u32 = 5;
pub(super) const CREATE: u32 = 6;
const GETFH: u32 = 10;
const LOCK: u32 = 12;
const LOOKUP: u32 = 15;
const LOOKUPP: u32 = 16;
const OPEN: u32 = 18;
const PUTFH: u32 = 22;
const PUTPUBFH: u32 = 23;
const PUTROOTFH: u32 = 24;
pub(super) const READ: u32 = 25;
pub(super) const REMOVE: u32 = 28;
pub(super) const RENAME: u32 = 29;
const RESTOREFH: u32 = 31;
const SAVEFH: u32 = 32;
pub(super) const WRITE: u32 = 38;
const READ_PLUS: u32 = 68;
const FILE_SYNC: u32 = 2;
/// In one compound. Servers accept fewer.
const MAX_OPERATIONS: u32 = 256;

/// The arguments and the results of an operation, for [`Xdr::skip`].
fn layouts(operation: u32) -> Option<[&'static str; 2]> {
    Some(match operation {
        3 => ["w", "ww"],          // ACCESS
        CLOSE | 20 => ["ws", "s"], // OPEN_CONFIRM
        COMMIT => ["hw", "h"],
        CREATE => ["bo", "whhb"],
        7 | 30 => ["h", ""],         // DELEGPURGE, RENEW
        8 => ["s", ""],              // DELEGRETURN
        9 => ["b", "bo"],            // GETATTR
        GETFH | 27 => ["", "o"],     // READLINK
        11 | REMOVE => ["o", "whh"], // LINK
        LOCK => ["", "s"],
        13 => ["whhho", ""],  // LOCKT
        14 => ["wwshh", "s"], // LOCKU
        LOOKUP | PUTFH => ["o", ""],
        LOOKUPP | PUTPUBFH | PUTROOTFH | RESTOREFH | SAVEFH => ["", ""],
        17 | 37 => ["bo", ""], // NVERIFY, VERIFY
        OPEN => ["", "swhhwb"],
        19 | 58 => ["w", ""], // OPENATTR, RECLAIM_COMPLETE
        21 => ["swww", "s"],  // OPEN_DOWNGRADE
        READ | READ_PLUS => ["shw", "wo"],
        RENAME => ["oo", "whhwhh"],
        34 => ["sbo", "b"], // SETATTR
        WRITE => ["", "wwh"],
        39 => ["ho", ""],          // RELEASE_LOCKOWNER
        45 => ["s", ""],           // FREE_STATEID
        53 => ["swwww", "swwwww"], // SEQUENCE
        59 | 62 => ["shh", ""],    // ALLOCATE, DEALLOCATE
        69 => ["shw", "wh"],       // SEEK
        _ => return None,
    })
}

/// The current or the saved file of a compound. Its handle is unknown if only the server has it.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    handle: Option<&'a [u8]>,
    name: Option<&'a [u8]>,
}

impl<'a> Place<'a> {
    fn named(name: &'a [u8]) -> Self {
        Self { handle: None, name: Some(name) }
    }

    /// What the blocks of its file are joined under. A name stands in for an unknown handle.
    fn key(self, session: &mut Session) -> &'a [u8] {
        let name = self.name.unwrap_or_default();
        self.handle.unwrap_or_else(|| {
            let key = &name[..name.len().min(128)];
            session.name(key, name);
            key
        })
    }
}

/// The name that it opens, unless it opens the current file.
fn open_arguments<'a>(xdr: &mut Xdr<'a>) -> Option<Option<&'a [u8]>> {
    if xdr.skip("wwwho")?.flag()? {
        let layout = ["bo", "bo", "h", "hbo"].get(xdr.word()? as usize)?;
        xdr.skip(layout)?;
    }
    let claims =
        [("", true), ("w", false), ("s", true), ("", true), ("", false), ("s", false), ("", false)];
    let &(layout, has_name) = claims.get(xdr.word()? as usize)?;
    xdr.skip(layout)?;
    if has_name { xdr.opaque().map(Some) } else { Some(None) }
}

/// `None` if it is malformed.
pub(super) fn call(asking: &mut Asking, mut xdr: Xdr) -> Option<()> {
    let (mut current, mut saved) = (Place::default(), Place::default());
    let count = xdr.skip("ow")?.word()?;
    for index in 0..count {
        if index == MAX_OPERATIONS {
            asking.call.count(Limit::Transactions);
            break;
        }
        let number = xdr.word()?;
        let Some([layout, _]) = layouts(number) else {
            if index + 1 < count {
                asking.call.count(Limit::ParserGaveUp);
            }
            break;
        };
        asking.index = index;
        // The common layout follows what these begin with.
        match number {
            OPEN => current = open_arguments(&mut xdr)?.map_or(current, Place::named),
            CREATE => {
                let kind = xdr.word()?;
                let detail = if kind == 5 {
                    "o"
                } else if matches!(kind, 3 | 4) {
                    "ww"
                } else {
                    ""
                };
                current = Place::named(xdr.skip(detail)?.opaque()?);
            }
            LOCK => {
                let is_new_owner = xdr.skip("wwhh")?.flag()?;
                xdr.skip(if is_new_owner { "wswho" } else { "sw" })?;
            }
            WRITE => {
                let (offset, stability) = (xdr.skip("s")?.hyper()?, xdr.word()?);
                let key = current.key(asking.session);
                asking.write(WRITE, key, (offset, xdr.data()?, stability == FILE_SYNC));
            }
            _ => {}
        }
        let mut arguments = xdr;
        xdr.skip(layout)?;
        match number {
            PUTFH => current = Place { handle: Some(arguments.handle()?), name: None },
            LOOKUP => current = Place::named(arguments.opaque()?),
            LOOKUPP | PUTPUBFH | PUTROOTFH => current = Place::default(),
            SAVEFH => saved = current,
            RESTOREFH => current = saved,
            GETFH => current
                .name
                .into_iter()
                .for_each(|name| asking.expect(None, Purpose::Name(bounded(name)))),
            READ | READ_PLUS => {
                let key = current.key(asking.session);
                asking.read(READ, key, arguments.skip("s")?.hyper()?);
            }
            COMMIT => _ = current.handle.map(|handle| asking.commit(handle)),
            CLOSE => current.handle.into_iter().for_each(|handle| asking.close(handle)),
            CREATE | REMOVE | RENAME => {
                let mut operation = Operation::new(asking.request, number);
                operation.name =
                    bounded(if number == CREATE { current.name } else { arguments.opaque() }?);
                operation.new_name =
                    (number == RENAME).then(|| arguments.opaque().map(bounded)).flatten();
                asking.open(operation, Purpose::End);
            }
            _ => {}
        }
    }
    Some(())
}

fn skip_delegation(xdr: &mut Xdr) -> Option<()> {
    let layout = match xdr.word()? {
        0 => "",
        1 => "swwwwo",
        2 => "swwhwwwo",
        _ if matches!(xdr.word()?, 1 | 2) => "w",
        _ => "",
    };
    xdr.skip(layout).map(drop)
}

/// `None` if it is malformed.
pub(super) fn reply(
    session: &mut Session,
    steps: &[Step],
    statuses: &mut [Option<u32>],
    mut xdr: Xdr,
    call: &mut Call,
) -> Option<()> {
    // That of the last operation that ran, and so of all that did not.
    statuses.fill(Some(xdr.word()?));
    let last = steps.last()?.index;
    for index in (0..xdr.skip("o")?.word()?).take_while(|&index| index <= last) {
        let (number, status) = (xdr.word()?, xdr.word()?);
        let Some([_, layout]) = layouts(number).filter(|_| status == 0) else { break };
        let step = steps.iter().position(|step| step.index == index);
        step.into_iter().for_each(|at| statuses[at] = Some(0));
        match (number, step.map(|at| &steps[at].purpose)) {
            (GETFH, Some(Purpose::Name(name))) => session.name(xdr.handle()?, name),
            (READ, Some(&Purpose::Read { ref handle, offset })) => {
                let (is_last, length) = (xdr.flag()?, Xdr(xdr.0).word()?);
                let bytes = xdr.data()?;
                let block = (offset, bytes, is_last && bytes.len() == length as usize);
                session.transfers.read(handle, block, &mut session.ledger, call);
            }
            (READ_PLUS, Some(Purpose::Read { handle, .. })) => {
                let is_last = xdr.flag()?;
                for left in (0..xdr.word()?).rev() {
                    let (is_hole, offset) = (xdr.flag()?, xdr.hyper()?);
                    let (offset, bytes) = if is_hole {
                        session.transfers.lose(call.direction);
                        (offset.saturating_add(xdr.hyper()?), &[][..])
                    } else {
                        (offset, xdr.data()?)
                    };
                    let block = (offset, bytes, is_last && left == 0);
                    session.transfers.read(handle, block, &mut session.ledger, call);
                }
            }
            (OPEN, _) => skip_delegation(xdr.skip(layout)?)?,
            _ => _ = xdr.skip(layout)?,
        }
    }
    Some(())
}
