//! Settings.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use weir_matcher::{Instructions, Kind};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The multi-pattern engine of the prefilter. Every choice gives the same alerts.
    pub matcher: Kind,
    /// The widest vector instructions that weir's own matcher may use: avx512, avx2 or portable.
    /// It never uses more than the processor has.
    pub simd: Instructions,
    /// Where compiled patterns are kept between runs.
    pub cache_dir: Option<PathBuf>,
    /// The most steps that one `pcre` may take on one buffer. Beyond it the rule does not match.
    pub pcre_match_limit: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            matcher: Kind::Auto,
            simd: Instructions::default(),
            cache_dir: None,
            pcre_match_limit: 3500,
        }
    }
}
