use lanefold_core::Layout;

use super::indexer::Pick;
use super::{IndexRange, Indexer};
use crate::{Error, Result, Tensor};

/// # Slices
///
/// Each is a view. A negative index counts back from the end, and one out of range is an error, in a
/// range too.
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// let x = Tensor::arange(&Device::cpu(), DType::I32, 0, 12)?.reshape(&[3, 4])?;
/// assert_eq!(x.i(-1)?.to_vec::<i32>()?, [8, 9, 10, 11]);
/// assert_eq!(x.i((1.., ..2))?.to_vec::<i32>()?, [4, 5, 8, 9]);
/// assert_eq!(x.slice(-1, 1.., 2)?.to_vec::<i32>()?, [1, 3, 5, 7, 9, 11]);
/// assert_eq!(x.slice(0, ..x.dim(0)?, 2)?.shape(), [2, 4]);
/// assert_eq!(x.chunk(2, -1)?[1].shape(), [3, 2]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Indexes the leading axes: `x.i((0, .., -2..))` is Python's `x[0, :, -2:]`.
    ///
    /// An integer drops its axis, and a range keeps it.
    pub fn i(&self, index: impl Indexer) -> Result<Self> {
        let mut picks = Vec::new();
        index.push_to(&mut picks);
        if picks.len() > self.rank() {
            return Err(self.shape_error("i", format!("too few axes for {} indices", picks.len())));
        }
        // From the last, so that dropping an axis renumbers none that is still to come.
        let mut layout = *self.layout();
        for (axis, pick) in picks.into_iter().enumerate().rev() {
            layout = self.pick("i", &layout, axis, pick)?;
        }
        self.with_layout(layout)
    }

    /// Keeps `len` indices of `axis`, from `start`.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        let axis = self.axis("narrow", axis)?;
        let layout = self.layout().narrow(axis, start, len).map_err(|_| {
            self.shape_error(
                "narrow",
                format!("so axis {axis} does not have {len} from index {start}"),
            )
        });
        self.with_layout(layout?)
    }

    /// Keeps every `step`th index of `range` along `axis`. To go backwards, [`flip`](Tensor::flip) it.
    pub fn slice(&self, axis: isize, range: impl IndexRange, step: usize) -> Result<Self> {
        let axis = self.axis("slice", axis)?;
        if step == 0 {
            return Err(Error::argument("slice", "step", "is 0"));
        }
        let layout = self.pick("slice", self.layout(), axis, Pick::Many(range.span()))?;
        self.with_layout(layout.step_by(axis, step)?)
    }

    /// Cuts `axis` into parts of these lengths, which must add up to its own.
    pub fn split(&self, lengths: &[usize], axis: isize) -> Result<Vec<Self>> {
        let total = lengths.iter().try_fold(0_usize, |total, &len| total.checked_add(len));
        if total != Some(self.shape()[self.axis("split", axis)?]) {
            let problem = format!("so axis {axis} does not split into {lengths:?}");
            return Err(self.shape_error("split", problem));
        }
        self.cut(axis, lengths.iter().copied())
    }

    /// Cuts `axis` into `count` parts of one length, rounded up. So the last may be shorter, and there
    /// may be fewer, as in PyTorch.
    pub fn chunk(&self, count: usize, axis: isize) -> Result<Vec<Self>> {
        let whole = self.shape()[self.axis("chunk", axis)?];
        if count == 0 {
            return Err(Error::argument("chunk", "count", "is 0"));
        }
        let len = whole.div_ceil(count);
        let count = if whole == 0 { count } else { whole.div_ceil(len) };
        self.cut(axis, (0..count).map(|part| len.min(whole - part * len)))
    }

    fn cut(&self, axis: isize, lengths: impl ExactSizeIterator<Item = usize>) -> Result<Vec<Self>> {
        // An empty or broadcast axis can have more parts than there is memory for.
        let (mut parts, mut start) = (Vec::new(), 0);
        let bytes = lengths.len().saturating_mul(size_of::<Self>());
        parts.try_reserve_exact(lengths.len()).map_err(|_| Error::out_of_memory(bytes as u64))?;
        for len in lengths {
            parts.push(self.narrow(axis, start, len)?);
            start += len;
        }
        Ok(parts)
    }

    /// Applies `pick` to `layout`, whose `axis` is still that of this tensor.
    fn pick(&self, op: &'static str, layout: &Layout, axis: usize, pick: Pick) -> Result<Layout> {
        let outside = || self.shape_error(op, format!("so {pick} is out of range for axis {axis}"));
        let kept = pick.resolve(self.shape()[axis]).ok_or_else(outside)?;
        let narrowed = layout.narrow(axis, kept.start, kept.len())?;
        if matches!(pick, Pick::One(_)) { narrowed.squeeze(axis) } else { Ok(narrowed) }
    }
}
