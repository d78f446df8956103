//! Tensors on any GPU, at the speed of native kernels.
//!
//! A [`Tensor`] is a view of a buffer on a [`Device`]. Ops are eager: each queues its work and returns,
//! and a read waits for what came before it.
//!
//! ```
//! use lanefold::{Device, Tensor, op::EngramGate};
//!
//! let device = Device::gpu()?;
//! let key = Tensor::from_slice(&device, &[1, 1, 2, 2], &[1.0_f32, 1.0, 1.0, -1.0])?;
//! let query = Tensor::from_slice(&device, &[1, 1, 2, 2], &[1.0_f32; 4])?;
//! let value = Tensor::from_slice(&device, &[1, 1, 2], &[2.0_f32, 4.0])?;
//! let scale = Tensor::from_slice(&device, &[2, 2], &[1.0_f32; 4])?;
//!
//! let output = key.engram_gate(&query, &value, &scale, &scale, EngramGate::new())?;
//! // The second stream's key is orthogonal to its query, so its gate is one half.
//! assert_eq!(output.to_vec::<f32>()?[2..], [1.0, 2.0]);
//! # Ok::<(), lanefold::Error>(())
//! ```

mod device;
mod element;
mod engram;
#[cfg(feature = "safetensors")]
pub mod safetensors;
mod tensor;
mod transfer;
mod views;

pub use device::Device;
pub use element::Element;
pub use half::{bf16, f16};
pub use lanefold_core::{Array, Backend, DType, Error, Op, Readback, Result, op};
#[cfg(feature = "gpu")]
pub use lanefold_wgpu::{Gpu, GpuOptions, Profile};
pub use tensor::Tensor;

// Cargo knows where the README is, in the workspace and in a package alike.
#[cfg(all(doctest, feature = "gpu"))]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Readme;
