use std::collections::BTreeMap;

use super::Bytes;
use crate::Result;

/// Where the files of a transformers checkpoint come from.
pub(super) trait Files: Send + Sync {
    /// The file at this relative path, or `None` if the checkpoint has none.
    fn get(&self, name: &str) -> Result<Option<Bytes>>;
}

pub(super) struct InMemory(pub BTreeMap<String, Bytes>);

impl Files for InMemory {
    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.0.get(name).cloned())
    }
}

/// Whether `name` is a relative path that cannot leave its folder, on any system.
pub(super) fn stays_inside(name: &str) -> bool {
    let is_odd = |it: char| it.is_control() || matches!(it, '\\' | ':');
    name.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains(is_odd))
}
