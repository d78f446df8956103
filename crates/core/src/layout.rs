use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use crate::{Error, Result};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 8;

/// Element counts and positions stay below this, so that sizes in bytes cannot overflow.
const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

/// Where a tensor's elements lie in a buffer: a shape, signed strides and an offset, all in elements.
///
/// No element of a layout lies at a negative position. An axis of length 1 has stride 0, and an empty
/// layout has no strides or offset, so two layouts are equal exactly when they place elements alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
    offset: usize,
}

impl Layout {
    /// The row-major layout of `shape`, starting at element 0.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let mut layout = Self::broadcast_scalar(shape)?;
        let mut stride = layout.len().min(1) as isize;
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
            layout.strides[axis] = stride;
            stride *= shape[axis] as isize;
        }
        Ok(layout)
    }

    /// A layout with any strides, zero and negative ones included.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        let mut layout = Self::broadcast_scalar(shape)?;
        let invalid = |problem| {
            let layout = format!("shape {shape:?} with strides {strides:?} at offset {offset}");
            Err(Error::Invalid(format!("{layout} {problem}")))
        };
        if strides.len() != shape.len() {
            return invalid("needs one stride for each axis");
        }
        if layout.is_empty() {
            return Ok(layout);
        }
        let (mut first, mut last) = (offset as i128, offset as i128);
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            let reach = (shape[axis] - 1) as i128 * strides[axis] as i128;
            first += reach.min(0);
            last += reach.max(0);
            layout.strides[axis] = strides[axis];
        }
        if first < 0 {
            return invalid("reaches before the start of its buffer");
        }
        if last >= MAX_ELEMENTS as i128 {
            return invalid("reaches too far to address");
        }
        Ok(Self { offset, ..layout })
    }

    fn broadcast_scalar(shape: &[usize]) -> Result<Self> {
        let rank = shape.len();
        if rank > MAX_RANK {
            let problem = format!("shape {shape:?} has rank {rank}, and the most is {MAX_RANK}");
            return Err(Error::Invalid(problem));
        }
        let volume = shape.iter().try_fold(1, |volume: usize, &len| volume.checked_mul(len.max(1)));
        if volume.is_none_or(|volume| volume > MAX_ELEMENTS) {
            return Err(Error::Invalid(format!("the size of shape {shape:?} overflows")));
        }
        let mut layout = Self { rank, shape: [0; MAX_RANK], strides: [0; MAX_RANK], offset: 0 };
        layout.shape[..rank].copy_from_slice(shape);
        Ok(layout)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    /// The position of the element whose indices are all 0.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// Whether the elements lie in row-major order with no gaps, at any offset.
    pub fn is_contiguous(&self) -> bool {
        Self::contiguous(self.shape()).is_ok_and(|dense| dense.strides == self.strides)
    }

    /// The smallest range of positions that holds every element.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let reaches = || self.axes().map(|(len, stride)| (len - 1) as isize * stride);
        let before: isize = reaches().filter(|&reach| reach < 0).sum();
        let after: isize = reaches().filter(|&reach| reach > 0).sum();
        self.offset - before.unsigned_abs()..self.offset + after.unsigned_abs() + 1
    }

    /// Whether two indices might name one position. It errs towards yes for axes that interleave.
    pub fn may_overlap_itself(&self) -> bool {
        let mut axes: Vec<_> = self.axes().filter(|&(len, _)| len > 1).collect();
        axes.sort_by_key(|(_, stride)| stride.unsigned_abs());
        let mut reach = 0;
        let overlaps = |(len, stride): (usize, isize)| {
            let steps_inside = stride.unsigned_abs() <= reach;
            reach += (len - 1) * stride.unsigned_abs();
            steps_inside
        };
        !self.is_empty() && axes.into_iter().any(overlaps)
    }

    /// The position of each element, in row-major order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let layout = *self;
        let mut index = [0; MAX_RANK];
        let mut next = layout.offset as isize;
        (0..layout.len()).map(move |_| {
            let position = next as usize;
            for axis in (0..layout.rank).rev() {
                if index[axis] + 1 < layout.shape[axis] {
                    index[axis] += 1;
                    next += layout.strides[axis];
                    break;
                }
                next -= std::mem::take(&mut index[axis]) as isize * layout.strides[axis];
            }
            position
        })
    }

    /// The same layout, starting at another position.
    pub fn at_offset(&self, offset: usize) -> Result<Self> {
        Self::new(self.shape(), self.strides(), offset)
    }

    /// Keeps `len` indices of `axis`, from `start`.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
        let whole = self.axis_len(axis)?;
        if start.checked_add(len).is_none_or(|end| end > whole) {
            return Err(Error::Invalid(format!(
                "cannot take {len} from index {start} of axis {axis} of shape {:?}",
                self.shape()
            )));
        }
        let mut shape = self.shape;
        shape[axis] = len;
        let offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        Self::new(&shape[..self.rank], self.strides(), offset)
    }

    /// Reverses `axis`.
    pub fn flip(&self, axis: usize) -> Result<Self> {
        let last = self.axis_len(axis)?.saturating_sub(1);
        let mut flipped = *self;
        flipped.offset = self.offset.wrapping_add_signed(last as isize * self.strides[axis]);
        flipped.strides[axis] = -self.strides[axis];
        Ok(flipped)
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.axis_len(a.max(b))?;
        let mut swapped = *self;
        swapped.shape.swap(a, b);
        swapped.strides.swap(a, b);
        Ok(swapped)
    }

    /// Inserts an axis of length 1, which becomes `axis`.
    pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
        if axis > self.rank {
            return Err(self.no_such_axis(axis));
        }
        let (mut shape, mut strides) = (self.shape().to_vec(), self.strides().to_vec());
        shape.insert(axis, 1);
        strides.insert(axis, 0);
        Self::new(&shape, &strides, self.offset)
    }

    /// Keeps every `step`th index of `axis`, from the first.
    pub fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        let (len, mut stepped) = (self.axis_len(axis)?, *self);
        if step == 0 {
            return Err(Error::Invalid("a slice cannot have a step of 0".into()));
        }
        stepped.shape[axis] = len.div_ceil(step);
        stepped.strides[axis] *= step.min(len) as isize;
        stepped.at_offset(self.offset)
    }

    /// Reorders the axes, so that axis i of the result is axis `order[i]` of this.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        if order.len() != self.rank || (0..self.rank).any(|axis| !order.contains(&axis)) {
            let problem =
                format!("{order:?} does not name each axis of shape {:?} once", self.shape());
            return Err(Error::Invalid(problem));
        }
        let mut permuted = *self;
        for (to, &from) in order.iter().enumerate() {
            (permuted.shape[to], permuted.strides[to]) = (self.shape[from], self.strides[from]);
        }
        Ok(permuted)
    }

    /// Drops `axis`, which must have length 1.
    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        if self.axis_len(axis)? != 1 {
            let problem = format!("cannot squeeze axis {axis} of shape {:?}", self.shape());
            return Err(Error::Invalid(problem));
        }
        let (mut shape, mut strides) = (self.shape().to_vec(), self.strides().to_vec());
        shape.remove(axis);
        strides.remove(axis);
        Self::new(&shape, &strides, self.offset)
    }

    /// Whether [`Layout::broadcast_to`] accepts `shape`.
    pub fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let mut pairs = self.shape().iter().rev().zip(shape.iter().rev());
        shape.len() >= self.rank && pairs.all(|(&from, &to)| from == to || from == 1)
    }

    /// Repeats the elements along axes of length 1 and new leading axes, by NumPy's rule.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if !self.broadcasts_to(shape) {
            let problem = format!("shape {:?} does not broadcast to {shape:?}", self.shape());
            return Err(Error::Invalid(problem));
        }
        let mut strides = vec![0; shape.len() - self.rank];
        strides.extend(self.strides());
        Self::new(shape, &strides, self.offset)
    }

    /// The same elements in the same order under another shape, or `None` if no strides can say that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut reshaped = Self::contiguous(shape)?;
        if reshaped.len() != self.len() {
            let problem =
                format!("cannot reshape {:?} to {shape:?}: the sizes differ", self.shape());
            return Err(Error::Invalid(problem));
        }
        // From the innermost, each new axis is cut from a run of old axes that step as one.
        let mut old = self.axes().rev().filter(|&(len, _)| len > 1 && !self.is_empty());
        let (mut run, mut stride) = (1_usize, 0);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1 && !self.is_empty()) {
            while !run.is_multiple_of(shape[axis]) {
                match old.next() {
                    Some(next) if run == 1 => (run, stride) = next,
                    Some((len, next)) if next == stride * run as isize => run *= len,
                    _ => return Ok(None),
                }
            }
            reshaped.strides[axis] = stride;
            (run, stride) = (run / shape[axis], stride * shape[axis] as isize);
        }
        reshaped.at_offset(self.offset).map(Some)
    }

    /// Resolves an axis, which counts back from the last if it is negative.
    pub fn axis(&self, axis: isize) -> Result<usize> {
        let resolved =
            if axis < 0 { self.rank.checked_add_signed(axis) } else { Some(axis as usize) };
        resolved.filter(|&resolved| resolved < self.rank).ok_or_else(|| self.no_such_axis(axis))
    }

    fn axis_len(&self, axis: usize) -> Result<usize> {
        self.shape().get(axis).copied().ok_or_else(|| self.no_such_axis(axis))
    }

    fn no_such_axis(&self, axis: impl fmt::Display) -> Error {
        Error::Invalid(format!("axis {axis} is out of range for shape {:?}", self.shape()))
    }
}

// Every cached call hashes its layouts, so the unused axes are left out.
impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.offset.hash(state);
        self.axes().for_each(|axis| axis.hash(state));
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} by {:?} at {}", self.shape(), self.strides(), self.offset)
    }
}
