//! The host's tensors.

use std::slice;

use lanefold::{Array, DType, Error, Result, Tensor};
use lanefold_onnx::dtype_of;

use crate::engine::engine;
use crate::memory::is_ours;
use crate::sys::{OrtTensorTypeAndShapeInfo, OrtValue};

/// The bytes of an `OrtValue`, which outlives this.
pub(crate) struct Bytes {
    data: *mut u8,
    len: usize,
    pub is_on_device: bool,
}

impl Bytes {
    pub(crate) unsafe fn of(value: *const OrtValue) -> Result<Self> {
        let (data, len) =
            (get!(main.GetTensorData(value))?, get!(main.GetTensorSizeInBytes(value))?);
        Ok(Self {
            data: data.cast_mut().cast(),
            len,
            is_on_device: is_ours(host!(ep.Value_GetMemoryDevice(value))),
        })
    }

    /// They are in host memory.
    pub(crate) unsafe fn host(&self) -> &[u8] {
        if self.len == 0 { &[] } else { slice::from_raw_parts(self.data, self.len) }
    }

    /// They are in host memory, and the value is an output.
    pub(crate) unsafe fn fill(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() != self.len {
            return Err(Error::Invalid(format!(
                "{} bytes cannot go to a tensor of {}",
                bytes.len(),
                self.len
            )));
        }
        if self.len > 0 {
            self.data.copy_from_nonoverlapping(bytes.as_ptr(), self.len);
        }
        Ok(())
    }

    /// They are on the device.
    pub(crate) fn device(&self) -> Result<Tensor> {
        engine()?.space.tensor(self.data.addr(), DType::U8, &[self.len])
    }
}

/// The dtype, if Lanefold has it, and the shape, in which a length that is not known is negative.
pub(crate) unsafe fn describe(
    info: *const OrtTensorTypeAndShapeInfo,
) -> Result<(Option<DType>, Vec<i64>)> {
    let dtype = dtype_of(get!(main.GetTensorElementType(info))?.into());
    Ok((dtype, list!(GetDimensionsCount, GetDimensions, info)?))
}

/// `None` if Lanefold lacks the dtype.
unsafe fn form(value: *const OrtValue) -> Result<Option<(DType, Vec<usize>)>> {
    let info = get!(main.GetTensorTypeAndShape(value))?;
    let described = describe(info);
    host!(main.ReleaseTensorTypeAndShapeInfo(info));
    let (dtype, shape) = described?;
    Ok(dtype.map(|dtype| (dtype, shape.into_iter().map(|len| len as usize).collect())))
}

/// The value on the device, which is a copy if the host has it.
pub(crate) unsafe fn tensor(value: *const OrtValue) -> Result<Tensor> {
    let (dtype, shape) =
        form(value)?.ok_or_else(|| Error::Invalid("a tensor's type is not supported".into()))?;
    let (bytes, engine) = (Bytes::of(value)?, engine()?);
    match bytes.is_on_device {
        true => engine.space.tensor(bytes.data.addr(), dtype, &shape),
        false => Tensor::from_bytes(&engine.device, dtype, &shape, bytes.host()),
    }
}

/// A copy in host memory, or `None` if Lanefold lacks the dtype.
pub(crate) unsafe fn array(value: *const OrtValue) -> Result<Option<Array>> {
    let Some((dtype, shape)) = form(value)? else { return Ok(None) };
    match Bytes::of(value)? {
        bytes if bytes.is_on_device => read(&tensor(value)?).map(Some),
        bytes => Array::new(dtype, &shape, bytes.host().into()).map(Some),
    }
}

/// `value` is an output with the tensor's dtype and shape.
pub(crate) unsafe fn store(value: *mut OrtValue, tensor: Tensor) -> Result<()> {
    match Bytes::of(value)? {
        bytes if bytes.is_on_device => engine()?.space.store(bytes.data.addr(), tensor),
        bytes => bytes.fill(read(&tensor)?.bytes()),
    }
}

pub(crate) fn read(tensor: &Tensor) -> Result<Array> {
    engine()?.wait(|| tensor.read())
}
