//! `weir config` and `weir config import`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{self, import::Import};
use crate::host::Service;
use crate::terminal::safe;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the settings as this service takes them, with its overrides
    #[arg(long = "for", value_name = "SERVICE")]
    service: Option<Service>,
    #[command(flatten)]
    config: config::Args,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print a weir.yaml that does what a suricata.yaml does, and name what it cannot carry over
    Import {
        /// Its includes are read too
        #[arg(value_name = "SURICATA_YAML")]
        file: PathBuf,
    },
}

pub fn run(args: Args) -> Result<()> {
    let text = match (args.command, args.service) {
        (Some(Command::Import { file }), _) => import(&file)?,
        (None, Some(service)) => serde_yaml_ng::to_string(&args.config.load_for(service)?.config)?,
        (None, None) => serde_yaml_ng::to_string(&args.config.load()?.config)?,
    };
    Ok(stdout().write_all(text.as_bytes())?)
}

/// The warnings stand in the result too, where the next reader finds them.
fn import(file: &Path) -> Result<String> {
    let import = Import::of(file)?;
    let left_behind =
        import.left_behind().into_iter().map(|line| format!("not carried over: {line}"));
    let mut text = format!("# Imported from {}\n", safe(&file.to_string_lossy()));
    for warning in left_behind.chain(import.remarks) {
        tracing::warn!("{warning}");
        text += &format!("# {}\n", safe(&warning));
    }
    Ok(format!("{text}\n{}", import.settings.to_yaml()))
}
