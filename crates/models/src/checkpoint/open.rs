//! Checkpoints on disk and on the hub. All of this blocks, and none of it exists in a browser.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Bytes, CONFIG, Checkpoint, Files, Observer, Progress};
use crate::{Error, Result};

/// How a [`Checkpoint`] is opened.
#[derive(Clone, Default)]
#[must_use]
pub struct OpenOptions {
    pub(super) observer: Observer,
    pub(super) endpoint: Option<String>,
    pub(super) cache_dir: Option<PathBuf>,
    pub(super) offline: Option<bool>,
}

impl Checkpoint {
    /// Opens a folder, a GGUF file, or else a Hugging Face id: `owner/name` or `owner/name/file.gguf`.
    ///
    /// Files are mapped, and must not change while the checkpoint or its [`Weights`](super::Weights) live.
    pub fn open(model: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open(model)
    }
}

impl OpenOptions {
    /// No progress reports, and the hub's usual environment variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls this as files download and weights load, perhaps from another thread.
    pub fn progress(self, callback: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Observer(Some(Arc::new(callback))), ..self }
    }

    /// The hub's URL, in place of `HF_ENDPOINT`.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// Where downloads are kept, in place of `HF_HUB_CACHE`.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Whether to use only what is already downloaded, in place of `HF_HUB_OFFLINE`.
    pub fn offline(self, offline: bool) -> Self {
        Self { offline: Some(offline), ..self }
    }

    /// [`Checkpoint::open`] with these options.
    pub fn open(&self, model: impl AsRef<Path>) -> Result<Checkpoint> {
        let path = model.as_ref();
        let checkpoint = match path.metadata() {
            Ok(found) if found.is_dir() => open_folder(path),
            Ok(_) => open_file(path),
            Err(error) if error.kind() == ErrorKind::NotFound => match HubId::parse(path) {
                Some(id) => self.download(&id),
                None => Err(Error::file(
                    path,
                    "is no file or folder, and no Hugging Face id of the form owner/name",
                )),
            },
            Err(error) => Err(Error::file(path, error)),
        };
        Ok(Checkpoint { observer: self.observer.clone(), ..checkpoint? })
    }

    #[cfg(not(feature = "hub"))]
    fn download(&self, id: &HubId<'_>) -> Result<Checkpoint> {
        Err(Error::file(id.whole, "is no file or folder, and this build has no `hub` feature"))
    }
}

impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions")
            .field("endpoint", &self.endpoint)
            .field("cache_dir", &self.cache_dir)
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}

fn open_folder(path: &Path) -> Result<Checkpoint> {
    if !path.join(CONFIG).exists() {
        return Err(Error::file(
            path,
            format!("has no {CONFIG}; for a GGUF, name the file itself"),
        ));
    }
    Ok(Checkpoint::of_files(path.into(), Folder(path.into())))
}

fn open_file(path: &Path) -> Result<Checkpoint> {
    if path.extension().is_some_and(|it| it == "safetensors" || it == "json") {
        return Err(Error::file(path, "is only a part of a checkpoint; name its folder"));
    }
    Checkpoint::of_gguf(path.into(), Bytes::map(path).map_err(|error| Error::file(path, error))?)
}

struct Folder(PathBuf);

impl Files for Folder {
    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.0.join(name);
        match Bytes::map(&path) {
            // A broken link is a file that was lost, which must not pass for one that is optional.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
            mapped => mapped.map(Some).map_err(|error| Error::file(path, error)),
        }
    }
}

/// A repository on the hub, or a GGUF in one.
#[cfg_attr(not(feature = "hub"), allow(dead_code))]
pub(super) struct HubId<'a> {
    pub whole: &'a str,
    pub owner: &'a str,
    pub name: &'a str,
    pub gguf: Option<&'a str>,
}

impl<'a> HubId<'a> {
    /// `None` for what can only be a mistyped path, which then never goes to the network.
    fn parse(path: &'a Path) -> Option<Self> {
        let whole = path.to_str()?;
        let is_name = |part: &str| {
            part.starts_with(|it: char| it.is_ascii_alphanumeric())
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        let mut parts = whole.splitn(3, '/');
        let (owner, name, gguf) = (parts.next()?, parts.next()?, parts.next());
        let is_id = match gguf {
            Some(file) => file.ends_with(".gguf") && !Path::new(owner).exists(),
            None => !name.ends_with(".gguf"),
        };
        (is_id && whole.split('/').all(is_name)).then_some(Self { whole, owner, name, gguf })
    }
}
