//! `weir keygen`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::Mode;
use rustix::process::{geteuid, umask};
use weir_transport::Role;

use crate::host::account::Account;

const SERVICES_FOLDER: &str = "/etc/weir";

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
    /// Give the keys to this user [default: weir, for a new key that root makes for nodes in /etc/weir]
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
}

impl Args {
    /// A person's key is kept from the services, or a node that is broken into could use it.
    fn are_for_services(&self) -> bool {
        let is_theirs = |folder: &Path| folder.starts_with(SERVICES_FOLDER);
        matches!(self.role, None | Some(Role::Node))
            && geteuid().is_root()
            && std::path::absolute(&self.dir).is_ok_and(|folder| is_theirs(&folder))
    }
}

pub fn run(args: Args) -> Result<()> {
    let changes_owner = args.owner.is_some() || args.are_for_services();
    let owner = if changes_owner { Account::chosen(args.owner.as_deref())? } else { None };
    if owner.is_some() {
        // That user must get into the folder and read the list. A secret key has its own mode.
        umask(Mode::WGRP | Mode::WOTH);
    }
    for name in &args.names {
        let files = weir_transport::generate_key_as(&args.dir, name, args.role)?;
        if let Some(owner) = owner.as_ref().filter(|_| files.created || args.owner.is_some()) {
            owner.give(&files.key)?;
        }
        let (key, allowed) = (files.key.display(), files.allowed.display());
        let verb = if files.created { "made" } else { "kept" };
        writeln!(stdout(), "{verb} {key}; {allowed} lists its public key, {}", files.public_key)?;
    }
    Ok(())
}
