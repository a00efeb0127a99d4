//! Interfaces, filters, threads and tunnels.

use super::setting::{Setting, size};
use super::{Import, as_switch, as_text, spell_size};

/// Suricata's command line chooses among these. The first that is not as shipped is taken to be in use.
const METHODS: [&str; 6] = ["af-packet", "pcap", "af-xdp", "pfring", "netmap", "dpdk.interfaces"];

impl Import {
    pub(super) fn capture(&mut self) {
        let is_edited =
            |method: &&str| self.given.iter().any(|it| it.is_under(method) && !it.is_default());
        let method = METHODS.into_iter().find(is_edited).unwrap_or(METHODS[0]);
        self.interfaces(method);
        self.carry("bpf-filter", "capture.filter", as_text);
        self.cores();
        for (tunnel, usual) in [("vxlan", 4789), ("geneve", 6081), ("teredo", 3544)] {
            self.tunnel(tunnel, usual);
        }
    }

    fn interfaces(&mut self, method: &str) {
        let named =
            self.given.iter().filter(|it| it.is_under(method) && it.key.ends_with("].interface"));
        let names: Vec<_> = named.map(Setting::value).filter(|name| name != "default").collect();
        if names.is_empty() {
            return;
        }
        let key = format!(
            "balancer.input.{}",
            if method.starts_with("dpdk") { "devices" } else { "interfaces" }
        );
        for name in &names {
            self.set(&format!("{method}[{name}].interface"), &key, &names);
        }
        // Where each interface has an option from: its own section, or else `default`.
        let sources = |import: &Self, option: &str| -> Vec<String> {
            let own = names.iter().map(|name| format!("{method}[{name}].{option}"));
            let shared = || format!("{method}[default].{option}");
            own.map(|own| if import.find(&own).is_some() { own } else { shared() }).collect()
        };
        self.common(&sources(self, "bpf-filter"), "capture.filter", as_text);
        self.common(&sources(self, "promisc"), "capture.promiscuous", as_switch);
        self.common(&sources(self, "disable-promisc"), "capture.promiscuous", |it| {
            as_switch(it).map(|off| !off)
        });
        self.common(&sources(self, "checksum-checks"), "flow.checksums", as_switch);

        let buffers = sources(self, "buffer-size");
        let largest = buffers.iter().filter_map(|from| size(&self.value(from)?)).max();
        if let Some(bytes) = largest.map(|it| it.max(self.settings.config.capture.buffer.as_u64()))
        {
            buffers.iter().for_each(|from| _ = self.set(from, "capture.buffer", spell_size(bytes)));
        }
        // Suricata's workers belong to one interface each, and weir's serve all.
        let threads = sources(self, "threads");
        let counts =
            threads.iter().map(|from| self.value(from)?.parse::<u16>().ok().map(u64::from));
        if let Some(total) = counts.sum::<Option<u64>>() {
            threads.iter().for_each(|from| _ = self.set(from, "sensor.threads", total));
        }
    }

    /// Carries an option over if all interfaces agree on it.
    fn common<T: serde::Serialize>(
        &mut self,
        sources: &[String],
        key: &str,
        convert: fn(&str) -> Result<T, &str>,
    ) {
        let agree = sources.iter().all(|from| self.changed(from) == self.changed(&sources[0]));
        for from in sources {
            if agree {
                self.carry(from, key, convert);
            } else if self.changed(from).is_some() {
                self.refuse(from, format!("the interfaces differ, and weir has one {key} for all"));
            }
        }
    }

    fn cores(&mut self) {
        const SWITCH: &str = "threading.set-cpu-affinity";
        const CORES: &str = "threading.cpu-affinity.worker-cpu-set.cpu";
        let range = |text: &String| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.trim().parse::<u16>().ok()?..=last.trim().parse().ok()?)
        };
        let ranges: Option<Vec<_>> = self.values(CORES).iter().map(range).collect();
        let cores: Vec<u16> = ranges.into_iter().flatten().flatten().take(1024).collect();
        if self.switch(SWITCH) == Some(true)
            && !cores.is_empty()
            && self.set(CORES, "sensor.cpus", cores)
        {
            self.absorb(SWITCH, "sensor.cpus");
        }
    }

    /// At Suricata's usual port weir keeps its own ports, of which that is one.
    fn tunnel(&mut self, tunnel: &str, usual: u16) {
        let key = format!("flow.tunnels.{tunnel}");
        let [switch, from] = ["enabled", "ports"].map(|part| format!("decoder.{tunnel}.{part}"));
        if self.switch(&switch) == Some(false) {
            self.set(&switch, &key, [0u16; 0]);
        } else if let Some(ports) = self.value(&from).and_then(|list| self.ports(&from, &list)) {
            if ports == [usual] {
                self.grant(&from);
            } else {
                self.set(&from, &key, ports);
            }
        }
    }
}
