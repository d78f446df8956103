//! What the host asks before it has a session: the plug-in's name, its device and its memory.

use std::ffi::{CStr, c_char};
use std::ptr;

use crate::api::{VERSION, c_text, guarded, log};
use crate::engine::engine;
use crate::sys::*;
use crate::{memory, provider};

pub(crate) const NAME: &CStr = c"LanefoldExecutionProvider";

#[repr(C)]
struct Factory {
    callbacks: OrtEpFactory,
    logger: *const OrtLogger,
}

pub(crate) fn create(logger: *const OrtLogger) -> *mut OrtEpFactory {
    let callbacks = OrtEpFactory {
        ort_version_supported: VERSION,
        GetName: Some(name),
        GetVendor: Some(vendor),
        GetVendorId: Some(vendor_id),
        GetVersion: Some(version),
        GetSupportedDevices: Some(offer_device),
        CreateEp: Some(provider::create),
        ReleaseEp: Some(provider::release),
        CreateAllocator: Some(create_allocator),
        ReleaseAllocator: Some(keep_allocator),
        CreateDataTransfer: Some(create_transfer),
        IsStreamAware: Some(has_streams),
        ..Default::default()
    };
    Box::into_raw(Box::new(Factory { callbacks, logger })).cast()
}

pub(crate) unsafe fn release(factory: *mut OrtEpFactory) {
    drop(Box::from_raw(factory.cast::<Factory>()));
}

extern "C" fn name(_: *const OrtEpFactory) -> *const c_char {
    NAME.as_ptr()
}

extern "C" fn vendor(_: *const OrtEpFactory) -> *const c_char {
    c"Lanefold".as_ptr()
}

extern "C" fn vendor_id(_: *const OrtEpFactory) -> u32 {
    memory::VENDOR
}

extern "C" fn version(_: *const OrtEpFactory) -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

extern "C" fn has_streams(_: *const OrtEpFactory) -> bool {
    false
}

/// The host lists hardware by its own means, and in a container may see no GPU. So the one device is offered on its
/// first GPU, or else on the CPU, and says in its metadata what it really is.
unsafe extern "C" fn offer_device(
    factory: *mut OrtEpFactory,
    hardware: *const *const OrtHardwareDevice,
    hardware_count: usize,
    offers: *mut *mut OrtEpDevice,
    room: usize,
    count: *mut usize,
) -> *mut OrtStatus {
    guarded(|| {
        *count = 0;
        let engine = match engine() {
            Ok(engine) => engine,
            Err(error) => {
                let (logger, message) = (
                    (*factory.cast::<Factory>()).logger,
                    format!("Lanefold has no device: {error}"),
                );
                return log(logger, ORT_LOGGING_LEVEL_WARNING, &message);
            }
        };
        let first_of = |kind| {
            (0..hardware_count)
                .map(|at| *hardware.add(at))
                .find(|&it| host!(main.HardwareDevice_Type(it)) == kind)
        };
        let chosen =
            first_of(OrtHardwareDeviceType_GPU).or_else(|| first_of(OrtHardwareDeviceType_CPU));
        let Some(chosen) = chosen.filter(|_| room > 0) else { return Ok(()) };

        let mut metadata = ptr::null_mut();
        host!(main.CreateKeyValuePairs(&raw mut metadata));
        host!(main.AddKeyValuePair(
            metadata,
            c"adapter".as_ptr(),
            c_text(&engine.device.to_string()).as_ptr()
        ));
        let offer = get!(ep.CreateEpDevice(factory, chosen, metadata, ptr::null()));
        host!(main.ReleaseKeyValuePairs(metadata));
        (*offers, *count) = (offer?, 1);
        call!(ep.EpDevice_AddAllocatorInfo(*offers, memory::info()?))
    })
}

unsafe extern "C" fn create_allocator(
    _: *mut OrtEpFactory,
    _: *const OrtMemoryInfo,
    _: *const OrtKeyValuePairs,
    allocator: *mut *mut OrtAllocator,
) -> *mut OrtStatus {
    *allocator = memory::allocator();
    ptr::null_mut()
}

extern "C" fn keep_allocator(_: *mut OrtEpFactory, _: *mut OrtAllocator) {}

unsafe extern "C" fn create_transfer(
    _: *mut OrtEpFactory,
    transfer: *mut *mut OrtDataTransferImpl,
) -> *mut OrtStatus {
    *transfer = memory::transfer();
    ptr::null_mut()
}
