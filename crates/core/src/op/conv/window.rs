use crate::op::Attrs;
use crate::{Error, Result};

/// Keeps every position that a window reaches within an i32.
const MAX_EXTENT: usize = 1 << 30;

/// How a convolution's or a pooling's window moves over an image.
///
/// Each setting has one value for all the spatial axes, or one for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Window {
    stride: Vec<usize>,
    dilation: Vec<usize>,
    before: Vec<usize>,
    after: Vec<usize>,
}

/// A window along one axis. Tap k of output i lies at `i · stride + k · dilation - before`.
///
/// In a transposed convolution, that is the output which tap k of input i adds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Slide {
    /// The taps in the window.
    pub taps: usize,
    /// From one window to the next.
    pub stride: usize,
    /// From one tap to the next.
    pub dilation: usize,
    /// The padding at the start.
    pub before: usize,
    /// The padding at the end.
    pub after: usize,
}

impl Slide {
    /// That of an axis that a 1-d call does not have.
    #[doc(hidden)]
    pub const STILL: Self = Self { taps: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The positions from the first tap to the last, both counted.
    pub fn reach(&self) -> usize {
        self.taps.saturating_sub(1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// The windows that fit `len` positions. With `ceil`, the last may hang over the end.
    pub(super) fn count(&self, op: &'static str, len: usize, ceil: bool) -> Result<usize> {
        let padded = within_reach(op, [len, self.before, self.after])?;
        let room = (padded + if ceil { self.stride - 1 } else { 0 })
            .checked_sub(self.reach())
            .ok_or_else(|| {
                let problem = format!("spans {}, and the padded input only {padded}", self.reach());
                Error::argument(op, "the window", problem)
            })?;
        let steps = room / self.stride;
        let starts_in_padding = ceil && steps * self.stride >= len + self.before;
        Ok(steps + usize::from(!starts_in_padding))
    }

    /// The positions that windows from `len` positions cover, less the padding.
    pub(super) fn spread(&self, op: &'static str, len: usize, extra: usize) -> Result<usize> {
        let starts = len.saturating_sub(1).saturating_mul(self.stride);
        let whole = within_reach(op, [starts, self.reach(), extra])?;
        whole.checked_sub(self.before + self.after).ok_or_else(|| {
            Error::argument(op, "the padding", format!("is more than the {whole} that it trims"))
        })
    }
}

fn within_reach(op: &'static str, parts: [usize; 3]) -> Result<usize> {
    let total = parts.into_iter().fold(0, usize::saturating_add);
    if total > MAX_EXTENT {
        return Err(Error::argument(op, "an axis", format!("spans more than {MAX_EXTENT}")));
    }
    Ok(total)
}

impl Window {
    /// A stride and a dilation of 1, and no padding.
    pub fn new() -> Self {
        Self { stride: vec![1], dilation: vec![1], before: vec![0], after: vec![0] }
    }

    /// Sets the positions from one window to the next.
    pub fn with_stride(self, stride: &[usize]) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Sets the positions from one tap to the next.
    pub fn with_dilation(self, dilation: &[usize]) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Pads both ends of each axis alike.
    pub fn with_padding(self, padding: &[usize]) -> Self {
        self.with_uneven_padding(padding, padding)
    }

    /// Pads the start and the end of each axis.
    pub fn with_uneven_padding(self, before: &[usize], after: &[usize]) -> Self {
        Self { before: before.into(), after: after.into(), ..self }
    }

    /// One for each of `taps`, which are the window's sides.
    pub(super) fn slides(&self, op: &'static str, taps: &[usize]) -> Result<Vec<Slide>> {
        let slide = |axis| {
            let value = |name, values, least| setting(op, name, values, least, axis, taps.len());
            Ok(Slide {
                taps: value("the window's size", taps, 1)?,
                stride: value("stride", &self.stride, 1)?,
                dilation: value("dilation", &self.dilation, 1)?,
                before: value("padding", &self.before, 0)?,
                after: value("padding_after", &self.after, 0)?,
            })
        };
        (0..taps.len()).map(slide).collect()
    }

    pub(super) fn parse(attrs: &mut Attrs<'_>) -> Result<Self> {
        let (stride, dilation) = (attrs.or("stride", vec![1])?, attrs.or("dilation", vec![1])?);
        let before = attrs.or("padding", vec![0])?;
        Ok(Self { stride, dilation, after: attrs.or("padding_after", before.clone())?, before })
    }
}

impl Default for Window {
    fn default() -> Self {
        Self::new()
    }
}

/// The value for `axis` of `rank` spatial axes.
pub(super) fn setting(
    op: &'static str,
    name: &str,
    values: &[usize],
    least: usize,
    axis: usize,
    rank: usize,
) -> Result<usize> {
    let fail =
        |expected| Err(Error::argument(op, name, format!("is {values:?}, expected {expected}")));
    let value = match *values {
        [all] => all,
        _ if values.len() == rank => values[axis],
        _ => return fail(format!("one value, or one for each of {rank} spatial axes")),
    };
    if !(least..=MAX_EXTENT).contains(&value) {
        return fail(format!("values from {least} to {MAX_EXTENT}"));
    }
    Ok(value)
}
