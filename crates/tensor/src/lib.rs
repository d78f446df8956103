//! Tensors on any GPU, at the speed of native kernels.
//!
//! A [`Tensor`] is a view of a buffer on a [`Device`]. Ops are eager: each queues its work and returns,
//! and a read waits for what came before it.
//!
//! ```
//! use lanefold::{DType, Device, Tensor};
//!
//! let device = Device::gpu()?;
//! let x = Tensor::arange(&device, DType::F32, 0, 6)?.reshape(&[2, 3])?;
//! let bias = Tensor::from_slice(&device, &[3], &[-1.0, -2.0, 0.0])?;
//!
//! // A chain of pointwise ops can be one dispatch.
//! let y = Tensor::fuse([&x, &bias], |[x, bias]| (x + bias).relu())?;
//! assert_eq!((y.sum(-1)? * 0.5)?.to_vec::<f32>()?, [1.0, 4.5]);
//! assert_eq!(y.i((-1, 1..))?.to_string(), "tensor([2., 5.], dtype=f32)");
//! # Ok::<(), lanefold::Error>(())
//! ```

mod apply;
mod attention;
mod axes;
mod causal;
mod conv;
mod device;
mod display;
mod element;
mod engram;
mod experts;
mod hash;
mod index;
mod join;
mod kv_cache;
mod map;
mod matmul;
mod norm;
mod quant;
mod random;
mod record;
mod reduce;
mod rope;
#[cfg(feature = "safetensors")]
pub mod safetensors;
mod sample;
mod search;
mod sequence;
mod softmax;
mod sort;
mod tensor;
mod transfer;
mod views;

pub use attention::AttentionBuilder;
pub use axes::Axes;
pub use device::Device;
pub use element::Element;
pub use engram::{EngramGateBuilder, EngramGradients};
pub use half::{bf16, f16};
pub use hash::NgramHashBuilder;
pub use kv_cache::KvCache;
pub use lanefold_core::op::Expr;
pub use lanefold_core::{
    Array, Backend, Buffer, DType, Desc, Error, Layout, Op, Quant, Readback, Result, Scalar, View,
    op,
};
#[cfg(feature = "gpu")]
pub use lanefold_wgpu::{
    Adapter, AdapterKind, CacheStats, Caps, Gpu, GpuOptions, Profile, Stats, Timing, adapters,
    interop,
};
pub use map::Operand;
pub use matmul::{MatmulBuilder, Weight};
// For the matrices of lanefold-models.
#[doc(hidden)]
pub use matmul::sealed::{AsFactor, Factor};
pub use quant::QTensor;
pub use record::{Program, Recording};
pub use tensor::Tensor;
pub use views::{IndexRange, Indexer};

// Cargo knows where the README is, in the workspace and in a package alike.
#[cfg(all(doctest, feature = "gpu"))]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Readme;
