//! Images as kernels read them, and cutting one that no binding can show whole.

use std::ops::Range;

use lanefold_core::op::Slide;
use lanefold_core::{Result, Scalar};

use crate::map::{copy, fill};
use crate::planner::{Axis, LaunchBuilder, Operand, Planner, WINDOW_ALIGNMENT, largest_window};

/// A call that needs more bands than this is absurdly large, and planning it would seem to hang.
const MAX_BANDS: usize = 1 << 14;

/// `[B, H, W, C]`, where one dimension has a height of 1.
pub(super) fn planar(operand: Operand) -> Operand {
    let operand = operand.clone().broadcast(&operand.shape());
    if operand.axes.len() == 3 { operand.insert(1, Axis::UNIT) } else { operand }
}

/// Makes one axis of the three that start at `first`, if strides can say that.
pub(super) fn merged(operand: &Operand, first: usize) -> Option<Operand> {
    let mut merged = operand.clone();
    let axes = merged.axes.drain(first..first + 3).collect::<Vec<_>>();
    let axis = axes.into_iter().try_fold(Axis::UNIT, Axis::joined)?;
    Some(merged.insert(first, axis))
}

/// `operand` if it `suits`, and otherwise a contiguous copy whose last axis is padded with zeros to `width`.
pub(super) fn packed(
    planner: &mut Planner<'_>,
    operand: Operand,
    width: usize,
    suits: bool,
) -> Result<Operand> {
    let (mut shape, len) = (operand.shape(), operand.inner().len);
    if suits && len == width && planner.steps_in_window(&operand, Axis::new(2, 1)) == usize::MAX {
        return Ok(operand);
    }
    let last = shape.len() - 1;
    shape[last] = width;
    let scratch = planner.temporary(operand.dtype, &shape)?;
    planner.preparing(|planner| {
        if width > len {
            fill(planner, &scratch, Scalar::Int(0))?;
        }
        copy(planner, &operand, &scratch.clone().narrow(last, 0, len))
    })?;
    Ok(Operand { label: operand.label, ..scratch })
}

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
            let Course { stride, dilation, start, spread, taps } = taps.courses[axis];
            let reach = i64::from(dilation) * i64::from(taps - 1);
            let place = |output: usize| output as i64 * i64::from(stride) + i64::from(start);
            [place(outputs.start) + reach.min(0), place(outputs.end - 1) + reach.max(0)]
                .map(|place| place.div_euclid(spread.into()))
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

/// Where a window's taps lie, down and along, for `conv/taps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct Taps {
    pub courses: [Course; 2],
}

/// Tap k of output i is input `(i · stride + k · dilation + start) / spread`, if that is a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct Course {
    pub taps: u32,
    stride: i32,
    dilation: i32,
    start: i32,
    spread: i32,
}

impl Taps {
    pub(super) fn new(slides: &[Slide], transposed: bool) -> Self {
        let course = |Slide { taps, stride, dilation, before, .. }| {
            let [stride, dilation, before] = [stride, dilation, before].map(|it| it as i32);
            match transposed {
                true => Course {
                    taps: taps as u32,
                    stride: 1,
                    dilation: -dilation,
                    start: before,
                    spread: stride,
                },
                false => Course { taps: taps as u32, stride, dilation, start: -before, spread: 1 },
            }
        };
        let down = if slides.len() == 2 { slides[0] } else { Slide::STILL };
        Self { courses: [down, slides[slides.len() - 1]].map(course) }
    }

    pub(super) fn count(&self) -> usize {
        self.courses[0].taps as usize * self.courses[1].taps as usize
    }

    /// The same over one band.
    pub(super) fn over(mut self, band: &Band) -> Patches {
        let starts = [0, 1].map(|axis| {
            let course = &mut self.courses[axis];
            let [output, input] = [&band.output, &band.input].map(|it| it[axis + 1].start as i32);
            std::mem::take(&mut course.start) + output * course.stride - input * course.spread
        });
        let sides = |ranges: &[Range<usize>; 3]| [1, 2].map(|axis| ranges[axis].len() as u32);
        Patches { taps: self, starts, input: sides(&band.input), output: sides(&band.output) }
    }
}

/// [`Taps`] with the numbers that change from call to call kept apart, as parameters.
#[derive(Clone, Copy)]
pub(crate) struct Patches {
    pub taps: Taps,
    starts: [i32; 2],
    input: [u32; 2],
    output: [u32; 2],
}

impl Patches {
    pub(crate) fn describe(&self, launch: &mut LaunchBuilder) -> Taps {
        for (axis, name) in ["rows", "columns"].into_iter().enumerate() {
            launch.param(format!("start_of_{name}"), self.starts[axis]);
            launch.param(format!("input_{name}"), self.input[axis]);
            launch.param(format!("output_{name}"), self.output[axis]);
        }
        self.taps
    }
}
