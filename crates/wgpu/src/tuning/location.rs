//! Where the tuning file is.

use std::env;
use std::path::PathBuf;

use etcetera::BaseStrategy;

/// The file that `named` stands for, or failing that, the one that the environment does.
pub(crate) fn locate(named: Option<PathBuf>) -> Option<PathBuf> {
    let named = named.unwrap_or_else(|| env::var_os("LANEFOLD_TUNING").unwrap_or_default().into());
    match named.to_str() {
        Some("off") => None,
        Some("" | "default") => usual(),
        _ => Some(named),
    }
}

/// In the cache folder, as it describes this machine and can be made again.
pub(super) fn usual() -> Option<PathBuf> {
    let cache = etcetera::choose_base_strategy().ok()?.cache_dir();
    Some(cache.join("lanefold").join("tuning.json"))
}
