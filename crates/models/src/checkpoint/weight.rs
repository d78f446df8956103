use lanefold::{DType, MatmulBuilder, QTensor, Tensor};

use crate::Result;

/// A matrix of `[outputs, inputs]` on a device, which is quantised if its checkpoint has it so.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a model has few, and a box would be in every match")]
#[non_exhaustive]
pub enum Weight {
    /// Floats.
    Dense(Tensor),
    /// Blocks, as the checkpoint stores them.
    Quantised(QTensor),
}

impl Weight {
    /// The shape of the values.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(weight) => weight.shape(),
            Self::Quantised(weight) => weight.shape(),
        }
    }

    /// The number of outputs.
    pub fn rows(&self) -> usize {
        self.shape().first().copied().unwrap_or(1)
    }

    /// Starts `input · weightᵀ + bias`.
    pub fn linear<'a>(
        &'a self,
        input: &'a Tensor,
        bias: impl Into<Option<&'a Tensor>>,
    ) -> MatmulBuilder<'a> {
        match self {
            Self::Dense(weight) => input.linear_builder(weight, bias),
            Self::Quantised(weight) => input.linear_builder(weight, bias),
        }
    }

    /// The rows that `index` names, as a float of `dtype`.
    pub fn index_select(&self, index: &Tensor, dtype: DType) -> Result<Tensor> {
        match self {
            Self::Dense(weight) => weight.index_select(0, index)?.to_dtype(dtype),
            Self::Quantised(weight) => weight.index_select(index, dtype),
        }
    }

    /// A view of `rows` rows, from `start`.
    pub fn narrow(&self, start: usize, rows: usize) -> Result<Self> {
        match self {
            Self::Dense(weight) => weight.narrow(0, start, rows).map(Self::Dense),
            Self::Quantised(weight) => weight.narrow(0, start, rows).map(Self::Quantised),
        }
    }
}

impl From<Tensor> for Weight {
    fn from(weight: Tensor) -> Self {
        Self::Dense(weight)
    }
}

impl From<QTensor> for Weight {
    fn from(weight: QTensor) -> Self {
        Self::Quantised(weight)
    }
}
