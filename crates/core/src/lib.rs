//! The vocabulary of Lanefold: dtypes, layouts, ops and the [`Backend`] trait.
//!
//! This crate knows no GPU. Depend on it to write a back end; to compute with tensors, use `lanefold`.

mod array;
mod backend;
mod buffer;
mod desc;
mod dtype;
mod error;
mod layout;
pub mod op;
mod program;
mod quant;
mod readback;
mod scalar;

pub use array::Array;
pub use backend::Backend;
pub use buffer::{BackendId, Buffer, View};
pub use desc::Desc;
pub use dtype::DType;
pub use error::{Error, Result};
pub use layout::{Layout, MAX_RANK};
pub use op::Op;
pub use program::{Command, Prepared};
pub use quant::Quant;
pub use readback::Readback;
pub use scalar::Scalar;
