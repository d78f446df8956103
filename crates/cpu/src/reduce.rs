use std::cmp::Ordering;

use lanefold_core::op::{Cumsum, Reduce, Reduction};
use lanefold_core::{Array, Desc, Error, Result, Scalar};

use crate::lines::{map_lines, view};
use crate::map::{add, compare};

pub(crate) fn reduce(op: &Reduce, input: &Array, output: &Desc) -> Result<Array> {
    let rank = input.shape().len();
    let mut order: Vec<_> = (0..rank).collect();
    order.sort_by_key(|&axis| op.reduces(axis, rank));
    let lines = view(input, |layout| layout.permute(&order))?;
    let (count, mut values) = (output.layout().len(), lines.values());
    let len = input.desc().layout().len() / count;

    let results = (0..count).map(|_| {
        let line = values.by_ref().take(len);
        Ok(match op.reduction {
            Reduction::Sum => line.fold(Scalar::Int(0), add),
            Reduction::Mean => (line.fold(Scalar::Int(0), add).to_f64() / len as f64).into(),
            Reduction::Prod if input.dtype().is_float() => {
                line.map(Scalar::to_f64).product::<f64>().into()
            }
            Reduction::Prod => line.map(Scalar::to_i64).fold(1, i64::wrapping_mul).into(),
            Reduction::Min => extreme(line, Ordering::Less).1,
            Reduction::Max => extreme(line, Ordering::Greater).1,
            Reduction::ArgMin => extreme(line, Ordering::Less).0.into(),
            Reduction::ArgMax => extreme(line, Ordering::Greater).0.into(),
            _ => {
                return Err(Error::unsupported(
                    op.reduction.name(),
                    "the CPU back end does not know it",
                ));
            }
        })
    });
    Array::from_values(output.dtype(), output.shape(), results.collect::<Result<Vec<_>>>()?)
}

/// The first NaN, or else the first element that no other is `better` than, with its index.
fn extreme(line: impl Iterator<Item = Scalar>, better: Ordering) -> (i64, Scalar) {
    let best = (0..).zip(line).reduce(|best, next| {
        let wins = !best.1.to_f64().is_nan()
            && compare(next.1, best.1).is_none_or(|order| order == better);
        if wins { next } else { best }
    });
    best.expect("the shape rule refuses an empty line")
}

pub(crate) fn cumsum(op: &Cumsum, input: &Array, output: &Desc) -> Result<Array> {
    map_lines(input, input.desc().layout().axis(op.axis)?, output, |_, line| {
        let running = line.iter().scan(Scalar::Int(0), |total, &value| {
            *total = add(*total, value);
            Some(*total)
        });
        running.collect()
    })
}
