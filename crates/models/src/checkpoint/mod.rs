//! Finding and reading weights.
//!
//! ```no_run
//! use lanefold::{DType, Device};
//! use lanefold_models::checkpoint::Checkpoint;
//!
//! let checkpoint = Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! checkpoint.architecture(&["llama"])?;
//! let weights = checkpoint.weights(&Device::gpu()?)?;
//! let norm = weights.tensor("model.norm.weight", &[576], DType::F32)?;
//! # Ok::<(), lanefold::Error>(())
//! ```

mod bytes;
mod files;
mod gguf;
#[cfg(all(feature = "hub", not(target_family = "wasm")))]
mod hub;
mod matrix;
#[cfg(not(target_family = "wasm"))]
mod open;
mod progress;
mod rows;
mod safetensors;
mod stored;
mod weights;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanefold::Device;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};
use bytes::Bytes;
use files::{Files, InMemory};
use gguf::Gguf;
pub use gguf::{Metadata, MetadataValue};
pub(crate) use lanefold::safetensors::header::printable;
pub use matrix::Matrix;
#[cfg(not(target_family = "wasm"))]
pub use open::OpenOptions;
use progress::Observer;
pub use progress::{Progress, Stage};
pub(crate) use rows::StoredRows;
pub use weights::Weights;

pub(crate) const CONFIG: &str = "config.json";

/// The most that is parsed of a text file. JSON of any shape can take a hundred times its size in memory.
fn max_text_bytes(name: &str) -> usize {
    match name {
        "tokenizer.json" => 128 << 20,
        // These list every added token, and every tensor.
        "tokenizer_config.json" | safetensors::SHARDS => 32 << 20,
        _ => 4 << 20,
    }
}

/// A model's files: those of a transformers folder, or one GGUF. Clones are cheap.
///
/// Opening one reads no weights, so a model that cannot run is refused before they are downloaded.
#[derive(Clone)]
pub struct Checkpoint {
    path: PathBuf,
    contents: Contents,
    observer: Observer,
}

#[derive(Clone)]
enum Contents {
    Files(Arc<dyn Files>),
    Gguf(Arc<Gguf>),
}

impl Checkpoint {
    /// A folder's files in memory, each under its relative path. Errors call the folder `name`.
    pub fn from_files<Name: Into<String>>(
        name: impl Into<PathBuf>,
        files: impl IntoIterator<Item = (Name, Vec<u8>)>,
    ) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name.into(), bytes.into())).collect();
        Self::of_files(name.into(), InMemory(files))
    }

    /// A GGUF file in memory. Errors call it `name`.
    pub fn from_gguf(name: impl Into<PathBuf>, bytes: Vec<u8>) -> Result<Self> {
        Self::of_gguf(name.into(), bytes.into())
    }

    fn of_files(path: PathBuf, files: impl Files + 'static) -> Self {
        Self { path, contents: Contents::Files(Arc::new(files)), observer: Observer::default() }
    }

    fn of_gguf(path: PathBuf, bytes: Bytes) -> Result<Self> {
        let contents = Contents::Gguf(Arc::new(Gguf::parse(&path, bytes)?));
        Ok(Self { path, contents, observer: Observer::default() })
    }

    /// The folder, file or id that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The metadata, if this is a GGUF.
    pub fn gguf(&self) -> Option<&Metadata> {
        match &self.contents {
            Contents::Gguf(gguf) => Some(&gguf.metadata),
            Contents::Files(_) => None,
        }
    }

    /// Which of the `known` architectures this is, by `model_type` or `general.architecture`.
    pub fn architecture<'a>(&self, known: &[&'a str]) -> Result<&'a str> {
        #[derive(Deserialize)]
        struct Config {
            model_type: String,
        }
        let name: String = match self.gguf() {
            Some(metadata) => metadata.require("general.architecture")?,
            None => self.json::<Config>(CONFIG)?.model_type,
        };
        let found = known.iter().copied().find(|&known| known == name);
        found.ok_or_else(|| self.error(Error::unknown("architecture", &printable(&name), known)))
    }

    /// An error in the model's settings. It names `config.json`, or the GGUF.
    pub fn error(&self, problem: impl Display) -> Error {
        match self.contents {
            Contents::Files(_) => self.error_in(CONFIG, problem),
            Contents::Gguf(_) => Error::file(&self.path, problem),
        }
    }

    pub(crate) fn error_in(&self, name: &str, problem: impl Display) -> Error {
        Error::file(self.path.join(name), problem)
    }

    /// Parses the JSON file called `name`.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional_json(name)?.ok_or_else(|| self.error_in(name, "is missing"))
    }

    /// Parses the JSON file called `name`, if there is one. A GGUF has none.
    pub fn optional_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.optional_text(name)? else { return Ok(None) };
        serde_json::from_str(&text).map(Some).map_err(|error| {
            let verdict = if error.is_data() { "cannot be used" } else { "is not valid JSON" };
            self.error_in(name, format!("{verdict}: {error}"))
        })
    }

    pub(crate) fn optional_text(&self, name: &str) -> Result<Option<String>> {
        let Some(bytes) = self.file(name)? else { return Ok(None) };
        let limit = max_text_bytes(name);
        if bytes.len() > limit {
            let problem = format!("has {} bytes, above the limit of {limit}", bytes.len());
            return Err(self.error_in(name, problem));
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes[..] {
            return Err(self.error_in(name, "is UTF-16 text; save it as UTF-8"));
        }
        let text = str::from_utf8(&bytes)
            .map_err(|error| self.error_in(name, format!("is not UTF-8 text: {error}")))?;
        Ok(Some(text.strip_prefix('\u{feff}').unwrap_or(text).into()))
    }

    fn file(&self, name: &str) -> Result<Option<Bytes>> {
        let Contents::Files(files) = &self.contents else { return Ok(None) };
        // Some names come from the checkpoint itself.
        if !files::stays_inside(name) {
            let problem = format!("names the file `{}`, which is not inside it", printable(name));
            return Err(Error::file(&self.path, problem));
        }
        files.get(name)
    }

    /// Maps the weights, downloading them if need be, ready to load onto `device`.
    pub fn weights(&self, device: &Device) -> Result<Weights> {
        let tensors = match &self.contents {
            Contents::Gguf(gguf) => gguf.tensors.clone(),
            Contents::Files(_) => safetensors::index(self)?,
        };
        Ok(Weights::new(device, tensors, self.observer.clone()))
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.path).finish()
    }
}
