//! The allocator and the copies that let the host keep tensors on the device.

use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

use lanefold::{Error, Result};

use crate::api::{Shared, VERSION, catching, guarded};
use crate::engine::engine;
use crate::sys::*;
use crate::value::{Bytes, read};

/// The host tells kinds of memory apart by vendor, and a CUDA pointer must never be taken for one of these. It is `LF`.
pub(crate) const VENDOR: u32 = 0x4c46;

pub(crate) fn info() -> Result<*const OrtMemoryInfo> {
    static INFO: LazyLock<Result<Shared<*mut OrtMemoryInfo>>> = LazyLock::new(|| {
        let (name, gpu, usual) =
            (c"Lanefold".as_ptr(), OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT);
        // SAFETY: the name is static, and the rest are numbers.
        unsafe {
            get!(main.CreateMemoryInfo_V2(name, gpu, VENDOR, 0, usual, 0, OrtDeviceAllocator))
                .map(Shared)
        }
    });
    INFO.as_ref().map(|info| info.0.cast_const()).map_err(Error::clone)
}

pub(crate) unsafe fn is_ours(device: *const OrtMemoryDevice) -> bool {
    host!(ep.MemoryDevice_GetDeviceType(device)) == OrtMemoryInfoDeviceType_GPU
        && host!(ep.MemoryDevice_GetVendorId(device)) == VENDOR
}

pub(crate) fn allocator() -> *mut OrtAllocator {
    static ALLOCATOR: LazyLock<OrtAllocator> = LazyLock::new(|| OrtAllocator {
        version: VERSION,
        Alloc: Some(alloc),
        Reserve: Some(alloc),
        Free: Some(free),
        Info: Some(describe),
        ..Default::default()
    });
    ptr::from_ref(&*ALLOCATOR).cast_mut()
}

extern "C" fn alloc(_: *mut OrtAllocator, len: usize) -> *mut c_void {
    let address = catching(|| Ok(engine()?.space.alloc(len)));
    ptr::without_provenance_mut(address.ok().flatten().unwrap_or(0))
}

extern "C" fn free(_: *mut OrtAllocator, address: *mut c_void) {
    // The host has no way to hear of a failure.
    let _ = catching(|| engine().map(|engine| engine.space.free(address.addr())));
}

extern "C" fn describe(_: *const OrtAllocator) -> *const OrtMemoryInfo {
    catching(info).unwrap_or(ptr::null())
}

pub(crate) fn transfer() -> *mut OrtDataTransferImpl {
    extern "C" fn keep(_: *mut OrtDataTransferImpl) {}
    static TRANSFER: OrtDataTransferImpl = OrtDataTransferImpl {
        ort_version_supported: VERSION,
        Release: Some(keep),
        CanCopy: Some(can_copy),
        CopyTensors: Some(copy),
    };
    (&raw const TRANSFER).cast_mut()
}

unsafe extern "C" fn can_copy(
    _: *const OrtDataTransferImpl,
    from: *const OrtMemoryDevice,
    to: *const OrtMemoryDevice,
) -> bool {
    let is_known =
        |it| is_ours(it) || host!(ep.MemoryDevice_GetDeviceType(it)) == OrtMemoryInfoDeviceType_CPU;
    catching(|| Ok((is_ours(from) || is_ours(to)) && is_known(from) && is_known(to)))
        .unwrap_or(false)
}

unsafe extern "C" fn copy(
    _: *mut OrtDataTransferImpl,
    sources: *mut *const OrtValue,
    targets: *mut *mut OrtValue,
    _: *mut *mut OrtSyncStream,
    count: usize,
) -> *mut OrtStatus {
    guarded(|| {
        let engine = engine()?;
        for index in 0..count {
            let [from, to] = [*sources.add(index), *targets.add(index)].map(|it| Bytes::of(it));
            match (from?, to?) {
                (from, to) if !to.is_on_device => to.fill(read(&from.device()?)?.bytes())?,
                (from, to) if from.is_on_device => to.device()?.assign(from.device()?)?,
                (from, to) => {
                    let target = to.device()?;
                    target.as_view().desc().check_span(from.host())?;
                    let (buffer, offset) =
                        (target.as_view().buffer(), target.as_view().desc().byte_span().start);
                    engine.device.backend().write(buffer, offset, from.host())?;
                }
            }
        }
        Ok(())
    })
}
