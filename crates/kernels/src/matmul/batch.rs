//! A batch that shares its weights is just more rows, for which the weights are read once.

use crate::planner::{Axis, Operand};

/// Joins to the rows each batch axis along which the `weights` stay and all of `by_row` go on from their rows.
///
/// Those have the output's axes but for the last. A joined axis stays, with a length of one.
pub(super) fn join_to_rows(by_row: &mut [&mut Operand], weights: &mut [Operand]) {
    let (rank, rows) = (by_row[0].axes.len(), by_row[0].axes.len() - 2);
    for axis in (0..rows).rev() {
        let own_axis = |weight: &Operand| (axis + weight.axes.len()).checked_sub(rank);
        let stays = |weight: &Operand| {
            own_axis(weight)
                .map(|own| weight.axes[own])
                .is_none_or(|it| it.len == 1 || it.stride == 0)
        };
        let joined = by_row.iter().map(|it| it.axes[axis].joined(it.axes[rows]));
        let Some(joined) = joined.collect::<Option<Vec<_>>>() else { continue };
        if !weights.iter().all(stays) {
            continue;
        }
        for (operand, joined) in by_row.iter_mut().zip(joined) {
            (operand.axes[axis], operand.axes[rows]) = (Axis::UNIT, joined);
        }
        for weight in &mut *weights {
            if let Some(own) = own_axis(weight) {
                weight.axes[own] = Axis::UNIT;
            }
        }
    }
}
