//! The pcap format.

use super::MAX_FRAME;
use super::error::Fault;
use super::input::{Input, Order};
use super::reader::{Buffered, Record};
use crate::{LinkType, Time};

const FILE_HEADER: usize = 24;
/// Each magic number with its nanoseconds per tick and the length of its record headers. The last
/// is Kuznetzov's variant, which some routers still write.
const VARIANTS: [(u32, u64, usize); 3] =
    [(0xa1b2_c3d4, 1000, 16), (0xa1b2_3c4d, 1, 16), (0xa1b2_cd34, 1000, 24)];

pub(super) struct Pcap {
    order: Order,
    nanos_per_tick: u64,
    record_header: usize,
    link: LinkType,
}

impl Pcap {
    /// `None` if the input is not pcap.
    pub fn open(input: &mut Input) -> Result<Option<Self>, Fault> {
        let Some(&magic) = input.peek_up_to(4)?.first_chunk::<4>() else { return Ok(None) };
        let variant = |order: Order| {
            VARIANTS.iter().find(|variant| variant.0 == order.u32(&magic, 0)).map(|v| (order, v))
        };
        let Some((order, &(_, nanos_per_tick, record_header))) =
            Order::BOTH.into_iter().find_map(variant)
        else {
            return Ok(None);
        };
        let header = input.take(FILE_HEADER)?;
        // The upper half of the field describes the frame check sequence.
        let link = LinkType(order.u32(input.bytes(header), 20) as u16);
        Ok(Some(Self { order, nanos_per_tick, record_header, link }))
    }

    #[inline]
    pub fn next_record(&self, input: &mut Input) -> Result<Option<Record>, Fault> {
        let Some(header) = input.peek::<16>()? else { return Ok(None) };
        let (time, length, wire_len) = self.read_header(&header);
        if length > MAX_FRAME {
            return Err(Fault::TooLarge(length));
        }
        let end = input.take(self.record_header + length)?.end;
        Ok(Some(Record { time, link: self.link, data: end - length..end, wire_len }))
    }

    /// Offers the records that lie whole in the buffer until one is refused, which then comes next.
    #[inline(always)]
    pub fn offer<'a>(&self, input: &'a mut Input, mut accepts: impl FnMut(Buffered<'a>) -> bool) {
        let (mut rest, start) = input.buffered();
        while let Some(header) = rest.first_chunk() {
            let (stamp, length, wire_len) = self.read_header(header);
            let size = self.record_header.saturating_add(length);
            let Some(record) = rest.split_off_mut(..size).filter(|_| length <= MAX_FRAME) else {
                return;
            };
            let (data, wire_len) = (&mut record[self.record_header..], wire_len.max(length as u32));
            if !accepts(Buffered { stamp, link: self.link, data, wire_len }) {
                return;
            }
            *start += size;
        }
    }

    /// A record's time, its length, and that of its frame on the wire.
    #[inline(always)]
    fn read_header(&self, header: &[u8; 16]) -> (Time, usize, u32) {
        let field = |at| self.order.u32(header, at);
        let nanos = u64::from(field(4)) * self.nanos_per_tick;
        (Time(Time::from_secs(field(0).into()).0 + nanos), field(8) as usize, field(12))
    }
}
