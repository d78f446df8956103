//! Tensors in [safetensors](https://huggingface.co/docs/safetensors) files.
//!
//! ```
//! use lanefold::{Device, Tensor, safetensors};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let device = Device::cpu();
//! safetensors::save(&path, [("bias", &Tensor::from_slice(&device, &[2], &[0.5, 2.0])?)])?;
//! let tensors = safetensors::load(&path, &device)?;
//! assert_eq!(tensors["bias"].to_vec::<f32>()?, [0.5, 2.0]);
//! safetensors::save(&path, tensors)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Shared with lanefold-models, which reads headers in a browser too.
#[doc(hidden)]
pub mod header;
#[cfg(not(target_family = "wasm"))]
mod read;
#[cfg(not(target_family = "wasm"))]
mod write;

#[cfg(not(target_family = "wasm"))]
pub use {
    read::{Reader, load},
    write::save,
};
// For `lanefold embed`.
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub use write::RowWriter;
