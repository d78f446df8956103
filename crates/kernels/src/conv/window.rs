//! Pooling and depthwise convolutions, in which a lane takes a word of channels and walks its window.

use lanefold_core::op::{Pooling, PoolingKind, Slide};
use lanefold_core::{DType, Result};
use serde::Serialize;

use super::Taps;
use super::band::Band;
use super::image::{merged, packed, planar};
use crate::kernel::Spec;
use crate::map::{Formula, PORTS, Program, pass_constants};
use crate::matmul::{PRODUCT, finish, plain};
use crate::planner::{Axis, LaunchBuilder, Operand, Planner};
use crate::rows::{Lanes, Words, widest_word};

/// Keeps a lane's loops within the 65,535 trips that llvmpipe allows.
const MAX_TAPS: usize = 1 << 14;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Walk {
    kind: &'static str,
    taps: Taps,
    epilogue: Program,
    lanes: Lanes,
}

impl Spec for Walk {
    const TEMPLATE: &str = "conv/window";
}

pub(super) fn can_walk(taps: &Taps) -> bool {
    taps.count() <= MAX_TAPS
}

pub(crate) fn plan_pooling(
    planner: &mut Planner<'_>,
    op: &Pooling,
    mut operands: Vec<Operand>,
) -> Result<()> {
    let kind = match op.kind {
        PoolingKind::Max => "max",
        PoolingKind::Average | PoolingKind::AverageInside => "mean",
        _ => return Err(planner.unsupported("there is no GPU kernel for it")),
    };
    planner.untangle(&mut operands, |_| false)?;
    let slides = op.slides(operands[0].axes.len() - 2)?;
    let (taps, [input, output]) =
        (Taps::new(&slides, false), [0, 1].map(|at| planar(operands[at].clone())));
    if !can_walk(&taps) {
        return Err(planner.unsupported(format!("its window has over {MAX_TAPS} taps")));
    }
    let mut padding = [Slide::STILL; 2];
    if op.kind == PoolingKind::Average {
        padding[2 - slides.len()..].copy_from_slice(&slides);
    }
    let epilogue = plain(&output.shape())?;
    walk(planner, kind, taps, [&input, &output], None, epilogue, |launch, band| {
        // The positions that a mean counts, from the start of the band.
        for (axis, name) in ["rows", "columns"].into_iter().enumerate().filter(|_| kind == "mean") {
            let (first, len) = (band.input[axis + 1].start as i32, input.axes[axis + 1].len as i32);
            launch.param(format!("counted_{name}_start"), -first - padding[axis].before as i32);
            launch.param(format!("counted_{name}_end"), len - first + padding[axis].after as i32);
        }
    })
}

pub(super) fn depthwise(
    planner: &mut Planner<'_>,
    taps: Taps,
    [input, weight, output]: [&Operand; 3],
    epilogue: Formula,
) -> Result<()> {
    // [taps, outputs], so that a word of channels is one load.
    let turned = weight.clone().move_last(0);
    let suits = merged(&turned, 0).is_some() && turned.has_whole_words(widest_word(output));
    let weight =
        merged(&packed(planner, turned, output.inner().len, suits)?, 0).expect("it is packed");
    let weight = Some(weight.index_along(0, &[1; 3]).broadcast(&output.shape()).read_as("weight"));
    if epilogue.fits_beside(planner.caps, 5, 7) {
        return walk(planner, "sum", taps, [input, output], weight, epilogue, |_, _| {});
    }
    let sums = planner.temporary(DType::F32, &output.shape())?;
    walk(planner, "sum", taps, [input, &sums], weight, plain(&output.shape())?, |_, _| {})?;
    finish(planner, epilogue, &sums, output)
}

fn walk(
    planner: &mut Planner<'_>,
    kind: &'static str,
    taps: Taps,
    [input, output]: [&Operand; 2],
    weight: Option<Operand>,
    mut epilogue: Formula,
    describe: impl Fn(&mut LaunchBuilder, &Band),
) -> Result<()> {
    for (extra, port) in epilogue.inputs.iter_mut().zip(PORTS).filter(|it| it.0.name != PRODUCT) {
        extra.name = port;
    }
    let program = Program::new(planner, &epilogue, output.dtype)?;
    let extras = epilogue.inputs.iter().filter(|it| it.name != PRODUCT).chain(&weight);
    let pixel_bytes = input.inner().len * input.dtype.size();
    for band in Band::under(planner, [input, output], pixel_bytes, &taps)? {
        planner.scoped(|planner| {
            let others = extras.clone().map(|it| band.of_output(it));
            let words = over_pixels(planner, band.of_input(input), band.of_output(output), others)?;
            let steering = &["image", "y", "x"];
            words.visiting(taps.count()).plan(
                planner,
                widest_word(output),
                steering,
                |launch, lanes| {
                    describe(launch, &band);
                    pass_constants(launch, &epilogue.steps);
                    Walk {
                        kind,
                        taps: taps.over(&band).describe(launch),
                        epilogue: program.clone(),
                        lanes,
                    }
                },
            )
        })?;
    }
    Ok(())
}

/// A lane for each word of `output`, which knows its `image`, `y` and `x`, and has the input's pixels across.
///
/// The output's channels may be a multiple of the input's, and neighbours then share one.
pub(super) fn over_pixels(
    planner: &mut Planner<'_>,
    input: Operand,
    output: Operand,
    others: impl Iterator<Item = Operand>,
) -> Result<Words> {
    let (shape, channels, raw) = (output.shape(), input.inner().len, input.raw);
    let suits = merged(&input, 0).is_some();
    let pixels = merged(&packed(planner, input, channels, suits)?, 0).expect("it is packed");
    let multiplier = shape[3] / channels;
    let pixels = pixels.index_along(0, &shape[..3]).insert(4, Axis::repeat(multiplier));

    let places = ["image", "y", "x"].into_iter().enumerate();
    let places = places.map(|(own, name)| Operand::counter(name, &shape, |axis| axis == own));
    let all = [output.written_as("output")].into_iter().chain(places).chain(others);
    let all =
        all.map(|it| it.split(3, multiplier)).chain([Operand { raw, ..pixels.read_as("input") }]);
    Ok(Words::new(all.collect()))
}
