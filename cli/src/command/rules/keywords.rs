//! `weir rules keywords`.

use std::io::{Write, stdout};

use anyhow::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print them as a JSON list
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let names = weir_detect::keywords();
    let text = if args.json { serde_json::to_string_pretty(&names)? } else { names.join("\n") };
    Ok(writeln!(stdout(), "{text}")?)
}
