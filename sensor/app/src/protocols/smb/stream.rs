//! Cuts one direction into NetBIOS messages, and those into the commands of a compound.

use serde::{Deserialize, Serialize};

use super::open::Rest;
use super::session::Session;
use super::{v1, v2};
use crate::cut::{Partial, take};
use crate::ledger::Gathered;
use crate::parser::Call;
use crate::{Event, Limit, Protocol};

/// Every header and parameter lies within this much of a command. The rest is streamed.
const MAX_GATHERED: usize = 66 << 10;
/// The header and parameters of a read or write lie within this much.
const BEFORE_DATA: usize = 112;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
enum State {
    #[default]
    Header,
    Command,
    /// What is left of a long command, which may begin with data for an open file or pipe.
    Tail {
        left: u32,
        data: Option<Rest>,
    },
    /// After a gap, until bytes come that begin a message.
    Lost,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Stream {
    state: State,
    partial: Partial,
    /// Of the message, with what `partial` holds.
    left: u32,
    chain: v2::Chain,
    /// The message so far, if any rule reads frames.
    frame: Option<Box<Gathered>>,
}

impl Stream {
    pub fn feed(&mut self, mut input: &[u8], session: &mut Session, call: &mut Call) {
        while !input.is_empty() {
            match self.state {
                State::Header => {
                    let Some(header) = self.partial.array(&mut input) else { return };
                    self.begin(header, session, call);
                }
                State::Command => {
                    let length = self.command_length(input);
                    let wanted = MAX_GATHERED.min(length as usize);
                    let Some(start) = self.partial.frame(&mut input, wanted) else { return };
                    let left = length - start.len() as u32;
                    let data = self.parse(&start, left, session, call);
                    self.pass(&start, (left, data), session, call);
                }
                State::Tail { left, data } => {
                    let bytes = take(&mut input, left.into());
                    let data = data.and_then(|data| session.more_data(data, bytes, call));
                    self.pass(bytes, (left - bytes.len() as u32, data), session, call);
                }
                State::Lost => {
                    let Some(start) = next_message(input) else { return };
                    (input, self.state) = (&input[start..], State::Header);
                }
            }
        }
    }

    pub fn gap(&mut self, length: u64, session: &mut Session, call: &mut Call) {
        self.cut_off(session, call);
        session.lose();
        let within = length.min(self.left.into()) as u32;
        self.frame.iter_mut().for_each(|frame| frame.lose(within));
        self.left -= within;
        let tail = match self.state {
            _ if u64::from(within) < length => {
                self.end_frame(session, call);
                return self.state = State::Lost;
            }
            State::Tail { left, data } if within <= left => {
                (left - within, data.and_then(|data| data.after(within)))
            }
            // The start of a later command is lost, and with it the places of all others.
            _ => (self.left, None),
        };
        self.pass(&[], tail, session, call);
    }

    pub fn close(&mut self, session: &mut Session, call: &mut Call) {
        self.cut_off(session, call);
        let missing = self.left;
        self.frame.iter_mut().for_each(|frame| frame.lose(missing));
        self.end_frame(session, call);
    }

    fn begin(&mut self, header: [u8; 4], session: &mut Session, call: &mut Call) {
        match header {
            [0, ..] => {
                (self.left, self.chain) = (u32::from_be_bytes(header), v2::Chain::default());
                if call.context.config.wanted_frames.contains(&Protocol::Smb) {
                    self.frame.insert(Box::default()).extend(&header);
                }
                self.pass(&[], (0, None), session, call);
            }
            // NetBIOS's own.
            [0x81..=0x85, _, high, low] => {
                self.left = u16::from_be_bytes([high, low]).into();
                self.pass(&[], (self.left, None), session, call);
            }
            _ => {
                call.count(Limit::ParserGaveUp);
                self.state = State::Lost;
            }
        }
    }

    /// Until its header shows otherwise, a command is all the rest of the message.
    fn command_length(&self, input: &[u8]) -> u32 {
        let announced = self.partial.peek(input).and_then(v2::compounded_length);
        announced.map_or(self.left, |length| length.min(self.left))
    }

    /// `left` bytes of the command follow its `start`.
    fn parse(
        &mut self,
        start: &[u8],
        left: u32,
        session: &mut Session,
        call: &mut Call,
    ) -> Option<Rest> {
        let data = match *start {
            [0xff, b'S', b'M', b'B', ..] => v1::message(start, session, call),
            [0xfe, b'S', b'M', b'B', ..] => {
                v2::command(start, left, &mut self.chain, session, call)
            }
            [0xfd, b'S', b'M', b'B', ..] => {
                call.context.counters.encrypted_smb += start.len() as u64 + u64::from(left);
                None
            }
            [0xfc, b'S', b'M', b'B', ..] => {
                call.count(Limit::Decompression);
                None
            }
            _ => session.fault_if(true, Event::SmbMalformedData).and(None),
        };
        session.report_faults(call);
        data
    }

    /// `bytes` of the message are dealt with, and `left` more belong to the same command.
    fn pass(
        &mut self,
        bytes: &[u8],
        (left, data): (u32, Option<Rest>),
        session: &mut Session,
        call: &mut Call,
    ) {
        self.left -= bytes.len() as u32;
        self.frame.iter_mut().for_each(|frame| frame.extend(bytes));
        self.state = match (left, self.left) {
            (1.., _) => State::Tail { left, data },
            (0, 1..) => State::Command,
            (0, 0) => {
                self.end_frame(session, call);
                State::Header
            }
        };
    }

    /// Makes do with what has been gathered. Only a read or write is of use without its end.
    fn cut_off(&mut self, session: &mut Session, call: &mut Call) {
        let (length, start) = (self.command_length(&[]), self.partial.take());
        if let State::Command = self.state {
            let left = length - start.len() as u32;
            let is_of_use =
                start.len() >= BEFORE_DATA && (v1::moves_data(&start) || v2::moves_data(&start));
            let data = is_of_use.then(|| self.parse(&start, left, session, call)).flatten();
            self.pass(&start, (left, data), session, call);
        }
    }

    fn end_frame(&mut self, session: &mut Session, call: &mut Call) {
        if let Some(frame) = self.frame.take() {
            session.ledger.keep_gathered(*frame, call);
        }
    }

    pub fn heap_size(&self) -> usize {
        let frame = self.frame.as_ref().map_or(0, |frame| frame.size());
        self.partial.heap_size() + self.chain.heap_size() + frame
    }
}

fn next_message(input: &[u8]) -> Option<usize> {
    let starts = memchr::memmem::find_iter(input, b"SMB").filter_map(|at| at.checked_sub(5));
    starts.into_iter().find(|&start| matches!(input[start..], [0, _, _, _, 0xfc..=0xff, ..]))
}
