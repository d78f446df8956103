//! Arranging attention's operands for its kernels. A ragged batch has been given an axis B of length 1.

use lanefold_core::Result;

use crate::map::copy;
use crate::planner::{Axis, Operand, Planner};

const TOKENS: usize = 1;
const HEADS: usize = 2;

const BY_TOKEN: [&str; 4] = ["query", "key", "value", "output"];

/// Nothing empty can be bound, so each such input becomes zeros: none are read if there are no keys, and
/// heads of one zero score as heads of nothing do.
pub(super) fn replace_empty(planner: &mut Planner<'_>, operands: &mut [Operand]) -> Result<()> {
    for operand in operands.iter_mut().filter(|operand| operand.len() == 0) {
        let mut shape = operand.shape();
        let last = shape.len() - 1;
        shape[last] = shape[last].max(1);
        let zeros = planner.zeros(operand.dtype, &shape[last..])?;
        *operand = Operand { name: operand.name, label: operand.label, ..zeros }.broadcast(&shape);
    }
    Ok(())
}

/// Plans `body` with head-major scratch in place of each operand whose heads interleave over more than a binding.
pub(super) fn with_heads_in_reach(
    planner: &mut Planner<'_>,
    mut operands: Vec<Operand>,
    body: impl FnOnce(&mut Planner<'_>, Vec<Operand>) -> Result<()>,
) -> Result<()> {
    let mut result = None;
    for operand in operands.iter_mut().filter(|operand| BY_TOKEN.contains(&operand.name)) {
        let head = operand.clone().narrow(0, 0, 1).narrow(HEADS, 0, 1);
        if planner.steps_in_window(&head, head.axes[TOKENS]) >= head.axes[TOKENS].len {
            continue;
        }
        let shape = operand.clone().move_axis(HEADS, TOKENS).shape();
        let scratch = planner.temporary(operand.dtype, &shape)?.move_axis(TOKENS, HEADS);
        let Operand { name, label, written, .. } = *operand;
        let original = std::mem::replace(operand, Operand { name, label, written, ..scratch });
        if written {
            result = Some((operand.clone(), original));
        } else {
            copy(planner, &original, operand)?;
        }
    }
    body(planner, operands)?;
    result.map_or(Ok(()), |(scratch, output)| copy(planner, &scratch, &output))
}

/// Gives every operand the axes [sequences, kv heads, heads of each] and one of its own, with any tokens across.
pub(super) fn by_head(operands: Vec<Operand>, word: u32) -> Vec<Operand> {
    let [batch, tokens, heads] = std::array::from_fn(|axis| operands[0].axes[axis].len);
    let (keys, kv_heads) = (operands[1].axes[TOKENS].len, operands[1].axes[HEADS].len);
    let group = heads / kv_heads;
    let arrange = |operand: Operand| {
        let operand = match operand.name {
            "key" | "value" => {
                operand.index_along(TOKENS, &[]).insert(2, Axis::UNIT).in_words(word)
            }
            "query" | "output" => operand.index_along(TOKENS, &[]).split(1, group).in_words(word),
            "mask" => {
                let scores = operand.broadcast(&[batch, heads, tokens, keys.max(1)]);
                scores.index_along(2, &[]).split(1, group)
            }
            "sink" => operand.split(0, group).insert(2, Axis::UNIT),
            "lengths" => Operand {
                axes: vec![operand.inner(), Axis::UNIT, Axis::UNIT, Axis::UNIT],
                ..operand
            },
            _ => operand,
        };
        let (shape, across) = ([batch, kv_heads, group, operand.inner().len], operand.across);
        Operand { across: Axis::new(across.len, across.stride), ..operand }.broadcast(&shape)
    };
    operands.into_iter().map(arrange).collect()
}
