use lanefold_core::{DType, Desc, Error, Layout, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::planner::{Operand, Pick, Planner, WINDOW_ALIGNMENT, largest_window};
use crate::rows::Fold;
use crate::{BUFFER_PADDING, Caps, Plan, Source};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct CopyWords {
    workgroup: u32,
}

impl Spec for CopyWords {
    const TEMPLATE: &str = "runtime/copy";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Patch {}

impl Spec for Patch {
    const TEMPLATE: &str = "runtime/patch";
}

/// Copies the first `bytes` bytes of operand 0 into operand 1, rounded up to [`BUFFER_PADDING`].
pub fn plan_copy(caps: &Caps, bytes: u64) -> Result<Plan> {
    let mut planner = Planner::new("copy", caps, Pick::First)?;
    if bytes > caps.buffer_bytes {
        return Err(planner.unsupported(format!("no buffer holds {bytes} bytes")));
    }
    let bytes = bytes.next_multiple_of(BUFFER_PADDING);
    copy_into_plan(&mut planner, Source::Operand(0), 0, Source::Operand(1), bytes)?;
    Ok(planner.finish())
}

/// Copies `bytes` padded bytes, from an aligned `start` in `from`, to the beginning of `to`.
pub(crate) fn copy_into_plan(
    planner: &mut Planner<'_>,
    from: Source,
    start: u64,
    to: Source,
    bytes: u64,
) -> Result<()> {
    let workgroup = Fold::large_workgroup(planner.caps);
    let largest_grid =
        planner.max_workgroups().saturating_mul(u64::from(workgroup) * BUFFER_PADDING);
    let chunk =
        largest_window(planner.caps).min(largest_grid) / WINDOW_ALIGNMENT * WINDOW_ALIGNMENT;
    for done in (0..bytes).step_by(chunk as usize) {
        let len = chunk.min(bytes - done);
        let source = u32s("source", from, start + done, len)?.in_words(4);
        let target = u32s("target", to, done, len)?.written_as("target").in_words(4);
        let words = (len / BUFFER_PADDING) as u32;
        let mut launch = planner.bind(&[source, target])?;
        launch.param("words", words);
        planner.launch(launch, CopyWords { workgroup }, words.div_ceil(workgroup))?;
    }
    Ok(())
}

/// Writes `data` at byte `offset` of operand 0, within one aligned `u32`, which a queue cannot do.
pub fn plan_patch(caps: &Caps, offset: u64, data: &[u8]) -> Result<Plan> {
    let skipped = (offset % 4) as usize;
    let within = skipped..skipped + data.len();
    if within.end > 4 {
        return Err(Error::Invalid(format!("a patch of bytes {within:?} leaves its word")));
    }
    let (mut mask, mut bits) = ([0; 4], [0; 4]);
    mask[within.clone()].fill(0xff);
    bits[within].copy_from_slice(data);

    let mut planner = Planner::new("write", caps, Pick::First)?;
    let target = u32s("target", Source::Operand(0), offset - skipped as u64, 4)?;
    let mut launch = planner.bind(&[target.written_as("target")])?;
    launch.param("mask", u32::from_le_bytes(mask));
    launch.param("bits", u32::from_le_bytes(bits));
    planner.launch(launch, Patch {}, 1)?;
    Ok(planner.finish())
}

fn u32s(name: &'static str, source: Source, start: u64, bytes: u64) -> Result<Operand> {
    let layout = Layout::new(&[(bytes / 4) as usize], &[1], (start / 4) as usize)?;
    Ok(Operand::new(name, &Desc::new(DType::U32, layout), source))
}
