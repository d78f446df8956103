//! Text embeddings, from BERT and ModernBERT.
//!
//! ```no_run
//! use lanefold::Device;
//! use lanefold_models::checkpoint::Checkpoint;
//! use lanefold_models::encoder::Embedder;
//!
//! let checkpoint = Checkpoint::open("sentence-transformers/all-MiniLM-L6-v2")?;
//! let embedder = Embedder::load(&checkpoint, &Device::gpu()?)?;
//! let embeddings = embedder.embed(&["A cat sleeps.", "A kitten naps."]).wait()?;
//! let (cat, kitten) = embeddings.values().split_at(embedder.width());
//! let cosine: f32 = cat.iter().zip(kitten).map(|(a, b)| a * b).sum();
//! # Ok::<(), lanefold::Error>(())
//! ```

mod batch;
mod bert;
mod config;
mod embedder;
mod layers;
mod modernbert;
mod sentence;

use std::fmt;

use lanefold::{DType, Device, Tensor};

use crate::checkpoint::{CONFIG, Checkpoint};
use crate::{Error, Result};
use batch::Batch;
pub use batch::Pooling;
use bert::Bert;
use config::{Config, Sizes};
pub use embedder::{Embedder, EmbedderOptions, Embeddings};
use layers::{Parameters, Source};
use modernbert::ModernBert;

/// A model that turns sequences of tokens into vectors. An [`Embedder`] adds the tokenizer.
///
/// The sequences of a batch lie end to end, so no work goes on padding.
pub struct Encoder {
    device: Device,
    sizes: Sizes,
    network: Network,
}

enum Network {
    Bert(Box<Bert>),
    ModernBert(Box<ModernBert>),
}

impl Encoder {
    /// Loads the weights as `dtype`, a float, which the activations then have too.
    pub fn load(checkpoint: &Checkpoint, device: &Device, dtype: DType) -> Result<Self> {
        let config = Config::read(checkpoint)?;
        Self::build(&config, device, dtype, Source::Stored(&checkpoint.weights(device)?))
    }

    /// A model with random weights, for timing. `config` is the text of a `config.json`, in which only
    /// `model_type` has no default.
    #[doc(hidden)]
    pub fn generated(config: &str, device: &Device, dtype: DType, seed: u64) -> Result<Self> {
        let config = Config::read(&Checkpoint::from_files("", [(CONFIG, config.into())]))?;
        Self::build(&config, device, dtype, Source::Generated(seed.into()))
    }

    fn build(config: &Config, device: &Device, dtype: DType, source: Source<'_>) -> Result<Self> {
        if !dtype.is_float() {
            return Err(Error::argument(
                "encoder",
                "dtype",
                format!("is {dtype}, expected a float"),
            ));
        }
        let parameters = Parameters { source, device, dtype };
        let network = match config {
            Config::Bert(config) => Network::Bert(Bert::load(config, &parameters)?.into()),
            Config::ModernBert(config) => {
                Network::ModernBert(ModernBert::load(config, &parameters)?.into())
            }
        };
        Ok(Self { device: device.clone(), sizes: config.sizes(), network })
    }

    /// The length of an embedding.
    pub fn width(&self) -> usize {
        self.sizes.width
    }

    /// The most tokens that a sequence may have.
    pub fn max_tokens(&self) -> usize {
        self.sizes.positions
    }

    /// The number of token ids.
    pub fn vocab_size(&self) -> usize {
        self.sizes.vocabulary
    }

    /// The last layer's output for every token, as `[tokens in all, width]`.
    pub fn hidden_states(&self, sequences: &[impl AsRef<[u32]>]) -> Result<Tensor> {
        self.forward(&Batch::upload(&self.device, &self.sizes, sequences)?)
    }

    /// A vector of unit length for each sequence, as an f32 `[sequences, width]`.
    pub fn embed(&self, sequences: &[impl AsRef<[u32]>], pooling: Pooling) -> Result<Tensor> {
        let batch = Batch::upload(&self.device, &self.sizes, sequences)?;
        batch.pool(&self.forward(&batch)?, pooling)
    }

    fn forward(&self, batch: &Batch) -> Result<Tensor> {
        match &self.network {
            Network::Bert(network) => network.forward(batch),
            Network::ModernBert(network) => network.forward(batch),
        }
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encoder({:?} on {})", self.sizes, self.device)
    }
}
