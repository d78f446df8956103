mod indexer;
mod slices;

pub use indexer::{IndexRange, Indexer};

use lanefold_core::{Desc, Layout, View};

use crate::apply::blame;
use crate::{Axes, Error, Result, Tensor};

/// # Views
///
/// A view shares its tensor's storage, and runs no kernel. Every op takes views, as inputs and outputs.
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// let x = Tensor::arange(&Device::cpu(), DType::I32, 0, 6)?.reshape(&[2, 3])?;
/// assert_eq!(x.t()?.to_vec::<i32>()?, [0, 3, 1, 4, 2, 5]);
/// assert_eq!(x.flip(-1)?.to_vec::<i32>()?, [2, 1, 0, 5, 4, 3]);
/// assert_eq!(x.unsqueeze(-1)?.permute([2, 0, 1])?.shape(), [1, 2, 3]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// The same elements under another shape: a view if strides can say that, else a copy.
    #[doc(alias = "view")]
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let reshaped = Layout::contiguous(shape).map_err(impossible("reshape"))?;
        if reshaped.len() != self.len() {
            let problem = format!("which does not have as many elements as {shape:?}");
            return Err(self.shape_error("reshape", problem));
        }
        match self.layout().reshape(shape)? {
            Some(layout) => self.with_layout(layout),
            None => self.copy().map_err(blame("reshape"))?.with_layout(reshaped),
        }
    }

    /// Merges the axes from `first` to `last`, both included. It copies where [`Tensor::reshape`] would.
    pub fn flatten(&self, first: isize, last: isize) -> Result<Self> {
        let (start, end) = (self.axis("flatten", first)?, self.axis("flatten", last)? + 1);
        if start >= end {
            return Err(
                self.shape_error("flatten", format!("so axis {first} is after axis {last}"))
            );
        }
        let shape = self.shape();
        let merged = [&shape[..start], &[shape[start..end].iter().product()], &shape[end..]];
        self.reshape(&merged.concat()).map_err(blame("flatten"))
    }

    /// All the elements along one axis. It copies where [`Tensor::reshape`] would.
    pub fn flatten_all(&self) -> Result<Self> {
        self.reshape(&[self.len()]).map_err(blame("flatten_all"))
    }

    /// This tensor if it is contiguous, else a copy that is.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() {
            Ok(self.clone())
        } else {
            self.copy().map_err(blame("contiguous"))
        }
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        let (a, b) = (self.axis("transpose", a)?, self.axis("transpose", b)?);
        self.with_layout(self.layout().transpose(a, b)?)
    }

    /// Swaps the last two axes.
    pub fn t(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }

    /// Reorders the axes, so that axis i of the result is axis `order[i]` of this.
    pub fn permute(&self, order: impl Axes) -> Result<Self> {
        let order = self.axes("permute", order)?;
        if order.len() != self.rank() {
            return Err(self.shape_error("permute", format!("but the order is {order:?}")));
        }
        self.with_layout(self.layout().permute(&order)?)
    }

    /// Reverses each of `axes`.
    pub fn flip(&self, axes: impl Axes) -> Result<Self> {
        let axes = self.axes("flip", axes)?;
        self.with_layout(
            axes.into_iter().try_fold(*self.layout(), |layout, axis| layout.flip(axis))?,
        )
    }

    /// Drops `axis` if its length is 1, and otherwise changes nothing.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        match self.axis("squeeze", axis)? {
            axis if self.shape()[axis] == 1 => self.with_layout(self.layout().squeeze(axis)?),
            _ => Ok(self.clone()),
        }
    }

    /// Inserts an axis of length 1, which becomes `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let place = if axis < 0 { axis + self.rank() as isize + 1 } else { axis };
        let place = usize::try_from(place).ok().filter(|&place| place <= self.rank());
        let missing = || self.shape_error("unsqueeze", format!("so axis {axis} is out of range"));
        let layout = self.layout().unsqueeze(place.ok_or_else(missing)?);
        self.with_layout(layout.map_err(impossible("unsqueeze"))?)
    }

    /// Repeats the elements along axes of length 1 and new leading axes.
    #[doc(alias = "expand")]
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if !self.layout().broadcasts_to(shape) {
            let problem = format!("which does not broadcast to {shape:?}");
            return Err(self.shape_error("broadcast_to", problem));
        }
        self.with_layout(self.layout().broadcast_to(shape).map_err(impossible("broadcast_to"))?)
    }

    fn with_layout(&self, layout: Layout) -> Result<Self> {
        let view = View::new(self.as_view().buffer().clone(), Desc::new(self.dtype(), layout))?;
        Ok(Self::from_view(self.device(), view))
    }
}

/// Words the error of a shape with too many axes or elements.
fn impossible(op: &'static str) -> impl Fn(Error) -> Error {
    move |error| Error::argument(op, "output", format!("cannot exist: {error}"))
}
