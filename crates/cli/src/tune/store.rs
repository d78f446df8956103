//! Writing the tuning file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lanefold_wgpu::{TunedDevice, TuningFile};

pub(super) struct Store {
    pub path: PathBuf,
    device: TunedDevice,
    overwrite: bool,
}

impl Store {
    /// Saves once at the start, so that a file that cannot be kept fails before any time is spent.
    pub(super) fn open(path: &Path, device: TunedDevice, overwrite: bool) -> Result<Self> {
        // A link is followed, and a folder or a device is never renamed over.
        let path = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
        ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
        let store = Self { path, device, overwrite };
        store.update(|_| {}).map(|()| store)
    }

    /// Sets a class's variant, or with `None` leaves it to the planner.
    pub(super) fn set(&self, key: &str, variant: Option<&str>) -> Result<()> {
        self.update(|variants| match variant {
            Some(variant) => drop(variants.insert(key.into(), variant.into())),
            None => drop(variants.remove(key)),
        })
    }

    /// Reads the file afresh under a lock, as other runs may be tuning other adapters.
    fn update(&self, change: impl FnOnce(&mut BTreeMap<String, String>)) -> Result<()> {
        let unwritable = || format!("{} cannot be written", self.path.display());
        let _lock = self.lock().with_context(unwritable)?;
        let mut file = match TuningFile::read(&self.path) {
            Err(error) if self.overwrite => {
                tracing::warn!("replacing {error}");
                None
            }
            read => read.context("the tuning file is left as it is; --overwrite replaces it")?,
        }
        .unwrap_or_default();
        change(file.variants(&self.device));
        self.replace(&file).with_context(unwritable)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// On a file of its own, as each save puts a new file in the tuning file's place.
    fn lock(&self) -> Result<File> {
        fs::create_dir_all(self.folder())?;
        let lock = File::options()
            .append(true)
            .read(true)
            .create(true)
            .open(self.path.with_added_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Writes beside the file, then renames over it.
    fn replace(&self, file: &TuningFile) -> Result<()> {
        // tempfile's own files are private to their owner, and other users may share this one.
        let mut draft =
            tempfile::Builder::new().make_in(self.folder(), |at| File::create_new(at))?;
        if let Ok(existing) = fs::metadata(&self.path) {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.write_all((serde_json::to_string_pretty(file)? + "\n").as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use serde_json::json;

    use super::*;

    #[test]
    fn runs_at_the_same_time_lose_none_of_each_others_entries() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("new/tuning.json");
        let device = |name: &str| {
            let fields =
                json!({"adapter": name, "api": "vulkan", "driver": "1", "profile": "native"});
            serde_json::from_value::<TunedDevice>(fields).unwrap()
        };
        let tune = |name| {
            let store = Store::open(&path, device(name), false).unwrap();
            (0..10).for_each(|key| store.set(&key.to_string(), Some(name)).unwrap());
            store.set("0", None).unwrap();
        };
        thread::scope(|scope| drop(["a", "b", "c"].map(|name| scope.spawn(move || tune(name)))));

        let mut file = TuningFile::read(&path)?.unwrap();
        for name in ["a", "b", "c"] {
            let expected: BTreeMap<_, _> =
                (1..10).map(|key| (key.to_string(), name.into())).collect();
            assert_eq!(*file.variants(&device(name)), expected);
        }
        Ok(())
    }
}
