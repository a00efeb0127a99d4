//! Alerts, logs and stored files.

use super::{Import, as_seconds, as_switch, as_text};

impl Import {
    pub(super) fn outputs(&mut self) {
        if let Some(folder) = self.value("default-log-dir") {
            self.set("default-log-dir", "outputs.dir", folder);
        }
        self.carry("sensor-name", "outputs.host", as_text);
        self.carry("stats.interval", "logs.stats_interval", as_seconds);
        self.absorb("stats.enabled", "logs.types");
        let outputs = self.children("outputs");
        if outputs.is_empty() {
            return;
        }
        let (mut has_fast, mut has_eve) = (false, false);
        for name in outputs {
            let section = format!("outputs.{name}");
            let switch = format!("{section}.enabled");
            let is_on = self.switch(&switch) == Some(true);
            match name.split('[').next().unwrap_or_default() {
                _ if !is_on => self.grant(&switch),
                "fast" => has_fast = true,
                "eve-log" => has_eve |= self.eve(&section),
                "syslog" => self.syslog(&section, &switch, "fast"),
                "file-store" => self.file_store(&section),
                _ => {}
            }
        }
        if !has_fast {
            self.set("outputs.fast.enabled", "outputs.fast.enabled", false);
        }
        let logs = &self.settings.config.logs;
        if !has_eve && (logs.types.is_empty() || logs.destination != weir_logs::Target::Eve) {
            self.set("outputs", "outputs.eve.enabled", false);
        }
    }

    /// Whether it writes to a file.
    fn eve(&mut self, section: &str) -> bool {
        let from = |name: &str| format!("{section}.{name}");
        let filetype = self.value(&from("filetype")).unwrap_or("regular".into());
        let has_alerts = self.record_types(section).iter().any(|name| name == "alert");
        self.carry(&from("community-id-seed"), "outputs.eve.community_id_seed", as_text);
        for name in ["payload", "payload-printable"] {
            self.carry(&from(&format!("types.alert.{name}")), "outputs.eve.payload", as_switch);
        }
        self.carry(&from("types.anomaly.types.decode"), "engine.decode_anomalies", as_switch);
        self.carry(&from("types.files.force-magic"), "app.whole_files.magic", as_switch);
        // weir computes every hash by default.
        self.grant(&from("types.files.force-hash"));
        match filetype.as_str() {
            "regular" => {
                let appends = self.switch(&from("append")).unwrap_or(true);
                self.set(&from("append"), "outputs.append", appends);
                self.logs(section, Some("eve"));
            }
            "syslog" => {
                if has_alerts {
                    self.syslog(section, &from("filetype"), "eve");
                }
                self.logs(section, None);
            }
            "redis" => {
                if has_alerts {
                    self.redis(section, "outputs.redis");
                }
                if self.logs(section, Some("redis")) {
                    self.redis(section, "logs.redis");
                }
            }
            "unix_stream" | "unix_dgram" => {
                if self.logs(section, Some("socket")) {
                    self.socket(
                        section,
                        if filetype == "unix_dgram" { "datagram" } else { "stream" },
                    );
                }
                if has_alerts {
                    self.refuse(
                        &from("filetype"),
                        "only logs go to a socket; alerts go to eve.json",
                    );
                    return true;
                }
            }
            _ => return true,
        }
        filetype == "regular"
    }

    /// Those that are switched on, by Suricata's names.
    fn record_types(&self, section: &str) -> Vec<String> {
        let mut names = self.children(&format!("{section}.types"));
        names.retain(|name| self.switch(&format!("{section}.types.{name}.enabled")) != Some(false));
        names.retain(|name| name != "stats" || self.switch("stats.enabled") != Some(false));
        names
    }

    /// Adds an output's types to weir's logs. False if none of them can go to `destination`.
    fn logs(&mut self, section: &str, destination: Option<&str>) -> bool {
        let chosen = self.settings.document.get("logs.destination").and_then(|it| it.as_str());
        let obstacle = match destination {
            None => Some("weir sends only alerts to syslog"),
            _ if chosen.is_some() && chosen != destination => {
                Some("weir's logs have one destination")
            }
            _ => None,
        };
        let mut types: Vec<String> =
            self.settings.config.logs.types.named().map(String::from).collect();
        let mut is_used = false;
        for name in self.children(&format!("{section}.types")) {
            let from = format!("{section}.types.{name}");
            let (switch, own) = (format!("{from}.enabled"), record_type(&name));
            if name == "alert" || !self.record_types(section).contains(&name) {
                self.absorb(&switch, "logs.types");
            } else if let Some(reason) =
                obstacle.or(own.is_empty().then_some("weir has no such records"))
            {
                let first = self.given.iter().find(|setting| setting.is_under(&from));
                first
                    .map(|it| it.key.clone())
                    .into_iter()
                    .for_each(|key| self.refuse(&key, reason));
            } else {
                self.absorb(&switch, "logs.types");
                types.extend(own.into_iter().map(String::from));
                is_used = true;
            }
        }
        types.sort();
        types.dedup();
        is_used
            && self.set(section, "logs.types", types)
            && self.set(section, "logs.destination", destination)
    }

    fn syslog(&mut self, section: &str, from: &str, format: &str) {
        if self.settings.config.outputs.syslog.url.is_some() {
            return self.refuse(from, "weir has one syslog output");
        }
        self.set(from, "outputs.syslog.format", format);
        self.set(from, "outputs.syslog.url", "unix:///dev/log");
        self.carry(&format!("{section}.facility"), "outputs.syslog.facility", as_text);
    }

    fn redis(&mut self, section: &str, key: &str) {
        let from = |name: &str| format!("{section}.redis.{name}");
        let (url_key, filetype) = (format!("{key}.url"), format!("{section}.filetype"));
        if self.settings.document.get(&url_key).is_some() {
            return self.refuse(&filetype, "weir has one Redis output");
        }
        let server = self.value(&from("server")).unwrap_or("127.0.0.1".into());
        let port = self.value(&from("port")).unwrap_or("6379".into());
        let url = match server {
            _ if server.starts_with('/') => format!("unix://{server}"),
            _ if server.contains(':') => format!("redis://[{server}]:{port}"),
            _ => format!("redis://{server}:{port}"),
        };
        self.set(&filetype, &url_key, url);
        ["server", "port"].iter().for_each(|name| self.absorb(&from(name), &url_key));
        for name in ["mode", "key", "stream-maxlen"] {
            self.carry(&from(name), &format!("{key}.{}", name.replace('-', "_")), as_text);
        }
        if self.find(&from("password")).is_some() {
            self.refuse(
                &from("password"),
                format!("put it in a file, and name that in {key}.password_file"),
            );
        }
    }

    fn socket(&mut self, section: &str, kind: &str) {
        let from = format!("{section}.filename");
        let path =
            self.settings.config.outputs.dir.join(self.value(&from).unwrap_or("eve.json".into()));
        self.set(&from, "logs.socket.path", path);
        self.set(&format!("{section}.filetype"), "logs.socket.kind", kind);
    }

    /// weir always keeps the files that a rule's `filestore` asks for.
    fn file_store(&mut self, section: &str) {
        let from = format!("{section}.dir");
        self.grant(&format!("{section}.enabled"));
        self.grant(&format!("{section}.force-hash"));
        if let Some(folder) = self.changed(&from) {
            self.set(&from, "filestore.dir", self.settings.config.outputs.dir.join(folder));
        }
    }
}

/// The event types that one of Suricata's loggers writes, as far as weir has them.
fn record_type(logger: &str) -> Vec<&'static str> {
    let own = logger.replace('-', "_");
    let wanted: &[&str] = match logger {
        "files" => &["fileinfo"],
        "ftp" => &["ftp", "ftp_data"],
        "http2" => &["http"],
        "doh2" => &["dns", "doh2"],
        _ => &[&own],
    };
    let known = weir_engine::log_types().into_iter().chain(["stats"]);
    known.filter(|name| wanted.contains(name)).collect()
}
