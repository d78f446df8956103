use crate::op::{Conv, Pooling, PoolingKind, Resize, ResizeKind, Window};
use crate::{Error, Expr, Op, Result, Tensor};

/// # Convolution, pooling and resizing
///
/// Images have their channels last: `[B, H, W, C]`, or in one dimension `[B, W, C]`. For PyTorch's order,
/// pass `permute([0, 2, 3, 1])` of the input and of the weight. The weight of a transposed convolution has its
/// inputs first there, so of one group pass `permute([1, 2, 3, 0])`.
///
/// ```
/// use lanefold::op::{Conv, ResizeKind, Window};
/// use lanefold::{DType, Device, Tensor};
///
/// let image = Tensor::arange(&Device::cpu(), DType::F32, 0, 4)?.reshape(&[1, 2, 2, 1])?;
/// let edge = Tensor::from_slice(&Device::cpu(), &[1, 1, 2, 1], &[-1.0, 1.0])?;
/// let padded = Conv::new(Window::new().with_uneven_padding(&[0, 1], &[0]));
/// assert_eq!(image.conv(&edge, None, padded)?.to_vec::<f32>()?, [0.0, 1.0, 2.0, 1.0]);
///
/// let large = image.resize(&[4, 4], ResizeKind::Nearest)?;
/// let halve = Window::new().with_stride(&[2]);
/// assert_eq!(large.max_pool(&[2], halve)?.to_vec::<f32>()?, [0.0, 1.0, 2.0, 3.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// A convolution or its transpose, plus a bias for each output channel. [`Conv`] gives the shapes.
    ///
    /// For an epilogue of your own, pass the op to [`Tensor::apply`].
    #[doc(alias = "conv1d", alias = "conv2d", alias = "conv_transpose2d")]
    pub fn conv<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        conv: Conv,
    ) -> Result<Self> {
        match bias.into() {
            None => Self::apply_one(conv, &[self, weight]),
            Some(_) if conv.epilogue().is_some() => {
                Err(Error::argument(Op::from(conv).name(), "bias", "cannot go beside an epilogue"))
            }
            Some(bias) => {
                let biased = conv.with_epilogue(Expr::input(0) + Expr::input(1), &["bias"]);
                Self::apply_one(biased, &[self, weight, bias])
            }
        }
    }

    /// The greatest of each window of `size` taps.
    #[doc(alias = "max_pool2d")]
    pub fn max_pool(&self, size: &[usize], window: Window) -> Result<Self> {
        self.pool(Pooling::new(PoolingKind::Max, size, window))
    }

    /// The mean of each window of `size` taps, with padding counted as zeros.
    #[doc(alias = "avg_pool2d")]
    pub fn avg_pool(&self, size: &[usize], window: Window) -> Result<Self> {
        self.pool(Pooling::new(PoolingKind::Average, size, window))
    }

    /// A pooling with any of its options.
    pub fn pool(&self, pooling: Pooling) -> Result<Self> {
        Self::apply_one(pooling, &[self])
    }

    /// Resamples the spatial axes to `size`.
    #[doc(alias = "interpolate", alias = "upsample")]
    pub fn resize(&self, size: &[usize], kind: ResizeKind) -> Result<Self> {
        Self::apply_one(Resize::new(kind, size), &[self])
    }
}
