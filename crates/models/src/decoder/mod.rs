//! Text generation with Llama.
//!
//! ```no_run
//! use lanefold::{DType, Device, op::Sample};
//! use lanefold_models::{checkpoint::Checkpoint, decoder::Decoder, tokenizer::Tokenizer};
//!
//! let checkpoint = Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! let tokenizer = Tokenizer::load(&checkpoint)?;
//! let mut session = Decoder::load(&checkpoint, &Device::gpu()?, DType::F16)?.session();
//!
//! let prompt = tokenizer.encode("The capital of France is")?;
//! let mut text = tokenizer.stream(&prompt);
//! let sample = Sample::new().with_temperature(0.7).with_top_p(0.9);
//! for token in session.generate(&prompt, sample, 64, tokenizer.end_tokens())? {
//!     print!("{}", text.push(token?)?);
//! }
//! # Ok::<(), lanefold::Error>(())
//! ```

mod cache;
mod config;
mod generated;
mod generation;
mod llama;
mod parameters;
mod rotary;
mod session;

use std::fmt;
use std::sync::Arc;

use lanefold::{DType, Device, Quant};

use crate::checkpoint::{CONFIG, Checkpoint};
use crate::{Error, Result};
pub use config::Config;
use generated::Generated;
pub use generation::Generation;
use llama::Llama;
use parameters::Stored;
pub use session::Session;

/// A Llama model on a device. Clones are cheap, and any number of [`Session`]s may share one.
///
/// Its dtype is f32 or f16. Activations are f32 in both, so no residual stream overflows. In f32 nothing is
/// rounded. In f16, the cache and any weights that are not quantised are f16, and products may round their
/// operands to it.
#[derive(Clone)]
pub struct Decoder(Arc<Llama>);

impl Decoder {
    /// Streams the checkpoint's weights to `device`. Quantised ones stay so.
    pub fn load(checkpoint: &Checkpoint, device: &Device, dtype: DType) -> Result<Self> {
        check_dtype(dtype)?;
        let config = Config::read(checkpoint)?;
        let mut stored = Stored::new(checkpoint, device, dtype)?;
        Llama::build(stored.complete(config)?, device, dtype, &mut stored).map(Arc::new).map(Self)
    }

    /// A model with random weights, for timing. `config` is the text of a `config.json`, in which only
    /// `model_type` has no default. With a `format`, every matrix is quantised.
    #[doc(hidden)]
    pub fn generated(
        config: &str,
        device: &Device,
        dtype: DType,
        format: Option<Quant>,
        seed: u64,
    ) -> Result<Self> {
        check_dtype(dtype)?;
        let config = Config::read(&Checkpoint::from_files("", [(CONFIG, config.into())]))?;
        let mut generated = Generated { device, dtype, format, seed };
        Llama::build(config, device, dtype, &mut generated).map(Arc::new).map(Self)
    }

    /// Its sizes.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The number of tokens that it has a logit for.
    pub fn vocab_size(&self) -> usize {
        self.0.config.vocabulary
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Starts a sequence. It takes no memory until it is given tokens.
    pub fn session(&self) -> Session {
        Session::new(Arc::clone(&self.0))
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Decoder({} on {})", self.0.dtype, self.0.device)
    }
}

fn check_dtype(dtype: DType) -> Result<()> {
    match dtype {
        DType::F32 | DType::F16 => Ok(()),
        _ => Err(Error::argument("decoder", "dtype", format!("is {dtype}, expected f32 or f16"))),
    }
}
