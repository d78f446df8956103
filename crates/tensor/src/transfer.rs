//! Tensors to and from host memory.

use lanefold_core::Desc;

use crate::{Array, DType, Device, Element, Error, Readback, Result, Tensor};

/// Reading this many elements that are not wanted costs less than a kernel to leave them behind.
const SPARE_ELEMENTS: usize = 1 << 16;

impl Tensor {
    /// Uploads `elements`, in row-major order.
    pub fn from_slice<T: Element>(
        device: &Device,
        shape: &[usize],
        elements: &[T],
    ) -> Result<Self> {
        Self::from_bytes(device, T::DTYPE, shape, T::to_bytes(elements))
    }

    /// Uploads one element, as a tensor with no axes.
    pub fn scalar<T: Element>(device: &Device, element: T) -> Result<Self> {
        Self::from_slice(device, &[], &[element])
    }

    /// Uploads a host array.
    pub fn from_array(device: &Device, array: &Array) -> Result<Self> {
        Self::from_bytes(device, array.dtype(), array.shape(), array.bytes())
    }

    /// Uploads little-endian elements, in row-major order.
    pub fn from_bytes(
        device: &Device,
        dtype: DType,
        shape: &[usize],
        bytes: &[u8],
    ) -> Result<Self> {
        Desc::contiguous(dtype, shape)?.check_span(bytes)?;
        let tensor = Self::empty(device, dtype, shape)?;
        device.backend().write(tensor.as_view().buffer(), 0, bytes)?;
        Ok(tensor)
    }

    /// Reads the tensor as it is now, without blocking.
    pub fn read(&self) -> Readback<Array> {
        let desc = *self.as_view().desc();
        let (span, wanted) = (desc.layout().span().len(), desc.layout().len());
        // A column of a matrix would otherwise bring the whole matrix with it.
        if span > 2 * wanted + SPARE_ELEMENTS
            && let Ok(compact) = self.copy()
        {
            return compact.read();
        }
        let span = self.device().backend().read(self.as_view().buffer(), desc.byte_span());
        span.and_then(move |span| {
            if desc.layout().is_contiguous() {
                Array::new(desc.dtype(), desc.shape(), span)
            } else {
                Array::gather(&desc, &span)
            }
        })
    }

    /// Reads the elements in row-major order, without blocking. `T` must be the tensor's dtype.
    pub fn read_vec<T: Element>(&self) -> Readback<Vec<T>> {
        if T::DTYPE != self.dtype() {
            let problem = format!("cannot read a tensor of {} as {}", self.dtype(), T::DTYPE);
            return Readback::ready(Err(Error::Invalid(problem)));
        }
        self.read().and_then(|array| Ok(T::from_bytes(array.bytes())))
    }

    /// [`Tensor::read_vec`], blocking this thread.
    #[cfg(not(target_family = "wasm"))]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.read_vec().wait()
    }

    /// Reads the only element, blocking this thread. `T` must be the tensor's dtype.
    #[cfg(not(target_family = "wasm"))]
    #[doc(alias = "item")]
    pub fn to_scalar<T: Element>(&self) -> Result<T> {
        if self.len() != 1 {
            return Err(self.shape_error("to_scalar", "expected one element"));
        }
        Ok(self.to_vec()?[0])
    }

    /// A copy on `device`, or this tensor if it is there already.
    ///
    /// It goes through host memory and blocks this thread. To await instead, pass the result of
    /// [`Tensor::read`] to [`Tensor::from_array`].
    #[cfg(not(target_family = "wasm"))]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        let output = Self::output("to_device", device, self.dtype(), self.shape())?;
        device.backend().write(output.as_view().buffer(), 0, self.read().wait()?.bytes())?;
        Ok(output)
    }
}
