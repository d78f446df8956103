use std::array;

use crate::op::{Map, Matmul, Precision};
use crate::{Error, Expr, Op, QTensor, Result, Tensor};

/// What [`Tensor::linear`] multiplies by: a [`Tensor`] or a [`QTensor`], of `[.., outputs, inputs]`.
pub trait Weight: sealed::AsFactor {}

#[doc(hidden)]
pub(crate) mod sealed {
    use super::{QTensor, Tensor};

    pub trait AsFactor {
        fn as_factor(&self) -> Factor<'_>;
    }

    #[derive(Clone, Copy, Debug)]
    pub enum Factor<'a> {
        Columns(&'a Tensor),
        Rows(&'a Tensor),
        Quantised(&'a QTensor),
    }
}

use sealed::Factor;

impl Weight for Tensor {}

impl sealed::AsFactor for Tensor {
    fn as_factor(&self) -> Factor<'_> {
        Factor::Rows(self)
    }
}

impl Weight for QTensor {}

impl sealed::AsFactor for QTensor {
    fn as_factor(&self) -> Factor<'_> {
        Factor::Quantised(self)
    }
}

/// # Matrix products
///
/// The result has this tensor's dtype. The other factor has it too, or beside f32, is any float.
///
/// ```
/// use lanefold::{Device, Tensor};
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[1, 2], &[1.0, 2.0])?;
/// let weight = Tensor::from_slice(&device, &[2, 2], &[1.0, 1.0, 3.0, -4.0])?;
/// let bias = Tensor::from_slice(&device, &[2], &[0.5, 1.0])?;
/// assert_eq!(x.matmul(&weight)?.to_vec::<f32>()?, [7.0, -7.0]);
/// assert_eq!(x.linear(&weight, &bias)?.to_vec::<f32>()?, [3.5, -4.0]);
///
/// // x += relu(linear(x)), as one op.
/// x.linear_builder(&weight, &bias).fuse([&x], |y, [x]| x + y.relu()).run_into(&x)?;
/// assert_eq!(x.to_vec::<f32>()?, [4.5, 2.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// `[.., M, K]` times `[.., K, N]`, with the leading axes broadcast together.
    ///
    /// A vector is a row on the left and a column on the right, and its axis is left out of the result.
    #[doc(alias = "mm", alias = "bmm", alias = "dot", alias = "broadcast_matmul")]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.matmul_builder(other).run()
    }

    /// [`Tensor::matmul`] into `output`.
    pub fn matmul_into(&self, other: &Self, output: &Self) -> Result<()> {
        self.matmul_builder(other).run_into(output)
    }

    /// Starts a [`Tensor::matmul`] that takes a precision or a fused formula.
    pub fn matmul_builder<'a>(&'a self, other: &'a Self) -> MatmulBuilder<'a> {
        MatmulBuilder::new(self, Factor::Columns(other), None)
    }

    /// `x · weightᵀ + bias`, where `weight` is `[.., N, K]` and may be quantised. The bias is any float.
    pub fn linear<'a>(
        &self,
        weight: &impl Weight,
        bias: impl Into<Option<&'a Self>>,
    ) -> Result<Self> {
        self.linear_builder(weight, bias.into()).run()
    }

    /// [`Tensor::linear`] into `output`.
    pub fn linear_into<'a>(
        &self,
        weight: &impl Weight,
        bias: impl Into<Option<&'a Self>>,
        output: &Self,
    ) -> Result<()> {
        self.linear_builder(weight, bias.into()).run_into(output)
    }

    /// Starts a [`Tensor::linear`] that takes a precision or a fused formula.
    pub fn linear_builder<'a>(
        &'a self,
        weight: &'a impl Weight,
        bias: impl Into<Option<&'a Self>>,
    ) -> MatmulBuilder<'a> {
        MatmulBuilder::new(self, weight.as_factor(), bias.into())
    }
}

/// A product that is yet to run, from [`Tensor::matmul_builder`] or [`Tensor::linear_builder`].
#[derive(Clone, Debug)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct MatmulBuilder<'a> {
    op: Matmul,
    input: &'a Tensor,
    other: Factor<'a>,
    /// A weight and an epsilon.
    norm: Option<(&'a Tensor, f32)>,
    bias: Option<&'a Tensor>,
    fused: Vec<&'a Tensor>,
    /// Over the product, any bias, and then `fused`.
    formula: Expr,
}

impl<'a> MatmulBuilder<'a> {
    fn new(input: &'a Tensor, other: Factor<'a>, bias: Option<&'a Tensor>) -> Self {
        let formula = if bias.is_some() { Expr::input(0) + Expr::input(1) } else { Expr::input(0) };
        Self { op: Matmul::new(), input, other, norm: None, bias, fused: Vec::new(), formula }
    }

    /// Overrides the precision that the dtypes suggest.
    pub fn precision(self, precision: Precision) -> Self {
        Self { op: self.op.with_precision(precision), ..self }
    }

    /// Takes [`Tensor::rms_norm`] of the input first. For a few rows, that adds no dispatch.
    pub fn rms_norm(self, weight: &'a Tensor, epsilon: f32) -> Self {
        Self { norm: Some((weight, epsilon)), ..self }
    }

    /// Stores `formula` of the result so far and of `inputs`, which broadcast to it.
    ///
    /// The formula sees every float as an f32, and only the store rounds. Errors call the inputs `x0`, `x1`
    /// and so on.
    #[doc(alias = "epilogue")]
    pub fn fuse<const N: usize>(
        mut self,
        inputs: [&'a Tensor; N],
        formula: impl FnOnce(Expr, [Expr; N]) -> Expr,
    ) -> Self {
        let first = 1 + usize::from(self.bias.is_some()) + self.fused.len();
        self.formula = formula(self.formula, array::from_fn(|index| Expr::input(first + index)));
        self.fused.extend(inputs);
        self
    }

    /// Computes it into a new tensor.
    pub fn run(self) -> Result<Tensor> {
        let (op, inputs) = self.call()?;
        let output =
            Tensor::apply_one(op, &Vec::from_iter(&inputs)).map_err(|it| self.blame(it))?;
        let (row, column) = self.vectors();
        let output = if row { output.squeeze(-2)? } else { output };
        if column { output.squeeze(-1) } else { Ok(output) }
    }

    /// Computes it into `output`, which may be any of the inputs.
    pub fn run_into(self, output: &Tensor) -> Result<()> {
        let (op, inputs) = self.call()?;
        let output = self.with_vector_axes(output)?;
        Tensor::apply_into(&op.into(), &Vec::from_iter(&inputs), &[&output])
            .map_err(|it| self.blame(it))
    }

    /// The op and its inputs, with every vector as a matrix.
    fn call(&self) -> Result<(Matmul, Vec<Tensor>)> {
        let (mut op, (row, column)) = (self.op.clone(), self.vectors());
        let mut inputs = vec![if row { self.input.unsqueeze(0)? } else { self.input.clone() }];
        match self.other {
            Factor::Columns(other) | Factor::Rows(other) if column => {
                inputs.push(other.unsqueeze(1)?)
            }
            Factor::Columns(other) => inputs.push(other.clone()),
            Factor::Rows(weight) => {
                inputs.push(self.check_weight(weight.shape()).and_then(|()| weight.t())?)
            }
            Factor::Quantised(weight) => {
                self.check_weight(weight.shape())?;
                op = op.with_format(weight.format());
                inputs.extend(weight.parts().cloned());
            }
        }
        if let Some((weight, epsilon)) = self.norm {
            op = op.with_rms_norm(epsilon)?;
            inputs.push(weight.clone());
        }
        for extra in self.bias.iter().chain(&self.fused) {
            inputs.push(self.with_vector_axes(extra)?);
        }
        if self.formula != Expr::input(0) || !self.fused.is_empty() {
            let numbered = Op::from(Map::new(Expr::input(0), self.fused.len())?).inputs();
            let names = self.bias.map(|_| "bias").into_iter().chain(numbered.iter().copied());
            op = op.with_epilogue(self.formula.clone(), &Vec::from_iter(names));
        }
        Ok((op, inputs))
    }

    /// Whether each factor is a vector.
    fn vectors(&self) -> (bool, bool) {
        let column = matches!(self.other, Factor::Columns(it) | Factor::Rows(it) if it.rank() == 1);
        (self.input.rank() == 1, column)
    }

    /// Gives a tensor that lines up with the result the axes that vectors leave out of it.
    fn with_vector_axes(&self, tensor: &Tensor) -> Result<Tensor> {
        let (row, column) = self.vectors();
        let tensor = if column { tensor.unsqueeze(-1)? } else { tensor.clone() };
        if row && tensor.rank() > 0 { tensor.unsqueeze(-2) } else { Ok(tensor) }
    }

    /// The op would refuse it too, but would show it transposed or as bytes.
    fn check_weight(&self, shape: &[usize]) -> Result<()> {
        let input = self.input.shape();
        match input.last() {
            Some(inner) if shape.last() != Some(inner) => {
                let problem = format!(
                    "has shape {shape:?}, expected a last axis of {inner} to match input {input:?}"
                );
                Err(Error::argument("linear", "weight", problem))
            }
            None => Err(self.input.shape_error("linear", "expected 1 axis or more")),
            Some(_) => Ok(()),
        }
    }

    /// Words an error of the op as the method that was called would.
    fn blame(&self, error: Error) -> Error {
        match error {
            Error::Argument { name, problem, .. } if !matches!(self.other, Factor::Columns(_)) => {
                Error::argument("linear", if name == "other" { "weight" } else { &name }, problem)
            }
            error => error,
        }
    }
}
