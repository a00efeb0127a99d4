//! `weir status`, and what other commands need to ask a cluster.

mod layout;
mod page;
mod remote;

use std::io::{Write, stdout};

use anyhow::Result;

use crate::config;
pub use layout::{Layout, table};
pub use page::{Rates, page};
pub use remote::{Change, Remote};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print all figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: config::Args,
}

pub fn run(args: Args) -> Result<()> {
    let status = Remote::connect(&args.config.load()?.config.cluster)?.status()?;
    let text = if args.json {
        serde_json::to_string_pretty(&status)?
    } else {
        page(&status, None, usize::MAX).join("\n")
    };
    Ok(writeln!(stdout(), "{text}")?)
}
