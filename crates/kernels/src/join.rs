use lanefold_core::Result;
use lanefold_core::op::{Concat, Pad};

use crate::map::{copy, fill};
use crate::planner::{Operand, Planner};

pub(crate) fn plan_concat(
    planner: &mut Planner<'_>,
    op: &Concat,
    mut operands: Vec<Operand>,
) -> Result<()> {
    // Against the whole output, as one part's copy could overwrite another part.
    planner.untangle(&mut operands, |_| false)?;
    let (output, parts) = operands.split_last().expect("there is an output");
    let (axis, mut start) = (output.axis(op.axis), 0);
    for part in parts {
        let len = part.axes[axis].len;
        copy(planner, part, &output.clone().narrow(axis, start, len))?;
        start += len;
    }
    Ok(())
}

pub(crate) fn plan_pad(
    planner: &mut Planner<'_>,
    op: &Pad,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (input, mut inside) = (&operands[0], operands[1].clone());
    for (axis, &(before, after)) in op.widths.iter().enumerate() {
        let len = input.axes[axis].len;
        for (start, width) in [(0, before), (before + len, after)] {
            fill(planner, &inside.clone().narrow(axis, start, width), op.value)?;
        }
        inside = inside.narrow(axis, before, len);
    }
    copy(planner, input, &inside)
}
