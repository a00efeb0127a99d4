//! The fields of a point in each group and variation of DNP3's object library, under EVE's names.

use self::Form::{Float32, Float64, Octets, Signed, Text, Unsigned};
use self::Length::{Fixed, In, Rest, Variation};

#[derive(Clone, Copy)]
pub(super) enum Length {
    Fixed(usize),
    /// An earlier field holds it.
    In(&'static str),
    Variation,
    /// Up to the size that the point's prefix gives.
    Rest,
}

/// Widths are in bits, lengths in bytes.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Unsigned(usize),
    Signed(usize),
    Float32,
    Float64,
    Text(Length),
    Octets(Length),
}

type Fields = &'static [(&'static str, Form)];
/// Runs of fields, from the lowest bit of the first byte on.
pub(super) type Layout = &'static [Fields];

pub(super) fn layout(group: u8, variation: u8) -> Option<Layout> {
    let is_meant = |names: &[(u8, u8)]| names.contains(&(group, variation));
    match group {
        0 => Some(&[ATTRIBUTE]),
        110..=113 => Some(&[&[("data->value", Octets(Variation))]]),
        _ => TABLE.iter().find(|(names, _)| is_meant(names)).map(|&(_, layout)| layout),
    }
}

const BIT: Form = Unsigned(1);
const U8: Form = Unsigned(8);
const U16: Form = Unsigned(16);
const U32: Form = Unsigned(32);
const U48: Form = Unsigned(48);

const QUALITY: Fields = &[
    ("online", BIT),
    ("restart", BIT),
    ("comm_lost", BIT),
    ("remote_forced", BIT),
    ("local_forced", BIT),
];
const BINARY: Fields = &[("chatter_filter", BIT), ("reserved", BIT), ("state", BIT)];
const DOUBLE_BIT: Fields = &[("chatter_filter", BIT), ("state", Unsigned(2))];
const OUTPUT: Fields = &[("reserved0", BIT), ("reserved1", BIT), ("state", BIT)];
const COUNTER: Fields = &[("rollover", BIT), ("discontinuity", BIT), ("reserved0", BIT)];
const FROZEN: Fields = &[("rollover", BIT), ("discontinuity", BIT), ("reserved1", BIT)];
const DELTA: Fields = &[("rollover", BIT), ("reserved0", BIT), ("reserved1", BIT)];
const ANALOG: Fields = &[("over_range", BIT), ("reference_err", BIT), ("reserved0", BIT)];
const COUNT_32: Fields = &[("count", U32)];
const COUNT_16: Fields = &[("count", U16)];
const VALUE_32: Fields = &[("value", Signed(32))];
const VALUE_16: Fields = &[("value", Signed(16))];
const SINGLE: Fields = &[("value", Float32)];
const DOUBLE: Fields = &[("value", Float64)];
const TIME: Fields = &[("timestamp", U48)];
const CONTROL_STATUS: Fields = &[("control_status", U8)];
const BINARY_COMMAND: Fields = &[("status_code", Unsigned(7)), ("commanded_state", BIT)];
const ANALOG_COMMAND: Fields = &[("status_code", Unsigned(7)), ("reserved0", BIT)];
const COMMANDED_32: Fields = &[("commanded_value", Signed(32))];
const COMMANDED_16: Fields = &[("commanded_value", Signed(16))];
const COMMANDED_SINGLE: Fields = &[("commanded_value", Float32)];
const COMMANDED_DOUBLE: Fields = &[("commanded_value", Float64)];
const FILE_NAME_PLACE: Fields = &[("filename_offset", U16), ("filename_size", U16)];
const FILE_NAME: Fields = &[("request_id", U16), ("filename", Text(In("filename_size")))];
const FILE_BLOCK: Fields = &[("file_handle", U32), ("block_number", U32)];
const FILE_STATUS: Fields = &[("status_code", U8), ("optional_text", Text(Rest))];
const KEY_CHANGE: Fields = &[("ksq", U32), ("user_number", U16)];
const CHALLENGE: Fields =
    &[("challenge_data_len", U16), ("data->challenge_data", Octets(In("challenge_data_len")))];
const MAC: Fields = &[("data->mac_value", Octets(Rest))];
const ATTRIBUTE: Fields =
    &[("data_type", U8), ("length", U8), ("data->value", Octets(In("length")))];
const STATISTIC: Fields = &[
    ("reserved0", BIT),
    ("discontinuity", BIT),
    ("reserved1", BIT),
    ("association_id", U16),
    ("count_value", U32),
];

/// The groups and variations that share a layout.
#[rustfmt::skip]
const TABLE: &[(&[(u8, u8)], Layout)] = &[
    // Binary inputs and outputs
    (&[(1, 1), (10, 1), (80, 1)], &[&[("state", BIT)]]),
    (&[(1, 2)], &[QUALITY, BINARY]),
    (&[(2, 1)], &[&[("state", U8)]]),
    (&[(2, 2)], &[QUALITY, BINARY, TIME]),
    (&[(2, 3)], &[QUALITY, BINARY, &[("timestamp", U16)]]),
    (&[(3, 1)], &[&[("state", Unsigned(2))]]),
    (&[(3, 2), (4, 1)], &[QUALITY, DOUBLE_BIT]),
    (&[(4, 2)], &[QUALITY, DOUBLE_BIT, TIME]),
    (&[(4, 3)], &[QUALITY, DOUBLE_BIT, &[("relative_time_ms", U16)]]),
    (&[(10, 2), (11, 1)], &[QUALITY, OUTPUT]),
    (&[(11, 2)], &[QUALITY, OUTPUT, TIME]),
    (&[(12, 1), (12, 2)], &[&[
        ("op_type", Unsigned(4)), ("qu", BIT), ("cr", BIT), ("tcc", Unsigned(2)), ("count", U8),
        ("ontime", U32), ("offtime", U32), ("status_code", Unsigned(7)), ("reserved", BIT),
    ]]),
    (&[(12, 3)], &[&[("point", BIT)]]),
    (&[(13, 1)], &[BINARY_COMMAND]),
    (&[(13, 2)], &[BINARY_COMMAND, TIME]),
    // Counters
    (&[(20, 1), (21, 1), (22, 1), (23, 1)], &[QUALITY, COUNTER, COUNT_32]),
    (&[(20, 2), (21, 2), (22, 2)], &[QUALITY, COUNTER, COUNT_16]),
    (&[(20, 3), (21, 3), (22, 3), (23, 3)], &[QUALITY, DELTA, COUNT_32]),
    (&[(20, 4), (21, 4), (22, 4), (23, 2), (23, 4)], &[QUALITY, DELTA, COUNT_16]),
    (&[(20, 5), (20, 7), (21, 9), (21, 11)], &[COUNT_32]),
    (&[(20, 6), (20, 8), (21, 10), (21, 12)], &[COUNT_16]),
    (&[(21, 5)], &[QUALITY, FROZEN, COUNT_32, TIME]),
    (&[(21, 6)], &[QUALITY, FROZEN, COUNT_16, TIME]),
    (&[(23, 5)], &[QUALITY, COUNTER, COUNT_32, TIME]),
    (&[(22, 6), (23, 6)], &[QUALITY, COUNTER, COUNT_16, TIME]),
    (&[(21, 7), (22, 5), (22, 7), (23, 7)], &[QUALITY, DELTA, COUNT_32, TIME]),
    (&[(21, 8), (22, 8), (23, 8)], &[QUALITY, DELTA, COUNT_16, TIME]),
    // Analog inputs and outputs
    (&[(30, 1), (31, 1), (32, 1), (33, 1), (40, 1), (42, 1)], &[QUALITY, ANALOG, VALUE_32]),
    (&[(30, 2), (31, 2), (32, 2), (33, 2), (40, 2), (42, 2)], &[QUALITY, ANALOG, VALUE_16]),
    (&[(30, 5), (31, 7), (32, 5), (33, 5), (40, 3), (42, 5)], &[QUALITY, ANALOG, SINGLE]),
    (&[(30, 6), (31, 8), (32, 6), (33, 6), (40, 4), (42, 6)], &[QUALITY, ANALOG, DOUBLE]),
    (&[(31, 3), (32, 3), (33, 3), (42, 3)], &[QUALITY, ANALOG, VALUE_32, TIME]),
    (&[(31, 4), (32, 4), (33, 4), (42, 4)], &[QUALITY, ANALOG, VALUE_16, TIME]),
    (&[(32, 7), (33, 7), (42, 7)], &[QUALITY, ANALOG, SINGLE, TIME]),
    (&[(32, 8), (33, 8), (42, 8)], &[QUALITY, ANALOG, DOUBLE, TIME]),
    (&[(30, 3), (31, 5)], &[VALUE_32]),
    (&[(30, 4), (31, 6)], &[VALUE_16]),
    (&[(34, 1)], &[&[("deadband_value", U16)]]),
    (&[(34, 2)], &[&[("deadband_value", U32)]]),
    (&[(34, 3)], &[&[("deadband_value", Float32)]]),
    (&[(41, 1)], &[VALUE_32, CONTROL_STATUS]),
    (&[(41, 2)], &[VALUE_16, CONTROL_STATUS]),
    (&[(41, 3)], &[SINGLE, CONTROL_STATUS]),
    (&[(41, 4)], &[DOUBLE, CONTROL_STATUS]),
    (&[(43, 1)], &[ANALOG_COMMAND, COMMANDED_32]),
    (&[(43, 2)], &[ANALOG_COMMAND, COMMANDED_16]),
    (&[(43, 3)], &[ANALOG_COMMAND, COMMANDED_32, TIME]),
    (&[(43, 4)], &[ANALOG_COMMAND, COMMANDED_16, TIME]),
    (&[(43, 5)], &[ANALOG_COMMAND, COMMANDED_SINGLE]),
    (&[(43, 6)], &[ANALOG_COMMAND, COMMANDED_DOUBLE]),
    (&[(43, 7)], &[ANALOG_COMMAND, COMMANDED_SINGLE, TIME]),
    (&[(43, 8)], &[ANALOG_COMMAND, COMMANDED_DOUBLE, TIME]),
    // Time
    (&[(50, 1), (50, 3), (51, 1), (51, 2)], &[TIME]),
    (&[(50, 2)], &[TIME, &[("interval", U32)]]),
    (&[(50, 4)], &[TIME, &[("interval_count", U32), ("interval_units", U8)]]),
    (&[(52, 1)], &[&[("delay_secs", U16)]]),
    (&[(52, 2)], &[&[("delay_ms", U16)]]),
    // Files
    (&[(70, 1)], &[&[
        ("filename_size", U16), ("filetype_code", U8), ("attribute_code", U8),
        ("start_record", U16), ("end_record", U16), ("file_size", U32), ("created_timestamp", U48),
        ("permission", U16), ("file_id", U32), ("owner_id", U32), ("group_id", U32),
        ("file_function_code", U8), ("status_code", U8), ("filename", Text(In("filename_size"))),
        ("data_size", U16), ("data", Text(In("data_size"))),
    ]]),
    (&[(70, 2)], &[&[
        ("username_offset", U16), ("username_size", U16), ("password_offset", U16),
        ("password_size", U16), ("authentication_key", U32),
        ("username", Text(In("username_size"))), ("password", Text(In("password_size"))),
    ]]),
    (&[(70, 3)], &[FILE_NAME_PLACE, &[
        ("created", U48), ("permissions", U16), ("authentication_key", U32), ("file_size", U32),
        ("operational_mode", U16), ("maximum_block_size", U16),
    ], FILE_NAME]),
    (&[(70, 4)], &[&[
        ("file_handle", U32), ("file_size", U32), ("maximum_block_size", U16), ("request_id", U16),
    ], FILE_STATUS]),
    (&[(70, 5)], &[FILE_BLOCK, &[("file_data", Text(Rest))]]),
    (&[(70, 6)], &[FILE_BLOCK, FILE_STATUS]),
    (&[(70, 7)], &[FILE_NAME_PLACE, &[
        ("file_type", U16), ("file_size", U32), ("created_timestamp", U48), ("permissions", U16),
    ], FILE_NAME]),
    (&[(70, 8)], &[&[("file_specification", Text(Rest))]]),
    // Devices and data sets
    (&[(81, 1)], &[&[
        ("fill_percentage", Unsigned(7)), ("overflow_state", BIT), ("group", U8), ("variation", U8),
    ]]),
    (&[(83, 1)], &[&[
        ("data->vendor_code", Text(Fixed(4))), ("object_id", U16), ("length", U16),
        ("data->data_objects", Octets(In("length"))),
    ]]),
    (&[(86, 2)], &[&[
        ("rd", BIT), ("wr", BIT), ("st", BIT), ("ev", BIT), ("df", BIT), ("padding0", BIT),
        ("padding1", BIT), ("padding2", BIT),
    ]]),
    (&[(102, 1)], &[&[("value", U8)]]),
    // Secure authentication
    (&[(120, 1)], &[&[
        ("csq", U32), ("usr", U16), ("mal", U8), ("reason", U8),
        ("data->challenge_data", Octets(Rest)),
    ]]),
    (&[(120, 2)], &[&[("csq", U32), ("usr", U16)], MAC]),
    (&[(120, 3)], &[&[("csq", U32), ("user_number", U16)]]),
    (&[(120, 4)], &[&[("user_number", U16)]]),
    (&[(120, 5)], &[
        KEY_CHANGE, &[("key_wrap_alg", U8), ("key_status", U8), ("mal", U8)], CHALLENGE, MAC,
    ]),
    (&[(120, 6)], &[&[("ksq", U32), ("usr", U16), ("data->wrapped_key_data", Octets(Rest))]]),
    (&[(120, 7)], &[&[
        ("sequence_number", U32), ("usr", U16), ("association_id", U16), ("error_code", U8),
        ("time_of_error", U48), ("error_text", Text(Rest)),
    ]]),
    (&[(120, 8)], &[&[
        ("key_change_method", U8), ("certificate_type", U8), ("data->certificate", Octets(Rest)),
    ]]),
    (&[(120, 9)], &[MAC]),
    (&[(120, 10)], &[&[
        ("key_change_method", U8), ("operation", U8), ("scs", U32), ("user_role", U16),
        ("user_role_expiry_interval", U16), ("username_len", U16), ("user_public_key_len", U16),
        ("certification_data_len", U16), ("username", Text(In("username_len"))),
        ("data->user_public_key", Octets(In("user_public_key_len"))),
        ("data->certification_data", Octets(In("certification_data_len"))),
    ]]),
    (&[(120, 11)], &[&[
        ("key_change_method", U8), ("username_len", U16), ("master_challenge_data_len", U16),
        ("username", Text(In("username_len"))),
        ("data->master_challenge_data", Octets(In("master_challenge_data_len"))),
    ]]),
    (&[(120, 12)], &[KEY_CHANGE, CHALLENGE]),
    (&[(120, 13)], &[KEY_CHANGE, &[
        ("encrypted_update_key_len", U16),
        ("data->encrypted_update_key_data", Octets(In("encrypted_update_key_len"))),
    ]]),
    (&[(120, 14)], &[&[("data->digital_signature", Octets(Rest))]]),
    (&[(120, 15)], &[&[("data->mac", Octets(Rest))]]),
    (&[(121, 1), (122, 1)], &[QUALITY, STATISTIC]),
    (&[(122, 2)], &[QUALITY, STATISTIC, TIME]),
];
