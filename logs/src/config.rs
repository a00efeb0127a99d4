//! The `logs` section of the config.

use serde::{Deserialize, Serialize};
use weir_eve::Selection;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The records to write (`--logs`): `all`, `none`, or EVE event types.
    pub types: Selection,
}
