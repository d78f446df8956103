use super::Operand;
use super::operand::Value;
use crate::op::Map;
use crate::{DType, Device, Error, Expr, Result, Scalar, Tensor};

/// # Filling and assigning
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// let device = Device::cpu();
/// let x = Tensor::zeros(&device, DType::I32, &[2, 3])?;
/// x.i((.., 1..))?.assign(Tensor::arange(&device, DType::I32, 5, 7)?)?;
/// x.i((-1, 0))?.assign(9)?;
/// assert_eq!(x.to_vec::<i32>()?, [0, 5, 6, 9, 5, 6]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// 0 everywhere.
    pub fn zeros(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::generate(device, fill("zeros", dtype, shape, 0.into()))
    }

    /// 1 everywhere.
    pub fn ones(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::generate(device, fill("ones", dtype, shape, 1.into()))
    }

    /// `value` everywhere. It must be a value of `dtype`, unless that is a float.
    pub fn full(
        device: &Device,
        dtype: DType,
        shape: &[usize],
        value: impl Into<Scalar>,
    ) -> Result<Self> {
        Self::generate(device, fill("full", dtype, shape, value.into()))
    }

    /// [`Tensor::empty`] with this tensor's device, dtype and shape.
    pub fn empty_like(&self) -> Result<Self> {
        Self::output("empty_like", self.device(), self.dtype(), self.shape())
    }

    /// [`Tensor::zeros`] with this tensor's device, dtype and shape.
    pub fn zeros_like(&self) -> Result<Self> {
        Self::zeros(self.device(), self.dtype(), self.shape())
    }

    /// [`Tensor::ones`] with this tensor's device, dtype and shape.
    pub fn ones_like(&self) -> Result<Self> {
        Self::ones(self.device(), self.dtype(), self.shape())
    }

    /// [`Tensor::full`] with this tensor's device, dtype and shape.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        Self::full(self.device(), self.dtype(), self.shape(), value)
    }

    /// `start`, `start + 1` and so on, up to but not including `end`.
    pub fn arange<T: Into<Scalar>>(
        device: &Device,
        dtype: DType,
        start: T,
        end: T,
    ) -> Result<Self> {
        Self::arange_step(device, dtype, start.into(), end.into(), Scalar::Int(1))
    }

    /// [`Tensor::arange`] by a `step`, which may be negative.
    pub fn arange_step<T: Into<Scalar>>(
        device: &Device,
        dtype: DType,
        start: T,
        end: T,
        step: T,
    ) -> Result<Self> {
        Self::generate(device, Map::arange(dtype, start.into(), end.into(), step.into())?)
    }

    /// Overwrites this tensor, which may be a view, with a number or a tensor that broadcasts to it.
    ///
    /// `source` may overlap it: the result is as if all of `source` were read first.
    #[doc(alias = "copy_", alias = "fill_", alias = "slice_set")]
    pub fn assign(&self, source: impl Operand) -> Result<()> {
        let (dtype, shape) = (self.dtype(), self.shape());
        match source.into_value()? {
            Value::Number(value) => {
                Self::apply_into(&fill("assign", dtype, shape, value).into(), &[], &[self])
            }
            Value::Tensor(source) if source.dtype() == dtype => {
                let copy = Map::named("assign", &["source"], Expr::input(0)).with_shape(shape);
                Self::apply_into(&copy.into(), &[&source], &[self])
            }
            Value::Tensor(source) => {
                let problem =
                    format!("has dtype {}, expected {dtype} to match output", source.dtype());
                Err(Error::argument("assign", "source", problem))
            }
        }
    }
}

/// [`Map::fill`], under the name that its errors should use.
fn fill(op: &'static str, dtype: DType, shape: &[usize], value: Scalar) -> Map {
    Map::named(op, &[], Expr::from(value).cast(dtype)).with_shape(shape)
}
