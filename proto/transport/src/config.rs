//! The `cluster` section of the config.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// This node's name. Default: the host's name.
    pub name: Option<String>,
    /// etcd's client URLs. An `https` URL needs `etcd_ca`.
    pub etcd: Vec<String>,
    /// The PEM certificate of the authority that signed etcd's.
    pub etcd_ca: Option<PathBuf>,
    /// This node's PEM certificate, if etcd asks for one.
    pub etcd_cert: Option<PathBuf>,
    /// The PEM key of `etcd_cert`.
    pub etcd_key: Option<PathBuf>,
    /// The etcd user, who must be able to read and write under `/weir/`.
    pub etcd_user: Option<String>,
    /// A file that holds that user's password.
    pub etcd_password_file: Option<PathBuf>,
    /// This node's secret key, from `weir keygen`. Without it the node listens on loopback only.
    pub key: Option<PathBuf>,
    /// The public keys of the nodes that it talks to. Default: `allowed.keys` beside `key`.
    pub allowed_keys: Option<PathBuf>,
    /// The address to listen on. Default: all IPv4 addresses with a key, loopback without.
    pub listen: Option<IpAddr>,
    /// The address that other nodes connect to. Default: this host's on its route to etcd.
    pub advertise: Option<IpAddr>,
    /// The ZeroMQ port of a controller or a sensor. 0 takes a free one.
    pub port: u16,
    /// The port on which a controller takes hits. 0 takes a free one. Default: a free one, unless
    /// `port` is set, which hits then share, since a firewall may know no other.
    pub hits_port: Option<u16>,
    /// The port on which a controller takes log records. 0 takes a free one.
    pub log_port: u16,
    /// The port of /metrics and /health. 0 takes a free one. Default: 9310 if it is free.
    pub metrics_port: Option<u16>,
    /// How long a silent node keeps its place in etcd, in whole seconds; at least 2.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// The largest message that a node takes. It must hold a whole rule set.
    pub max_message: ByteSize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            etcd: vec!["http://127.0.0.1:2379".into()],
            etcd_ca: None,
            etcd_cert: None,
            etcd_key: None,
            etcd_user: None,
            etcd_password_file: None,
            key: None,
            allowed_keys: None,
            listen: None,
            advertise: None,
            port: 0,
            hits_port: None,
            log_port: 0,
            metrics_port: None,
            lease: Duration::from_secs(2),
            max_message: ByteSize::mib(256),
        }
    }
}
