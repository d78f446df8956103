//! Quantised weights, as every kernel reads them, and the op that only expands them.

use lanefold_core::op::Dequantize;
use lanefold_core::{Quant, Result};
use serde::Serialize;

use crate::index::describe_window;
use crate::kernel::Spec;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Addressing, Fold};

/// The values that a lane decodes at a time.
pub(crate) const PIECE: usize = 8;

/// For `quant/pieces`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Pieces {
    name: &'static str,
    block_len: usize,
    block_bytes: usize,
    /// From a piece's first run of values to its second.
    gap: u32,
    has_minimum: bool,
    /// Neighbouring pieces that are fetched together: 1, 2 or 4.
    strip: u32,
    /// What the address of every block is a multiple of, up to the bytes of a strip.
    alignment: u32,
}

impl Pieces {
    /// `weights` must be the very view that the launch binds. Its word becomes the alignment.
    pub(crate) fn new(
        planner: &Planner<'_>,
        format: Quant,
        strip: u32,
        weights: &mut Operand,
    ) -> Result<Self> {
        let (gap, has_minimum) = match format {
            Quant::Q8_0 | Quant::Q4_0 | Quant::Q5_0 | Quant::Mxfp8 => (16, false),
            Quant::Q4_K => (32, true),
            Quant::Q6_K => (64, false),
            Quant::Mxfp4 => (4, false),
            _ => return Err(planner.unsupported(format!("there is no GPU kernel for {format}"))),
        };
        let (block_len, block_bytes) = (format.block_len(), format.block_bytes());
        let outer = weights.axes.iter().rev().skip(1).chain([&weights.across]);
        let starts =
            outer.fold(weights.offset | block_bytes as isize, |all, axis| all | axis.stride);
        let alignment = (4 * strip).min(1 << starts.trailing_zeros());
        weights.word = alignment;
        Ok(Self { name: format.name(), block_len, block_bytes, gap, has_minimum, strip, alignment })
    }
}

/// `weights`, with the bytes of each row side by side.
pub(crate) fn with_whole_rows(planner: &mut Planner<'_>, weights: &Operand) -> Result<Operand> {
    if weights.inner().stride == 1 {
        return Ok(weights.clone());
    }
    planner.copied(weights, weights.dtype)
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Expand {
    quant: Pieces,
    /// The register type of the index, if there is one.
    index: Option<&'static str>,
    workgroup: u32,
    addressing: Addressing,
}

impl Spec for Expand {
    const TEMPLATE: &str = "quant/expand";
}

pub(crate) fn plan_dequantize(
    planner: &mut Planner<'_>,
    op: &Dequantize,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let output = operands.pop().expect("there is an output").in_words(4);
    let index = op.index.then(|| operands.pop()).flatten();
    if operands[0].len() == 0 {
        // No index is in range, and nothing empty can be bound.
        for operand in &mut operands {
            let row = planner.temporary(operand.dtype, &[1, operand.inner().len])?;
            *operand = Operand { name: operand.name, ..row }.narrow(0, 0, 0);
        }
    }
    operands[0] = with_whole_rows(planner, &operands[0].read_as("weights"))?;
    let Some(index) = index else {
        let plain = |operand: Operand| operand.clone().broadcast(&operand.shape());
        return expand(
            planner,
            op.format,
            [output].into_iter().chain(operands.into_iter().map(plain)).collect(),
            None,
        );
    };

    let tables: Vec<_> = operands.into_iter().map(|it| it.index_along(0, &index.shape())).collect();
    let (rank, limit) = (index.axes.len(), planner.countable("rows", tables[0].across.len)?);
    let index = index.insert(rank, Axis::UNIT);
    let steps = tables.iter().map(|table| planner.steps_in_window(table, table.across)).min();
    let (rows, steps) = (limit as usize, steps.unwrap_or(usize::MAX));
    for first in (0..rows.max(1)).step_by(steps) {
        let window = |table: &Operand| table.clone().narrow_across(first, steps.min(rows - first));
        let operands = [output.clone()].into_iter().chain(tables.iter().map(window));
        expand(
            planner,
            op.format,
            operands.chain([index.clone()]).collect(),
            Some((&tables[0], first as u32)),
        )?;
    }
    Ok(())
}

/// `operands` are the output, the weights, any scales and any index. With an index comes the whole table,
/// and where this window of it starts.
fn expand(
    planner: &mut Planner<'_>,
    format: Quant,
    operands: Vec<Operand>,
    window: Option<(&Operand, u32)>,
) -> Result<()> {
    // A block is a row of its own, so that a window may end after any.
    let (outer, pieces) = (operands[0].axes.len(), format.block_len() / PIECE);
    let blocks = operands[0].inner().len / format.block_len();
    let in_blocks = |operand: Operand| match operand.name {
        "index" => operand.insert(outer - 1, Axis::repeat(blocks)),
        _ => operand.clone().split(outer - 1, operand.inner().len / blocks),
    };
    let operands = operands.into_iter().map(in_blocks).collect();
    let workgroup = Fold::large_workgroup(planner.caps);
    let max_lanes = planner.max_workgroups().saturating_mul(workgroup.into()).min(1 << 27);
    for mut part in planner.split(operands, outer, max_lanes / pieces as u64)? {
        let quant = Pieces::new(planner, format, 1, &mut part[1])?;
        let index = window.and(part.last()).map(Operand::register);
        let weights = part[1].clone();
        let (mut launch, addressing, rows) = planner.address(part)?;
        launch.param("pieces", pieces as u32);
        if let Some((table, first)) = window {
            describe_window(&mut launch, table, first, &weights);
        }
        let workgroups = (rows * pieces as u32).div_ceil(workgroup);
        planner.launch(launch, Expand { quant, index, workgroup, addressing }, workgroups)?;
    }
    Ok(())
}
