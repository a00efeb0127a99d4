//! A fragment of DNP3's application layer, its keywords and its record.

use serde::{Deserialize, Serialize};
use weir_eve::Json;

use super::objects::Objects;
use crate::Event;
use crate::argument::{Invalid, Result, fields, named_number, number};
use crate::cut::{Reader, non_empty};
use crate::field::Predicate;
use crate::transaction::{At, Content};

const CONFIRM: u8 = 0;
const UNSOLICITED_RESPONSE: u8 = 130;

#[rustfmt::skip]
const FUNCTIONS: &[(&str, u64)] = &[
    ("confirm", 0), ("read", 1), ("write", 2), ("select", 3), ("operate", 4), ("direct_operate", 5),
    ("direct_operate_nr", 6), ("immed_freeze", 7), ("immed_freeze_nr", 8), ("freeze_clear", 9),
    ("freeze_clear_nr", 10), ("freeze_at_time", 11), ("freeze_at_time_nr", 12),
    ("cold_restart", 13), ("warm_restart", 14), ("initialize_data", 15), ("initialize_appl", 16),
    ("start_appl", 17), ("stop_appl", 18), ("save_config", 19), ("enable_unsolicited", 20),
    ("disable_unsolicited", 21), ("assign_class", 22), ("delay_measure", 23),
    ("record_current_time", 24), ("open_file", 25), ("close_file", 26), ("delete_file", 27),
    ("get_file_info", 28), ("authenticate_file", 29), ("abort_file", 30), ("activate_config", 31),
    ("authenticate_req", 32), ("authenticate_err", 33), ("response", 129),
    ("unsolicited_response", 130), ("authenticate_resp", 131),
];

/// The internal indications of an outstation.
#[rustfmt::skip]
const INDICATIONS: &[(&str, u64)] = &[
    ("device_restart", 0x8000), ("device_trouble", 0x4000), ("local_control", 0x2000),
    ("need_time", 0x1000), ("class_3_events", 0x800), ("class_2_events", 0x400),
    ("class_1_events", 0x200), ("all_stations", 0x100), ("reserved_1", 0x80), ("reserved_2", 0x40),
    ("config_corrupt", 0x20), ("already_executing", 0x10), ("event_buffer_overflow", 8),
    ("parameter_error", 4), ("object_unknown", 2), ("no_func_code_support", 1),
];

type Field = crate::field::Field<Fragment>;

pub(super) const FIELDS: &[Field] = &[
    Field::named("dnp3_func", FUNCTIONS, |fragment, _| fragment.function().map(u64::from)),
    Field::test("dnp3_ind", any_indication),
    Field::test("dnp3_obj", has_object),
    Field::bytes("dnp3.data", |fragment, _| non_empty(&fragment.bytes)).also(&["dnp3_data"]),
];

fn any_indication(argument: &str) -> Result<Predicate<Fragment>> {
    let mut bits = argument.split(',').map(|name| named_number(name, INDICATIONS));
    let wanted = bits.try_fold(0, |all, bit| Ok(all | bit?))?;
    Ok(Box::new(move |fragment, _, _| fragment.indications().is_some_and(|set| set & wanted != 0)))
}

fn has_object(argument: &str) -> Result<Predicate<Fragment>> {
    let [group, variation] = fields(argument).collect::<Vec<_>>()[..] else {
        return Err(Invalid::expected("a group and a variation", argument));
    };
    let wanted: (u8, u8) = (number(group)?, number(variation)?);
    Ok(Box::new(move |fragment, _, _| {
        fragment.objects().any(|object| (object.group, object.variation) == wanted)
    }))
}

/// Without bytes, it stands for a frame that was refused.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Fragment {
    /// These three are from the link header of its first segment.
    pub control: u8,
    pub dst: u16,
    pub src: u16,
    pub bytes: Vec<u8>,
    pub is_whole: bool,
}

impl Fragment {
    fn function(&self) -> Option<u8> {
        self.bytes.get(1).copied()
    }

    pub fn is_response(&self) -> bool {
        self.function() >= Some(129)
    }

    pub fn wants_response(&self) -> bool {
        !matches!(self.function(), None | Some(0 | 6 | 8 | 10 | 12 | 33 | 129..))
    }

    fn indications(&self) -> Option<u64> {
        Reader::at(&self.bytes, 2).be16().filter(|_| self.is_response()).map(u64::from)
    }

    fn header_length(&self) -> usize {
        if self.is_response() { 4 } else { 2 }
    }

    fn objects(&self) -> Objects<'_> {
        Objects::new(Reader::at(&self.bytes, self.header_length()).0, self.function().unwrap_or(0))
    }

    pub fn fault(&self) -> Option<Event> {
        if self.bytes.len() < self.header_length() {
            return Some(Event::Dnp3LenTooSmall);
        }
        let mut objects = self.objects();
        objects.by_ref().for_each(drop);
        objects.fault
    }

    fn kind(&self) -> &'static str {
        if self.is_response() { "response" } else { "request" }
    }

    fn members(&self, json: &mut Json) {
        let [control, function, ..] = self.bytes[..] else { return };
        let kind =
            if function == UNSOLICITED_RESPONSE { "unsolicited_response" } else { self.kind() };
        json.put("type", kind).object("control", |json| {
            bits(json, ["dir", "pri", "fcb", "fcv"], "function_code", self.control);
        });
        json.put("src", self.src).put("dst", self.dst).object("application", |json| {
            json.object("control", |json| {
                bits(json, ["fir", "fin", "con", "uns"], "sequence", control);
            });
            let mut objects = self.objects();
            json.put("function_code", function);
            json.objects("objects", &mut objects, |json, object| object.write(json));
            json.put("complete", self.is_whole && objects.fault.is_none());
        });
        match self.indications() {
            Some(0) => _ = json.empty_object("iin"),
            Some(set) => {
                let names = INDICATIONS.iter().filter(|(_, bit)| set & bit != 0);
                json.object("iin", |json| _ = json.list("indicators", names.map(|(name, _)| name)));
            }
            None => {}
        }
    }
}

impl Content for Fragment {
    fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }
}

/// Both layers' control bytes are four flags and a number.
fn bits(json: &mut Json, flags: [&str; 4], number: &str, byte: u8) {
    for (index, flag) in flags.into_iter().enumerate() {
        json.put(flag, byte & 0x80 >> index != 0);
    }
    json.put(number, byte & 15);
}

/// As in Suricata, confirmations have no records.
pub(super) fn record(fragment: &Fragment, _: At, json: &mut Json) {
    if fragment.function() != Some(CONFIRM) {
        json.object("dnp3", |json| fragment.members(json));
    }
}

pub(super) fn describe(fragment: &Fragment, _: At, json: &mut Json) {
    json.object("dnp3", |json| _ = json.object(fragment.kind(), |json| fragment.members(json)));
}
