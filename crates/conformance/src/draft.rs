use lanefold_core::{DType, Desc, Error, Layout, Op, Result};

use crate::fill::Fill;
use crate::table::Family;
use crate::{Case, Operand};

/// In place of a list of names: every operand, or every dtype that an op takes.
pub(crate) const ALL: &str = "*";

/// A call that starts as the plainest of its op, for a case to alter.
///
/// Methods take operands by name, several at once with spaces between. The outputs are inferred when one
/// is first named, so shapes and dtypes are changed before that.
pub(crate) struct Draft {
    op: Op,
    first: Desc,
    /// The inputs, and then the outputs once they are inferred.
    operands: Vec<Operand>,
    shared_buffers: usize,
}

impl Draft {
    pub(crate) fn new(op: Op, first: Desc) -> Result<Self> {
        let input = Family::of(&op)?.input;
        let operands =
            op.inputs().iter().map(|name| input(&op, name, &first)).collect::<Result<_>>()?;
        Ok(Self { op, first, operands, shared_buffers: 0 })
    }

    pub(crate) fn finish(mut self, what: &str) -> Result<Case> {
        self.infer_outputs()?;
        let outputs = self.operands.split_off(self.op.inputs().len());
        let name = format!("{}/{what}/{}", self.op.name(), self.first.dtype());
        Case::new(name, self.op, self.operands, outputs)
    }

    /// The shape and dtype that it started from.
    pub(crate) fn first(&self) -> &Desc {
        &self.first
    }

    pub(crate) fn op(&self) -> &Op {
        &self.op
    }

    /// The shape that an input has now.
    pub(crate) fn shape_of(&self, input: &str) -> Result<Vec<usize>> {
        let known = self.op.inputs();
        let index = known.iter().position(|&known| known == input);
        let index = index.ok_or_else(|| Error::unknown("input", input, known.iter()))?;
        Ok(self.operands[index].desc.shape().into())
    }

    pub(crate) fn has(&self, input: &str) -> bool {
        self.op.inputs().contains(&input)
    }

    /// Starts again, with an op that text cannot spell.
    pub(crate) fn with_op(self, op: impl Into<Op>) -> Result<Self> {
        Self::new(op.into(), self.first)
    }

    pub(crate) fn shape(self, names: &str, shape: &[usize]) -> Result<Self> {
        self.lay(names, |_| Layout::contiguous(shape))
    }

    pub(crate) fn dtype(self, names: &str, dtype: DType) -> Result<Self> {
        self.each(names, |operand| Ok(operand.with_dtype(dtype)))
    }

    pub(crate) fn fill(self, names: &str, fill: Fill) -> Result<Self> {
        self.each(names, |operand| Ok(operand.holding(fill)))
    }

    /// Computes each element from its row-major index and a standard normal value.
    pub(crate) fn compute(self, names: &str, formula: fn(usize, f64) -> f64) -> Result<Self> {
        self.fill(names, Fill::Formula(formula))
    }

    pub(crate) fn offset(self, names: &str, offset: usize) -> Result<Self> {
        self.lay(names, |layout| layout.at_offset(layout.offset() + offset))
    }

    pub(crate) fn stride(self, names: &str, strides: &[isize]) -> Result<Self> {
        self.lay(names, |layout| Layout::new(layout.shape(), strides, 0))
    }

    pub(crate) fn flip(self, names: &str, axis: usize) -> Result<Self> {
        self.lay(names, |layout| layout.flip(axis))
    }

    /// Stores operands with two axes swapped. Their shapes stay.
    pub(crate) fn transpose(self, names: &str, a: usize, b: usize) -> Result<Self> {
        self.lay(names, |layout| {
            Layout::contiguous(layout.transpose(a, b)?.shape())?.transpose(a, b)
        })
    }

    /// Multiplies every stride, so that each element has neighbours that are not the operand's.
    pub(crate) fn spread(self, names: &str, step: isize) -> Result<Self> {
        self.lay(names, |layout| {
            let strides: Vec<_> = layout.strides().iter().map(|stride| stride * step).collect();
            Layout::new(layout.shape(), &strides, layout.offset() * step as usize)
        })
    }

    /// Leaves a gap after each row.
    pub(crate) fn gap(self, names: &str, gap: usize) -> Result<Self> {
        self.lay(names, |layout| {
            let (last, mut stored) = (layout.axis(-1)?, layout.shape().to_vec());
            stored[last] += gap;
            Layout::contiguous(&stored)?.narrow(last, 0, layout.shape()[last])
        })
    }

    /// Repeats the first slice along `axis`.
    pub(crate) fn broadcast(self, names: &str, axis: usize) -> Result<Self> {
        self.lay(names, |layout| layout.narrow(axis, 0, 1)?.broadcast_to(layout.shape()))
    }

    /// Puts operands in one buffer, each at its offset.
    pub(crate) fn share(mut self, places: &[(&str, usize)]) -> Result<Self> {
        let label = self.next_label();
        places.iter().try_fold(self, |draft, &(names, offset)| {
            draft.each(names, |operand| Ok(operand.sharing(label)))?.offset(names, offset)
        })
    }

    /// Puts operands in the same place.
    pub(crate) fn alias(self, names: &str) -> Result<Self> {
        self.share(&[(names, 0)])
    }

    /// Puts operands in one buffer, in the order given and with no gaps.
    pub(crate) fn end_to_end(mut self, names: &str) -> Result<Self> {
        let (label, mut end) = (self.next_label(), 0_usize);
        self.each(names, |operand| {
            let start = end.div_ceil(operand.desc.dtype().size());
            let placed = operand.sharing(label).laid_out(|layout| layout.at_offset(start))?;
            end = placed.desc.byte_span().end as usize;
            Ok(placed)
        })
    }

    fn next_label(&mut self) -> usize {
        self.shared_buffers += 1;
        self.shared_buffers
    }

    fn lay(self, names: &str, change: impl Fn(&Layout) -> Result<Layout>) -> Result<Self> {
        self.each(names, |operand| operand.laid_out(&change))
    }

    fn each(
        mut self,
        names: &str,
        mut change: impl FnMut(Operand) -> Result<Operand>,
    ) -> Result<Self> {
        let known = self.op.operand_names();
        for name in if names == ALL { known.clone() } else { names.split(' ').collect() } {
            let index = known.iter().position(|&known| known == name);
            let index = index.ok_or_else(|| Error::unknown("operand", name, &known))?;
            if index >= self.operands.len() {
                self.infer_outputs()?;
            }
            self.operands[index] = change(self.operands[index])?;
        }
        Ok(self)
    }

    fn infer_outputs(&mut self) -> Result<()> {
        if self.operands.len() == self.op.inputs().len() {
            let inputs: Vec<_> = self.operands.iter().map(|input| input.desc).collect();
            self.operands.extend(self.op.infer(&inputs)?.into_iter().map(Operand::new));
        }
        Ok(())
    }
}
