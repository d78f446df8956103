use std::ops::Range;

use lanefold_core::op::Slide;

use super::band::Band;
use crate::planner::LaunchBuilder;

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

    /// The first and last input of some outputs along an axis, which may lie outside it.
    pub(super) fn reads(&self, axis: usize, outputs: &Range<usize>) -> [i64; 2] {
        let Course { stride, dilation, start, spread, taps } = self.courses[axis];
        let reach = i64::from(dilation) * i64::from(taps - 1);
        let place = |output: usize| output as i64 * i64::from(stride) + i64::from(start);
        [place(outputs.start) + reach.min(0), place(outputs.end - 1) + reach.max(0)]
            .map(|place| place.div_euclid(spread.into()))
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
