use lanefold_core::op::EngramGate;
use lanefold_core::{Array, DType, Desc, Error, Layout, Result};

use crate::{Case, Operand};

const KEY: usize = 0;
const QUERY: usize = 1;
const VALUE: usize = 2;
const KEY_SCALE: usize = 3;
const QUERY_SCALE: usize = 4;
const OUTPUT: usize = 5;

/// A call of the gate, for a case to alter.
struct Gate {
    op: EngramGate,
    operands: [Operand; 6],
}

type Change = fn(Gate) -> Result<Gate>;

/// Between them, the variants of the `routes` cases take every fold route on any device.
#[rustfmt::skip]
const GATE_CASES: &[(&str, [usize; 4], Change)] = &[
    ("routes-3", [2, 17, 4, 3], Ok),
    ("routes-16", [1, 23, 3, 16], Ok),
    ("routes-130", [1, 7, 3, 130], Ok),
    ("routes-1000", [1, 3, 3, 1000], Ok),

    ("width-1", [1, 5, 4, 1], Ok),
    ("width-2", [1, 5, 4, 2], Ok),
    ("width-7", [3, 5, 1, 7], Ok),
    ("width-33", [1, 3, 1, 33], Ok),
    ("width-257", [1, 3, 2, 257], Ok),
    ("width-256", [2, 3, 4, 256], Ok),
    ("width-2560", [1, 3, 4, 2560], Ok),
    ("width-4096", [1, 3, 4, 4096], Ok),
    ("width-5120", [1, 3, 4, 5120], Ok),
    ("width-7168", [1, 3, 4, 7168], Ok),
    ("width-100003", [1, 1, 2, 100_003], Ok),
    ("width-200000", [1, 2, 1, 200_000], Ok),

    ("one-row", [1, 1, 1, 5120], Ok),
    ("no-tokens", [1, 0, 4, 64], Ok),
    ("no-width", [1, 2, 4, 0], Ok),
    ("many-short-rows", [1, 70_001, 1, 4], Ok),
    ("many-rows", [3, 350, 4, 64], Ok),
    ("many-wide-rows", [1, 131, 4, 4096], Ok),
    ("many-odd-rows", [2, 401, 3, 333], Ok),

    ("f32-scales", [1, 3, 4, 256], |gate| gate.widen(&[KEY_SCALE, QUERY_SCALE])),
    ("one-f32-scale", [1, 3, 4, 66], |gate| gate.widen(&[QUERY_SCALE])),

    ("offset-1", [1, 3, 2, 64], |gate| gate.offset_all(1)),
    ("offset-2", [1, 3, 2, 64], |gate| gate.offset_all(2)),
    ("offset-8", [1, 3, 2, 64], |gate| gate.offset_all(8)),
    ("offset-far", [1, 3, 2, 64], |gate| gate.offset_all(700_008)),
    ("projection", [2, 3, 4, 64], Gate::project),
    ("transposed", [2, 3, 4, 24], |gate| gate.stride(KEY, &[1, 2, 6, 24])?.stride(OUTPUT, &[24, 48, 144, 1])),
    ("strided-output", [1, 3, 2, 21], |gate| gate.stride(OUTPUT, &[0, 130, 65, 3])),
    ("flipped", [2, 3, 4, 24], |gate| gate.lay(QUERY, |at| at.flip(1))?.lay(OUTPUT, |at| at.flip(2))),
    ("flipped-rows", [1, 3, 4, 24], |gate| gate.lay(KEY, |at| at.flip(3))?.lay(OUTPUT, |at| at.flip(3))),
    ("broadcast", [2, 3, 4, 24], |gate| gate.stride(QUERY, &[0, 24, 0, 1])?.stride(KEY_SCALE, &[1, 0])),

    ("in-place-key", [1, 5, 4, 256], |gate| gate.share(&[(KEY, 0), (OUTPUT, 0)])),
    ("in-place-query", [1, 5, 3, 33], |gate| gate.share(&[(QUERY, 1), (OUTPUT, 1)])),
    ("in-place-both", [1, 5, 4, 64], |gate| gate.share(&[(KEY, 0), (QUERY, 0), (OUTPUT, 0)])),
    ("in-place-large", [1, 70, 4, 2560], |gate| gate.share(&[(QUERY, 0), (OUTPUT, 0)])),
    ("overlap-shifted", [1, 50, 4, 64], |gate| gate.share(&[(KEY, 0), (OUTPUT, 64)])),
    ("overlap-value", [1, 70, 4, 2560], |gate| gate.share(&[(VALUE, 300_000), (OUTPUT, 0)])),
    ("overlap-large", [1, 70, 4, 2560], |gate| gate.share(&[(KEY, 5), (OUTPUT, 0)])),
    ("one-buffer", [1, 3, 2, 64], Gate::pack),
    ("one-buffer-odd", [1, 3, 3, 5], Gate::pack),
    ("one-buffer-f32-scales", [1, 3, 3, 5], |gate| gate.widen(&[KEY_SCALE])?.share(&[(KEY_SCALE, 0), (OUTPUT, 31)])),
    ("one-buffer-far-apart", [1, 3, 2, 64], |gate| gate.share(&[(KEY, 0), (OUTPUT, 700_000)])),

    ("zero-key", [1, 3, 2, 64], |gate| gate.fill(&[KEY], |_, _| 0.0)),
    ("zero-rows-least-epsilon", [1, 3, 2, 64], |gate| gate.epsilon(1e-20)?.fill(&[KEY, QUERY], |_, _| 0.0)),
    ("zero-rows-no-epsilon", [1, 3, 2, 64], |gate| gate.epsilon(0.0)?.fill(&[KEY], |i, x| if i < 64 { 0.0 } else { x })),
    ("faint", [1, 3, 2, 64], |gate| gate.epsilon(1e-6)?.fill(&[KEY, QUERY], |_, x| x * 1e-3)),
    ("loud", [1, 3, 2, 64], |gate| gate.fill(&[KEY, QUERY, VALUE], |_, x| x * 1e4)),
    ("saturated", [1, 3, 2, 64], |gate| gate.fill(&[KEY_SCALE, QUERY_SCALE], |_, x| x * 1e4)),
    ("special-key", [1, 3, 2, 64], |gate| gate.fill(&[KEY], special)),
    ("special-value", [1, 3, 2, 64], |gate| gate.fill(&[VALUE], special)),
];

/// One in each of the first three rows of 64.
fn special(index: usize, normal: f64) -> f64 {
    match index {
        5 => f64::NAN,
        70 => f64::INFINITY,
        191 => f64::NEG_INFINITY,
        _ => normal,
    }
}

pub(crate) fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (what, shape, change) in GATE_CASES {
        for &dtype in DType::FLOATS {
            let Gate { op, operands } = change(Gate::new(shape, dtype)?)?;
            let (inputs, outputs) = operands.split_at(OUTPUT);
            let name = format!("engram_gate/{what}/{dtype}");
            cases.push(Case::new(name, op.into(), inputs.into(), outputs.into())?);
        }
    }
    Ok(cases)
}

pub(crate) fn gate_inputs(key: &[usize], dtype: DType) -> Result<Vec<Desc>> {
    let &[batch, tokens, streams, width] = key else {
        let problem = format!("has shape {key:?}, expected [batch, tokens, streams, width]");
        return Err(Error::argument("engram_gate", "key", problem));
    };
    let shapes = [key, key, &[batch, tokens, width], &[streams, width], &[streams, width]];
    shapes.into_iter().map(|shape| Desc::contiguous(dtype, shape)).collect()
}

/// The gate jumps by one part in a thousand where d crosses zero, and its slope is unbounded beside the
/// jump. So the few rows whose gate is all but one half are allowed that much. An exact half is not: it
/// comes from a row of zeros, where rounding plays no part.
pub(crate) fn gate_slack(value: &Array, output: &Array) -> Vec<f64> {
    let (streams, width) = (output.shape()[2], output.shape()[3].max(1));
    let norms = |array: &Array| -> Vec<_> {
        array
            .to_f64()
            .chunks(width)
            .map(|row| row.iter().map(|x| x * x).sum::<f64>().sqrt())
            .collect()
    };
    let value_norms = norms(value);
    let gates =
        norms(output).into_iter().enumerate().map(|(row, norm)| norm / value_norms[row / streams]);
    gates.map(|gate| if gate != 0.5 && (gate - 0.5).abs() < 0.005 { 1e-3 } else { 0.0 }).collect()
}

impl Gate {
    fn new(shape: &[usize], dtype: DType) -> Result<Self> {
        let inputs = gate_inputs(shape, dtype)?;
        let operands = std::array::from_fn(|index| Operand::new(inputs[index % OUTPUT]));
        Ok(Self { op: EngramGate::new(), operands })
    }

    fn epsilon(self, epsilon: f32) -> Result<Self> {
        Ok(Self { op: self.op.with_epsilon(epsilon)?, ..self })
    }

    fn each(
        mut self,
        which: &[usize],
        change: impl Fn(Operand) -> Result<Operand>,
    ) -> Result<Self> {
        for &index in which {
            self.operands[index] = change(self.operands[index])?;
        }
        Ok(self)
    }

    fn fill(self, which: &[usize], fill: fn(usize, f64) -> f64) -> Result<Self> {
        self.each(which, |operand| Ok(operand.filled(fill)))
    }

    fn widen(self, which: &[usize]) -> Result<Self> {
        self.each(which, |operand| Ok(Operand::new(Desc::new(DType::F32, *operand.desc.layout()))))
    }

    fn lay(self, which: usize, change: impl Fn(&Layout) -> Result<Layout>) -> Result<Self> {
        self.each(&[which], |operand| operand.laid_out(&change))
    }

    fn stride(self, which: usize, strides: &[isize]) -> Result<Self> {
        self.lay(which, |layout| Layout::new(layout.shape(), strides, 0))
    }

    fn offset_all(self, offset: usize) -> Result<Self> {
        (0..=OUTPUT)
            .try_fold(self, |gate, which| gate.lay(which, |layout| layout.at_offset(offset)))
    }

    /// Puts operands in one buffer, each at its offset.
    fn share(self, places: &[(usize, usize)]) -> Result<Self> {
        places.iter().try_fold(self, |gate, &(which, offset)| {
            gate.each(&[which], |operand| {
                operand.sharing(0).laid_out(|layout| layout.at_offset(offset))
            })
        })
    }

    /// Puts every operand in one buffer, end to end, with the output between two inputs.
    fn pack(self) -> Result<Self> {
        let mut end = 0;
        let places = [KEY, OUTPUT, QUERY, VALUE, KEY_SCALE, QUERY_SCALE].map(|which| {
            let start = end;
            end += self.operands[which].desc.layout().len();
            (which, start)
        });
        self.share(&places)
    }

    /// Makes the key and the value views of one projection, as a real layer does.
    fn project(self) -> Result<Self> {
        let [tokens, streams, width] =
            [1, 2, 3].map(|axis| self.operands[KEY].desc.shape()[axis] as isize);
        let token = (streams + 1) * width;
        self.stride(KEY, &[tokens * token, token, width, 1])?
            .stride(VALUE, &[tokens * token, token, 1])?
            .share(&[(KEY, 0), (VALUE, (streams * width) as usize)])
    }
}
