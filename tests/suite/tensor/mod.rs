//! That each method of `Tensor` makes the call it should. The conformance suite tests the kernels.

mod attention;
pub(crate) mod check;
mod display;
mod fuse;
mod map;
mod matmul;
mod ops;
mod sample;
mod transfer;
mod views;
