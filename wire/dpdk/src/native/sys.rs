//! The declarations of shim.c.

use std::ffi::{c_char, c_int, c_void};

use crate::Link;
use crate::tuning::{Abilities, Tuning};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Bytes {
    pub start: *const u8,
    pub length: usize,
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len() }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

#[repr(C)]
pub struct View {
    pub first: Bytes,
    pub length: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Frame {
    pub head: Bytes,
    pub body: Bytes,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Queue {
    pools: [*mut c_void; 2],
    port: u16,
    index: u16,
    lends: bool,
}

impl Queue {
    pub const UNUSED: Self =
        Self { pools: [std::ptr::null_mut(); 2], port: 0, index: 0, lends: false };
}

pub type Buffer = *mut c_void;
pub type Log = unsafe extern "C" fn(*const c_char, usize);

unsafe extern "C" {
    pub fn weir_start(argc: c_int, argv: *mut *mut c_char, log: Log) -> c_int;
    pub fn weir_register_thread();
    pub fn weir_probe(name: *const c_char, arguments: *const c_char) -> c_int;
    pub fn weir_abilities(port: u16, abilities: *mut Abilities) -> c_int;
    pub fn weir_open(port: u16, tuning: *const Tuning, queues: *mut Queue) -> c_int;
    pub fn weir_hash_by_rules(port: u16) -> c_int;
    pub fn weir_promiscuous(port: u16) -> c_int;
    pub fn weir_close(port: u16, queues: *const Queue, count: usize);
    pub fn weir_mac(port: u16, mac: *mut u8);
    pub fn weir_missed(port: u16) -> u64;
    pub fn weir_link(port: u16) -> Link;
    pub fn weir_stamp_offset(port: u16) -> c_int;
    pub fn weir_stamp(buffer: Buffer, offset: c_int) -> u64;
    pub fn weir_receive(queue: *const Queue, buffers: *mut Buffer, views: *mut View) -> usize;
    pub fn weir_gather(buffer: Buffer, out: *mut u8);
    pub fn weir_release(buffers: *mut Buffer, count: usize);
    pub fn weir_send(queue: *const Queue, frames: *const Frame, count: usize) -> usize;
}
