use crate::op::{Cumsum, Reduce, Reduction};
use crate::{Axes, Result, Tensor};

macro_rules! reductions {
    ($($(#[$doc:meta])* $reduction:ident: $method:ident $keepdim:ident $all:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, axes: impl Axes) -> Result<Self> {
            self.reduce(Reduction::$reduction, Some(axes.list()), false)
        }

        #[doc = concat!("[`Tensor::", stringify!($method), "`], keeping each of `axes` with length 1.")]
        pub fn $keepdim(&self, axes: impl Axes) -> Result<Self> {
            self.reduce(Reduction::$reduction, Some(axes.list()), true)
        }

        #[doc = concat!("[`Tensor::", stringify!($method), "`] over every axis.")]
        pub fn $all(&self) -> Result<Self> {
            self.reduce(Reduction::$reduction, None, false)
        }
    )*};
}

/// # Reductions
///
/// Floats accumulate in f32 at least. An empty list of axes reduces none.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1.0, 5.0, 3.0, 4.0, 2.0, 6.0])?;
/// assert_eq!(x.sum(0)?.to_vec::<f32>()?, [5.0, 7.0, 9.0]);
/// assert_eq!(x.argmax(-1)?.to_vec::<i64>()?, [1, 2]);
/// assert_eq!(x.mean_keepdim([0, 1])?.shape(), [1, 1]);
/// assert_eq!(x.max_all()?.to_scalar::<f32>()?, 6.0);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    reductions! {
        /// The sum over `axes`, which is an i64 for integers and bools.
        Sum: sum sum_keepdim sum_all,
        /// The mean of floats over `axes`.
        Mean: mean mean_keepdim mean_all,
        /// The product over `axes`, which is an i64 for integers and bools.
        Prod: prod prod_keepdim prod_all,
        /// The least element over `axes`, or NaN if there is one.
        #[doc(alias = "amin")]
        Min: min min_keepdim min_all,
        /// The greatest element over `axes`, or NaN if there is one.
        #[doc(alias = "amax")]
        Max: max max_keepdim max_all,
        /// The first index of what [`Tensor::min`] finds, as an i64 that counts row-major over `axes`.
        ArgMin: argmin argmin_keepdim argmin_all,
        /// The first index of what [`Tensor::max`] finds, as an i64 that counts row-major over `axes`.
        ArgMax: argmax argmax_keepdim argmax_all,
    }

    /// The running sum along `axis`, which is an i64 for integers and bools.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        Self::apply_one(Cumsum::new(axis), &[self])
    }

    fn reduce(&self, reduction: Reduction, axes: Option<&[isize]>, keepdim: bool) -> Result<Self> {
        let mut reduce = Reduce::new(reduction, axes);
        reduce.keepdim = keepdim;
        Self::apply_one(reduce, &[self])
    }
}
