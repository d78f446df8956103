use std::ops::Range;

use crate::{DType, Error, Layout, Result};

/// A tensor without its data: a dtype and a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Desc {
    dtype: DType,
    layout: Layout,
}

impl Desc {
    /// Elements of `dtype`, placed by `layout`.
    pub fn new(dtype: DType, layout: Layout) -> Self {
        Self { dtype, layout }
    }

    /// A row-major tensor at the start of its buffer.
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::new(dtype, Layout::contiguous(shape)?))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The smallest range of bytes that holds every element.
    pub fn byte_span(&self) -> Range<u64> {
        let (span, size) = (self.layout.span(), self.dtype.size());
        (span.start * size) as u64..(span.end * size) as u64
    }

    /// Fails unless `bytes` is as long as [`Desc::byte_span`].
    #[doc(hidden)]
    pub fn check_span(&self, bytes: &[u8]) -> Result<()> {
        let span = self.byte_span();
        let (dtype, shape, needed, got) =
            (self.dtype, self.shape(), span.end - span.start, bytes.len());
        if got as u64 == needed {
            return Ok(());
        }
        Err(Error::Invalid(format!("{dtype} {shape:?} takes {needed} bytes, but {got} were given")))
    }
}
