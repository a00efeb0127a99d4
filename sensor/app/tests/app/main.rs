//! The parsers, driven through the public interface.

mod harness;
mod http;
mod limits;
mod others;
mod properties;
mod samples;
mod web;
