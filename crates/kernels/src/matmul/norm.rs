//! An RMS norm of the input. Each fold of the vector kernel reads whole lines, so it can take their norms too.

use lanefold_core::op::{Matmul, Norm, NormKind};
use lanefold_core::{DType, Result};

use super::factor::Reading;
use super::vector::MAX_LINES;
use super::{MAX_DEPTH, launch};
use crate::map::Formula;
use crate::planner::{Operand, Planner};
use crate::rows::widest_word;

/// With more multiply-adds, every fold's repeating the norm costs more than one dispatch does.
const MAX_FUSED_PRODUCTS: usize = 1 << 26;

#[derive(Clone)]
pub(super) struct RmsNorm {
    pub weight: Operand,
    pub epsilon: f32,
}

impl RmsNorm {
    /// Whether the product is one pass of the vector kernel, with the input on the side that has few lines.
    pub(super) fn fuses(
        &self,
        planner: &Planner<'_>,
        op: &Matmul,
        factors: &[Operand],
        epilogue: &Formula,
        output: &Operand,
    ) -> bool {
        let (depth, width) = (factors[0].inner().len, output.inner().len);
        let weights = factors[1].clone().broadcast(&factors[1].shape());
        let lengthwise = op.format.is_some()
            || weights.clone().transposed().has_whole_words(widest_word(&weights));
        lengthwise
            && output.len() / width <= MAX_LINES.min(width)
            && depth <= MAX_DEPTH
            && output.len() * depth <= MAX_FUSED_PRODUCTS
            && self.weight.has_whole_words(4)
            && launch::can_fuse(planner.caps, epilogue, output.axes.len(), Reading::Normed)
    }

    /// The norm as a pass of its own, into scratch.
    pub(super) fn apply(self, planner: &mut Planner<'_>, input: &Operand) -> Result<Operand> {
        let normed = planner.temporary(DType::F32, &input.shape())?;
        let mut op = Norm::new(NormKind::Rms, self.epsilon)?;
        op.weight = true;
        let operands =
            vec![input.clone(), self.weight.read_as("weight"), normed.written_as("output")];
        planner.preparing(|planner| crate::norm::plan(planner, &op, operands))?;
        Ok(normed.read_as("input"))
    }
}
