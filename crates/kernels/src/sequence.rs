use lanefold_core::op::{Expr, Ragged, Reduction, SequencePool};
use lanefold_core::{DType, Result};

use crate::index::{PADDING, Strays, move_indexed};
use crate::map::{compute, copy};
use crate::planner::{Axis, Operand, Planner};
use crate::reduce::reduce;

const TOKENS: usize = 1;

pub(crate) fn plan_pool(
    planner: &mut Planner<'_>,
    op: &SequencePool,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (input, output) =
        (&operands[0], operands[operands.len() - 1].clone().insert(TOKENS, Axis::UNIT));
    let over_tokens = |axis| axis == TOKENS;
    match op {
        SequencePool::First => copy(planner, &input.clone().narrow(TOKENS, 0, 1), &output),
        // The mean of no tokens is 0, as is their sum.
        _ if input.len() == 0 => reduce(planner, Reduction::Sum, input, None, over_tokens, &output),
        SequencePool::Mean => reduce(planner, Reduction::Mean, input, None, over_tokens, &output),
        SequencePool::MaskedMean => {
            let mask = operands[1].clone().insert(2, Axis::UNIT);
            let kept = planner.temporary(DType::Bool, &mask.shape())?;
            let sums = planner.temporary(DType::F32, &output.shape())?;
            let counts = planner.temporary(DType::I64, &[input.axes[0].len, 1, 1])?;
            planner
                .preparing(|it| compute(it, Expr::input(0).cast(DType::Bool), &[mask], &kept))?;
            reduce(planner, Reduction::Sum, input, Some(&kept), over_tokens, &sums)?;
            reduce(planner, Reduction::Sum, &kept, None, over_tokens, &counts)?;
            let mean = Expr::input(0) / Expr::input(1).maximum(1).cast(DType::F32);
            compute(planner, mean, &[sums, counts], &output)
        }
        _ => Err(planner.unsupported("there is no GPU kernel for it")),
    }
}

pub(crate) fn plan_ragged(
    planner: &mut Planner<'_>,
    op: &Ragged,
    operands: Vec<Operand>,
) -> Result<()> {
    let (packed, padded) = match op {
        Ragged::Pack { .. } => (&operands[2], &operands[0]),
        Ragged::Unpack { .. } => (&operands[0], &operands[2]),
    };
    let (shape, total) = (padded.shape(), planner.countable("tokens", packed.axes[0].len)?);
    let places = packed_places(planner, &operands[1], shape[TOKENS], total)?;
    // Nothing empty can be bound. No valid place reads its stand-in.
    let packed =
        if total == 0 { planner.temporary(packed.dtype, &[1, shape[2]])? } else { packed.clone() };
    let (table, index) =
        (packed.index_along(0, &shape[..2]), places.insert(2, Axis::repeat(shape[2])));
    move_indexed(planner, &table, &index, padded, Strays::MayPad)
}

/// The packed row of each padded token. Where the offsets are wrong, it is out of range.
fn packed_places(
    planner: &mut Planner<'_>,
    offsets: &Operand,
    tokens: usize,
    total: u32,
) -> Result<Operand> {
    let (batch, longest) = (offsets.len() - 1, planner.countable("tokens", tokens)?);
    let column = |start, len| offsets.clone().narrow(0, start, len).insert(1, Axis::UNIT);
    let token = Operand::counter("token", &[tokens], |_| true);
    let inputs = [column(0, 1), column(0, batch), column(1, batch), column(batch, 1), token];
    let [first, start, end, last, token] =
        std::array::from_fn(|index| Expr::input(index).cast(DType::I64));

    let place = &start + token;
    let valid = first.eq(0) & last.eq(total) & start.clone().le(&end) & (&end - start).le(longest);
    let place = valid.select(place.clone().lt(end).select(place, PADDING), u32::MAX);
    let places = planner.temporary(DType::U32, &[batch, tokens])?;
    planner.preparing(|it| compute(it, place.cast(DType::U32), &inputs, &places)).map(|()| places)
}
