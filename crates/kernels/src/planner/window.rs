//! A binding shows only so much of a buffer, so large operands are handled a window at a time.

use std::ops::Range;

use lanefold_core::Result;

use super::{Axis, Operand, Planner};
use crate::{BUFFER_PADDING, Caps};

/// Windows start at multiples of this, which every device accepts and every word divides.
pub(crate) const WINDOW_ALIGNMENT: u64 = 256;

/// A call that needs more launches than this is absurdly large, and planning it would seem to hang.
const MAX_PIECES: usize = 1 << 16;

/// The longest binding to plan for. Within 2 GiB, an index of any element fits a `u32`.
pub(crate) fn largest_window(caps: &Caps) -> u64 {
    caps.binding_bytes.min(1 << 31) / BUFFER_PADDING * BUFFER_PADDING
}

/// Where a binding that covers `bytes` starts, if one can.
pub(super) fn window_start(caps: &Caps, bytes: &Range<u64>) -> Option<u64> {
    let nearest = bytes.start - bytes.start % WINDOW_ALIGNMENT;
    [0, nearest].into_iter().find(|start| bytes.end - start <= largest_window(caps))
}

/// The smallest range of bytes that covers all of `operands`.
pub(super) fn hull<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Range<u64> {
    let spans = operands.into_iter().map(|operand| operand.byte_span());
    spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

/// The operands behind each binding, as indices.
///
/// wgpu refuses a buffer that is bound both read-only and writable, so all the operands in a written
/// buffer share one binding.
pub(super) fn binding_groups(operands: &[Operand]) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, operand) in operands.iter().enumerate().filter(|(_, it)| it.source.is_some()) {
        let written = operands
            .iter()
            .any(|other| (other.written || other.pinned) && other.source == operand.source);
        match groups.iter_mut().find(|group| written && operands[group[0]].source == operand.source)
        {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    groups
}

impl Planner<'_> {
    /// Binds these inputs as writable, where one binding then covers all that shares their buffers.
    ///
    /// NVIDIA's compiler moves a read-only load down to its use, across barriers, which undoes a prefetch.
    pub(crate) fn pin(&self, operands: &mut [Operand], names: &[&str]) {
        for index in 0..operands.len() {
            let sharing = operands.iter().filter(|other| other.source == operands[index].source);
            let pins = names.contains(&operands[index].name)
                && window_start(self.caps, &hull(sharing)).is_some();
            operands[index].pinned = pins;
        }
    }

    /// How many steps along `axis` of `operand` a lane may take, so that [`Planner::split`] can succeed.
    pub(crate) fn steps_in_window(&self, operand: &Operand, axis: Axis) -> usize {
        if operand.source.is_none() || window_start(self.caps, &operand.byte_span()).is_some() {
            return usize::MAX;
        }
        // The other half is for the other axes, which would otherwise be cut very fine.
        let step = axis.stride.unsigned_abs() as u64 * operand.dtype.size() as u64;
        (largest_window(self.caps) / 2)
            .checked_div(step)
            .map_or(usize::MAX, |steps| steps.max(1) as usize)
    }

    /// Cuts `operand` along the axis across, into windows that each come with their first index.
    pub(crate) fn windows_across(&self, operand: &Operand) -> Result<Vec<(u32, Operand)>> {
        let len =
            self.countable(&format!("slices of {}", operand.label), operand.across.len)? as usize;
        let steps = self.steps_in_window(operand, operand.across);
        let window =
            |first| (first as u32, operand.clone().narrow_across(first, steps.min(len - first)));
        Ok((0..len).step_by(steps).map(window).collect())
    }

    /// Cuts `operands` into pieces that each make one launch, with at most `max_items` work items.
    ///
    /// The operands agree on their first `axes` axes, and each index into those is an independent item.
    pub(crate) fn split(
        &self,
        operands: Vec<Operand>,
        axes: usize,
        max_items: u64,
    ) -> Result<Vec<Vec<Operand>>> {
        let (mut pending, mut pieces) = (vec![operands], Vec::new());
        while let Some(piece) = pending.pop() {
            let Some(axis) = self.axis_to_halve(&piece, axes, max_items)? else {
                pieces.push(piece);
                continue;
            };
            if pieces.len() >= MAX_PIECES {
                return Err(self.unsupported(format!("it needs over {MAX_PIECES} launches")));
            }
            let len = piece[0].axes[axis].len;
            // A round half keeps words and tiles whole.
            let half = (len / 2).next_multiple_of(if len > 1024 {
                256
            } else if len > 8 {
                8
            } else {
                1
            });
            for (start, len) in [(half, len - half), (0, half)] {
                pending.push(piece.iter().map(|it| it.clone().narrow(axis, start, len)).collect());
            }
        }
        Ok(pieces)
    }

    fn axis_to_halve(
        &self,
        piece: &[Operand],
        axes: usize,
        max_items: u64,
    ) -> Result<Option<usize>> {
        let lens = &piece[0].shape()[..axes];
        for group in binding_groups(piece) {
            let group = || group.iter().map(|&index| &piece[index]);
            let bytes = hull(group());
            if window_start(self.caps, &bytes).is_some() {
                continue;
            }
            let reach = |axis: usize| {
                let stride = group().map(|operand| operand.axes[axis].stride.unsigned_abs());
                stride.max().unwrap_or(0) * (lens[axis] - 1)
            };
            let longest = (0..axes).filter(|&axis| reach(axis) > 0).max_by_key(|&axis| reach(axis));
            return longest.map(Some).ok_or_else(|| {
                let mut names: Vec<_> = group().map(|operand| operand.label).collect();
                names.dedup();
                let names = names.join(" and ");
                let (spans, limit) = (
                    bytes.end - bytes.start / WINDOW_ALIGNMENT * WINDOW_ALIGNMENT,
                    largest_window(self.caps),
                );
                self.unsupported(format!(
                    "one row of {names} needs a binding of {spans} bytes, and the limit is {limit}"
                ))
            });
        }
        let too_much = lens.iter().product::<usize>() as u64 > max_items;
        Ok(lens.iter().position(|&len| too_much && len > 1))
    }
}
