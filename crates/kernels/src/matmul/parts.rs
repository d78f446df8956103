//! A product in one launch where it can be, and otherwise as partial sums that are added up.

use std::ops::Range;

use lanefold_core::op::{Matmul, Reduction};
use lanefold_core::{DType, Result};

use super::factor::Factor;
use super::launch::{self, PRODUCT, Target};
use super::product;
use super::variant::Variant;
use crate::map::{self, Formula};
use crate::planner::{Axis, Operand, Planner};
use crate::reduce::reduce;

/// Partial sums are taken a band of rows at a time, to keep their scratch within this.
const MAX_PARTIAL_BYTES: u64 = 128 << 20;

/// The inner axis, in windows that each make a launch, and parts of those that each have sums of their own.
pub(super) struct Parts<'a> {
    pub variant: &'a Variant,
    pub windows: Vec<Range<usize>>,
    pub span: usize,
}

impl Parts<'_> {
    pub(super) fn run(
        &self,
        planner: &mut Planner<'_>,
        factors: &[Factor; 2],
        epilogue: Option<Formula>,
        output: &Operand,
    ) -> Result<()> {
        let (height, row_axis) = (factors[0].lines(), output.axes.len() - 2);
        let fused = epilogue.clone().map_or_else(|| plain(&[]), Ok)?;
        let reading = factors[0].form().reading;
        if self.count() == 1 && launch::can_fuse(planner.caps, &fused, output.axes.len(), reading) {
            let output = output.clone().split(row_axis, height);
            let (values, target) =
                (self.windows[0].clone(), Target { output, epilogue: fused, routes: None });
            return launch::launch(planner, self.variant, factors, values, self.span, target);
        }

        let row_bytes = (output.len() / height) as u64 * self.count() as u64 * 4;
        let rows = (MAX_PARTIAL_BYTES / row_bytes / 8).max(1) as usize * 8;
        for start in (0..height).step_by(rows) {
            let len = rows.min(height - start);
            let band = |operand: &Operand| operand.clone().narrow(row_axis, start, len);
            let epilogue = epilogue.as_ref().map(|it| it.with_inputs(band));
            let factors = [factors[0].some_lines(start, len), factors[1].clone()];
            planner.scoped(|planner| self.add_up(planner, &factors, epilogue, &band(output)))?;
        }
        Ok(())
    }

    fn count(&self) -> usize {
        self.windows.iter().map(|window| window.len().div_ceil(self.span)).sum()
    }

    /// Multiplies into scratch, and then adds the parts and applies the epilogue.
    fn add_up(
        &self,
        planner: &mut Planner<'_>,
        factors: &[Factor; 2],
        epilogue: Option<Formula>,
        output: &Operand,
    ) -> Result<()> {
        let (mut shape, part_axis) = (output.shape(), output.axes.len() - 2);
        shape.insert(part_axis, self.count());
        let (partials, mut done) = (planner.temporary(DType::F32, &shape)?, 0);
        for window in &self.windows {
            let count = window.len().div_ceil(self.span);
            let output = partials.written_as("output").narrow(part_axis, done, count);
            let target = Target { output, epilogue: plain(&[])?, routes: None };
            launch::launch(planner, self.variant, factors, window.clone(), self.span, target)?;
            done += count;
        }

        let sum_into = |planner: &mut Planner<'_>, sums: &Operand| {
            let sums = sums.clone().insert(part_axis, Axis::UNIT);
            reduce(planner, Reduction::Sum, &partials, None, |axis| axis == part_axis, &sums)
        };
        let Some(epilogue) = epilogue else { return sum_into(planner, output) };
        let mut sums = partials.clone();
        sums.axes.remove(part_axis);
        if self.count() > 1 {
            sums = planner.temporary(DType::F32, &output.shape())?;
            sum_into(planner, &sums)?;
        }
        finish(planner, epilogue, &sums, output)
    }
}

/// The epilogue that stores the sums as they are.
pub(crate) fn plain(shape: &[usize]) -> Result<Formula> {
    Ok(Formula::new(Matmul::new().epilogue_steps([])?, vec![product()], shape))
}

/// Applies the epilogue as a map of its own.
pub(crate) fn finish(
    planner: &mut Planner<'_>,
    mut epilogue: Formula,
    sums: &Operand,
    output: &Operand,
) -> Result<()> {
    for input in epilogue.inputs.iter_mut().filter(|input| input.name == PRODUCT) {
        *input = sums.clone().broadcast(&output.shape());
    }
    map::run(planner, epilogue, output)
}
