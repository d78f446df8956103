use lanefold_core::Result;
use lanefold_core::op::{Pairing, Rope, RopeAppend};
use serde::Serialize;

use crate::kernel::Spec;
use crate::map::copy;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Addressing, Fold, Lanes, Words, widest_word};

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Rotate {
    interleaved: bool,
    /// The register type of the positions, if they are an input.
    positions: Option<&'static str>,
    lanes: Lanes,
}

impl Spec for Rotate {
    const TEMPLATE: &str = "rope/rope";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Append {
    interleaved: bool,
    /// Their register type.
    lengths: &'static str,
    /// Query heads for each kv head.
    group: usize,
    word: u32,
    /// For each head, and how many of those have pairs to rotate.
    lanes: usize,
    turning_lanes: usize,
    workgroup: u32,
    addressing: Addressing,
}

impl Spec for Append {
    const TEMPLATE: &str = "rope/append";
}

const HEAD: usize = 3;

/// Keeps a lane's index within a `u32`.
const MAX_APPEND_LANES: u64 = 1 << 28;

pub(crate) fn plan(planner: &mut Planner<'_>, op: &Rope, mut operands: Vec<Operand>) -> Result<()> {
    // A lane reads both elements of each pair that it stores.
    planner.untangle(&mut operands, |name| name == "input")?;
    let (input, output) = (&operands[0], &operands[operands.len() - 1]);
    let (size, pairs) = (input.inner().len, operands[1].inner().len);
    if pairs > 0 {
        rotate(planner, op, &operands)?;
    }
    let rest = |operand: &Operand| operand.clone().narrow(HEAD, 2 * pairs, size - 2 * pairs);
    copy(planner, &rest(input), &rest(output))
}

fn rotate(planner: &mut Planner<'_>, op: &Rope, operands: &[Operand]) -> Result<()> {
    let (input, tables, output) = (&operands[0], &operands[1..3], &operands[operands.len() - 1]);
    let (mut shape, pairs) = (input.shape(), tables[0].inner().len);
    shape[HEAD] = pairs;
    let interleaved = op.pairing == Pairing::Interleaved;

    let mut ports = Vec::new();
    for (whole, second) in [(output, "second_output"), (input, "second_input")] {
        let part = |start, len| whole.clone().narrow(HEAD, start, len);
        if interleaved {
            ports.push(part(0, 2 * pairs));
        } else {
            ports.extend([part(0, pairs), Operand { name: second, ..part(pairs, pairs) }]);
        }
    }
    let limit = planner.countable("positions", tables[0].axes[0].len)?;
    ports.extend(tables.iter().cloned().map(|table| {
        let by_token =
            if op.positions { table.index_along(0, &[1]) } else { table.narrow(0, 0, shape[1]) };
        by_token.insert(1, Axis::UNIT).broadcast(&shape)
    }));
    let positions = op.positions.then(|| operands[3].clone().broadcast(&shape[..2]));
    ports.extend(
        positions
            .clone()
            .map(|it| it.insert(2, Axis::repeat(shape[2])).insert(HEAD, Axis::repeat(pairs))),
    );

    let word = widest_word(input) / if interleaved { 2 } else { 1 };
    let positions = positions.map(|positions| positions.register());
    Words::new(ports).plan(planner, word, &["positions"], |launch, lanes| {
        if op.positions {
            launch.param("limit", limit);
            launch.may_fault();
        }
        Rotate { interleaved, positions, lanes }
    })
}

pub(crate) fn plan_append(
    planner: &mut Planner<'_>,
    op: &RopeAppend,
    mut operands: Vec<Operand>,
) -> Result<()> {
    let in_place = [4, 5].map(|old| (operands[old].name, operands[old].is(&operands[old + 3])));
    planner.untangle(&mut operands, |name| in_place.contains(&(name, true)))?;
    let [input, cos, sin, lengths, keys, values, query, new_keys, new_values] =
        operands.try_into().expect("the rule has counted them");
    for (old, new) in [(&keys, &new_keys), (&values, &new_values)] {
        if !old.is(new) {
            planner.preparing(|it| copy(it, old, new))?;
        }
    }
    if input.len() == 0 {
        return Ok(());
    }

    let [batch, tokens, heads, size] = std::array::from_fn(|axis| input.axes[axis].len);
    let (slots, kv_heads, pairs) = (keys.axes[1].len, keys.axes[2].len, cos.inner().len);
    let word = widest_word(&input).min(1 << (pairs | (size / 2)).trailing_zeros().min(3));
    let [lanes, turning_lanes] = [size / 2, pairs].map(|pairs| pairs / word as usize);
    let (members, workgroup) = (heads / kv_heads, Fold::MIN_WORKGROUP);
    let (head_bytes, register) = ((size * input.dtype.size()) as u64, lengths.register());

    // Every operand gets the axes [batch, tokens, kv heads] and one of its own, with heads or slots across.
    let rows = [batch, tokens, kv_heads, 1];
    let by_head = [input, query].map(|heads| heads.index_along(2, &[kv_heads]));
    let by_slot = [new_keys, new_values].map(|cache| cache.index_along(1, &[tokens]));
    let tables = [cos, sin].map(|table| table.narrow(0, 0, slots).index_along(0, &rows[..HEAD]));
    let mut ports: Vec<_> =
        [by_head, by_slot, tables].into_iter().flatten().map(|it| it.in_words(word)).collect();
    let axes = vec![lengths.inner(), Axis::UNIT, Axis::UNIT, Axis::UNIT];
    ports.extend([
        Operand { axes, ..lengths }.broadcast(&rows),
        Operand::counter("token", &rows, |axis| axis == 1),
        Operand::counter("kv_head", &rows, |axis| axis == 2),
    ]);

    let row_lanes = (members * lanes) as u64;
    let max_lanes = MAX_APPEND_LANES.min(planner.max_workgroups().saturating_mul(workgroup.into()));
    if row_lanes > max_lanes {
        return Err(planner.unsupported("the heads of one token are too large for a launch"));
    }
    for piece in planner.split(ports, HEAD, max_lanes / row_lanes)? {
        let (mut launch, addressing, rows) = planner.address(piece)?;
        launch.traffic = 2 * u64::from(rows) * members as u64 * head_bytes;
        for (name, count) in [("tokens", tokens), ("kv_heads", kv_heads), ("capacity", slots)] {
            launch.param(name, planner.countable(name, count)?);
        }
        launch.may_fault();
        let kernel = Append {
            interleaved: op.pairing == Pairing::Interleaved,
            lengths: register,
            group: members - 2,
            word,
            lanes,
            turning_lanes,
            workgroup,
            addressing,
        };
        planner.launch(launch, kernel, (rows * row_lanes as u32).div_ceil(workgroup))?;
    }
    Ok(())
}
