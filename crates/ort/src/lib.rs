//! Lanefold as a plug-in execution provider of ONNX Runtime 1.24 and later. This crate is the C ABI alone:
//! `lanefold-onnx` decides what is claimed, and runs it.
//!
//! # Safety
//!
//! Every `unsafe fn` here has one contract: its pointers are those that ONNX Runtime passed to the callback that is
//! running, or gave back during it, and so are valid as its headers describe.
#![allow(
    unsafe_code,
    unsafe_op_in_unsafe_fn,
    reason = "each function is calls through the host's pointers"
)]

#[macro_use]
mod api;
mod compute;
mod engine;
mod factory;
mod graph;
mod memory;
mod provider;
mod space;
#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals, unreachable_pub)]
mod sys;
mod value;

use std::ffi::c_char;

use sys::{OrtApiBase, OrtEpFactory, OrtLogger, OrtStatus};

/// The plug-in's entry point.
///
/// # Safety
///
/// The arguments are as `CreateEpApiFactoriesFn` in ONNX Runtime's headers describes.
#[unsafe(no_mangle)]
unsafe extern "C" fn CreateEpFactories(
    _registered_name: *const c_char,
    base: *const OrtApiBase,
    logger: *const OrtLogger,
    factories: *mut *mut OrtEpFactory,
    room: usize,
    count: *mut usize,
) -> *mut OrtStatus {
    *count = 0;
    if let Err(status) = api::connect(base) {
        return status;
    }
    api::guarded(|| {
        if room > 0 {
            (*factories, *count) = (factory::create(logger), 1);
        }
        Ok(())
    })
}

/// # Safety
///
/// `factory` came from [`CreateEpFactories`], and is not used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn ReleaseEpFactory(factory: *mut OrtEpFactory) -> *mut OrtStatus {
    api::guarded(|| {
        factory::release(factory);
        Ok(())
    })
}
