//! Lanefold's GPU back end, on Vulkan, Metal, DX12, GL and WebGPU.
//!
//! [`Gpu`] implements [`Backend`](lanefold_core::Backend) by running the plans that `lanefold-kernels`
//! makes. It owns memory, pipelines and the command stream, and knows no op by name.
//!
//! ```
//! use lanefold_core::Backend;
//! use lanefold_wgpu::{GpuOptions, Profile};
//!
//! let gpu = GpuOptions::new().profile(Profile::Baseline).open_blocking()?;
//! let buffer = gpu.alloc(3)?;
//! gpu.write(&buffer, 0, &[1, 2, 3])?;
//! assert_eq!(gpu.read(&buffer, 1..3).wait()?, [2, 3]);
//! # Ok::<(), lanefold_core::Error>(())
//! ```

mod adapter;
#[cfg(target_family = "wasm")]
mod audit;
mod background;
mod bind_groups;
mod budget;
mod caps;
mod context;
mod dispatch;
mod driver;
mod faults;
mod gpu;
pub mod interop;
mod memory;
mod options;
mod pipelines;
mod poller;
mod program;
mod self_check;
mod stats;
mod stream;
mod timing;
mod transfer;
mod tuning;

pub use adapter::{Adapter, AdapterKind, adapters};
pub use gpu::Gpu;
pub use lanefold_kernels::{Caps, Profile};
pub use options::GpuOptions;
pub use stats::{CacheStats, Stats};
pub use timing::Timing;
// For `lanefold tune`, which writes the file that this crate reads.
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub use tuning::{TunedDevice, TuningFile};
