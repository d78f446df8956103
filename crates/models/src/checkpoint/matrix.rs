use lanefold::{AsFactor, DType, Factor, QTensor, Tensor, Weight};

use crate::Result;

/// A matrix of `[outputs, inputs]` on a device, which is quantised if its checkpoint has it so.
///
/// [`Tensor::linear`] multiplies by it.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a model has few, and a box would be in every match")]
#[non_exhaustive]
pub enum Matrix {
    /// Floats.
    Dense(Tensor),
    /// Blocks, as the checkpoint stores them.
    Quantized(QTensor),
}

impl Matrix {
    /// The shape of the values.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(weight) => weight.shape(),
            Self::Quantized(weight) => weight.shape(),
        }
    }

    /// The number of outputs.
    pub fn rows(&self) -> usize {
        self.shape().first().copied().unwrap_or(1)
    }

    /// The rows that `index` names, as a float of `dtype`.
    pub fn index_select(&self, index: &Tensor, dtype: DType) -> Result<Tensor> {
        match self {
            Self::Dense(weight) => weight.index_select(0, index)?.to_dtype(dtype),
            Self::Quantized(weight) => weight.index_select(index, dtype),
        }
    }

    /// A view of `rows` rows, from `start`.
    pub fn narrow(&self, start: usize, rows: usize) -> Result<Self> {
        match self {
            Self::Dense(weight) => weight.narrow(0, start, rows).map(Self::Dense),
            Self::Quantized(weight) => weight.narrow(0, start, rows).map(Self::Quantized),
        }
    }
}

impl Weight for Matrix {}

impl AsFactor for Matrix {
    fn as_factor(&self) -> Factor<'_> {
        match self {
            Self::Dense(weight) => weight.as_factor(),
            Self::Quantized(weight) => weight.as_factor(),
        }
    }
}

impl From<Tensor> for Matrix {
    fn from(weight: Tensor) -> Self {
        Self::Dense(weight)
    }
}

impl From<QTensor> for Matrix {
    fn from(weight: QTensor) -> Self {
        Self::Quantized(weight)
    }
}
