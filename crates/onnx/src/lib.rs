//! Runs ONNX graphs on Lanefold's tensors.
//!
//! A host describes a [`Graph`], asks which [`partitions`] of it Lanefold takes, and compiles each to a [`Model`].
//! One function for each op both decides whether a node is taken and builds what runs it, so the two cannot disagree.

mod graph;
mod inputs;
mod kernel;
mod model;
mod ops;
mod partition;
mod patterns;
mod replay;
mod schedule;
mod site;
#[cfg(test)]
mod tests;
mod value;

pub use graph::{Attribute, Edge, EdgeId, Graph, Node, dtype_of};
pub use model::Model;
pub use partition::{Partitions, partitions};
pub use value::MAX_HOST_ELEMENTS;
