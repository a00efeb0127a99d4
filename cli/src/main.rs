//! The `weir` binary: arguments, config and printing.

mod command;
mod config;
mod flags;
mod heap;
mod host;
mod logging;
mod progress;
mod signals;
mod summary;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// A cluster network intrusion detection system for Suricata and Snort rules
#[derive(Debug, Parser)]
#[command(name = "weir", version)]
struct Cli {
    #[command(subcommand)]
    command: command::Command,
    /// The least important messages to print on standard error
    #[arg(long, global = true, env = "WEIR_LOG", value_name = "LEVEL", default_value = "info")]
    #[arg(display_order = 900)]
    log_level: logging::Level,
    /// Print more: the same as --log-level debug
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 901)]
    verbose: u8,
}

/// Suricata has no subcommands, so a line that starts with one of its flags is taken as `weir scan`.
fn arguments() -> Vec<OsString> {
    const FLAGS: [&str; 9] = ["-T", "-c", "-r", "-i", "-S", "-s", "-l", "-F", "--af-packet"];
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let mut words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
    let first = words.find(|word| !word.starts_with("-v"));
    if first.is_some_and(|first| FLAGS.iter().any(|flag| first.starts_with(flag))) {
        arguments.insert(1, "scan".into());
    }
    arguments
}

fn main() -> ExitCode {
    let cli = Cli::parse_from(arguments());
    let level = if cli.verbose > 0 { logging::Level::Debug } else { cli.log_level };
    logging::start(level, cli.command.is_service());
    if cli.command.inspects() {
        heap::restart_on_huge_pages();
    }
    if cli.command.is_listing() {
        signals::end_with_the_pipe();
    }
    match command::run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(&format!("weir: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
