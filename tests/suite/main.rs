//! Tests that cross crates. They run on the best adapter, and fail if there is none.

mod conformance;
mod custom;
mod errors;
mod gate;
mod interop;
mod lanes;
mod layouts;
mod matrices;
mod models;
mod outside_backend;
mod pitfalls;
mod planner;
mod properties;
mod pytorch;
mod replay;
mod rounding;
mod runtime;
mod shaders;
mod stress;
mod support;
mod tensor;
mod windows;
