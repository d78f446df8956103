use lanefold_core::op::NgramHash;
use lanefold_core::{Result, Scalar};
use serde::Serialize;

use crate::kernel::Spec;
use crate::map::{copy, fill};
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Lanes, Words, launch_lanes};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Hash {
    /// The register type of the ids, and of the segments if there are any.
    id: &'static str,
    segment: Option<&'static str>,
    offsets: bool,
    eos: bool,
    resets: bool,
    lanes: Lanes,
}

impl Spec for Hash {
    const TEMPLATE: &str = "hash/ngrams";
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &NgramHash,
    mut operands: Vec<Operand>,
) -> Result<()> {
    // The past is copied before anything is stored.
    planner.untangle(&mut operands, |name| name == "past_ids")?;
    let named = |name| operands.iter().find(|operand| operand.name == name).cloned();
    let [past, offsets, eos, segments] =
        ["past_ids", "head_offsets", "eos_token_id", "segment_ids"].map(named);
    let [ids, multipliers, sizes, .., hashes, present] = &operands[..] else {
        unreachable!("the rule has counted them")
    };
    let ([batch, tokens], history) = ([0, 1].map(|axis| ids.axes[axis].len), op.max_ngram_size - 1);

    let text = with_room_before(planner, ids, history)?;
    let before = text.clone().narrow(1, 0, history);
    planner.preparing(|planner| {
        match past.as_ref().or(eos.as_ref()) {
            Some(earlier) => copy(planner, earlier, &before)?,
            None => fill(planner, &before, Scalar::Int(op.pad_id))?,
        }
        copy(planner, &text.clone().narrow(1, tokens, history), present)
    })?;
    if tokens == 0 {
        return Ok(());
    }

    // Every operand gets the axes [batch, tokens, orders, heads, 1], and any look-backs across.
    let shape = [batch, tokens, history, op.heads_per_ngram, 1];
    let by_head = |operand: &Operand| {
        let last = operand.axes.len() - 1;
        operand.clone().split(last, shape[3]).insert(last + 2, Axis::UNIT).broadcast(&shape)
    };
    let looking_back = |padded: Operand, name| {
        let mut own = padded.read_as(name).narrow(1, history, tokens);
        own.axes.extend([Axis::UNIT; 3]);
        Operand { across: Axis::new(history + 1, -1), ..own }.broadcast(&shape)
    };
    let mut ports = vec![
        by_head(hashes),
        by_head(sizes),
        looking_back(text, "ids"),
        multipliers.clone().narrow(0, 0, history + 1).index_along(0, &shape),
        Operand::counter("order", &shape, |axis| axis == 2),
    ];
    ports.extend(offsets.iter().map(by_head).chain(eos.map(|eos| eos.broadcast(&shape))));
    if let Some(segments) = &segments {
        // The past belongs to the first token's segment.
        let padded = with_room_before(planner, segments, history)?;
        copy(planner, &segments.clone().narrow(1, 0, 1), &padded.clone().narrow(1, 0, history))?;
        ports.push(looking_back(padded, "segments"));
    }
    let words = Words::new(ports).map(|operand| {
        let rank = operand.axes.len();
        operand.insert(rank, Axis::UNIT)
    });
    launch_lanes(planner, words.visiting(history), |launch, lanes| {
        if !op.eos_token_id {
            launch.param("pad_low", op.pad_id as u32);
            launch.param("pad_high", (op.pad_id >> 32) as u32);
        }
        launch.may_fault();
        Hash {
            id: ids.register(),
            segment: segments.as_ref().map(Operand::register),
            offsets: op.head_offsets,
            eos: op.eos_token_id,
            resets: op.eos_token_id && op.reset_on_eos,
            lanes,
        }
    })
}

/// A copy of `by_token` with `history` more tokens at the start, so that no look-back needs a test.
fn with_room_before(
    planner: &mut Planner<'_>,
    by_token: &Operand,
    history: usize,
) -> Result<Operand> {
    let [batch, tokens] = [0, 1].map(|axis| by_token.axes[axis].len);
    let padded = planner.temporary(by_token.dtype, &[batch, history + tokens])?;
    planner
        .preparing(|it| copy(it, by_token, &padded.clone().narrow(1, history, tokens)))
        .map(|()| padded)
}
