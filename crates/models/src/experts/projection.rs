use lanefold::op::Precision;
use lanefold::{DType, QTensor, Quant, Result, Tensor};

use crate::checkpoint::{Matrix, Weights};

/// A linear layer for each expert.
#[derive(Clone, Debug)]
pub(super) struct Projection {
    weight: Matrix,
    bias: Tensor,
}

impl Projection {
    pub(super) fn load(
        weights: &Weights,
        name: &str,
        [experts, outputs, inputs]: [usize; 3],
        dtype: DType,
    ) -> Result<Self> {
        let part = |suffix, shape: &[usize], dtype| {
            weights.tensor(&format!("{name}{suffix}"), shape, dtype)
        };
        let weight = if weights.contains(name) {
            // As floats, transformers stores the transpose.
            part("", &[experts, inputs, outputs], dtype)?.t()?.contiguous()?.into()
        } else {
            let (blocks, bytes) =
                (inputs.div_ceil(Quant::Mxfp4.block_len()), Quant::Mxfp4.block_bytes());
            let data = part("_blocks", &[experts, outputs, blocks, bytes], DType::U8)?;
            let scales = part("_scales", &[experts, outputs, blocks], DType::U8)?;
            QTensor::new(Quant::Mxfp4, &data.flatten(-2, -1)?, &scales)?.into()
        };
        Ok(Self { weight, bias: part("_bias", &[experts, outputs], DType::F32)? })
    }

    pub(super) fn apply(
        &self,
        input: &Tensor,
        index: &Tensor,
        precision: Option<Precision>,
    ) -> Result<Tensor> {
        input.expert_linear(&self.weight, &self.bias, index, precision)
    }
}
