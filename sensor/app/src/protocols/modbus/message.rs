//! A Modbus message with its MBAP header, after the Application Protocol Specification 1.1b3.

use weir_wire::Direction::{self, ToServer};

use crate::Event;
use crate::cut::Reader;

/// Up to and including the length, which counts what follows.
pub(super) const HEADER: usize = 6;
pub(super) const MAX_LENGTH: usize = 254;
const COIL_ON: u16 = 0xff00;

#[derive(Clone, Copy, Default)]
pub(super) struct Faults(u8);

impl Faults {
    pub const VALUE: Self = Self(1);
    const LENGTH: Self = Self(2);
    const EXCEPTION: Self = Self(4);
    const FUNCTION: Self = Self(8);
    const PROTOCOL: Self = Self(16);

    /// With their names in records.
    pub const ALL: [(Self, &str, Event); 5] = [
        (Self::VALUE, "DATA_VALUE", Event::ModbusInvalidValue),
        (Self::LENGTH, "DATA_LENGTH", Event::ModbusInvalidLength),
        (Self::EXCEPTION, "EXC_CODE", Event::ModbusInvalidExceptionCode),
        (Self::FUNCTION, "FUNC_CODE", Event::ModbusInvalidFunctionCode),
        (Self::PROTOCOL, "PROTO_ID", Event::ModbusInvalidProtocolId),
    ];

    pub fn has(self, fault: Self) -> bool {
        self.0 & fault.0 != 0
    }

    pub fn add_if(&mut self, is_wrong: bool, fault: Self) {
        self.0 |= if is_wrong { fault.0 } else { 0 };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Category {
    Assigned,
    Unassigned,
    User,
    Reserved,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Table {
    Discretes,
    Coils,
    Input,
    Holding,
}

impl Table {
    /// The bytes that this many of its items take.
    fn size_of(self, quantity: u16) -> usize {
        match self {
            Self::Discretes | Self::Coils => usize::from(quantity).div_ceil(8),
            Self::Input | Self::Holding => usize::from(quantity) * 2,
        }
    }
}

/// Items of a table. On the wire their addresses count from 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Items {
    pub address: u16,
    pub quantity: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write<'a> {
    /// Also the response to a write of several, with their quantity as the value.
    One {
        address: u16,
        value: u16,
    },
    Several(Items, &'a [u8]),
    Masked {
        address: u16,
        and: u16,
        or: u16,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    Exception(u8),
    Diagnostic(u16, &'a [u8]),
    Encapsulated(u8, &'a [u8]),
    Access {
        read: Option<Items>,
        write: Option<Write<'a>>,
    },
    /// The response to a read.
    Values(&'a [u8]),
    Other(&'a [u8]),
}

pub(super) struct Message<'a> {
    pub transaction_id: u16,
    pub protocol_id: u16,
    pub unit: u8,
    /// The highest bit marks an exception.
    pub function: u8,
    pub data: Data<'a>,
    pub faults: Faults,
}

impl<'a> Message<'a> {
    /// `None` without a whole header.
    pub fn parse(bytes: &'a [u8], direction: Direction) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (transaction_id, protocol_id, length) =
            (reader.be16()?, reader.be16()?, reader.be16()?);
        let [unit, function] = reader.array().unwrap_or_default();
        let (data, faults) = (Data::Other(reader.0), Faults::default());
        let mut message = Self { transaction_id, protocol_id, unit, function, data, faults };
        message.faults.add_if(protocol_id != 0, Faults::PROTOCOL);
        let mut data = None;
        if (2..=MAX_LENGTH).contains(&length.into()) {
            let read = if direction == ToServer { Self::request } else { Self::response };
            data = read(&mut message, &mut reader);
        }
        message.faults.add_if(data.is_none() || !reader.0.is_empty(), Faults::LENGTH);
        Some(Self { data: data.unwrap_or(message.data), ..message })
    }

    /// The table that its function reads or writes.
    pub fn table(&self) -> Option<Table> {
        Some(match self.function & 0x7f {
            1 | 5 | 15 => Table::Coils,
            2 => Table::Discretes,
            4 => Table::Input,
            3 | 6 | 16 | 22 | 23 => Table::Holding,
            _ => return None,
        })
    }

    pub fn reads(&self) -> bool {
        matches!(self.function & 0x7f, 1..=4 | 23)
    }

    pub fn writes(&self) -> bool {
        matches!(self.function & 0x7f, 5 | 6 | 15 | 16 | 22 | 23)
    }

    pub fn category(&self) -> Option<Category> {
        Some(match (self.function, self.data) {
            (0 | 0x80.., _) => return None,
            (_, Data::Diagnostic(5..=9 | 22.., _) | Data::Encapsulated(..=12 | 15.., _)) => {
                Category::Reserved
            }
            (1..=24 | 43, _) => Category::Assigned,
            (41 | 42 | 90 | 91 | 125..=127, _) => Category::Reserved,
            (65..=72 | 100..=110, _) => Category::User,
            _ => Category::Unassigned,
        })
    }

    /// Whether this response says what `request` must lead to.
    pub fn fits(&self, request: &Self) -> bool {
        let Data::Access { read, write } = request.data else { return true };
        match (self.data, read, write) {
            (Data::Values(values), Some(items), _) => {
                self.table().is_some_and(|table| table.size_of(items.quantity) == values.len())
            }
            (Data::Access { write: echo, .. }, _, Some(Write::Several(items, _))) => {
                echo == Some(Write::One { address: items.address, value: items.quantity })
            }
            (Data::Access { write: echo, .. }, ..) => echo == write,
            _ => true,
        }
    }

    fn request(&mut self, reader: &mut Reader<'a>) -> Option<Data<'a>> {
        self.faults.add_if(matches!(self.function, 0 | 0x80..), Faults::FUNCTION);
        let (read, write) = match self.function {
            1..=4 => (Some(self.items(reader, 250)?), None),
            15 | 16 => (None, Some(self.several(reader, 246)?)),
            23 => (Some(self.items(reader, 250)?), Some(self.several(reader, 242)?)),
            7 | 11 | 12 | 17 => return reader.0.is_empty().then_some(self.data),
            24 => return (reader.0.len() == 2).then(|| Data::Other(rest(reader))),
            _ => {
                let data = self.alike_both_ways(reader)?;
                self.faults.add_if(!is_valid_request(self.function, data), Faults::VALUE);
                return Some(data);
            }
        };
        Some(Data::Access { read, write })
    }

    fn response(&mut self, reader: &mut Reader<'a>) -> Option<Data<'a>> {
        match self.function {
            0x80.. => {
                let code = reader.u8()?;
                // A parity error concerns file records alone.
                let is_valid =
                    matches!((code, self.function & 0x7f), (1..=7 | 10 | 11, _) | (8, 20 | 21));
                self.faults.add_if(!is_valid, Faults::EXCEPTION);
                Some(Data::Exception(code))
            }
            1..=4 | 23 => Some(Data::Values(self.counted(reader)?)),
            _ => self.alike_both_ways(reader),
        }
    }

    fn alike_both_ways(&self, reader: &mut Reader<'a>) -> Option<Data<'a>> {
        let write = match self.function {
            5 | 6 | 15 | 16 => Write::One { address: reader.be16()?, value: reader.be16()? },
            22 => {
                Write::Masked { address: reader.be16()?, and: reader.be16()?, or: reader.be16()? }
            }
            8 => return Some(Data::Diagnostic(reader.be16()?, rest(reader))),
            43 => return Some(Data::Encapsulated(reader.u8()?, rest(reader))),
            _ => return Some(Data::Other(rest(reader))),
        };
        Some(Data::Access { read: None, write: Some(write) })
    }

    fn items(&mut self, reader: &mut Reader, most_bytes: usize) -> Option<Items> {
        let items = Items { address: reader.be16()?, quantity: reader.be16()? };
        let size = self.table()?.size_of(items.quantity);
        self.faults.add_if(!(1..=most_bytes).contains(&size), Faults::VALUE);
        Some(items)
    }

    fn several(&mut self, reader: &mut Reader<'a>, most_bytes: usize) -> Option<Write<'a>> {
        let (items, values) = (self.items(reader, most_bytes)?, self.counted(reader)?);
        self.faults.add_if(self.table()?.size_of(items.quantity) != values.len(), Faults::VALUE);
        Some(Write::Several(items, values))
    }

    /// The rest, which follows its own length.
    fn counted(&mut self, reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        let count = reader.u8()?;
        self.faults.add_if(usize::from(count) != reader.0.len(), Faults::LENGTH);
        Some(rest(reader))
    }
}

fn rest<'a>(reader: &mut Reader<'a>) -> &'a [u8] {
    std::mem::take(&mut reader.0)
}

fn is_valid_request(function: u8, data: Data) -> bool {
    match data {
        Data::Access { write: Some(Write::One { value, .. }), .. } if function == 5 => {
            matches!(value, 0 | COIL_ON)
        }
        Data::Diagnostic(1, data) => matches!(data, [0 | 0xff, 0]),
        Data::Diagnostic(3, data) => matches!(data, [_, 0]),
        Data::Diagnostic(2 | 4 | 10..=18 | 20, data) => data == [0, 0],
        _ => true,
    }
}
