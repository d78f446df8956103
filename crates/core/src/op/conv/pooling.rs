use super::window::setting;
use super::{Slide, Window, image};
use crate::op::{Attrs, Op, Operand, Rule};
use crate::{DType, Desc, Result};

/// What a [`Pooling`] makes of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolingKind {
    /// The greatest, or NaN if there is one. Padding counts for nothing.
    Max,
    /// The mean, with padding counted as zeros.
    Average,
    /// The mean of the taps that are not padding.
    AverageInside,
}

/// The greatest or the mean of each window of `[B, H, W, C]` or `[B, W, C]`, channel by channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Pooling {
    /// What is computed.
    pub kind: PoolingKind,
    /// A last window may hang over the end of the padding, if it starts before the input ends.
    pub ceil: bool,
    size: Vec<usize>,
    window: Window,
}

impl Pooling {
    /// Windows of `size` taps: one value for all the spatial axes, or one for each.
    pub fn new(kind: PoolingKind, size: &[usize], window: Window) -> Self {
        Self { kind, ceil: false, size: size.into(), window }
    }

    /// Sets [`Pooling::ceil`].
    pub fn with_ceil(self) -> Self {
        Self { ceil: true, ..self }
    }

    /// The window along each of `rank` spatial axes.
    pub fn slides(&self, rank: usize) -> Result<Vec<Slide>> {
        let taps = (0..rank).map(|axis| setting(self.name(), "size", &self.size, 1, axis, rank));
        self.window.slides(self.name(), &taps.collect::<Result<Vec<_>>>()?)
    }

    pub(super) fn parse(attrs: &mut Attrs<'_>, kind: PoolingKind) -> Result<Op> {
        let (size, window) = (attrs.required("size")?, Window::parse(attrs)?);
        Ok(Self { kind, ceil: attrs.or("ceil", false)?, size, window }.into())
    }
}

impl Rule for Pooling {
    fn name(&self) -> &'static str {
        if self.kind == PoolingKind::Max { "max_pool" } else { "avg_pool" }
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (batch, sides, channels) = image(&inputs[0])?;
        inputs[0].expect_dtype(DType::FLOATS)?;
        let mut shape = vec![batch];
        for (slide, &len) in self.slides(sides.len())?.iter().zip(sides) {
            shape.push(slide.count(self.name(), len, self.ceil)?);
        }
        shape.push(channels);
        Ok(vec![self.output(inputs[0].dtype(), &shape)?])
    }
}
