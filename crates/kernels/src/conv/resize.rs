//! Positions are exact fractions, so that nearest never picks another pixel than the reference does.

use lanefold_core::Result;
use lanefold_core::op::{Resize, ResizeKind};
use serde::Serialize;

use super::band::Band;
use super::image::planar;
use super::window::over_pixels;
use crate::kernel::Spec;
use crate::planner::{Operand, Planner};
use crate::rows::{Lanes, widest_word};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Resample {
    blends: bool,
    lanes: Lanes,
}

impl Spec for Resample {
    const TEMPLATE: &str = "conv/resize";
}

pub(crate) fn plan_resize(
    planner: &mut Planner<'_>,
    op: &Resize,
    mut operands: Vec<Operand>,
) -> Result<()> {
    let blends = match op.kind {
        ResizeKind::Nearest => false,
        ResizeKind::Bilinear | ResizeKind::BilinearCorners => true,
        _ => return Err(planner.unsupported("there is no GPU kernel for it")),
    };
    planner.untangle(&mut operands, |_| false)?;
    let [input, output] = [0, 1].map(|at| Operand { raw: !blends, ..planar(operands[at].clone()) });
    let samplings = [1, 2].map(|axis| op.axis(input.axes[axis].len, output.axes[axis].len));
    // A band's numerators must fit a u32.
    let longest =
        samplings.map(|it| ((i64::from(u32::MAX) - it.unit) / it.step.max(1)) as usize + 1);
    let pixel_bytes = input.inner().len * input.dtype.size();
    let bands = Band::cut(planner, [&input, &output], pixel_bytes, longest, |axis, outputs| {
        let low = |output| samplings[axis].locate(output).0;
        [low(outputs.start), low(outputs.end - 1) + i64::from(blends)]
    })?;
    for band in bands {
        planner.scoped(|planner| {
            let (from, to) = (band.of_input(&input), band.of_output(&output));
            let words = over_pixels(planner, from, to, std::iter::empty())?;
            words.plan(planner, widest_word(&output), &["image", "y", "x"], |launch, lanes| {
                for (axis, name) in ["rows", "columns"].into_iter().enumerate() {
                    let (sampling, inputs) = (samplings[axis], &band.input[axis + 1]);
                    let (low, past) = sampling.locate(band.output[axis + 1].start);
                    launch.param(format!("first_of_{name}"), (low - inputs.start as i64) as i32);
                    launch.param(format!("input_{name}"), inputs.len() as u32);
                    for (what, value) in
                        [("past", past), ("step", sampling.step), ("unit", sampling.unit)]
                    {
                        launch.param(format!("{what}_of_{name}"), value as u32);
                    }
                }
                Resample { blends, lanes }
            })
        })?;
    }
    Ok(())
}
