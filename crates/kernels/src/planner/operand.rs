use std::ops::Range;

use lanefold_core::{DType, Desc};

use super::register;
use crate::Source;

/// One axis of an [`Operand`], in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: usize,
    pub stride: isize,
}

impl Axis {
    pub(crate) const UNIT: Self = Self::repeat(1);

    /// An axis along which nothing changes.
    pub(crate) const fn repeat(len: usize) -> Self {
        Self { len, stride: 0 }
    }

    /// An axis of one element goes nowhere, and says so, so that equal layouts compare equal.
    pub(crate) fn new(len: usize, stride: isize) -> Self {
        Self { len, stride: if len > 1 { stride } else { 0 } }
    }

    /// Whether a step along this axis is one more along `inner`, past its end.
    pub(crate) fn continues(self, inner: Self) -> bool {
        inner.stride.checked_mul(inner.len as isize) == Some(self.stride)
    }

    /// One axis in place of this and `inner`, if strides can say that.
    pub(crate) fn joined(self, inner: Self) -> Option<Self> {
        match (self.len, inner.len) {
            (1, _) => Some(inner),
            (_, 1) => Some(self),
            _ => self.continues(inner).then(|| Self::new(self.len * inner.len, inner.stride)),
        }
    }

    fn reach(self) -> isize {
        self.len.saturating_sub(1) as isize * self.stride
    }
}

/// A tensor that a launch reads or writes.
///
/// Unlike a `Layout` it has any rank and its views cannot fail, as the op's rule has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// What the template calls it.
    pub name: &'static str,
    /// What the op calls it, for errors.
    pub label: &'static str,
    pub dtype: DType,
    /// `None` for a position: u32s that have no memory, each being its own address.
    pub source: Option<Source>,
    pub written: bool,
    /// It is only read, but bound as if it were written. See [`Planner::pin`](super::Planner::pin).
    pub pinned: bool,
    /// Its elements are only moved, so they stay bits, and dtypes of one size share a kernel.
    pub raw: bool,
    /// Elements that a lane moves at a time, along the last axis.
    pub word: u32,
    pub offset: isize,
    pub axes: Vec<Axis>,
    /// One more axis, which the kernel indexes for itself.
    pub across: Axis,
}

impl Operand {
    pub(crate) fn new(name: &'static str, desc: &Desc, source: Source) -> Self {
        let layout = desc.layout();
        let axes = layout.shape().iter().zip(layout.strides());
        let axes = axes.map(|(&len, &stride)| Axis { len, stride }).collect();
        let position = Self::position(name, layout.offset() as isize, axes);
        Self { dtype: desc.dtype(), source: Some(source), ..position }
    }

    pub(crate) fn position(name: &'static str, offset: isize, axes: Vec<Axis>) -> Self {
        let (dtype, across) = (DType::U32, Axis::UNIT);
        let (source, written, raw, word) = (None, false, false, 1);
        Self {
            name,
            label: name,
            dtype,
            source,
            written,
            pinned: false,
            raw,
            word,
            offset,
            axes,
            across,
        }
    }

    /// A position that counts row-major over the axes of `shape` that `counts` accepts.
    pub(crate) fn counter(
        name: &'static str,
        shape: &[usize],
        counts: impl Fn(usize) -> bool,
    ) -> Self {
        let (mut axes, mut stride): (Vec<_>, _) =
            (shape.iter().copied().map(Axis::repeat).collect(), 1);
        for axis in (0..shape.len()).rev().filter(|&axis| counts(axis)) {
            axes[axis] = Axis::new(shape[axis], stride);
            stride *= shape[axis] as isize;
        }
        Self::position(name, 0, axes)
    }

    pub(crate) fn read_as(&self, name: &'static str) -> Self {
        Self { name, written: false, ..self.clone() }
    }

    pub(crate) fn written_as(&self, name: &'static str) -> Self {
        Self { name, written: true, ..self.clone() }
    }

    pub(crate) fn raw(self) -> Self {
        Self { raw: true, ..self }
    }

    pub(crate) fn in_words(self, word: u32) -> Self {
        Self { word, ..self }
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// Elements, leaving out the axis across.
    pub(crate) fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The bytes of its elements, counting every step across.
    pub(crate) fn bytes_across(&self) -> u64 {
        let elements = (self.len() as u64).saturating_mul(self.across.len as u64);
        self.source.map_or(0, |_| elements.saturating_mul(self.dtype.size() as u64))
    }

    /// Resolves an axis that the op's rule has checked.
    pub(crate) fn axis(&self, axis: isize) -> usize {
        axis.rem_euclid(self.axes.len() as isize) as usize
    }

    pub(crate) fn inner(&self) -> Axis {
        self.axes.last().copied().unwrap_or(Axis::UNIT)
    }

    /// Whether both name the same elements in the same order.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.source, self.dtype, self.offset, &self.axes, self.across)
            == (other.source, other.dtype, other.offset, &other.axes, other.across)
    }

    /// The smallest range of bytes that holds every element.
    pub(crate) fn byte_span(&self) -> Range<u64> {
        if self.len() == 0 {
            return 0..0;
        }
        let reaches = || self.axes.iter().chain([&self.across]).map(|axis| axis.reach());
        let first = self.offset + reaches().map(|reach| reach.min(0)).sum::<isize>();
        let last = self.offset + reaches().map(|reach| reach.max(0)).sum::<isize>();
        let size = self.dtype.size() as u64;
        first as u64 * size..(last as u64 + 1) * size
    }

    /// Whether words of this many elements along the last axis are each one aligned load.
    pub(crate) fn has_whole_words(&self, word: u32) -> bool {
        let Some((inner, outer)) = self.axes.split_last().filter(|_| word > 1) else {
            return word == 1;
        };
        let mut starts =
            outer.iter().chain([&self.across]).map(|axis| axis.stride).chain([self.offset]);
        inner.stride == 1 && starts.all(|start| start % word as isize == 0)
    }

    /// Elements in one load or store: a word, or one where a word's elements lie apart.
    pub(crate) fn access(&self) -> u32 {
        if self.has_whole_words(self.word) { self.word } else { 1 }
    }

    /// Each line once, where strides of 0 repeat some.
    pub(crate) fn distinct_lines(&self) -> Self {
        let repeats = (0..self.axes.len() - 1).filter(|&axis| self.axes[axis].stride == 0);
        repeats.fold(self.clone(), |distinct, axis| distinct.narrow(axis, 0, 1))
    }

    /// The WGSL type of an element once it is loaded.
    pub(crate) fn register(&self) -> &'static str {
        register(if self.raw && self.dtype != DType::I64 { DType::U32 } else { self.dtype })
    }

    pub(crate) fn narrow(mut self, axis: usize, start: usize, len: usize) -> Self {
        let stride = self.axes[axis].stride;
        self.offset += start as isize * stride;
        self.axes[axis] = Axis::new(len, stride);
        self
    }

    pub(crate) fn flip(mut self, axis: usize) -> Self {
        self.offset += self.axes[axis].reach();
        self.axes[axis].stride *= -1;
        self
    }

    /// Cuts `axis` in two, of which the second has length `inner`.
    pub(crate) fn split(mut self, axis: usize, inner: usize) -> Self {
        let Axis { len, stride } = self.axes[axis];
        self.axes[axis] = Axis::new(inner, stride);
        self.insert(axis, Axis::new(len / inner, stride * inner as isize))
    }

    pub(crate) fn insert(mut self, at: usize, axis: Axis) -> Self {
        self.axes.insert(at, axis);
        self
    }

    pub(crate) fn move_axis(mut self, from: usize, to: usize) -> Self {
        let axis = self.axes.remove(from);
        self.insert(to, axis)
    }

    pub(crate) fn move_last(self, axis: usize) -> Self {
        let last = self.axes.len() - 1;
        self.move_axis(axis, last)
    }

    /// Swaps the last two axes.
    pub(crate) fn transposed(self) -> Self {
        let before_last = self.axes.len() - 2;
        self.move_last(before_last)
    }

    pub(crate) fn permute(self, order: &[usize]) -> Self {
        Self { axes: order.iter().map(|&axis| self.axes[axis]).collect(), ..self }
    }

    /// By NumPy's rule.
    pub(crate) fn broadcast(self, shape: &[usize]) -> Self {
        let added = std::iter::repeat_n(Axis::UNIT, shape.len() - self.axes.len());
        let axes =
            added.chain(self.axes).zip(shape).map(|(axis, &len)| Axis::new(len, axis.stride));
        Self { axes: axes.collect(), ..self }
    }

    /// Makes `axis` the one across, and leaves axes of these lengths in its place, which go nowhere.
    pub(crate) fn index_along(mut self, axis: usize, in_its_place: &[usize]) -> Self {
        self.across = self.axes[axis];
        self.axes.splice(axis..=axis, in_its_place.iter().copied().map(Axis::repeat));
        self
    }

    pub(crate) fn narrow_across(self, start: usize, len: usize) -> Self {
        let stride = self.across.stride;
        let offset = self.offset + start as isize * stride;
        Self { offset, across: Axis::new(len, stride), ..self }
    }
}

/// Drops or joins those of the first `count` axes that every operand steps through as one, and gives how
/// many are left. Each axis costs a lane a division.
pub(crate) fn merge_axes(operands: &mut [Operand], mut count: usize) -> usize {
    for axis in (0..count).rev() {
        let is_unit = operands.iter().all(|operand| operand.axes[axis].len == 1);
        let continues = |operand: &Operand| operand.axes[axis].continues(operand.axes[axis + 1]);
        if is_unit || axis + 1 < count && operands.iter().all(continues) {
            for operand in &mut *operands {
                let outer = operand.axes.remove(axis);
                if !is_unit {
                    operand.axes[axis].len *= outer.len;
                }
            }
            count -= 1;
        }
    }
    count
}

/// Puts the axes in the order that the first operand has them in memory, and makes it step forwards.
pub(crate) fn follow_memory(operands: Vec<Operand>) -> Vec<Operand> {
    let lead = operands[0].axes.clone();
    let mut order: Vec<_> = (0..lead.len()).collect();
    // A broadcast axis wraps round to the outside.
    order.sort_by_key(|&axis| lead[axis].stride.unsigned_abs().wrapping_neg());
    let backwards = || (0..lead.len()).filter(|&axis| lead[axis].stride < 0);
    operands
        .into_iter()
        .map(|operand| backwards().fold(operand, Operand::flip).permute(&order))
        .collect()
}
