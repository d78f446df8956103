//! No allowance is so wide that a wrong answer passes.

use lanefold_conformance::{Entry, Expected, cases, example};
use lanefold_core::op::Precision;
use lanefold_core::{Array, DType, Op, Result};
use lanefold_cpu::evaluate;

/// Whether the reference's answer passes once `spoil` has been at its first output.
fn passes(op: &Op, inputs: &[Array], spoil: impl FnOnce(&mut [f64])) -> Result<bool> {
    let mut outputs = evaluate(op, inputs)?;
    let mut values = outputs[0].to_f64();
    spoil(&mut values);
    outputs[0] = Array::from_values(outputs[0].dtype(), outputs[0].shape(), values)?;
    Ok(Expected::new(op, inputs)?.compare(&outputs).is_ok())
}

fn on_a_row(name: &str, row: &[f64], spoil: impl FnOnce(&mut [f64])) -> Result<bool> {
    let op = Entry::named(name)?.op(&[], &[row.len()], DType::F32)?;
    passes(&op, &[Array::from_values(DType::F32, &[row.len()], row.iter().copied())?], spoil)
}

fn may_narrow(op: &Op, inputs: &[Array]) -> bool {
    let precision = match op {
        Op::Matmul(op) => op.precision(inputs[0].dtype(), inputs[1].dtype()),
        Op::Conv(op) => op.precision(inputs[0].dtype(), inputs[1].dtype()),
        Op::Attention(op) => op.precision(inputs[0].dtype(), inputs[1].dtype()),
        Op::ExpertMatmul(op) => op.precision(inputs[0].dtype(), inputs[1].dtype()),
        _ => Precision::Exact,
    };
    precision == Precision::Fast
}

/// Or one in fifty, if it may round its operands to f16.
#[test]
fn every_small_f32_case_notices_one_part_in_a_thousand() -> Result<()> {
    for case in cases()? {
        let output = case.outputs()[0].desc();
        let is_small = case.inputs().iter().all(|input| input.desc().layout().len() < 10_000);
        if output.dtype() != DType::F32 || !is_small {
            continue;
        }
        let inputs = case.inputs().iter().zip(1..).map(|(input, seed)| input.data(seed));
        let (inputs, mut spoiled) = (inputs.collect::<Result<Vec<_>>>()?, false);
        let factor = if may_narrow(case.op(), &inputs) { 0.98 } else { 0.999 };
        let passed = passes(case.op(), &inputs, |values| {
            spoiled = values.iter().any(|value| value.is_normal());
            values.iter_mut().for_each(|value| *value *= factor);
        })?;
        assert_eq!(passed, !spoiled, "{}", case.name());
    }
    Ok(())
}

#[test]
fn a_huge_value_does_not_hide_its_neighbour() -> Result<()> {
    assert!(on_a_row("exp", &[80.0, -60.0], |values| values[1] *= 1.00002)?);
    assert!(!on_a_row("exp", &[80.0, -60.0], |values| values[1] *= 1.00005)?);
    assert!(!on_a_row("exp", &[80.0, 0.5], |values| values[1] *= 1.00002)?);
    Ok(())
}

#[test]
fn a_step_may_flush_only_if_it_is_subnormal() -> Result<()> {
    assert!(on_a_row("silu", &[-88.5], |values| values[0] = 0.0)?);
    assert!(!on_a_row("silu", &[-86.0], |values| values[0] = 0.0)?);
    assert!(!on_a_row("silu", &[-1e30], |values| values[0] = -1e-20)?);
    Ok(())
}

#[test]
fn a_long_sum_may_round_but_not_drop_a_term() -> Result<()> {
    let terms = [1.0, -1.0].repeat(150_000);
    assert!(on_a_row("sum", &terms, |total| total[0] += 0.01)?);
    assert!(!on_a_row("sum", &terms, |total| total[0] += 1.0)?);
    Ok(())
}

/// Whether the reference's answer passes when the f32 inputs were first rounded to `narrow`.
fn passes_rounded(name: &str, shape: &[usize], precision: &str, narrow: DType) -> Result<bool> {
    let op = Entry::named(name)?.op(&[precision], shape, DType::F32)?;
    let case = example(&op, shape, DType::F32)?;
    let inputs = case.inputs().iter().zip(1..).map(|(input, seed)| input.data(seed));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let rounded = inputs.iter().map(|input| {
        let values = input.values().map(|value| value.cast(narrow));
        Array::from_values(DType::F32, input.shape(), values)
    });
    let outputs = evaluate(&op, &rounded.collect::<Result<Vec<_>>>()?)?;
    Ok(Expected::new(&op, &inputs)?.compare(&outputs).is_ok())
}

#[test]
fn only_fast_may_round_its_operands() -> Result<()> {
    for (name, shape) in
        [("matmul", &[9, 24][..]), ("conv", &[1, 9, 8]), ("attention", &[1, 40, 2, 64])]
    {
        assert!(passes_rounded(name, shape, "precision=fast", DType::F16)?, "{name}");
        assert!(!passes_rounded(name, shape, "precision=exact", DType::F16)?, "{name}");
    }
    assert!(!passes_rounded("matmul", &[9, 24], "precision=fast", DType::BF16)?);
    Ok(())
}

#[test]
fn a_value_that_rope_append_only_moves_must_be_exact() -> Result<()> {
    let shape = [1, 1, 3, 64];
    let op = Entry::named("rope_append")?.op(&[], &shape, DType::F32)?;
    let case = example(&op, &shape, DType::F32)?;
    let inputs = case.inputs().iter().zip(1..).map(|(input, seed)| input.data(seed));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut outputs = evaluate(&op, &inputs)?;
    let nudged = outputs[2].to_f64().into_iter().map(|value| value * (1.0 + 1e-6));
    outputs[2] = Array::from_values(DType::F32, outputs[2].shape(), nudged)?;
    assert!(Expected::new(&op, &inputs)?.compare(&outputs).is_err());
    Ok(())
}
