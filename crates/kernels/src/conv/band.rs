//! Cutting an image that no binding can show whole.

use std::ops::Range;

use lanefold_core::Result;

use super::Taps;
use crate::planner::{Operand, Planner, WINDOW_ALIGNMENT, largest_window};

/// A call that needs more bands than this is absurdly large, and planning it would seem to hang.
const MAX_BANDS: usize = 1 << 14;

/// Some images, rows and columns of the output, and those of the input that they read.
#[derive(Clone)]
pub(super) struct Band {
    pub output: [Range<usize>; 3],
    pub input: [Range<usize>; 3],
}

impl Band {
    /// Cuts the output until each part's input fits a binding, at `pixel_bytes` for each pixel.
    ///
    /// `reads` gives the first and last input of some outputs along a spatial axis, which may lie outside it.
    /// No part has more outputs along one than `longest` allows.
    pub(super) fn cut(
        planner: &Planner<'_>,
        [input, output]: [&Operand; 2],
        pixel_bytes: usize,
        longest: [usize; 2],
        reads: impl Fn(usize, &Range<usize>) -> [i64; 2],
    ) -> Result<Vec<Self>> {
        let room = largest_window(planner.caps) - WINDOW_ALIGNMENT;
        let (mut pending, mut bands) =
            (vec![[0, 1, 2].map(|axis| 0..output.axes[axis].len)], vec![]);
        while let Some(output) = pending.pop() {
            let [rows, columns] = [0, 1].map(|axis| {
                let last = input.axes[axis + 1].len as i64 - 1;
                let [first, last] =
                    reads(axis, &output[axis + 1]).map(|it| it.clamp(0, last) as usize);
                first..last.max(first) + 1
            });
            let band = Self { input: [output[0].clone(), rows, columns], output };
            let bytes = band
                .input
                .iter()
                .fold(pixel_bytes as u64, |all, it| all.saturating_mul(it.len() as u64));
            let too_long = (1..3).find(|&axis| band.output[axis].len() > longest[axis - 1]);
            if bytes <= room && too_long.is_none() {
                bands.push(band);
                continue;
            }
            let axis = too_long.or_else(|| band.output.iter().position(|it| it.len() > 1));
            let axis = axis.filter(|_| bands.len() < MAX_BANDS).ok_or_else(|| {
                planner.unsupported(format!(
                    "the input of a few outputs is above a binding's {room} bytes"
                ))
            })?;
            let Range { start, end } = band.output[axis];
            for half in [start.midpoint(end)..end, start..start.midpoint(end)] {
                let mut part = band.output.clone();
                part[axis] = half;
                pending.push(part);
            }
        }
        Ok(bands)
    }

    /// [`Band::cut`] for sliding windows.
    pub(super) fn under(
        planner: &Planner<'_>,
        operands: [&Operand; 2],
        pixel_bytes: usize,
        taps: &Taps,
    ) -> Result<Vec<Self>> {
        Self::cut(planner, operands, pixel_bytes, [usize::MAX; 2], |axis, outputs| {
            taps.reads(axis, outputs)
        })
    }

    pub(super) fn of_input(&self, operand: &Operand) -> Operand {
        narrowed(operand, &self.input)
    }

    pub(super) fn of_output(&self, operand: &Operand) -> Operand {
        narrowed(operand, &self.output)
    }
}

fn narrowed(operand: &Operand, ranges: &[Range<usize>; 3]) -> Operand {
    let ranges = ranges.iter().enumerate();
    ranges.fold(operand.clone(), |it, (axis, range)| it.narrow(axis, range.start, range.len()))
}
