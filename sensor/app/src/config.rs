//! Settings, with Suricata's defaults.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Protocol;
use crate::descriptor::Descriptor;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// HTTP request bodies, and the files uploaded in them.
    pub request_body: BodyConfig,
    /// HTTP response bodies, after decompression.
    pub response_body: BodyConfig,
    /// Mail attachments, and files sent over FTP and SMB.
    pub file: BodyConfig,
    /// What is found out about files beyond their inspection limits.
    pub whole_files: weir_files::Config,
    /// The most that is kept of the start line and header fields of one HTTP message.
    pub max_head_size: ByteSize,
    /// The most transactions that one flow may have open; beyond it the oldest is dropped.
    pub max_transactions: usize,
    /// Rules on raw payload still read QUIC after its handshake. Without them it can be trimmed.
    pub inspect_encrypted_quic: bool,
    /// By protocol, its `tcp_ports` or `udp_ports` in place of the usual ones, or `enabled: false`.
    #[serde(deserialize_with = "known_protocols")]
    pub protocols: BTreeMap<String, ProtocolConfig>,
    /// No setting: the protocols whose frames are read by a rule of any shard.
    #[serde(skip)]
    pub wanted_frames: Vec<Protocol>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            request_body: BodyConfig::default(),
            response_body: BodyConfig {
                window: ByteSize::kib(40),
                overlap: ByteSize::kib(16),
                ..BodyConfig::default()
            },
            file: BodyConfig { limit: ByteSize::mib(1), ..BodyConfig::default() },
            whole_files: weir_files::Config::default(),
            max_head_size: ByteSize::kib(128),
            max_transactions: 512,
            inspect_encrypted_quic: true,
            protocols: BTreeMap::new(),
            wanted_frames: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct BodyConfig {
    /// Only this much of each body is inspected.
    pub limit: ByteSize,
    /// A body is inspected when it ends, and each time that this much more has arrived.
    pub window: ByteSize,
    /// Each later window repeats this much of the one before.
    pub overlap: ByteSize,
}

impl Default for BodyConfig {
    fn default() -> Self {
        Self { limit: ByteSize::kib(100), window: ByteSize::kib(32), overlap: ByteSize::kib(4) }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProtocolConfig {
    pub enabled: bool,
    pub tcp_ports: Option<Vec<u16>>,
    pub udp_ports: Option<Vec<u16>>,
}

impl Default for ProtocolConfig {
    fn default() -> Self {
        Self { enabled: true, tcp_ports: None, udp_ports: None }
    }
}

fn known_protocols<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, ProtocolConfig>, D::Error> {
    let protocols = BTreeMap::<String, ProtocolConfig>::deserialize(deserializer)?;
    for (name, config) in &protocols {
        let mut descriptors = Protocol::ALL.iter().map(|protocol| protocol.descriptor());
        let Some(descriptor) = descriptors.find(|descriptor| descriptor.name == name) else {
            let names: Vec<_> = Protocol::ALL.iter().map(|protocol| protocol.name()).collect();
            let names = names.join(", ");
            return Err(de::Error::custom(format!("`{name}` is none of the protocols {names}")));
        };
        for (transport, wanted, usual) in [
            ("TCP", &config.tcp_ports, descriptor.tcp_ports),
            ("UDP", &config.udp_ports, descriptor.udp_ports),
        ] {
            if wanted.is_some() && usual.is_none_or(<[u16]>::is_empty) {
                return Err(de::Error::custom(format!("no {transport} port tells `{name}` apart")));
            }
        }
    }
    Ok(protocols)
}

impl Config {
    /// `None` if the protocol is not looked for over that transport.
    #[inline(never)]
    pub(crate) fn ports(&self, descriptor: &Descriptor, udp: bool) -> Option<&[u16]> {
        let usual = descriptor.usual_ports(udp)?;
        let Some(config) = self.protocols.get(descriptor.name) else { return Some(usual) };
        let chosen = if udp { &config.udp_ports } else { &config.tcp_ports };
        config.enabled.then(|| chosen.as_deref().unwrap_or(usual))
    }

    /// Whether [`Self::ports`] has `port`. For a constant descriptor, the usual case reads no table.
    #[inline(always)]
    pub(crate) fn has_port(&self, descriptor: &Descriptor, udp: bool, port: u16) -> Option<bool> {
        let usual = descriptor.usual_ports(udp)?;
        if self.protocols.is_empty() {
            Some(usual.contains(&port))
        } else {
            Some(self.ports(descriptor, udp)?.contains(&port))
        }
    }
}
