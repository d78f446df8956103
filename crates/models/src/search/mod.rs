//! Nearest neighbours by cosine similarity, wholly on the device.
//!
//! An [`Index`] rotates each vector at random, and keeps a radius and one of 16 angles for each pair of its
//! coordinates. A search scans those codes, and then ranks a shortlist again by the vectors themselves.
//!
//! ```
//! use lanefold::{DType, Device, Tensor};
//! use lanefold_models::search::Index;
//!
//! let device = Device::gpu()?;
//! let vectors = Tensor::normal(&device, DType::F32, &[1000, 64], 1)?;
//! let mut index = Index::new(&device, 64)?;
//! index.add(&vectors)?;
//!
//! let (similarities, ids) = index.search(&vectors.i(7..9)?, 3)?;
//! assert_eq!(ids.i((.., 0))?.to_vec::<i64>()?, [7, 8]);
//! assert!(similarities.i((0, 0))?.to_scalar::<f32>()? > 0.999);
//! # Ok::<(), lanefold::Error>(())
//! ```

mod codec;
mod frame;
mod index;
mod options;
mod rotation;
mod segment;

pub use index::Index;
pub use options::{Compression, IndexOptions};
