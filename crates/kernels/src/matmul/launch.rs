//! From a variant and its factors to launches that each fit the device's bindings.

use std::ops::Range;

use lanefold_core::Result;
use serde::Serialize;

use super::factor::{Factor, Reading};
use super::routes::{Routes, Routing};
use super::tiles::Engine;
use super::variant::{Kernel, Variant};
use super::vector::VectorKernel;
use crate::Caps;
use crate::conv::Taps;
use crate::map::{Formula, PORTS, Program, pass_constants};
use crate::planner::{Axis, MAX_LAUNCH_PRODUCTS, Operand, PRODUCTS_PER_BYTE, Planner};
use crate::quant::Pieces;
use crate::rows::{Addressing, widest_word};

/// The epilogue's input that the kernel has in registers.
pub(crate) const PRODUCT: &str = "product";

/// For `matmul/product`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Product {
    input: Side,
    weights: Side,
    epilogue: Program,
    /// Of the output.
    word: u32,
    normed: bool,
    patches: Option<Patches>,
    routing: Option<Routing>,
    addressing: Addressing,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Patches {
    taps: Taps,
    /// Words at each tap.
    words: u32,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Side {
    lengthwise: bool,
    /// Fours of values in a word or a piece.
    quads: u32,
    is_f16: bool,
    quant: Option<Pieces>,
}

pub(super) struct Target<'a> {
    /// [.., parts, height, width]
    pub output: Operand,
    pub epilogue: Formula,
    /// If the batch is one axis of experts, which of the lines each takes.
    pub routes: Option<&'a Routes>,
}

/// Whether one kernel has room for the epilogue, beside the factors and the output.
pub(super) fn can_fuse(caps: &Caps, epilogue: &Formula, rank: usize, reading: Reading) -> bool {
    // The product counts as an input and has no binding, which leaves one for any scales.
    epilogue.fits_beside(caps, 3 + usize::from(reading != Reading::Plain), rank + 4)
}

/// Multiplies over `values` of the inner axis, in parts of `span`.
pub(super) fn launch(
    planner: &mut Planner<'_>,
    variant: &Variant,
    factors: &[Factor; 2],
    values: Range<usize>,
    span: usize,
    Target { output, mut epilogue, routes }: Target<'_>,
) -> Result<()> {
    let (shape, part_axis) = (output.shape(), output.axes.len() - 3);
    for (input, port) in epilogue.inputs.iter_mut().zip(PORTS).filter(|(it, _)| it.name != PRODUCT)
    {
        input.name = port;
    }

    // To be cut alike, every operand gets the axes [.., parts, height, width], and one more of its own.
    let spread = |mut operand: Operand, repeated: &[usize]| {
        let own = operand.inner().len;
        for &from_end in repeated {
            operand.axes.insert(operand.axes.len() - from_end, Axis::UNIT);
        }
        operand.broadcast(&[&shape[..], &[own]].concat())
    };
    let with_unit = |operand: &Operand| operand.clone().insert(operand.axes.len(), Axis::UNIT);
    let starts =
        vec![Axis::new(shape[part_axis], span as isize), Axis::UNIT, Axis::UNIT, Axis::UNIT];
    let mut operands = vec![with_unit(&output), spread(Operand::position("start", 0, starts), &[])];
    let mut input = factors[0].narrow(&values).map(|input| spread(input, &[1, 3]));
    operands.extend(input.next());
    operands.extend(factors[1].narrow(&values).map(|weights| spread(weights, &[2, 3])));
    operands.extend(input);
    operands.extend(factors[0].norm.iter().map(|norm| spread(norm.weight.clone(), &[])));
    let extras = epilogue.inputs.iter().filter(|input| input.name != PRODUCT);
    operands.extend(extras.map(|extra| spread(with_unit(extra), &[3])));

    let [down, along] = match &variant.kernel {
        Kernel::Vector(vector) => [shape[part_axis + 1], vector.columns as usize],
        Kernel::Tile(tile) => tile.lines.map(|lines| lines as usize),
    };
    // An edge may leave a tile half empty each way.
    let in_a_tile = (shape[part_axis + 1].min(down) * shape[part_axis + 2].min(along)).div_ceil(4);
    let to_fill_grid = planner.max_workgroups().saturating_mul(in_a_tile as u64);
    let max_sums = to_fill_grid.min(MAX_LAUNCH_PRODUCTS / span as u64);
    // With routes, each line meets just one expert, and the caller has bounded the work.
    let max_sums = if routes.is_some() { u64::MAX } else { max_sums };
    let expert = || with_unit(&Operand::counter("expert", &shape, |axis| axis == 0));
    operands.extend(routes.map(|_| expert()));
    for piece in planner.split(operands, shape.len(), max_sums)? {
        launch_piece(planner, variant, factors, piece, &epilogue, routes, [values.len(), span])?;
    }
    Ok(())
}

/// `piece` holds the output, the parts' starts, the input, the weights, and then any others.
fn launch_piece(
    planner: &mut Planner<'_>,
    variant: &Variant,
    factors: &[Factor; 2],
    piece: Vec<Operand>,
    epilogue: &Formula,
    routes: Option<&Routes>,
    [depth, span]: [usize; 2],
) -> Result<()> {
    let (forms, at) = (factors.each_ref().map(Factor::form), piece[0].axes.len() - 3);
    let (height, width) = (piece[0].axes[at].len, piece[0].axes[at + 1].len);
    let (words, strip, most_stored) = match &variant.kernel {
        Kernel::Vector(vector) => ([4, forms[1].word], vector.pieces, vector.columns),
        Kernel::Tile(tile) => (forms.map(|form| tile.word(form)), 1, tile.word(forms[0]).max(4)),
    };

    // Each operand keeps two of its last three axes: one across, and one along which its words run.
    let arrange = |mut operand: Operand| {
        let [down, along, own] = operand.axes.drain(at..).collect::<Vec<_>>()[..] else {
            unreachable!("three were added")
        };
        let side = usize::from(operand.name != "input");
        let (across, inner) = match operand.name {
            "scales" => (along, own),
            "norm_weight" => {
                operand.word = 4;
                (Axis::UNIT, own)
            }
            "input" if factors[0].patches.is_some() => {
                operand.word = words[0];
                (operand.across, own)
            }
            "input" | "weights" => {
                let lines = [down, along][side];
                let (across, inner) =
                    if forms[side].lengthwise { (lines, own) } else { (own, lines) };
                operand.word = if forms[side].format.is_some() { 1 } else { words[side] };
                (across, Axis { stride: 1, ..inner })
            }
            _ => (down, along),
        };
        Operand { across, ..operand }.insert(at, inner)
    };
    let mut operands: Vec<_> = piece.into_iter().map(arrange).collect();
    if !operands[2..4].iter().all(|factor| factor.has_whole_words(factor.word)) {
        return Err(planner.unsupported("its factors cannot be cut finely enough for this device"));
    }
    let stored = (0..=most_stored.min(widest_word(&operands[0])).ilog2()).rev().map(|log| 1 << log);
    let mut stored = stored
        .filter(|&word| width.is_multiple_of(word as usize) && operands[0].has_whole_words(word));
    let word = stored.next().unwrap_or(1);
    for operand in operands.iter_mut().filter(|it| it.written || PORTS.contains(&it.name)) {
        operand.word = word;
    }

    let quant = factors[1]
        .format
        .map(|format| Pieces::new(planner, format, strip, &mut operands[3]))
        .transpose()?;
    let side = |index: usize, quant| Side {
        lengthwise: forms[index].lengthwise,
        quads: words[index] / 4,
        is_f16: factors[index].is_f16(),
        quant,
    };
    let (input, weights, program) =
        (side(0, None), side(1, quant), Program::new(planner, epilogue, operands[0].dtype)?);
    if matches!(variant.kernel, Kernel::Tile(_)) {
        planner.pin(&mut operands, &["input", "weights"]);
    }
    let channels = operands[2].inner().len as u32;
    let bytes: u64 = operands.iter().map(Operand::bytes_across).sum();
    let outer = operands[0].shape();
    operands.extend(routes.iter().flat_map(|routes| routes.operands(&outer[..at])));
    let (mut launch, addressing, rows) = planner.address(operands)?;
    let products =
        [height, width, span.min(depth)].iter().fold(u64::from(rows), |all, &len| all * len as u64);
    launch.traffic = bytes + products / PRODUCTS_PER_BYTE;
    for (name, value) in [("height", height), ("width", width), ("depth", depth), ("span", span)] {
        launch.param(name, value as u32);
    }
    pass_constants(&mut launch, &epilogue.steps);
    let normed =
        factors[0].norm.as_ref().inspect(|it| launch.param("epsilon", it.epsilon)).is_some();
    let patches = (factors[0].patches)
        .map(|it| Patches { taps: it.describe(&mut launch), words: channels / words[0] });
    let routing = routes.map(|routes| routes.describe(&mut launch));
    let product =
        Product { input, weights, epilogue: program, word, normed, patches, routing, addressing };
    // An item of a route is at most one tile high, and reads only its own expert's weights.
    let (rows, height) = routes.map_or((rows, height), |routes| {
        let weights = (routes.items() * width * depth) as u64;
        launch.traffic = weights + products / u64::from(rows) / PRODUCTS_PER_BYTE;
        (routes.items() as u32, 1)
    });

    let tile = match variant.kernel {
        Kernel::Tile(tile) => tile,
        Kernel::Vector(vector) => {
            let workgroups =
                (rows * (width as u32).div_ceil(vector.columns)).div_ceil(vector.fold.rows);
            let ragged = !depth.is_multiple_of(words[1] as usize);
            return planner.launch(launch, VectorKernel { product, ragged, vector }, workgroups);
        }
    };
    let workgroups =
        rows * (height as u32).div_ceil(tile.lines[0]) * (width as u32).div_ceil(tile.lines[1]);
    launch.param("workgroups", workgroups);
    match tile.engine {
        Engine::Scalar { stages } => {
            planner.launch(launch, tile.scalar_kernel(product, forms, stages), workgroups)
        }
        Engine::Matrix { matrices, burst, lags } => {
            launch.use_matrices();
            planner.launch(
                launch,
                tile.matrix_kernel(product, forms, matrices, burst, lags),
                workgroups,
            )
        }
    }
}
