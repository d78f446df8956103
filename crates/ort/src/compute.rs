//! A compiled model, as the host runs it.

use std::ffi::c_void;
use std::ptr;

use lanefold::Result;
use lanefold_onnx::Model;

use crate::api::{VERSION, catching, guarded};
use crate::engine::engine;
use crate::sys::*;
use crate::value;

#[repr(C)]
struct Compiled {
    callbacks: OrtNodeComputeInfo,
    model: Model,
}

pub(crate) fn wrap(model: Model) -> *mut OrtNodeComputeInfo {
    let callbacks = OrtNodeComputeInfo {
        ort_version_supported: VERSION,
        CreateState: Some(no_state),
        Compute: Some(compute),
        ReleaseState: Some(release_no_state),
    };
    Box::into_raw(Box::new(Compiled { callbacks, model })).cast()
}

pub(crate) unsafe extern "C" fn release(
    _: *mut OrtEp,
    all: *mut *mut OrtNodeComputeInfo,
    count: usize,
) {
    // The host has no way to hear of a failure.
    let _ = catching(|| {
        let made = (0..count).map(|index| *all.add(index)).filter(|it| !it.is_null());
        made.for_each(|it| drop(Box::from_raw(it.cast::<Compiled>())));
        Ok(())
    });
}

unsafe extern "C" fn no_state(
    _: *mut OrtNodeComputeInfo,
    _: *mut OrtNodeComputeContext,
    state: *mut *mut c_void,
) -> *mut OrtStatus {
    *state = ptr::null_mut();
    ptr::null_mut()
}

extern "C" fn release_no_state(_: *mut OrtNodeComputeInfo, _: *mut c_void) {}

unsafe extern "C" fn compute(
    compiled: *mut OrtNodeComputeInfo,
    _: *mut c_void,
    context: *mut OrtKernelContext,
) -> *mut OrtStatus {
    guarded(|| {
        let input = |index| value::tensor(get!(main.KernelContext_GetInput(context, index))?);
        let inputs = (0..get!(main.KernelContext_GetInputCount(context))?)
            .map(input)
            .collect::<Result<Vec<_>>>()?;
        engine()?.queueing(|| {
            (*compiled.cast::<Compiled>()).model.run(&inputs, |index, output| {
                let shape = Vec::from_iter(output.shape().iter().map(|&len| len as i64));
                value::store(
                    get!(main.KernelContext_GetOutput(
                        context,
                        index,
                        shape.as_ptr(),
                        shape.len()
                    ))?,
                    output,
                )
            })
        })
    })
}
