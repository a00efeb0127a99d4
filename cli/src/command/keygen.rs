//! `weir keygen`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use weir_transport::Role;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder for NAME.key and allowed.keys; keys that are there are kept
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// One key is made for each name
    #[arg(value_name = "NAME", default_value = "node")]
    names: Vec<String>,
    /// What these keys may do: viewer, node or admin [default: everything]
    #[arg(long)]
    role: Option<Role>,
}

pub fn run(args: Args) -> Result<()> {
    for name in &args.names {
        let files = weir_transport::generate_key_as(&args.dir, name, args.role)?;
        let (key, allowed) = (files.key.display(), files.allowed.display());
        let verb = if files.created { "made" } else { "kept" };
        writeln!(stdout(), "{verb} {key}; {allowed} lists its public key, {}", files.public_key)?;
    }
    Ok(())
}
