use lanefold_core::Result;
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, merge_axes};

/// Bounds the work of one launch, for display watchdogs, and keeps its counts within a `u32`.
const MAX_LAUNCH_ELEMENTS: usize = 1 << 30;

/// How a kernel finds a row in each operand, for `lib/rows`. The numbers themselves are parameters.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Addressing {
    /// The axes outside the row that are left after merging.
    rank: usize,
    operands: Vec<Strides>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Strides {
    name: &'static str,
    register: &'static str,
    written: bool,
    word: u32,
    access: Access,
    /// Its rows are evenly spaced, so its loads need not wait for the divisions that find each index.
    even: bool,
    /// Otherwise, the outer axes along which this operand is not broadcast.
    axes: Vec<usize>,
    /// Whether it moves along the axis across.
    across: bool,
    step: Step,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Words,
    Elements,
    Position,
}

/// The distance between neighbours in a row.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Zero,
    One,
    Any,
}

impl Planner<'_> {
    /// Plans a launch for each window of `operands`, which agree on all but their last axis: the row.
    ///
    /// The kernel makes about `visits` steps across for each row. `describe` adds its own parameters.
    pub(crate) fn launch_rows<S: Spec>(
        &mut self,
        operands: Vec<Operand>,
        rows_per_workgroup: u32,
        visits: usize,
        describe: impl Fn(&mut LaunchBuilder, Addressing) -> S,
    ) -> Result<()> {
        let (outer, width) = (operands[0].axes.len() - 1, operands[0].inner().len);
        let fill_grid = self.max_workgroups().saturating_mul(rows_per_workgroup.into());
        let max_rows = fill_grid.min((MAX_LAUNCH_ELEMENTS / width / visits) as u64);
        for piece in self.split(operands, outer, max_rows)? {
            let (mut launch, addressing, rows) = self.address(piece)?;
            launch.traffic *= visits as u64;
            let spec = describe(&mut launch, addressing);
            self.launch(launch, spec, rows.div_ceil(rows_per_workgroup))?;
        }
        Ok(())
    }

    /// Starts a launch over operands that fit their bindings, and gives how many rows they have.
    pub(crate) fn address(
        &self,
        mut piece: Vec<Operand>,
    ) -> Result<(LaunchBuilder, Addressing, u32)> {
        let outer = piece[0].axes.len() - 1;
        let rank = merge_axes(&mut piece, outer);
        let rows = (piece[0].len() / piece[0].inner().len) as u32;
        let mut launch = self.bind(&piece)?;
        launch.param("rows", rows);
        for axis in 1..rank {
            launch.param(format!("len_{axis}"), piece[0].axes[axis].len as u32);
        }
        let operands = piece.iter().map(|operand| strides(&mut launch, operand)).collect();
        Ok((launch, Addressing { rank, operands }, rows))
    }
}

fn strides(launch: &mut LaunchBuilder, operand: &Operand) -> Strides {
    let Operand { name, written, word, .. } = *operand;
    let (access, unit) = match operand.source {
        None => (Access::Position, 1),
        Some(_) if operand.has_whole_words(word) => (Access::Words, word as isize),
        Some(_) => (Access::Elements, 1),
    };
    // A negative stride wraps, and so does the kernel's u32 arithmetic.
    let mut moves = |param: String, stride: isize| {
        if stride != 0 {
            launch.param(format!("{name}_{param}"), stride as u32);
        }
        stride != 0
    };
    let outer = &operand.axes[..operand.axes.len() - 1];
    let even = outer.len() > 1
        && outer.windows(2).all(|pair| pair[0].continues(pair[1]))
        && moves("stride".into(), outer[outer.len() - 1].stride / unit);
    let axes = (0..outer.len())
        .filter(|&axis| !even && moves(format!("stride_{axis}"), outer[axis].stride / unit))
        .collect();
    let across = moves("across".into(), operand.across.stride / unit);
    let inner = operand.inner();
    let step = match inner.stride {
        stride if stride == 1 || inner.len == 1 => Step::One,
        stride if moves("step".into(), stride) => Step::Any,
        _ => Step::Zero,
    };
    Strides { name, register: operand.register(), written, word, access, even, axes, across, step }
}
