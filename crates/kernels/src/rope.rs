use lanefold_core::Result;
use lanefold_core::op::{Pairing, Rope};
use serde::Serialize;

use crate::kernel::Spec;
use crate::map::copy;
use crate::planner::{Axis, Operand, Planner};
use crate::rows::{Lanes, Words, widest_word};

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

const HEAD: usize = 3;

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
