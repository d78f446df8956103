use std::array;

use crate::op::Map;
use crate::{Expr, Result, Tensor};

/// # Fused chains
///
/// A formula over several tensors runs as one op, which reads each input once and stores only the result.
/// Floats stay in f32 until a cast or the store. Errors call the op `map`, and its inputs `x0`, `x1` and
/// so on.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1.0, -2.0, 3.0, 4.0])?;
/// let bias = Tensor::from_slice(&Device::cpu(), &[2], &[0.5, 1.0])?;
/// let y = Tensor::fuse([&x, &bias], |[x, bias]| (x + bias).relu() * 2.0)?;
/// assert_eq!(y.to_vec::<f32>()?, [3.0, 0.0, 7.0, 10.0]);
///
/// // y += x², in place.
/// Tensor::fuse_into([&y, &x], |[y, x]| y + x.sqr(), &y)?;
/// assert_eq!(y.to_vec::<f32>()?, [4.0, 4.0, 16.0, 26.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Computes `formula`, which gets an [`Expr`] for each of `inputs`. They broadcast together.
    pub fn fuse<const N: usize>(
        inputs: [&Self; N],
        formula: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Self> {
        Self::apply_one(Map::new(formula(array::from_fn(Expr::input)), N)?, &inputs)
    }

    /// [`Tensor::fuse`] into `output`, to which the inputs broadcast. It may be one of them.
    pub fn fuse_into<const N: usize>(
        inputs: [&Self; N],
        formula: impl FnOnce([Expr; N]) -> Expr,
        output: &Self,
    ) -> Result<()> {
        store(formula(array::from_fn(Expr::input)), &inputs, output)
    }

    /// [`Tensor::fuse`] for a number of inputs that is known only at run time, up to 1,024.
    pub fn fuse_slice(inputs: &[&Self], formula: impl FnOnce(Vec<Expr>) -> Expr) -> Result<Self> {
        Self::apply_one(Map::new(formula(terms(inputs)), inputs.len())?, inputs)
    }

    /// [`Tensor::fuse_slice`] into `output`, to which the inputs broadcast. It may be one of them.
    pub fn fuse_slice_into(
        inputs: &[&Self],
        formula: impl FnOnce(Vec<Expr>) -> Expr,
        output: &Self,
    ) -> Result<()> {
        store(formula(terms(inputs)), inputs, output)
    }
}

fn terms(inputs: &[&Tensor]) -> Vec<Expr> {
    (0..inputs.len()).map(Expr::input).collect()
}

fn store(expr: Expr, inputs: &[&Tensor], output: &Tensor) -> Result<()> {
    let map = Map::new(expr, inputs.len())?.with_shape(output.shape());
    Tensor::apply_into(&map.into(), inputs, &[output])
}
