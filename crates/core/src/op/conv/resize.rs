use super::image;
use super::window::setting;
use crate::op::{Attrs, Op, Operand, Rule};
use crate::{DType, Desc, Result};

/// Where a [`Resize`] finds output i, on an axis that goes from `n` positions to `m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResizeKind {
    /// At `floor(i · n / m)`.
    Nearest,
    /// Between the neighbours of `(i + 0.5) · n / m - 0.5`, with each edge repeated.
    Bilinear,
    /// Between the neighbours of `i · (n - 1) / (m - 1)`, so that the corners stay.
    BilinearCorners,
}

/// Resamples `[B, H, W, C]` or `[B, W, C]` to another size, with no smoothing first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Resize {
    /// How it samples.
    pub kind: ResizeKind,
    size: Vec<usize>,
}

/// Output i lies at exactly `(i · step + start) / unit` in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResizeAxis {
    /// From one output to the next.
    pub step: i64,
    /// That of output 0.
    pub start: i64,
    /// From one input to the next.
    pub unit: i64,
}

impl ResizeAxis {
    /// The input at or before output `i`, which may be -1, and how many of `unit` the output is past it.
    pub fn locate(&self, i: usize) -> (i64, i64) {
        let place = (i as i64).wrapping_mul(self.step).wrapping_add(self.start);
        (place.div_euclid(self.unit.max(1)), place.rem_euclid(self.unit.max(1)))
    }
}

impl Resize {
    /// To `size`: one length for all the spatial axes, or one for each.
    pub fn new(kind: ResizeKind, size: &[usize]) -> Self {
        Self { kind, size: size.into() }
    }

    /// For an axis that goes `from` one length `to` another, both of which the op's rule accepts.
    pub fn axis(&self, from: usize, to: usize) -> ResizeAxis {
        let [n, m] = [from, to].map(|len| len.clamp(1, u32::MAX as usize) as i64);
        let (step, start, unit) = match self.kind {
            ResizeKind::Nearest => (n, 0, m),
            ResizeKind::Bilinear => (2 * n, n - m, 2 * m),
            ResizeKind::BilinearCorners => (n - 1, 0, (m - 1).max(1)),
        };
        let common = gcd(gcd(step, start.abs()), unit);
        ResizeAxis { step: step / common, start: start / common, unit: unit / common }
    }

    pub(super) fn parse(attrs: &mut Attrs<'_>, kind: ResizeKind) -> Result<Op> {
        Ok(Self { kind, size: attrs.required("size")? }.into())
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Rule for Resize {
    fn name(&self) -> &'static str {
        if self.kind == ResizeKind::Nearest { "resize_nearest" } else { "resize_bilinear" }
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (op, (batch, sides, channels)) = (self.name(), image(&inputs[0])?);
        if self.kind != ResizeKind::Nearest {
            inputs[0].expect_dtype(DType::FLOATS)?;
        }
        let mut shape = vec![batch];
        for axis in 0..sides.len() {
            setting(op, "the input's size", sides, 1, axis, sides.len())?;
            shape.push(setting(op, "size", &self.size, 0, axis, sides.len())?);
        }
        shape.push(channels);
        Ok(vec![self.output(inputs[0].dtype(), &shape)?])
    }
}
