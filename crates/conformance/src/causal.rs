use lanefold_core::DType::{self, F32};
use lanefold_core::{Array, Desc, Op, Result};

use crate::Operand;
use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, identical, len, ops};

const CONV: &str = "causal_conv";

pub(crate) const FAMILY: Family = Family {
    name: "causal",
    ops: &[ops(CONV, DType::FLOATS)
        .attributes("dilation=1 activation=none")
        .optional_inputs("bias past_state")
        .allowances(allowances)],
    input,
    allowance: identical,
    cases: CASES,
};

/// In the plainest calls.
const TAPS: usize = 4;

const EVERY_OPTION: &str = "dilation=3 activation=silu bias past_state";

#[rustfmt::skip]
const CASES: &[Row] = &[
    (CONV, "routes-53x24", "bf16", &[2, 53, 24], EVERY_OPTION, Ok),
    (CONV, "plain", ALL, &[2, 19, 136], "", Ok),
    (CONV, "every-option", ALL, &[1, 100, 520], EVERY_OPTION, Ok),
    (CONV, "odd-channels", "f16", &[3, 11, 7], EVERY_OPTION, Ok),
    (CONV, "f32-weights", "bf16", &[1, 9, 16], EVERY_OPTION, |it| it.dtype("weight bias", F32)),
    (CONV, "one-token-in-place", ALL, &[3, 1, 64], EVERY_OPTION, |it| it.alias("input output")?.alias("past_state present_state")),
    (CONV, "fewer-tokens-than-state", "f32", &[2, 5, 12], "dilation=3", Ok),
    (CONV, "no-tokens", "f32", &[2, 0, 12], EVERY_OPTION, Ok),
    (CONV, "no-tokens-and-no-past", "f16", &[2, 0, 12], "", Ok),
    (CONV, "no-channels", "f32", &[2, 3, 0], EVERY_OPTION, Ok),
    (CONV, "1-tap", "f32", &[2, 9, 12], EVERY_OPTION, |it| taps(it, 1)),
    (CONV, "3-taps", "f16", &[2, 9, 16], EVERY_OPTION, |it| taps(it, 3)),
    (CONV, "31-taps", "f32", &[1, 40, 12], "bias past_state", |it| taps(it, 31)),
    (CONV, "129-taps", "bf16", &[2, 140, 8], "activation=silu", |it| taps(it, 129)),
    (CONV, "channels-first", "f32", &[2, 19, 12], EVERY_OPTION, |it| it.transpose("input past_state output present_state", 1, 2)),
    (CONV, "views", "f16", &[2, 9, 8], EVERY_OPTION, |it| it.flip("input output", 1)?.flip("weight", 2)?.offset(ALL, 1)),
    (CONV, "special", "f32", &[1, 30, 8], "dilation=2 activation=silu", |it| it.fill("input", Fill::Spiked)),
    (CONV, "large", "f32", &[2, 301, 1024], EVERY_OPTION, Ok),
    (CONV, "large-state", "f32", &[1, 130, 1024], "dilation=100 past_state", Ok),
];

fn taps(conv: Draft, taps: usize) -> Result<Draft> {
    let (op, first) = (conv.op().clone(), *conv.first());
    op.inputs()
        .iter()
        .try_fold(conv, |conv, name| conv.shape(name, &shape_of(&op, name, &first, taps)))
}

fn shape_of(op: &Op, name: &str, input: &Desc, taps: usize) -> Vec<usize> {
    match (name, op) {
        ("weight", _) => vec![len(input, 2), 1, taps],
        ("bias", _) => vec![len(input, 2)],
        ("past_state", Op::CausalConv(conv)) => {
            vec![len(input, 0), conv.dilation.saturating_mul(taps - 1), len(input, 2)]
        }
        _ => input.shape().into(),
    }
}

fn input(op: &Op, name: &str, first: &Desc) -> Result<Operand> {
    Operand::contiguous(first.dtype(), &shape_of(op, name, first, TAPS))
}

/// SiLU's slope is hardly above 1, so the slack of the sums serves for it too. The state is only moved.
fn allowances(op: &Op, inputs: &[Array], _: &[Array]) -> Result<Vec<Allowance>> {
    let mut sums = op.clone();
    if let Op::CausalConv(conv) = &mut sums {
        conv.silu = false;
    }
    Ok(vec![Allowance::for_sums_of_products(&sums, inputs)?, Allowance::Identical])
}
