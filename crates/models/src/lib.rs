//! Real models on [`lanefold`]'s tensors.

pub mod checkpoint;
pub mod decoder;
pub mod encoder;
pub mod engram;
pub mod experts;
pub mod search;
pub mod tokenizer;

pub use lanefold::{Error, Result};
