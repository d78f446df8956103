//! Views share their tensor's storage, and run no kernel.

use lanefold_core::{Desc, Layout, View};

use crate::{Result, Tensor};

impl Tensor {
    /// Keeps `len` indices of `axis`, from `start`.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
        self.with_layout(self.layout().narrow(axis, start, len)?)
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.with_layout(self.layout().transpose(a, b)?)
    }

    /// Repeats the elements along axes of length 1 and new leading axes.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        self.with_layout(self.layout().broadcast_to(shape)?)
    }

    /// The same elements under another shape. The tensor must be contiguous.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let strided = || crate::Error::Invalid("cannot reshape: it is not contiguous".into());
        self.with_layout(self.layout().reshape(shape)?.ok_or_else(strided)?)
    }

    fn layout(&self) -> &Layout {
        self.view().desc().layout()
    }

    fn with_layout(&self, layout: Layout) -> Result<Self> {
        let view = View::new(self.view().buffer().clone(), Desc::new(self.dtype(), layout))?;
        Ok(Self::from_view(self.device(), view))
    }
}
