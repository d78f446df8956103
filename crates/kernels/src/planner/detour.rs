use lanefold_core::Result;

use super::window::{WINDOW_ALIGNMENT, hull, largest_window, window_start};
use super::{Operand, Planner};
use crate::map::copy;

impl Planner<'_> {
    /// Plans `body`, whose kernel needs whole rows, with contiguous scratch in place of each operand that
    /// no binding could show a row of.
    pub(crate) fn with_rows_in_reach(
        &mut self,
        mut operands: Vec<Operand>,
        body: impl FnOnce(&mut Self, Vec<Operand>) -> Result<()>,
    ) -> Result<()> {
        let mut detours = Vec::new();
        for index in 0..operands.len() {
            let operand = operands[index].clone();
            let (row, room) = (operand.inner(), largest_window(self.caps) - WINDOW_ALIGNMENT);
            let span =
                row.len as u64 * row.stride.unsigned_abs() as u64 * operand.dtype.size() as u64;
            let scattered =
                operand.source.is_some() && row.stride.unsigned_abs() > 1 && span > room;
            // Outputs in one buffer share a binding.
            let sharing = || operands[..=index].iter().filter(|it| it.source == operand.source);
            let apart = operand.written
                && sharing().filter(|it| it.written).count() > 1
                && window_start(self.caps, &hull(sharing())).is_none();
            if !scattered && !apart {
                continue;
            }
            let scratch = self.temporary(operand.dtype, &operand.shape())?;
            let Operand { name, label, written, .. } = operand;
            operands[index] = Operand { name, label, written, ..scratch.clone() };
            if written {
                detours.push((scratch, operand));
            } else {
                self.preparing(|it| copy(it, &operand, &scratch))?;
            }
        }
        if !detours.is_empty() {
            // An input that ran in place may be left in the buffer of another output.
            self.untangle(&mut operands, |_| true)?;
        }
        body(self, operands)?;
        detours.iter().try_for_each(|(scratch, output)| copy(self, scratch, output))
    }
}
