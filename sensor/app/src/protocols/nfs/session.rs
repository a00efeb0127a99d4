//! What all versions of NFS mean: calls that await their reply, and the names of handles.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_wire::Direction::{ToClient, ToServer};

use super::operation::{Operation, bounded};
use super::rpc::{Head, Reply, Request};
use super::transfer::Transfers;
use super::{v3, v4};
use crate::ledger::FramedLedger;
use crate::parser::Call;
use crate::{Event, Limit, Stage};

const MAX_NAMES: usize = 1024;
/// In one compound.
const MAX_STEPS: usize = 64;
/// Of all the calls that await a reply. Each close looks through them.
const MAX_AWAITED_STEPS: usize = 2048;

/// What is to be done with one result.
#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Purpose {
    /// Its status ends the transaction.
    End,
    /// Its status is noted, and the transfer goes on.
    Note,
    /// It gives the handle of this name.
    Name(Vec<u8>),
    Read {
        handle: Vec<u8>,
        offset: u64,
    },
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Step {
    /// Within a compound.
    pub index: u32,
    pub transaction: Option<u64>,
    pub purpose: Purpose,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Awaited {
    pub head: Head,
    pub steps: SmallVec<[Step; 1]>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Session {
    pub ledger: FramedLedger<Operation>,
    pub transfers: Transfers,
    awaited: VecDeque<Awaited>,
    names: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The keys of `names`, oldest first.
    named: VecDeque<Vec<u8>>,
    /// Of all handles and names.
    size_of_names: usize,
}

/// One call as it is being read.
pub(super) struct Asking<'s, 'a, 'c, 'd> {
    pub session: &'s mut Session,
    pub request: &'s Request<'a>,
    pub call: &'s mut Call<'c, 'd>,
    /// Of the current operation within a compound.
    pub index: u32,
    steps: SmallVec<[Step; 1]>,
}

impl Asking<'_, '_, '_, '_> {
    pub fn expect(&mut self, transaction: Option<u64>, purpose: Purpose) {
        let step = Step { index: self.index, transaction, purpose };
        if self.steps.len() < MAX_STEPS {
            return self.steps.push(step);
        }
        self.call.count(Limit::Transactions);
        self.session.conclude(&step, None, None);
    }

    /// Opens the transaction of a procedure that moves no data.
    pub fn open(&mut self, operation: Operation, purpose: Purpose) {
        let entry = self.session.ledger.open(operation, self.call.context);
        entry.advance(ToServer, Stage::Done);
        let transaction = entry.id;
        self.expect(Some(transaction), purpose);
    }

    pub fn awaits_read(&self, of: &[u8]) -> bool {
        let earlier = self.session.awaited.iter().flat_map(|awaited| &awaited.steps);
        let mut purposes = earlier.chain(&self.steps).map(|step| &step.purpose);
        purposes.any(|purpose| matches!(purpose, Purpose::Read { handle, .. } if handle == of))
    }

    /// Of the procedure or operation `number`, on the file that has `handle`.
    pub fn operation_on(&self, number: u32, handle: &[u8]) -> Operation {
        let mut operation = Operation::new(self.request, number);
        operation.name = self.session.names.get(handle).cloned().unwrap_or_default();
        operation.set_handle(handle);
        operation
    }
}

impl Session {
    /// `None` if it is malformed.
    pub fn call(&mut self, request: Request, call: &mut Call) -> Option<()> {
        self.transfers.end_idle(&mut self.ledger, call);
        // Over UDP, a call is repeated until its reply comes.
        let repeated = self.take_awaited(request.head.xid);
        repeated.into_iter().for_each(|awaited| self.give_up(awaited));
        let (head, steps) = (request.head, SmallVec::new());
        let mut asking = Asking { session: self, request: &request, call, index: 0, steps };
        let outcome = match (head.version, head.unwrap(request.body)) {
            (2 | 3, arguments) => v3::call(&mut asking, arguments),
            (4, Some(arguments)) if head.procedure == v4::COMPOUND => {
                v4::call(&mut asking, arguments)
            }
            _ => Some(()),
        };
        let steps = asking.steps;
        let mut all_steps: usize = self.awaited.iter().map(|awaited| awaited.steps.len()).sum();
        while (self.awaited.len() >= call.context.config.max_transactions
            || all_steps > MAX_AWAITED_STEPS)
            && let Some(oldest) = self.awaited.pop_front()
        {
            all_steps -= oldest.steps.len();
            self.give_up(oldest);
            call.count(Limit::Transactions);
            let newest = steps.iter().find_map(|step| step.transaction);
            let newest = newest.and_then(|id| self.ledger.get(id));
            newest.into_iter().for_each(|entry| entry.raise(Event::NfsTooManyTransactions));
        }
        self.awaited.push_back(Awaited { head, steps });
        outcome
    }

    pub fn take_awaited(&mut self, xid: u32) -> Option<Awaited> {
        let index = self.awaited.iter().position(|awaited| awaited.head.xid == xid)?;
        self.awaited.remove(index)
    }

    fn give_up(&mut self, awaited: Awaited) {
        awaited.steps.iter().for_each(|step| self.conclude(step, None, None));
    }

    /// `None` if it is malformed.
    pub fn reply(&mut self, awaited: Awaited, reply: Reply, call: &mut Call) -> Option<()> {
        let Awaited { head, steps } = awaited;
        let results = reply.body.and_then(|body| head.unwrap(body));
        let mut statuses: SmallVec<[Option<u32>; 1]> = SmallVec::from_elem(None, steps.len());
        let outcome =
            results.filter(|_| !steps.is_empty()).map_or(Some(()), |results| match head.version {
                4 => v4::reply(self, &steps, &mut statuses, results, call),
                _ => v3::reply(self, (head, &steps[0]), &mut statuses[0], results, call),
            });
        for (step, status) in steps.iter().zip(statuses) {
            self.conclude(step, Some(reply.is_accepted), status);
            if let Purpose::Read { handle, .. } = &step.purpose {
                self.transfers.end_read(handle, status != Some(0), &mut self.ledger, call);
            }
        }
        outcome
    }

    fn conclude(&mut self, step: &Step, is_accepted: Option<bool>, status: Option<u32>) {
        let Some(entry) = step.transaction.and_then(|id| self.ledger.get(id)) else { return };
        entry.content.is_accepted = is_accepted.or(entry.content.is_accepted);
        entry.content.status = status.or(entry.content.status);
        if matches!(step.purpose, Purpose::End | Purpose::Name(_)) {
            entry.end(ToClient);
        }
    }

    pub fn name(&mut self, handle: &[u8], name: &[u8]) {
        let name = bounded(name);
        self.size_of_names += name.len();
        if let Some(known) = self.names.get_mut(handle) {
            self.size_of_names -= std::mem::replace(known, name).len();
            return;
        }
        let is_full = self.named.len() >= MAX_NAMES;
        if let Some(oldest) = self.named.pop_front_if(|_| is_full) {
            let name = self.names.remove(&oldest).unwrap_or_default();
            self.size_of_names -= 2 * oldest.len() + name.len();
        }
        self.size_of_names += 2 * handle.len();
        self.names.insert(handle.to_vec(), name);
        self.named.push_back(handle.to_vec());
    }

    pub fn malformed(&mut self, call: &mut Call) {
        let entry = self.ledger.message(call.direction, Operation::default(), call.context);
        entry.raise(Event::NfsMalformedData);
    }

    /// The connection is over in the call's direction.
    pub fn end_direction(&mut self, call: &mut Call) {
        self.transfers.end_direction(&mut self.ledger, call);
        if call.direction == ToClient {
            self.awaited.clear();
        }
    }

    pub fn heap_size(&self) -> usize {
        let steps = self.awaited.iter().flat_map(|awaited| &awaited.steps);
        let steps = steps.map(|step| match &step.purpose {
            Purpose::Name(bytes) | Purpose::Read { handle: bytes, .. } => bytes.capacity(),
            Purpose::End | Purpose::Note => 0,
        });
        steps.map(|size| size + size_of::<Step>()).sum::<usize>()
            + self.awaited.capacity() * size_of::<Awaited>()
            + self.named.capacity() * 4 * size_of::<Vec<u8>>()
            + self.size_of_names
            + self.transfers.heap_size()
    }
}
