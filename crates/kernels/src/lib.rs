//! Lanefold's planner: from a [`Call`] and a device's [`Caps`] to a [`Plan`] of specialised kernels.
//!
//! Everything here is pure. It needs no device and does not link wgpu.
//!
//! ```
//! use lanefold_core::{DType, Desc, op::EngramGate};
//! use lanefold_kernels::{Call, Caps};
//!
//! let f16 = |shape: &[usize]| Desc::contiguous(DType::F16, shape);
//! let (key, value, scale) = (f16(&[1, 4096, 4, 5120])?, f16(&[1, 4096, 5120])?, f16(&[4, 5120])?);
//! let call = Call::new(&EngramGate::new().into(), &[key, key, value, scale, scale], &[key]);
//!
//! let plan = call.plan(&Caps::preset("nvidia")?)?;
//! assert_eq!(plan.launches().len(), 1);
//! assert!(plan.launches()[0].kernel().wgsl()?.contains("subgroupAdd"));
//! # Ok::<(), lanefold_core::Error>(())
//! ```
//!
//! Variant names, the generated WGSL and the contents of plans may change in any release.

mod attention;
mod call;
mod caps;
mod causal;
mod conv;
mod custom;
mod engram;
mod experts;
mod fault;
mod hash;
mod index;
mod join;
mod kernel;
mod map;
mod matmul;
mod matrices;
mod norm;
mod plan;
mod planner;
mod quant;
mod random;
mod reduce;
mod rope;
mod rows;
#[doc(hidden)]
pub mod runtime;
mod sample;
mod search;
mod sequence;
mod softmax;
mod sort;
mod tuning;

pub use call::{Call, Variant};
pub use caps::{Caps, Profile, SubgroupSizes};
pub use fault::Fault;
pub use kernel::Kernel;
pub use plan::{BUFFER_PADDING, Launch, MAX_PARAM_BYTES, Plan, Source, Window};
#[doc(hidden)]
pub use rows::Route;
