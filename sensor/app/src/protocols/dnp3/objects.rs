//! Reads DNP3's object headers, and their points by the table of layouts.

use smallvec::SmallVec;
use weir_eve::{Base64, Json};

use super::layouts::{Form, Layout, Length, layout};
use crate::Event;
use crate::cut::Reader;

const MAX_OBJECTS: usize = 2048;
const MAX_POINTS: u64 = 16_384;

/// Reads little-endian fields of any width. Those wider than a byte begin at one.
#[derive(Clone, Copy)]
struct Bits<'a> {
    bytes: &'a [u8],
    /// Of the first byte.
    used: usize,
}

impl<'a> Bits<'a> {
    fn number(&mut self, width: usize) -> Option<u64> {
        let end = self.used + width;
        let bytes = self.bytes.get(..end.div_ceil(8))?;
        let value = bytes.iter().rev().fold(0u128, |sum, &byte| sum << 8 | u128::from(byte));
        let value = value >> self.used & ((1 << width) - 1);
        (self.bytes, self.used) = (&self.bytes[end / 8..], end % 8);
        Some(value as u64)
    }

    /// From the next whole byte.
    fn rest(self) -> &'a [u8] {
        Reader::at(self.bytes, self.used.min(1)).0
    }
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a [u8]),
    Octets(&'a [u8]),
}

struct Point<'a> {
    /// Its index or its size, if the qualifier says that it has one.
    prefix: u64,
    fields: SmallVec<[(&'static str, Value<'a>); 12]>,
}

#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    pub group: u8,
    pub variation: u8,
    qualifier: u8,
    start: u64,
    stop: u64,
    count: u64,
    /// `None` if it has no points, or they cannot be read.
    layout: Option<Layout>,
    points: Bits<'a>,
}

impl<'a> Object<'a> {
    fn header(bytes: &'a [u8]) -> Option<Self> {
        let (&[group, variation, qualifier], bytes) = bytes.split_first_chunk()?;
        let mut bits = Bits { bytes, used: 0 };
        let (start, stop, count) = match qualifier & 15 {
            code @ 0..=5 => {
                let width = 8 << (code % 3);
                let (start, stop) = (bits.number(width)?, bits.number(width)?);
                (start, stop, stop.checked_sub(start)? + 1)
            }
            6 => (0, 0, 0),
            code @ 7..=9 => (0, 0, bits.number(8 << (code - 7))?),
            11 => (0, 0, bits.number(8)?),
            _ => return None,
        };
        Some(Self { group, variation, qualifier, start, stop, count, layout: None, points: bits })
    }

    fn prefix_code(&self) -> u8 {
        self.qualifier >> 4 & 7
    }

    fn has_sizes(&self) -> bool {
        self.prefix_code() >= 4
    }

    /// Requests that read, freeze or classify points name them, but hold none of their data.
    fn has_data(&self, function: u8) -> bool {
        let only_names = match function {
            1 | 7..=10 | 20..=22 => !self.has_sizes(),
            // The time at which to freeze comes first.
            11 | 12 => self.group != 50,
            _ => false,
        };
        !only_names && self.variation != 0 && self.group != 60
    }

    fn next_point(&mut self) -> Option<Point<'a>> {
        let prefix = match self.prefix_code() {
            0 => 0,
            code => self.points.number(8 << ((code - 1) % 3))?,
        };
        let mut sized = None;
        if self.has_sizes() {
            sized = Some(Bits { bytes: self.points.bytes.split_off(..prefix as usize)?, used: 0 });
        }
        let bits = sized.as_mut().unwrap_or(&mut self.points);
        let mut point = Point { prefix, fields: SmallVec::new() };
        for &(name, form) in self.layout?.iter().copied().flatten() {
            let value = match form {
                Form::Unsigned(width) => Value::Unsigned(bits.number(width)?),
                Form::Signed(width) => {
                    Value::Signed((bits.number(width)? << (64 - width)) as i64 >> (64 - width))
                }
                Form::Float32 => Value::Float(f32::from_bits(bits.number(32)? as u32).into()),
                Form::Float64 => Value::Float(f64::from_bits(bits.number(64)?)),
                Form::Text(length) | Form::Octets(length) => {
                    let length = match length {
                        Length::Fixed(length) => length,
                        Length::Variation => self.variation.into(),
                        Length::Rest => bits.bytes.len(),
                        Length::In(field) => match point.fields.iter().find(|f| f.0 == field)?.1 {
                            Value::Unsigned(length) => length as usize,
                            _ => return None,
                        },
                    };
                    let bytes = bits.bytes.split_off(..length)?;
                    if let Form::Text(_) = form { Value::Text(bytes) } else { Value::Octets(bytes) }
                }
            };
            point.fields.push((name, value));
        }
        Some(point)
    }

    pub fn write(mut self, json: &mut Json) {
        json.put("group", self.group).put("variation", self.variation);
        json.put("qualifier", self.qualifier).put("prefix_code", self.prefix_code());
        json.put("range_code", self.qualifier & 15);
        json.put("start", self.start).put("stop", self.stop).put("count", self.count);
        let (has_sizes, has_indices) = (self.has_sizes(), (1..=3).contains(&self.prefix_code()));
        let indices = self.start..self.start + self.layout.map_or(0, |_| self.count);
        let points = indices.map_while(|index| Some((index, self.next_point()?)));
        json.objects("points", points, |json, (index, Point { prefix, fields })| {
            json.put("prefix", prefix).put("index", if has_indices { prefix } else { index });
            json.put("size", has_sizes.then_some(prefix));
            for (name, value) in fields {
                match value {
                    Value::Unsigned(number) => json.put(name, number),
                    Value::Signed(number) => json.put(name, number),
                    Value::Float(number) => json.put(name, number),
                    Value::Text(text) => json.put(name, text),
                    Value::Octets(bytes) => json.put(name, Base64(bytes)),
                };
            }
        });
    }
}

/// Those of one fragment. Where one cannot be read to its end, it is the last.
pub(super) struct Objects<'a> {
    rest: &'a [u8],
    function: u8,
    objects: usize,
    points: u64,
    pub fault: Option<Event>,
}

impl<'a> Objects<'a> {
    pub fn new(rest: &'a [u8], function: u8) -> Self {
        Self { rest, function, objects: 0, points: 0, fault: None }
    }

    /// Finds the layout of its points, and gives what follows them.
    fn pass(&mut self, object: &mut Object<'a>) -> Result<&'a [u8], Event> {
        let has_data = object.has_data(self.function);
        if object.count == 0 || !has_data && object.prefix_code() == 0 {
            return Ok(object.points.rest());
        }
        self.points += object.count;
        if self.points > MAX_POINTS {
            return Err(Event::Dnp3TooManyPoints);
        }
        object.layout = if has_data { layout(object.group, object.variation) } else { Some(&[]) };
        let mut end = *object;
        let is_whole = (0..object.count).all(|_| end.next_point().is_some());
        is_whole.then(|| end.points.rest()).ok_or(Event::Dnp3UnknownObject)
    }
}

impl<'a> Iterator for Objects<'a> {
    type Item = Object<'a>;

    fn next(&mut self) -> Option<Object<'a>> {
        if self.rest.is_empty() || self.fault.is_some() {
            return None;
        }
        self.objects += 1;
        let mut object = Object::header(self.rest);
        let rest = match &mut object {
            _ if self.objects > MAX_OBJECTS => Err(Event::Dnp3TooManyObjects),
            Some(object) => self.pass(object),
            None => Err(Event::Dnp3UnknownObject),
        };
        (self.rest, self.fault) = (rest.unwrap_or_default(), rest.err());
        object
    }
}
