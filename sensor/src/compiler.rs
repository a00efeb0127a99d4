//! Fetches and compiles rule sets beside the running one.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, unbounded};
use weir_rules::{RuleSet, RuleSetHash};
use weir_transport::Client;

use crate::recipe::{Compiled, Precedents, Recipe};

const KEPT_SETS: usize = 4;

pub type Outcome = (Recipe, Result<Compiled, String>);

pub type Configs = (weir_engine::Settings, weir_detect::Config);
/// Turns a plan's settings, by config key, into configs. The error is for people.
pub type Interpreter =
    Arc<dyn Fn(&BTreeMap<String, String>) -> Result<Configs, String> + Send + Sync>;

pub struct Compiler {
    requests: Sender<(Recipe, Client)>,
    pub outcomes: Receiver<Outcome>,
}

impl Compiler {
    /// Start it before the calling thread is pinned, or it will compete for that core.
    pub fn start(
        own: Configs,
        interpret: Option<Interpreter>,
        folder: PathBuf,
    ) -> io::Result<Self> {
        let ((requests, requested), (answer, outcomes)) =
            (unbounded::<(Recipe, Client)>(), unbounded());
        thread::Builder::new().name("compiler".into()).spawn(move || {
            let mut precedents = Precedents::default();
            while let Ok(first) = requested.recv() {
                // One plan is proposed at a time, so that any earlier request was withdrawn.
                let (recipe, client) = requested.try_iter().last().unwrap_or(first);
                let configs = match (&recipe.settings, &interpret) {
                    (Some(settings), Some(interpret)) => interpret(settings),
                    _ => Ok(own.clone()),
                };
                let outcome = configs.and_then(|configs| {
                    prepare(&recipe, configs, &mut precedents, &folder, &client)
                });
                let _ = answer.send((recipe, outcome));
            }
        })?;
        Ok(Self { requests, outcomes })
    }

    pub fn request(&self, recipe: Recipe, client: Client) {
        self.requests.send((recipe, client)).expect("the compiler outlives its handle");
    }
}

fn prepare(
    recipe: &Recipe,
    (mut engines, detect): Configs,
    precedents: &mut Precedents,
    folder: &Path,
    client: &Client,
) -> Result<Compiled, String> {
    engines.census &= !recipe.is_from_first_release;
    engines.engine.packets.enabled &= !recipe.is_from_first_release;
    let set = obtain(recipe.rule_set, folder, client)?;
    let compiled = match precedents.reuse(recipe, &set) {
        Some(compiled) => {
            tracing::info!("only the lists have changed, so no rule is compiled");
            compiled
        }
        None => recipe.compile(&set, &detect).map_err(|error| error.to_string())?,
    };
    precedents.note(recipe, &compiled);
    Ok(compiled.with_settings(engines))
}

fn obtain(tag: u64, folder: &Path, client: &Client) -> Result<RuleSet, String> {
    let file = folder.join(format!("{tag:016x}.set"));
    let is_it = |bytes: &Vec<u8>| RuleSetHash::of(bytes).tag() == tag;
    if let Some(set) =
        fs::read(&file).ok().filter(is_it).and_then(|bytes| RuleSet::decode(&bytes).ok())
    {
        return Ok(set);
    }
    let bytes =
        client.fetch_rules(tag).map_err(|error| format!("cannot fetch the rules: {error}"))?;
    if !is_it(&bytes) {
        return Err("the rule set that arrived is not the plan's".into());
    }
    let set = RuleSet::decode(&bytes).map_err(|error| error.to_string())?;
    if let Err(error) = keep(folder, &file, &bytes) {
        tracing::warn!("cannot cache the rules in {}: {error}", folder.display());
    }
    Ok(set)
}

/// A file that is only half written does no harm: its hash is wrong.
fn keep(folder: &Path, file: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(file, bytes)?;
    let sets = fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.path().extension() == file.extension());
    let mut sets: Vec<_> = sets
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    sets.sort();
    sets.iter().rev().skip(KEPT_SETS).try_for_each(|(_, old)| fs::remove_file(old))
}
