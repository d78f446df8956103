//! The kernels that stage tiles of both factors in workgroup memory.

use std::fmt;

use serde::Serialize;

use super::factor::Form;
use super::launch::Product;
use super::variant::Problem;
use crate::Caps;
use crate::kernel::Spec;
use crate::matrices::Matrices;
use crate::planner::{Verdict, require};

/// What one core of a large GPU multiplies in a microsecond, by f32 arithmetic and by matrices.
const SCALAR_RATE: f64 = 0.16e6;
const MATRIX_RATE: f64 = 1.05e6;

/// Down and along.
type Sides = [u32; 2];

/// A tile's lines of each factor, its depth, a lane's sums, copies in workgroup memory, and relative speed.
const SCALAR_TILES: &[(Sides, u32, Sides, u32, f64)] = &[
    ([128, 128], 16, [8, 16], 1, 1.12),
    ([128, 256], 16, [8, 16], 1, 1.1),
    ([128, 128], 16, [8, 8], 2, 1.0),
    ([128, 128], 16, [8, 8], 1, 0.89),
    ([128, 64], 16, [8, 8], 1, 0.85),
    ([128, 128], 8, [8, 8], 2, 0.7),
    ([64, 64], 16, [8, 4], 1, 0.7),
    ([32, 32], 16, [4, 4], 1, 0.4),
    ([16, 128], 16, [4, 4], 1, 0.4),
];

/// In fragments, a tile and a subgroup's part of it. Then the tiles fetched at once, and relative speed.
const MATRIX_TILES: &[(Sides, Sides, u32, f64)] = &[
    ([8, 8], [4, 4], 1, 1.0),
    ([16, 8], [4, 4], 1, 0.98),
    ([8, 16], [4, 4], 1, 0.96),
    ([8, 12], [4, 3], 1, 0.87),
    ([4, 8], [2, 4], 2, 0.6),
    ([4, 4], [2, 2], 2, 0.45),
    ([2, 8], [2, 2], 2, 0.35),
];

const MATRIX_DEPTH: u32 = 32;

/// Filling a tile's pipeline and storing its sums take about as long as this much of the inner axis.
const OVERHEAD: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// Of the input and of the weights.
    pub lines: Sides,
    depth: u32,
    /// The sums of one lane, or of one subgroup.
    sums: Sides,
    pub engine: Engine,
    pub workgroup: u32,
    pub products_per_microsecond: f64,
    /// In steps of the inner axis.
    pub overhead: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Engine {
    Scalar { stages: u32 },
    Matrix { matrices: Matrices, burst: u32, lags: bool },
}

/// For `matmul/tiles`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Tiles {
    depth: u32,
    workgroup: u32,
    input: Share,
    weights: Share,
}

/// How lanes share the loading of one factor's tile, in units of a `stack` of words.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Share {
    lines: u32,
    /// In one line of the tile, as it lies in memory.
    words: u32,
    stack: u32,
    units: u32,
    /// Units that each lane takes.
    turns: u32,
    interleaved: bool,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct ScalarKernel {
    product: Product,
    tiles: Tiles,
    quads_down: u32,
    quads_along: u32,
    stages: u32,
}

impl Spec for ScalarKernel {
    const TEMPLATE: &str = "matmul/tiled";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct MatrixKernel {
    product: Product,
    tiles: Tiles,
    matrices: Matrices,
    /// A subgroup's fragments.
    down: u32,
    along: u32,
    burst: u32,
    /// It keeps a step's fragments, and multiplies them during the next.
    lags: bool,
}

impl Spec for MatrixKernel {
    const TEMPLATE: &str = "matmul/matrix";
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lines: [down, along], depth, sums: [rows, columns], .. } = self;
        let shape = format!("{down}x{along}x{depth}/{rows}x{columns}");
        match self.engine {
            Engine::Scalar { stages } => write!(f, "tiled/{shape}/stages{stages}"),
            Engine::Matrix { burst, .. } => write!(f, "matrix/{shape}/burst{burst}"),
        }
    }
}

impl Tile {
    pub(super) fn all(caps: &Caps, problem: &Problem) -> Vec<(Self, Verdict)> {
        let (forms, mut all) = ([problem.input, problem.weights], Vec::new());
        let mut add = |tile: Self, bytes: u32, verdict: Verdict| {
            let verdict = verdict
                .and(require(
                    tile.workgroup <= caps.workgroup_lanes,
                    "a workgroup has too few lanes",
                ))
                .and(require(bytes <= caps.workgroup_bytes, "a workgroup has too little memory"));
            all.push((tile, verdict));
        };

        for &(lines, depth, sums, stages, speed) in SCALAR_TILES {
            let (engine, workgroup) =
                (Engine::Scalar { stages }, lines[0] / sums[0] * lines[1] / sums[1]);
            let (products_per_microsecond, overhead) = (speed * SCALAR_RATE, OVERHEAD);
            add(
                Self { lines, depth, sums, engine, workgroup, products_per_microsecond, overhead },
                4 * stages * depth * (lines[0] + lines[1]),
                Ok(()),
            );
        }

        for &(tile, part, burst, speed) in MATRIX_TILES {
            let Some(matrices) = Matrices::new(caps, tile[0] / part[0] * tile[1] / part[1]) else {
                break;
            };
            let Matrices { side, parts, workgroup, .. } = matrices;
            let [lines, sums] = [tile, part].map(|fragments| fragments.map(|count| count * side));
            let staged = |form: Form, lines| match form.lengthwise {
                true => lines * (MATRIX_DEPTH + 8),
                false => MATRIX_DEPTH * (lines + 8),
            };
            let bytes = 2 * (staged(forms[0], lines[0]) + staged(forms[1], lines[1]))
                + 4 * parts * side * side;
            // Factors that must be converted favour a tall tile, and leave no registers for a burst or a lag.
            let converts = forms.iter().any(|form| form.word < 8 || form.format.is_some());
            let (is_tall, lags) = (tile[0] == 16, !converts && burst == 1);
            let (speed, overhead) = match (converts, is_tall) {
                (true, false) => (0.9 * speed, OVERHEAD),
                // It gains most from the lag, but has a core to itself, so nothing hides its start and end.
                (false, true) => (1.075 * speed, 2 * OVERHEAD),
                _ => (speed, OVERHEAD),
            };
            let (engine, products_per_microsecond) =
                (Engine::Matrix { matrices, burst, lags }, speed * MATRIX_RATE);
            let tile = Self {
                lines,
                depth: MATRIX_DEPTH,
                sums,
                engine,
                workgroup,
                products_per_microsecond,
                overhead,
            };
            add(tile, bytes, require(problem.may_narrow, "the precision is exact"));
        }
        all
    }

    /// The values in one load of a factor.
    pub(super) fn word(&self, form: Form) -> u32 {
        if form.format.is_some() || matches!(self.engine, Engine::Matrix { .. }) {
            form.word
        } else {
            4
        }
    }

    pub(super) fn scalar_kernel(
        &self,
        product: Product,
        forms: [Form; 2],
        stages: u32,
    ) -> ScalarKernel {
        let [quads_down, quads_along] = self.sums.map(|sums| sums / 4);
        ScalarKernel { product, tiles: self.tiles(forms), quads_down, quads_along, stages }
    }

    pub(super) fn matrix_kernel(
        &self,
        product: Product,
        forms: [Form; 2],
        matrices: Matrices,
        burst: u32,
        lags: bool,
    ) -> MatrixKernel {
        let [down, along] = self.sums.map(|sums| sums / matrices.side);
        MatrixKernel { product, tiles: self.tiles(forms), matrices, down, along, burst, lags }
    }

    fn tiles(&self, forms: [Form; 2]) -> Tiles {
        let Self { depth, workgroup, .. } = *self;
        let [input, weights] = [0, 1].map(|side| {
            let (form, lines) = (forms[side], self.lines[side]);
            let (outer, inner) = if form.lengthwise { (lines, depth) } else { (depth, lines) };
            let scalar = matches!(self.engine, Engine::Scalar { .. });
            // The scalar kernel wants quads across the lines, so a lane turns a square of them.
            let (stack, words) =
                (if scalar && form.lengthwise { 4 } else { 1 }, inner / self.word(form));
            let units = outer / stack * words;
            let interleaved = !scalar && form.lengthwise && words == 4;
            Share { lines, words, stack, units, turns: units.div_ceil(workgroup), interleaved }
        });
        Tiles { depth, workgroup, input, weights }
    }
}
