//! A frame's header, and the names of the numbers in frames.

use serde::{Deserialize, Serialize};

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const PRIORITY: u8 = 2;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
pub(super) const PUSH_PROMISE: u8 = 5;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;

pub(super) const END_STREAM: u8 = 1;
pub(super) const ACK: u8 = 1;
pub(super) const END_HEADERS: u8 = 4;
pub(super) const PADDED: u8 = 8;
pub(super) const HAS_PRIORITY: u8 = 0x20;

/// Stream ids and window increments leave out the highest bit.
pub(super) const LOW_31: u32 = u32::MAX >> 1;

#[rustfmt::skip]
pub(super) const TYPES: &[(&str, u64)] = &[
    ("DATA", 0), ("HEADERS", 1), ("PRIORITY", 2), ("RST_STREAM", 3), ("SETTINGS", 4),
    ("PUSH_PROMISE", 5), ("PING", 6), ("GOAWAY", 7), ("WINDOW_UPDATE", 8), ("CONTINUATION", 9),
];

#[rustfmt::skip]
pub(super) const ERRORS: &[(&str, u64)] = &[
    ("NO_ERROR", 0), ("PROTOCOL_ERROR", 1), ("INTERNAL_ERROR", 2), ("FLOW_CONTROL_ERROR", 3),
    ("SETTINGS_TIMEOUT", 4), ("STREAM_CLOSED", 5), ("FRAME_SIZE_ERROR", 6), ("REFUSED_STREAM", 7),
    ("CANCEL", 8), ("COMPRESSION_ERROR", 9), ("CONNECT_ERROR", 10), ("ENHANCE_YOUR_CALM", 11),
    ("INADEQUATE_SECURITY", 12), ("HTTP_1_1_REQUIRED", 13),
];

#[rustfmt::skip]
pub(super) const SETTING_IDS: &[(&str, u64)] = &[
    ("SETTINGS_HEADER_TABLE_SIZE", 1), ("SETTINGS_ENABLE_PUSH", 2),
    ("SETTINGS_MAX_CONCURRENT_STREAMS", 3), ("SETTINGS_INITIAL_WINDOW_SIZE", 4),
    ("SETTINGS_MAX_FRAME_SIZE", 5), ("SETTINGS_MAX_HEADER_LIST_SIZE", 6),
    ("SETTINGS_ENABLE_CONNECT_PROTOCOL", 8), ("SETTINGS_NO_RFC7540_PRIORITIES", 9),
];

/// As sent.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct FrameHeader(pub [u8; Self::SIZE]);

impl FrameHeader {
    pub const SIZE: usize = 9;

    pub fn length(self) -> u32 {
        u32::from_be_bytes([0, self.0[0], self.0[1], self.0[2]])
    }

    pub fn kind(self) -> u8 {
        self.0[3]
    }

    pub fn has(self, flag: u8) -> bool {
        self.0[4] & flag != 0
    }

    pub fn stream(self) -> u32 {
        let [_, _, _, _, _, id @ ..] = self.0;
        u32::from_be_bytes(id) & LOW_31
    }

    pub fn has_valid_length(self) -> bool {
        match self.kind() {
            PRIORITY => self.length() == 5,
            RST_STREAM | WINDOW_UPDATE => self.length() == 4,
            SETTINGS => self.length().is_multiple_of(6),
            PING => self.length() == 8,
            GOAWAY => self.length() >= 8,
            _ => true,
        }
    }

    /// Some types concern a stream, and others the connection.
    pub fn has_valid_stream(self) -> bool {
        match self.kind() {
            HEADERS | PRIORITY | RST_STREAM | PUSH_PROMISE | CONTINUATION => self.stream() != 0,
            SETTINGS | PING | GOAWAY => self.stream() == 0,
            _ => true,
        }
    }
}
