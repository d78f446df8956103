use lanefold_core::Result;

use super::window::{WINDOW_ALIGNMENT, hull, window_start};
use super::{Operand, Planner};
use crate::{BUFFER_PADDING, runtime};

impl Planner<'_> {
    /// Moves to scratch each input that a launch could not safely read where it is.
    ///
    /// An input in an output's buffer shares that output's binding. It can stay if the two are disjoint
    /// and one binding covers both, or if they are identical and `in_place` accepts the input's name.
    pub(crate) fn untangle(
        &mut self,
        operands: &mut [Operand],
        in_place: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut bound: Vec<_> =
            operands.iter().filter(|operand| operand.written).cloned().collect();
        for input in operands.iter_mut().filter(|operand| !operand.written && operand.len() > 0) {
            let neighbours = || bound.iter().filter(|other| other.source == input.source);
            if neighbours().next().is_none() {
                continue;
            }
            let span = input.byte_span();
            let mut overlapped = neighbours().filter(|other| {
                let other_span = other.byte_span();
                other.written && other_span.start < span.end && span.start < other_span.end
            });
            let can_stay = match (overlapped.next(), overlapped.next()) {
                (None, _) => {
                    window_start(self.caps, &hull(neighbours().chain([&*input]))).is_some()
                }
                (Some(output), None) => output.is(input) && in_place(input.name),
                _ => false,
            };
            if can_stay {
                bound.push(input.clone());
            } else {
                self.stage(input)?;
            }
        }
        Ok(())
    }

    /// Copies the operand's whole span, so that it keeps its strides and alignment.
    fn stage(&mut self, operand: &mut Operand) -> Result<()> {
        let (span, Some(source)) = (operand.byte_span(), operand.source) else { return Ok(()) };
        let start = span.start - span.start % WINDOW_ALIGNMENT;
        let bytes = span.end.next_multiple_of(BUFFER_PADDING) - start;
        let scratch = self.scratch(bytes)?;
        operand.source = Some(scratch);
        operand.offset -= (start / operand.dtype.size() as u64) as isize;
        runtime::copy_into_plan(self, source, start, scratch, bytes)
    }
}
