//! Datasets in JSON, read object by object so that a large file never becomes a tree.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::{Faults, File, Result, lines, too_large};
use crate::limits;
use crate::lists::table::Builder;
use crate::lists::{Declaration, Format, ValueType};

pub fn read(
    file: &File,
    declared: &Declaration,
    value_type: ValueType,
    keeps_context: bool,
    table: &mut Builder,
) -> Result<Faults> {
    let value_key = declared.value_key.as_deref().ok_or("one in JSON needs a value_key")?;
    let mut reader = Objects {
        value_key,
        value_type,
        keeps_context,
        removes_key: declared.remove_key,
        value: Vec::new(),
        context: Vec::new(),
    };
    let (mut faults, full) = (Faults::of("objects"), too_large(&file.name));
    if declared.format == Some(Format::Ndjson) {
        for (line, number) in lines(&file.text) {
            let object = serde_json::from_str(line).map_err(|_| "expected one JSON object".into());
            match object.and_then(|object| reader.take(object)) {
                Ok(()) => table.insert(&reader.value, &reader.context).map_err(&full)?,
                Err(cause) => faults.note(number, cause),
            }
        }
        return Ok(faults);
    }
    let mut count = 0;
    let mut visit = |object| {
        count += 1;
        match reader.take(object) {
            Ok(()) => return table.insert(&reader.value, &reader.context).map_err(&full),
            Err(cause) => faults.note(1, format_args!("object {count}: {cause}")),
        }
        Ok(())
    };
    let mut input = serde_json::Deserializer::from_str(file.text.trim_matches('\u{feff}'));
    let array = Array { path: declared.array_key.as_deref(), visit: &mut visit };
    array.deserialize(&mut input).and_then(|()| input.end()).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        let cause = error.to_string().replace(&place, "");
        // That message would quote the file.
        let cause = cause
            .rsplit_once(", expected ")
            .map_or(cause.clone(), |(_, expected)| format!("expected {expected}"));
        format!("{}:{}: {cause} (column {})", file.name, error.line(), error.column())
    })?;
    Ok(faults)
}

/// Turns each object into a value and its context.
struct Objects<'a> {
    value_key: &'a str,
    value_type: ValueType,
    keeps_context: bool,
    removes_key: bool,
    value: Vec<u8>,
    context: Vec<u8>,
}

impl Objects<'_> {
    fn take(&mut self, mut object: Value) -> Result<()> {
        let key = self.value_key;
        let (path, name) = key.rsplit_once('.').unwrap_or(("", key));
        let missing = || format!("expected a string under `{key}`");
        let parent = path.split_terminator('.').try_fold(&mut object, Value::get_mut);
        let parent = parent.and_then(Value::as_object_mut).ok_or_else(missing)?;
        let text = parent.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        let text = text.ok_or_else(missing)?;
        if self.value_type == ValueType::String {
            text.as_bytes().clone_into(&mut self.value);
        } else if !self.value_type.parse(text.trim(), &mut self.value) {
            return Err(format!("expected {} under `{key}`", self.value_type.spelling()));
        }
        if self.removes_key {
            parent.remove(name);
        }
        self.context.clear();
        if self.keeps_context {
            serde_json::to_writer(&mut self.context, &object).map_err(super::text)?;
        }
        if self.context.len() > limits::CONTEXT_BYTES {
            return Err(format!("the object is longer than {} bytes", limits::CONTEXT_BYTES));
        }
        Ok(())
    }
}

/// Follows a dotted path to an array, and visits its items.
struct Array<'a> {
    path: Option<&'a str>,
    visit: &'a mut dyn FnMut(Value) -> Result<()>,
}

impl<'de> DeserializeSeed<'de> for Array<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> std::result::Result<(), D::Error> {
        if self.path.is_some() { input.deserialize_map(self) } else { input.deserialize_seq(self) }
    }
}

impl<'de> Visitor<'de> for Array<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.path {
            Some(path) => write!(formatter, "an object with `{path}`"),
            None => formatter.write_str("an array; name it with array_key, or use format ndjson"),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.visit)(item).map_err(A::Error::custom)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> std::result::Result<(), A::Error> {
        let whole = self.path.unwrap_or_default();
        let (name, path) = whole.split_once('.').map_or((whole, None), |(a, b)| (a, Some(b)));
        let mut is_found = false;
        while let Some(key) = members.next_key::<String>()? {
            if key == name {
                is_found = true;
                members.next_value_seed(Array { path, visit: &mut *self.visit })?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        if is_found { Ok(()) } else { Err(A::Error::custom(format_args!("`{name}` is missing"))) }
    }
}
