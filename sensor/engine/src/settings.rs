//! What an engine is given to start with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_detect::{Detector, ElephantConfig};

use crate::{FloodConfig, PacketsConfig};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Send the bytes that a rule matched in along with each hit. `outputs.eve.payload` sets it.
    #[serde(skip)]
    pub payload: bool,
    /// For log records. `outputs.eve.community_id_seed` sets it.
    #[serde(skip)]
    pub community_id_seed: u16,
    /// `anomaly` records are written for decode events too.
    pub decode_anomalies: bool,
    /// When new connections to one host count as a flood, and what is done then.
    pub flood: FloodConfig,
    /// When a flow counts as an elephant.
    pub elephant: ElephantConfig,
    /// Which packets are kept of an alert.
    pub packets: PacketsConfig,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub engine: Config,
    pub flow: weir_flow::Config,
    pub app: weir_app::Config,
    /// In bytes, for this engine alone.
    pub memory_limit: Option<u64>,
    /// Emit a hit for each connection attempt that fails.
    pub attempts: bool,
    /// Emit a hit for each flow that ends.
    pub summaries: bool,
    /// Count incomplete connections for the collector to find floods in, rather than report those
    /// that this engine sees alone.
    pub census: bool,
    /// The records to write.
    pub logs: weir_eve::Selection,
    /// Takes the files that `filestore` rules choose.
    pub filestore: Option<weir_files::store::Queue>,
}

#[derive(Clone)]
pub struct Rules {
    pub detector: Arc<Detector>,
    /// Names the rule set in hits.
    pub tag: u64,
    /// Shard 0, or the only one: it alone emits the hits that are not rule matches.
    pub primary: bool,
}
