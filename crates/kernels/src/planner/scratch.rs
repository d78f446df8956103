use lanefold_core::{DType, Result, Scalar};

use super::{Operand, Planner, largest_window};
use crate::Source;
use crate::map::{copy, fill};

impl Planner<'_> {
    pub(super) fn scratch(&mut self, bytes: u64) -> Result<Source> {
        let limit = self.caps.buffer_bytes;
        if bytes > limit {
            let reason = format!("it needs {bytes} bytes of scratch, and a buffer holds {limit}");
            return Err(self.unsupported(reason));
        }
        if let Some(at) = self.spare.iter().position(|&index| self.plan.scratch[index] >= bytes) {
            return Ok(Source::Scratch(self.spare.remove(at)));
        }
        self.plan.scratch.push(bytes);
        Ok(Source::Scratch(self.plan.scratch.len() - 1))
    }

    /// Plans `pass`, after which the scratch that it took is free for others.
    pub(crate) fn scoped(&mut self, pass: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (spare, known) = (self.spare.clone(), self.plan.scratch.len());
        pass(self)?;
        self.spare = spare.into_iter().chain(known..self.plan.scratch.len()).collect();
        Ok(())
    }

    /// A contiguous tensor that lives as long as the call.
    pub(crate) fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let layout = Operand::counter("scratch", shape, |_| true);
        let source = Some(self.scratch(layout.len() as u64 * dtype.size() as u64)?);
        Ok(Operand { dtype, source, ..layout })
    }

    /// A contiguous copy of `operand` in `dtype`, which takes its name and its place in errors.
    pub(crate) fn copied(&mut self, operand: &Operand, dtype: DType) -> Result<Operand> {
        let scratch = self.temporary(dtype, &operand.shape())?;
        self.preparing(|planner| copy(planner, operand, &scratch))?;
        Ok(Operand { name: operand.name, label: operand.label, ..scratch })
    }

    /// Zeros, to stand in for an empty operand, which cannot be bound.
    pub(crate) fn zeros(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let zeros = self.temporary(dtype, shape)?;
        self.preparing(|planner| fill(planner, &zeros, Scalar::Int(0))).map(|()| zeros)
    }

    /// A [`Planner::temporary`] that a later pass can take several steps along `axis` of, in one binding.
    pub(crate) fn partials(
        &mut self,
        dtype: DType,
        shape: &[usize],
        axis: usize,
    ) -> Result<Operand> {
        let step = shape[axis + 1..].iter().product::<usize>() as u64 * dtype.size() as u64;
        if step <= largest_window(self.caps) / 8 {
            return self.temporary(dtype, shape);
        }
        let turned = [&shape[..axis], &shape[axis + 1..], &[shape[axis]]].concat();
        Ok(self.temporary(dtype, &turned)?.move_axis(shape.len() - 1, axis))
    }
}
