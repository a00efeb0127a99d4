//! Streams, time-outs, limits and protocols.

use std::collections::BTreeMap;
use std::net::IpAddr;

use weir_app::Protocol;

use super::setting::size;
use super::{Import, as_limit, as_seconds, as_size, as_switch, as_text, spell_size};

const PROTOCOLS: &str = "app-layer.protocols";

impl Import {
    pub(super) fn inspection(&mut self) {
        self.carry("stream.midstream", "flow.midstream", as_switch);
        self.carry("stream.checksum-validation", "flow.checksums", as_switch);
        self.carry("stream.reassembly.depth", "flow.depth", as_limit);
        self.carry("pcre.match-limit", "detect.pcre_match_limit", as_text);
        self.carry("flow.rate-tracking.bytes", "engine.elephant.bytes", as_size);
        self.carry("flow.rate-tracking.interval", "engine.elephant.interval", as_seconds);
        self.carry("stream.reassembly.urgent.policy", "flow.urgent_inline", |policy| {
            (policy == "inline").then_some(true).ok_or("oob or inline")
        });
        // Here the defaults differ.
        if let Some(by_vlan) = self.switch("vlan.use-for-tracking") {
            self.set("vlan.use-for-tracking", "flow.by_vlan", by_vlan);
        }
        let chunks =
            ["toserver", "toclient"].map(|way| format!("stream.reassembly.{way}-chunk-size"));
        self.merged(&chunks, "flow.chunk", as_size);
        self.checksums();
        self.timeouts();
        self.memory();
        self.overlaps();
        self.transactions();
        for way in ["request", "response"] {
            let from = |name| format!("{PROTOCOLS}.http.libhtp.default-config.{way}-body-{name}");
            let key = |name| format!("app.{way}_body.{name}");
            self.carry(&from("limit"), &key("limit"), as_limit);
            self.carry(&from("minimal-inspect-size"), &key("window"), as_size);
            self.carry(&from("inspect-window"), &key("overlap"), as_size);
        }
        self.children(PROTOCOLS).iter().for_each(|name| self.protocol(name));
    }

    /// weir has one setting for these two. The first that is changed decides.
    fn merged(
        &mut self,
        sources: &[String; 2],
        key: &str,
        convert: fn(&str) -> Result<String, &str>,
    ) {
        let Some(first) = sources.iter().find(|from| self.changed(from).is_some()) else { return };
        self.carry(first, key, convert);
        let meaning = |import: &Self, from| convert(&import.value(from)?).ok();
        for other in sources.iter().filter(|other| *other != first) {
            if meaning(self, other) == meaning(self, first) {
                self.absorb(other, key);
            } else {
                self.refuse(other, format!("weir has one {key}, which follows {first}"));
            }
        }
    }

    fn checksums(&mut self) {
        for from in ["pcap-file.checksum-checks", "capture.checksum-validation"] {
            match self.value(from).as_deref() {
                Some("no" | "false" | "none") => _ = self.set(from, "flow.checksums", false),
                _ => self.grant(from),
            }
        }
    }

    fn timeouts(&mut self) {
        for state in ["new", "established"] {
            let from = |kind| format!("flow-timeouts.{kind}.{state}");
            let key = |kind| format!("flow.timeouts.{kind}_{state}");
            self.carry(&from("tcp"), &key("tcp"), as_seconds);
            self.carry(&from("udp"), &key("udp"), as_seconds);
            self.merged(&["icmp", "default"].map(from), &key("other"), as_seconds);
        }
        self.carry("flow-timeouts.tcp.closed", "flow.timeouts.tcp_closed", as_seconds);
        self.carry("defrag.timeout", "flow.timeouts.fragments", as_seconds);
    }

    /// weir's one limit gets all that Suricata's tables had, but no less than its default.
    fn memory(&mut self) {
        let caps = ["flow", "stream", "stream.reassembly", "defrag", "app-layer.protocols.http"];
        let caps = caps.map(|section| format!("{section}.memcap"));
        let given: Vec<_> =
            caps.iter().filter_map(|from| Some((from, size(&self.value(from)?)?))).collect();
        if given.iter().all(|(from, _)| self.changed(from).is_none()) {
            return;
        }
        let usual = self.settings.config.memory.limit.map_or(0, |limit| limit.as_u64());
        let total = given.iter().fold(0, |total, (_, bytes)| bytes.saturating_add(total));
        let limit = spell_size(total.max(usual));
        given.iter().for_each(|(from, _)| _ = self.set(from, "memory.limit", &limit));
    }

    /// weir's one limit for all protocols rises to the highest of Suricata's, and never falls.
    fn transactions(&mut self) {
        let limits = self.in_effect().filter(|it| {
            it.is_under(PROTOCOLS)
                && [".max-tx", ".max-streams"].iter().any(|end| it.key.ends_with(end))
        });
        let limits: Vec<(String, usize)> =
            limits.filter_map(|it| Some((it.key.clone(), it.value().parse().ok()?))).collect();
        let usual = self.settings.config.app.max_transactions;
        let highest = limits.iter().map(|(_, limit)| *limit).fold(usual, usize::max);
        for (from, _) in limits.iter().filter(|(_, limit)| *limit == highest) {
            self.set(from, "app.max_transactions", highest);
        }
    }

    fn overlaps(&mut self) {
        for system in self.children("host-os-policy") {
            let from = format!("host-os-policy.{system}");
            let policy = match system.as_str() {
                "vista" | "windows2k3" => "windows",
                other => other,
            };
            let listed = self.changed(&from).unwrap_or_default();
            for network in listed.split(',').map(str::trim).filter(|it| !it.is_empty()) {
                let network = match network.parse() {
                    Ok(IpAddr::V4(host)) => format!("{host}/32"),
                    Ok(IpAddr::V6(host)) => format!("{host}/128"),
                    Err(_) => network.to_owned(),
                };
                if !self.set(&from, "flow.overlap.networks", BTreeMap::from([(network, policy)])) {
                    break;
                }
            }
        }
    }

    fn protocol(&mut self, name: &str) {
        let own =
            Protocol::from_name(name).or_else(|| Protocol::from_name(&name.replace('-', "_")));
        let Some(own) = own else { return };
        let (section, key) =
            (format!("{PROTOCOLS}.{name}"), format!("app.protocols.{}", own.name()));
        let switch = format!("{section}.enabled");
        let by_transport = ["tcp", "udp"].map(|transport| format!("{section}.{transport}.enabled"));
        let is_off = |from: &String| self.switch(from) == Some(false);
        if is_off(&switch) || by_transport.iter().all(is_off) {
            self.set(&switch, &format!("{key}.enabled"), false);
            by_transport.iter().for_each(|from| self.absorb(from, &key));
            return;
        }
        if self.switch(&switch) == Some(true) {
            self.grant(&switch);
        }
        for (part, transports) in
            [("", &["tcp", "udp"][..]), (".tcp", &["tcp"]), (".udp", &["udp"])]
        {
            let spellings =
                ["dp", "toserver"].map(|it| format!("{section}{part}.detection-ports.{it}"));
            for from in spellings {
                let Some(ports) = self.changed(&from).and_then(|it| self.ports(&from, &it)) else {
                    continue;
                };
                let keys = transports.iter().map(|transport| format!("{key}.{transport}_ports"));
                let taken: Vec<_> = keys.filter(|key| self.set(&from, key, &ports)).collect();
                let fate = taken
                    .first()
                    .cloned()
                    .ok_or("weir knows it by its content, on any port".into());
                self.fates.insert(from, fate);
            }
        }
    }
}
