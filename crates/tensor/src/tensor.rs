use std::fmt;

use lanefold_core::{Desc, Layout, View};

use crate::{DType, Device, Error, Result};

/// An n-dimensional array on a device.
///
/// Clones and views share storage. Only [`Tensor::assign`] and the `*_into` methods change a tensor, and
/// every alias sees it. A negative axis counts back from the last. No op converts a dtype unasked.
#[derive(Clone)]
pub struct Tensor {
    device: Device,
    view: View,
}

impl Tensor {
    /// A tensor whose elements are unspecified, to serve as an output.
    pub fn empty(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        let desc = Desc::contiguous(dtype, shape)?;
        let buffer = device.backend().alloc(desc.byte_span().end)?;
        Ok(Self::from_view(device, View::new(buffer, desc)?))
    }

    /// A tensor for the next op to write the whole of.
    pub(crate) fn alloc_result(device: &Device, desc: Desc) -> Result<Self> {
        let bytes = desc.byte_span().end;
        let buffer = match device.recorder() {
            Some(recorder) => recorder.alloc_result(bytes)?,
            None => device.backend().alloc(bytes)?,
        };
        Ok(Self::from_view(device, View::new(buffer, desc)?))
    }

    /// Wraps a view of a buffer that `device` allocated.
    pub fn from_view(device: &Device, view: View) -> Self {
        Self { device: device.clone(), view }
    }

    /// The buffer and layout, as a [`Backend`](crate::Backend) takes them.
    pub fn as_view(&self) -> &View {
        &self.view
    }

    /// Where the tensor lives.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.view.desc().dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.view.desc().shape()
    }

    /// The number of axes.
    #[doc(alias = "ndim")]
    pub fn rank(&self) -> usize {
        self.layout().rank()
    }

    /// The number of elements.
    #[doc(alias = "numel", alias = "elem_count")]
    pub fn len(&self) -> usize {
        self.layout().len()
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.layout().is_empty()
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout().is_contiguous()
    }

    /// The length of `axis`.
    #[doc(alias = "size")]
    pub fn dim(&self, axis: isize) -> Result<usize> {
        Ok(self.shape()[self.axis("dim", axis)?])
    }

    /// The lengths of exactly `N` axes, as in `let [batch, tokens, width] = x.dims()?`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| self.shape_error("dims", format!("expected {N} axes")))
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.view.desc().layout()
    }

    /// The error of an `op` whose input is this tensor, and has the wrong shape.
    pub(crate) fn shape_error(&self, op: &'static str, problem: impl fmt::Display) -> Error {
        Error::argument(op, "input", format!("has shape {:?}, {problem}", self.shape()))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?} on {})", self.dtype(), self.shape(), self.device)
    }
}
