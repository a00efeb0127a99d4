//! Carries log records from a sensor's workers to their destination.

mod config;

pub use config::Config;
