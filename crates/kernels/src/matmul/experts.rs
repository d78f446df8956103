//! Products by experts: a batch with one product for each, in which a kernel takes only the lines routed to it.

use lanefold_core::op::{ExpertMatmul, Expr, Matmul};
use lanefold_core::{DType, Result};

use super::factor::{Factor, Form, Reading};
use super::launch::{Target, launch};
use super::routes::Routes;
use super::tiles::{Engine, Tile};
use super::variant::{Kernel, Problem, Variant};
use super::vector::Vector;
use super::{DEPTH_UNIT, MAX_DEPTH, product};
use crate::Caps;
use crate::index::{Strays, move_indexed};
use crate::map::{Formula, copy};
use crate::planner::{Axis, MAX_LAUNCH_PRODUCTS, Operand, Planner, Verdict};
use crate::planner::{largest_window, merge_axes};
use crate::rows::widest_word;

/// With no more lines than this for each expert, reading the weights again for each is quicker than tiles.
const FEW_LINES: usize = 2;

/// Lines are taken a band at a time, to keep each scratch within this.
const MAX_BAND_BYTES: u64 = 512 << 20;

/// Keeps the loops that group a band within the 65,535 trips that llvmpipe allows.
const MAX_BAND_LINES: u64 = 1 << 20;

/// What every band is multiplied by.
struct Experts {
    count: u32,
    weights: Factor,
    bias: Option<Operand>,
    variant: Variant,
}

pub(crate) fn plan_experts(
    planner: &mut Planner<'_>,
    op: &ExpertMatmul,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (factors, rest) = operands.split_at(op.factors());
    let (index, output, mut input) = (&rest[0], &rest[rest.len() - 1], factors[0].clone());
    let (count, width, dtypes) =
        (factors[1].axes[0].len, output.inner().len, [input.dtype, factors[1].dtype]);
    let weights = match op.format {
        _ if input.inner().len == 0 => {
            // Zeros give the same sums as no terms.
            input = planner.zeros(input.dtype, &[widest_word(&input) as usize])?;
            Factor::dense(planner, input.clone().broadcast(&[count, width, input.len()]), 0)
        }
        Some(format) => Factor::quantised(factors[1].clone(), format, factors.get(2).cloned()),
        None => Factor::dense(planner, factors[1].clone(), usize::MAX),
    };
    let (depth, reach) = (input.inner().len, weights.depth_in_window(planner).min(MAX_DEPTH));
    if depth > reach {
        return Err(planner.unsupported(format!("K is {depth}, and the limit here is {reach}")));
    }

    let may_narrow = super::may_narrow(dtypes, op.precision(dtypes[0], dtypes[1]));
    let one_line = Form {
        lines: 1,
        lengthwise: true,
        format: None,
        word: widest_word(&input),
        reading: Reading::Plain,
    };
    let problem =
        Problem { batch: count, input: one_line, weights: weights.form(), depth, may_narrow };
    let experts = Experts {
        variant: planner.choose(variants(planner.caps, problem, index.len()))?,
        count: planner.countable("experts", count)?,
        weights: weights.prepare(planner, "weights")?,
        bias: op.bias.then(|| rest[1].clone().insert(1, Axis::UNIT)),
    };

    let rank = index.axes.len();
    let input = input.broadcast(&[index.shape(), vec![depth]].concat());
    let line_bytes = 4 * depth.max(width).next_multiple_of(8) as u64;
    let band_bytes = MAX_BAND_BYTES.min(largest_window(planner.caps) / 2);
    let lines = vec![index.clone().insert(rank, Axis::UNIT), input, output.clone()];
    planner.with_rows_in_reach(lines, |planner, lines| {
        for band in
            planner.split(lines, rank, (band_bytes / line_bytes).clamp(1, MAX_BAND_LINES))?
        {
            planner.scoped(|planner| experts.band(planner, &band[0], &band[1], &band[2]))?;
        }
        Ok(())
    })
}

/// `problem` is that of one line for each expert, and `lines` are spread over them all.
fn variants(caps: &Caps, mut problem: Problem, lines: usize) -> Vec<(Variant, Verdict)> {
    let vectors = Vector::all(caps, &problem).into_iter();
    let mut all: Vec<_> = vectors.map(|(it, verdict)| (Kernel::Vector(it), verdict)).collect();
    let tiles_at = if lines <= FEW_LINES * problem.batch { all.len() } else { 0 };

    // Experts are never loaded evenly, so a tile that just holds the mean would often need a second.
    problem.batch = problem.batch.min(lines);
    problem.input.lines = (lines + lines / 4).div_ceil(problem.batch);
    let mut tiles = Tile::all(caps, &problem);
    tiles.sort_by(|a, b| problem.microseconds(&a.0, 1).total_cmp(&problem.microseconds(&b.0, 1)));
    all.splice(
        tiles_at..tiles_at,
        tiles.into_iter().map(|(it, verdict)| (Kernel::Tile(it), verdict)),
    );
    all.into_iter().map(|(kernel, verdict)| (Variant { kernel, splits: 1 }, verdict)).collect()
}

impl Experts {
    /// The operands share their leading axes, and each fits a binding.
    fn band(
        &self,
        planner: &mut Planner<'_>,
        index: &Operand,
        input: &Operand,
        output: &Operand,
    ) -> Result<()> {
        let index = read_as_lines(planner, index)?.index_along(1, &[]);
        if let Kernel::Tile(tile) = &self.variant.kernel {
            return self.by_tile(planner, tile, &index, input, output);
        }
        let (routes, input) = (Routes::by_line(&index, self.count), read_as_lines(planner, input)?);
        if let Some(output) = as_lines(output) {
            return self.multiply(planner, &routes, input, &output);
        }
        let results = planner.temporary(output.dtype, &output.shape())?;
        self.multiply(planner, &routes, input, &as_lines(&results).expect("it is contiguous"))?;
        copy(planner, &results, output)
    }

    /// Puts the lines in order of expert, multiplies them, and puts the results back.
    fn by_tile(
        &self,
        planner: &mut Planner<'_>,
        tile: &Tile,
        index: &Operand,
        input: &Operand,
        output: &Operand,
    ) -> Result<()> {
        let (routes, places) = Routes::by_tile(planner, index, self.count, tile.lines[0])?;
        let leading = &input.shape()[..input.axes.len() - 1];
        let permute = |planner: &mut Planner<'_>, sorted: Operand, plain: &Operand| {
            let axes = Operand::counter("index", leading, |_| true).axes;
            let places = Operand { axes, ..places.clone() };
            let places = places.insert(leading.len(), Axis::repeat(plain.inner().len));
            move_indexed(planner, &sorted.index_along(0, leading), &places, plain, Strays::Faults)
        };

        // Matrices would round each line once for every column of tiles.
        let narrows = matches!(tile.engine, Engine::Matrix { .. }) && input.dtype != DType::F16;
        let input = if narrows { narrowed(planner, input)? } else { input.clone() };
        let (lines, depth) = (index.len(), input.inner().len);
        let padded = depth.next_multiple_of(widest_word(&input) as usize);
        let sorted = planner.temporary(input.dtype, &[lines, padded])?.narrow(1, 0, depth);
        permute(planner, sorted.written_as("output"), &input)?;
        let results = planner.temporary(output.dtype, &[lines, output.inner().len])?;
        self.multiply(planner, &routes, sorted, &results)?;
        permute(planner, results, output)
    }

    /// `input` is [lines, depth], and `output` [lines, width].
    fn multiply(
        &self,
        planner: &mut Planner<'_>,
        routes: &Routes,
        input: Operand,
        output: &Operand,
    ) -> Result<()> {
        let (depth, width) = (input.inner().len, output.inner().len);
        // Launches share out the columns, so that however lines are routed, none reads another's weights.
        let most = MAX_LAUNCH_PRODUCTS / input.len() as u64;
        let most = most.min(planner.max_workgroups() / routes.items() as u64) as usize;
        let step = if most >= DEPTH_UNIT { most / DEPTH_UNIT * DEPTH_UNIT } else { 8 };

        let input = Factor::dense(planner, input, 0).prepare(planner, "input")?;
        let biased = Matmul::new().with_epilogue(Expr::input(0) + Expr::input(1), &["bias"]);
        let op = if self.bias.is_some() { biased } else { Matmul::new() };
        let steps = op.epilogue_steps(self.bias.iter().map(|bias| bias.dtype))?;
        let output = output.written_as("output").insert(0, Axis::repeat(self.count as usize));
        for start in (0..width).step_by(step) {
            let len = step.min(width - start);
            let columns = |operand: &Operand| operand.clone().narrow(2, start, len);
            let (output, factors) =
                (columns(&output), [input.clone(), self.weights.some_lines(start, len)]);
            let inputs = [product()].into_iter().chain(self.bias.iter().map(columns)).collect();
            let epilogue = Formula::new(steps.clone(), inputs, &output.shape());
            let target =
                Target { output: output.insert(1, Axis::UNIT), epilogue, routes: Some(routes) };
            let span = depth.next_multiple_of(DEPTH_UNIT);
            launch(planner, &self.variant, &factors, 0..depth, span, target)?;
        }
        Ok(())
    }
}

/// A view with all but the last axis as one, if the strides allow it.
fn as_lines(operand: &Operand) -> Option<Operand> {
    let mut lines = [operand.clone()];
    let rank = merge_axes(&mut lines, operand.axes.len() - 1);
    let [lines] = lines;
    (rank <= 1).then(|| if rank == 0 { lines.insert(0, Axis::UNIT) } else { lines })
}

/// [`as_lines`], of a copy if need be.
fn read_as_lines(planner: &mut Planner<'_>, operand: &Operand) -> Result<Operand> {
    if let Some(lines) = as_lines(operand) {
        return Ok(lines);
    }
    let scratch = planner.copied(operand, operand.dtype)?;
    read_as_lines(planner, &scratch)
}

/// A copy in f16, which repeats where `input` does.
fn narrowed(planner: &mut Planner<'_>, input: &Operand) -> Result<Operand> {
    Ok(planner.copied(&input.distinct_lines(), DType::F16)?.broadcast(&input.shape()))
}
