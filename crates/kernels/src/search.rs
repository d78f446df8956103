use std::fmt;

use lanefold_core::op::PolarScan;
use lanefold_core::{Result, Scalar};
use serde::Serialize;

use crate::Caps;
use crate::kernel::Spec;
use crate::map::fill;
use crate::planner::{Axis, Operand, Planner, Verdict, require, require_workgroup};
use crate::rows::Addressing;

/// Queries that share one reading of the codes. With more, the look-ups alone would set the pace.
const MAX_QUERIES: usize = 4;

/// Lanes in a workgroup, vectors for each, groups that it loads at once, and KiB of tables that it stages.
const TILINGS: &[(u32, u32, usize, usize)] = &[
    (256, 2, 2, 12),
    (256, 2, 4, 12),
    (256, 4, 1, 12),
    (256, 4, 2, 12),
    (256, 1, 4, 12),
    (256, 2, 4, 24),
    (512, 2, 2, 24),
    (512, 1, 4, 24),
    (128, 4, 2, 6),
    (128, 1, 4, 6),
];

/// Fewer vectors than this fill a large GPU only if each lane takes one.
const MANY_VECTORS: usize = 1 << 17;

/// Keeps a lane's loops within the 65,535 trips that llvmpipe allows.
const MAX_GROUPS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Tiling {
    workgroup: u32,
    vectors: u32,
    /// It divides the groups.
    burst: usize,
    /// Groups whose tables are in workgroup memory at a time: a whole number of bursts.
    slice: usize,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Scan {
    queries: usize,
    groups: usize,
    width: usize,
    radii: bool,
    tiling: Tiling,
    addressing: Addressing,
}

impl Spec for Scan {
    const TEMPLATE: &str = "search/polar_scan";
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { workgroup, vectors, burst, slice } = self;
        write!(f, "lanes{workgroup}/vectors{vectors}/burst{burst}/slice{slice}")
    }
}

pub(crate) fn plan_scan(
    planner: &mut Planner<'_>,
    op: &PolarScan,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let (table, output) = (operands.remove(0), operands.pop().expect("there is an output"));
    if table.len() == 0 {
        return fill(planner, &output, Scalar::Float(0.0));
    }
    let vectors = &output.shape()[1..];
    let by_group = operands.iter().map(|operand| in_groups(planner, operand));
    let by_group = by_group.collect::<Result<Vec<_>>>()?;
    let (groups, width) = (by_group[0].across.len, by_group[0].inner().len);

    let mut table = in_rows(planner, &table)?.index_along(0, vectors);
    let entries = Axis::new(groups * width * PolarScan::BINS, table.inner().stride);
    table.axes.splice(vectors.len().., [entries]);
    let output = output.index_along(0, &[]).insert(vectors.len(), Axis::UNIT);
    let in_reach = [&table, &output].map(|it| planner.steps_in_window(it, it.across));
    let step = in_reach.into_iter().fold(MAX_QUERIES.min(output.across.len), usize::min);

    let tiling = planner.choose(tilings(planner.caps, output.len(), groups, step * width))?;
    for first in (0..output.across.len).step_by(step) {
        let queries = step.min(output.across.len - first);
        let by_query = [&table, &output].map(|it| it.clone().narrow_across(first, queries));
        let (operands, rows) =
            ([&by_group[..], &by_query].concat(), tiling.workgroup * tiling.vectors);
        planner.launch_rows(operands, rows, groups, |launch, addressing| {
            // All of the table has been counted for each vector, which looks up one bin a pair.
            launch.traffic = launch.traffic / (groups * PolarScan::BINS) as u64 * queries as u64;
            Scan { queries, groups, width, radii: op.radii, tiling, addressing }
        })?;
    }
    Ok(())
}

/// Codes or radii with a group as one word, and the groups across. A view that has no such words is copied.
fn in_groups(planner: &mut Planner<'_>, operand: &Operand) -> Result<Operand> {
    let (axis, width) = (operand.axes.len() - 2, operand.inner().len as u32);
    let grouped = |operand: Operand| operand.index_along(axis, &[]).in_words(width);
    let direct = grouped(operand.clone());
    if direct.has_whole_words(width)
        && planner.steps_in_window(&direct, direct.across) >= direct.across.len
    {
        return Ok(direct);
    }
    planner.copied(operand, operand.dtype).map(grouped)
}

/// The table, with each query's entries evenly spaced and near enough to bind.
fn in_rows(planner: &mut Planner<'_>, table: &Operand) -> Result<Operand> {
    let is_dense = table.inner().stride == 1 && table.axes[1].continues(table.inner());
    if is_dense { Ok(table.clone()) } else { planner.copied(table, table.dtype) }
}

/// `tables` is how many tables of one pair a group has, over all the queries of a launch.
fn tilings(caps: &Caps, vectors: usize, groups: usize, tables: usize) -> Vec<(Tiling, Verdict)> {
    let (group_bytes, mut all) = (tables * PolarScan::BINS * size_of::<f32>(), Vec::new());
    for &(workgroup, each, most, kib) in TILINGS {
        let room = (kib << 10) / group_bytes;
        let burst = (1..=most.min(room)).rfind(|&it| groups.is_multiple_of(it)).unwrap_or(1);
        let slice = (room / burst * burst).clamp(burst, groups);
        let verdict = require(groups <= MAX_GROUPS, "a vector has too many pairs")
            .and(require_workgroup(caps, workgroup as usize, slice * group_bytes));
        let tiling = Tiling { workgroup, vectors: each, burst, slice };
        if !all.contains(&(tiling, verdict)) {
            all.push((tiling, verdict));
        }
    }
    all.sort_by_key(|(tiling, _)| vectors < MANY_VECTORS && tiling.vectors > 1);
    all
}
