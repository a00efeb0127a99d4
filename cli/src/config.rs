//! `weir.yaml` and `--set`.

mod document;
mod explain;
pub mod import;
mod shared;
#[cfg(test)]
mod tests;
pub mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use serde_yaml_ng::{Mapping, Value};

use crate::host::Service;
use document::Document;

const SYSTEM_FILE: &str = "/etc/weir/weir.yaml";

/// Every setting. All nodes read the same file, and each takes the sections that concern it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub rules: weir_rules::Config,
    pub capture: weir_wire::Config,
    /// What decides a packet's bucket: `pair`, its two addresses, or `flow`, which adds the ports.
    pub placement: weir_wire::Placement,
    pub detect: weir_detect::Config,
    pub flow: weir_flow::Config,
    pub app: weir_app::Config,
    pub engine: weir_engine::Config,
    pub filestore: weir_files::store::Config,
    pub memory: Memory,
    /// How a sensor spreads buckets over its threads: `static`, `flow-concurrent`, `conservative` or
    /// `optimistic`.
    pub dispatch: weir_sensor::Dispatch,
    pub sensor: weir_sensor::Config,
    pub balancer: weir_balancer::Config,
    pub controller: weir_controller::Config,
    pub link: weir_port::Config,
    pub cluster: weir_transport::Config,
    pub outputs: weir_collector::Outputs,
    pub logs: weir_logs::Config,
    pub analysis: weir_collector::Analysis,
    pub overrides: Overrides,
}

/// Settings that hold for one service alone, in place of the file's others.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overrides {
    balancer: Mapping,
    sensor: Mapping,
    controller: Mapping,
}

impl Config {
    /// The `detect` section, with the user's cache folder filled in. An empty path turns the cache off.
    pub fn detection(&self) -> weir_detect::Config {
        let chosen = self.detect.cache_dir.clone().or_else(|| user_folder("CACHE", ".cache"));
        let cache_dir = chosen.filter(|folder| !folder.as_os_str().is_empty());
        weir_detect::Config { cache_dir, ..self.detect.clone() }
    }

    /// With logs to write, rules are optional.
    pub fn only_logs(&self) -> bool {
        self.rules.files.is_empty() && !self.logs.types.is_empty()
    }

    /// Lets alerts name the interfaces of the input, unless `outputs.eve.interface` is set.
    pub fn with_tap_named(mut self) -> Self {
        let interfaces = &self.balancer.input.interfaces;
        if self.outputs.eve.interface.is_none() && !interfaces.is_empty() {
            self.outputs.eve.interface = Some(interfaces.join(","));
        }
        self
    }

    /// For all the engines of one sensor.
    pub fn engines(&self) -> weir_engine::Settings {
        let payload = self.outputs.eve.payload;
        let community_id_seed = self.outputs.eve.community_id_seed;
        weir_engine::Settings {
            engine: weir_engine::Config { payload, community_id_seed, ..self.engine.clone() },
            flow: self.flow.clone(),
            app: self.app.clone(),
            memory_limit: self.memory.limit.map(|limit| limit.as_u64()),
            census: true,
            attempts: self.analysis.scans.enabled,
            summaries: self.analysis.flows,
            logs: self.logs.types.clone(),
            filestore: None,
        }
    }
}

/// Where systemd, or else the XDG convention, puts weir's files of one kind: `CACHE` or `STATE`.
pub fn user_folder(kind: &str, under_home: &str) -> Option<PathBuf> {
    let from =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = || {
        from(&format!("XDG_{kind}_HOME")).or_else(|| Some(std::env::home_dir()?.join(under_home)))
    };
    from(&format!("{kind}_DIRECTORY")).or_else(|| Some(base()?.join("weir")))
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    /// The most that one sensor keeps about flows, over all its threads. At the limit the least
    /// valuable state is evicted, and counted. `null`: no limit.
    pub limit: Option<ByteSize>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { limit: Some(ByteSize::gib(2)) }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "settings")]
pub struct Args {
    /// The config file [default: /etc/weir/weir.yaml, if it exists]
    #[arg(short, long, value_name = "FILE", env = "WEIR_CONFIG")]
    pub config: Option<PathBuf>,
    /// Override one setting, such as memory.limit=256MiB
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
}

impl Args {
    pub fn file(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(SYSTEM_FILE)).filter(|path| path.exists()))
    }

    /// Without the overrides, which must not reach the nodes of a lab.
    pub fn load(&self) -> Result<Settings> {
        let mut settings = self.with_flags(self.read()?)?;
        settings.document.remove("overrides");
        Ok(settings)
    }

    pub fn load_for(&self, service: Service) -> Result<Settings> {
        // `--set` may add an override, and goes before those of the file.
        let settings = self.with_flags(self.read()?)?.overridden(service);
        self.with_flags(settings.with_context(|| format!("overrides.{}", service.name()))?)
    }

    fn read(&self) -> Result<Settings> {
        self.file().map_or_else(|| Ok(Settings::default()), Settings::read)
    }

    fn with_flags(&self, mut settings: Settings) -> Result<Settings> {
        for (key, value) in &self.set {
            settings.set(key, value).with_context(|| format!("--set {key}"))?;
        }
        Ok(settings)
    }
}

/// Parses `NAME=VALUE` for clap.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => {
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        }
        _ => Err("expected a name, `=` and a value"),
    }
}

/// A `Config`, and the document that it came from. Sizes do not survive being printed and read
/// again, so it is the document that is changed and handed to other processes.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub config: Config,
    document: Document,
}

impl Settings {
    fn read(path: &Path) -> Result<Self> {
        let text = text::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text).map_err(|(line, cause)| match line {
            _ if text::is_suricatas(&text) => anyhow!(
                "{0} is Suricata's config; convert it with `weir config import {0} > weir.yaml`",
                path.display()
            ),
            Some(line) => anyhow!("{}:{line}: {cause}", path.display()),
            None => anyhow!("{}: {cause}", path.display()),
        })
    }

    fn parse(text: &str) -> Result<Self, (Option<usize>, String)> {
        let document = Document::parse(text).map_err(|error| explain::syntax(text, &error))?;
        let config = document.interpret();
        let config =
            config.map_err(|fault| (text::line_of(text, &fault.key), fault.to_string()))?;
        let settings = Self { config, document };
        for service in Service::ALL {
            let section = format!("overrides.{}", service.name());
            if settings.document.get(&section).is_some() {
                let line = |key: &str| text::line_of(text, &format!("{section}.{key}"));
                let overridden = settings.overridden(service);
                overridden.map_err(|fault| (line(&fault.key), format!("{section}: {fault}")))?;
            }
        }
        Ok(settings)
    }

    fn overridden(&self, service: Service) -> Result<Self, explain::Fault> {
        let mut document = self.document.clone();
        document.remove("overrides");
        if let Some(Value::Mapping(own)) =
            self.document.get(&format!("overrides.{}", service.name()))
        {
            document.insert_all(own);
        }
        Ok(Self { config: document.interpret()?, document })
    }

    /// As `--set KEY=VALUE` does. The value is YAML; failing that plain text, or a list with commas.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let yaml = |text: &str| serde_yaml_ng::from_str::<Value>(text).ok();
        let parsed = yaml(value).filter(|parsed| is_faithful(parsed, value));
        let mut first_error = None;
        for reading in
            [parsed, Some(value.into()), yaml(&format!("[{value}]"))].into_iter().flatten()
        {
            match self.set_value(key, reading) {
                Ok(()) => return Ok(()),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(()), Err)
    }

    /// Sets a key to a value that needs no parsing, such as a path or a list.
    pub fn set_value(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        let mut document = self.document.clone();
        document.insert(key, serde_yaml_ng::to_value(value)?);
        *self = Self { config: document.interpret()?, document };
        Ok(())
    }

    /// A config file with these settings.
    pub fn to_yaml(&self) -> String {
        self.document.to_yaml()
    }
}

/// YAML would read `a #b` as `a`, `1.10` as `1.1` and `!x` as a tag, and so change a password.
fn is_faithful(parsed: &Value, text: &str) -> bool {
    match parsed {
        Value::String(string) => string == text || text.starts_with(['"', '\'']),
        Value::Number(number) => number.to_string() == text,
        Value::Null => matches!(text, "" | "~" | "null"),
        Value::Tagged(_) => false,
        Value::Bool(_) | Value::Sequence(_) | Value::Mapping(_) => true,
    }
}
