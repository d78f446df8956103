//! Operands, attributes and buffers that a back end must refuse.

use anyhow::Result;
use lanefold::op::EngramGate;
use lanefold::{DType, Device, Error, Op, Profile, Tensor};
use lanefold_core::{Desc, Layout, View};

use crate::support::*;

fn devices() -> [Device; 2] {
    [Device::cpu(), shared(Profile::Native).clone()]
}

#[test]
fn a_wrong_input_is_named() -> Result<()> {
    use DType::{BF16, F16, I32};
    let wrong: [(usize, DType, &[usize], &str); 8] = [
        (
            0,
            F16,
            &[8, 4, 64],
            "key has shape [8, 4, 64], expected 4 axes: [batch, tokens, streams, width]",
        ),
        (0, I32, &[2, 8, 4, 64], "key has dtype i32, expected f32 or f16 or bf16"),
        (
            1,
            F16,
            &[2, 8, 1, 64],
            "query has shape [2, 8, 1, 64], expected [2, 8, 4, 64] to match key [2, 8, 4, 64]",
        ),
        (1, BF16, &[2, 8, 4, 64], "query has dtype bf16, expected f16 to match key"),
        (
            2,
            F16,
            &[2, 7, 64],
            "value has shape [2, 7, 64], expected [2, 8, 64] to match key [2, 8, 4, 64]",
        ),
        (2, DType::F32, &[2, 8, 64], "value has dtype f32, expected f16 to match key"),
        (
            3,
            F16,
            &[64],
            "key_norm_scale has shape [64], expected [4, 64] to match key [2, 8, 4, 64]",
        ),
        (4, BF16, &[4, 64], "query_norm_scale has dtype bf16, expected f16 or f32"),
    ];
    for device in devices() {
        let good = gate_inputs(&device, [2, 8, 4, 64], F16);
        for (index, dtype, shape, expected) in wrong {
            let mut inputs = good.clone();
            inputs[index] = Tensor::empty(&device, dtype, shape)?;
            assert_eq!(message(gate(&inputs)), format!("engram_gate: {expected}"));
        }
        read(&gate(&good)?)?;
    }
    Ok(())
}

#[test]
fn a_wrong_output_is_named() -> Result<()> {
    let op = EngramGate::new().into();
    for device in devices() {
        let inputs = gate_inputs(&device, [1, 2, 4, 8], DType::F32);
        let into =
            |outputs: &[&Tensor]| message(Tensor::apply_into(&op, &inputs.each_ref(), outputs));
        let empty = |dtype, shape: &[usize]| Tensor::empty(&device, dtype, shape).unwrap();
        assert!(
            into(&[&empty(DType::F16, &[1, 2, 4, 8])])
                .contains("output has dtype f16, expected f32")
        );
        assert!(into(&[&empty(DType::F32, &[2, 4, 8])]).contains("output has shape [2, 4, 8]"));
        assert!(
            into(&[&empty(DType::F32, &[8]).broadcast_to(&[1, 2, 4, 8])?])
                .contains("output overlaps itself")
        );
        assert!(into(&[&inputs[0], &inputs[1]]).contains("takes 1 outputs (output), but got 2"));
        assert!(message(Tensor::apply(&op, &[&inputs[0]])).contains("takes 5 inputs"));
    }
    Ok(())
}

#[test]
fn a_tensor_of_another_device_is_named() -> Result<()> {
    let [cpu, gpu] = devices();
    for (home, away) in [(&cpu, &gpu), (&gpu, &cpu), (&gpu, shared(Profile::Baseline))] {
        let mut inputs = gate_inputs(home, [1, 2, 4, 8], DType::F32);
        inputs[2] = random(away, DType::F32, &[1, 2, 8], 0);
        assert_eq!(message(gate(&inputs)), "engram_gate: value is on another device");
        let (backend, foreign) = (home.backend(), inputs[2].as_view().buffer());
        assert!(message(backend.write(foreign, 0, &[0; 4])).contains("another device"));
        assert!(message(backend.read(foreign, 0..4).wait()).contains("another device"));
    }
    Ok(())
}

#[test]
fn bad_attributes_are_named() {
    let parse = |attrs: &[(&str, &str)]| message(Op::parse("engram_gate", attrs, |_| false));
    for epsilon in ["-1e-5", "NaN", "inf", "1e39"] {
        assert!(
            parse(&[("epsilon", epsilon)])
                .contains("expected a finite number that is not negative")
        );
    }
    assert_eq!(parse(&[("epsilon", "1,5")]), "engram_gate: epsilon is `1,5`, expected a number");
    assert_eq!(parse(&[("epsilon", "1"), ("epsilon", "2")]), "engram_gate: epsilon is given twice");
    assert_eq!(
        parse(&[("epsilon", &"0".repeat((1 << 20) + 1))]),
        "engram_gate: epsilon is above the limit of 1048576 bytes"
    );
    assert_eq!(
        parse(&[("eps", "1")]),
        "engram_gate: `eps` is an unknown attribute; the op has: epsilon, residual, zero"
    );
    assert!(
        message(Op::parse("gate", &[], |_| false))
            .starts_with("unknown op `gate`; expected one of: ")
    );
}

#[test]
fn nothing_reaches_outside_a_buffer() -> Result<()> {
    for device in devices() {
        let (backend, buffer) = (device.backend(), device.backend().alloc(8)?);
        for offset in [5, 8, u64::MAX] {
            assert!(
                message(backend.write(&buffer, offset, &[0; 4])).contains("outside a buffer of 8")
            );
        }
        for (start, end) in [(0, 9), (9, 9), (4, 2)] {
            assert!(
                message(backend.read(&buffer, start..end).wait()).contains("outside a buffer of 8")
            );
        }
        let view = |offset| {
            View::new(buffer.clone(), Desc::new(DType::F32, Layout::new(&[2], &[1], offset)?))
        };
        assert!(view(0).is_ok() && view(1).is_err());
    }
    Ok(())
}

#[test]
fn sizes_that_cannot_be_are_refused() -> Result<()> {
    for device in devices() {
        let empty = |shape: &[usize]| message(Tensor::empty(&device, DType::F32, shape));
        assert!(empty(&[usize::MAX, 2]).contains("overflows"));
        assert!(empty(&[1; 9]).contains("has rank 9, and the most is 8"));
        assert!(device.backend().alloc(u64::MAX).is_err());
        assert_eq!(
            message(Tensor::from_slice(&device, &[3], &[1.0_f32])),
            "f32 [3] takes 12 bytes, but 4 were given"
        );
    }
    let device = shared(Profile::Native);
    let huge = gate_case([1, 1 << 40, 4, 4096], DType::F32);
    let one = Tensor::from_slice(device, &[1], &[1.0_f32])?;
    let inputs: [_; 5] =
        std::array::from_fn(|index| one.broadcast_to(huge.inputs()[index].desc().shape()).unwrap());
    assert!(message(gate(&inputs)).starts_with("engram_gate: output does not fit"));

    let descs = |operands: &[lanefold_conformance::Operand]| {
        operands.iter().map(|it| *it.desc()).collect::<Vec<_>>()
    };
    let verdict =
        device.backend().supports(huge.op(), &descs(huge.inputs()), &descs(huge.outputs()));
    assert!(matches!(verdict, Err(Error::Unsupported { .. })), "{verdict:?}");
    Ok(())
}
