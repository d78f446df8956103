use anyhow::Result;
use lanefold::op::{Concat, Pairing};
use lanefold::{DType, Device, Profile, Tensor};

use crate::support::{message, shared};
use crate::tensor::check::*;

#[test]
fn a_wrong_shape_or_dtype_names_its_op_and_operand() -> Result<()> {
    on_every_device(|device| {
        let (x, n) = (upload(device, DType::F32, &[2, 3], 0..6), counting(device, &[2, 3]));
        let (pair, none) = (floats(device, &[1.0, 2.0]), [&x; 0]);
        let refusals = [
            (message(&x + &pair), "add: other has shape [2], which does not broadcast to [2, 3]"),
            (message(&x * &n), "mul: other has dtype i32, expected f32 to match input"),
            (message(&n * 0.5), "mul: 0.5 is not a value of i32"),
            (message(1 << &x), "shl: other has dtype f32, expected i32 or u32 or i64 or u8"),
            (message(n.exp()), "exp: input has dtype i32, expected f32 or f16 or bf16"),
            (message(x.masked_fill(&n, 0)), "masked_fill: mask has dtype i32, expected bool"),
            (message(n.where_cond(&x, 0)), "where: condition has dtype i32, expected bool"),
            (message(x.assign(&n)), "assign: source has dtype i32, expected f32 to match output"),
            (message(pair.assign(&x)), "assign: source has shape [2, 3], which does not broadcast"),
            (message(pair.broadcast_to(&[2, 2])?.assign(0)), "assign: output overlaps itself"),
            (message(Tensor::fuse([&x, &n], |[x, n]| x + n)), "map: x1 has dtype i32"),
            (message(Tensor::fuse_into([&x], |[x]| x, &n)), "map: output has dtype i32"),
            (message(Tensor::fuse([], |[]| 1.into())), "map: it has no tensor to take its device"),
            (message(x.swiglu_halves(None)), "swiglu: input has shape [2, 3], whose last axis"),
            (message(pair.geglu_halves(&x)), "geglu: bias has shape [2, 3], expected a last axis"),
            (message(Tensor::full(device, DType::U8, &[1], 256)), "full: 256 is not a value of u8"),
            (message(Tensor::arange_step(device, DType::I32, 0, 1, 0)), "arange: step is 0"),
            (message(n.normal_like(0)), "normal: dtype is i32, expected a float"),
            (message(x.i(..0)?.max(0)), "max: input has nothing along axis 0 to choose from"),
            (message(x.index_select(0, &x)), "index_select: index has dtype f32"),
            (message(x.scatter(0, &n, &n)), "scatter: source has dtype i32"),
            (message(Tensor::cat(&none, 0)), "cat: it needs at least one input"),
            (message(Tensor::stack(&none, 0)), "stack: it needs at least one input"),
            (message(Tensor::cat(&[&x, &x.t()?], 0)), "cat: x1 has shape [3, 2], expected [3, 3]"),
            (message(Tensor::stack(&[&x, &pair], 0)), "stack: x1 has shape [2], expected [2, 3]"),
            (message(Tensor::stack(&[&x, &n], 0)), "stack: x1 has dtype i32"),
            (
                message(x.pad(&[(1, 1)], 0)),
                "pad: input has shape [2, 3], but there are widths for 1",
            ),
            (message(x.topk(4, 1, true)), "topk: input has 3 along axis 1, fewer than k = 4"),
            (message(x.rms_norm(&pair, 0.0)), "rms_norm: weight has shape [2], expected [3]"),
            (message(x.l2_norm(-1.0)), "l2_norm: epsilon is -1"),
            (message(x.rope(&x, &x, None, Pairing::HalfSplit)), "rope: input has shape [2, 3]"),
            (message(x.pool_mean(None)), "pool_mean: input has shape [2, 3], expected 3 axes"),
        ];
        for (got, start) in refusals {
            assert!(got.starts_with(start), "{got}");
        }
        assert_values(&x + 1, 1..7)
    })
}

#[test]
fn a_size_that_overflows_names_its_op() -> Result<()> {
    on_every_device(|device| {
        let one = floats(device, &[1.0]);
        let long = one.broadcast_to(&[1 << 59])?;
        let refusals = [
            ("zeros", message(Tensor::zeros(device, DType::U8, &[usize::MAX, 2]))),
            ("uniform", message(Tensor::uniform(device, DType::F32, &[1; 9], 0))),
            ("add", message(&long + long.unsqueeze(1))),
            ("pad", message(one.pad(&[(usize::MAX, usize::MAX)], 0))),
            ("cat", message(Tensor::cat(&[&long; 64], 0))),
            ("cat", message(Tensor::cat(&[&long; Concat::MAX_INPUTS + 1], 0))),
        ];
        for (op, got) in refusals {
            assert!(got.starts_with(&format!("{op}: output ")), "{got}");
        }
        let endless = message(Tensor::arange(device, DType::I64, i64::MIN, i64::MAX));
        assert_eq!(endless, "arange: end is too many steps from start");
        assert_values(&one + 1, [2])
    })
}

#[test]
fn a_tensor_above_the_buffer_limit_names_its_op() -> Result<()> {
    let device = shared(Profile::Native);
    let vast = counting(device, &[2]).broadcast_to(&[1 << 40, 2])?;
    let refusals = [
        ("ones", message(vast.ones_like())),
        ("add", message(&vast + 1)),
        ("contiguous", message(vast.contiguous())),
        ("reshape", message(vast.reshape(&[1 << 41]))),
        ("to_device", message(vast.to_device(shared(Profile::Baseline)))),
    ];
    for (op, got) in refusals {
        assert!(got.starts_with(&format!("{op}: output does not fit")), "{got}");
        assert!(got.contains("buffer limit"), "{got}");
    }
    assert_values(vast.i(-1), [0, 1])
}

#[test]
fn an_operand_on_another_device_is_named() {
    let (cpu, gpu) = (&Device::cpu(), shared(Profile::Native));
    for (home, away) in [(cpu, gpu), (gpu, cpu), (gpu, shared(Profile::Baseline))] {
        let (x, stray) = (counting(home, &[2]), counting(away, &[2]));
        let mut many = vec![&x; Concat::MAX_INPUTS + 1];
        many.push(&stray);
        let refusals = [
            ("add: other", message(&x + &stray)),
            ("assign: source", message(x.assign(&stray))),
            ("gather: index", message(x.gather(0, &stray))),
            ("stack: x1", message(Tensor::stack(&[&x, &stray], 0))),
            ("cat: x1025", message(Tensor::cat(&many, 0))),
        ];
        for (culprit, got) in refusals {
            assert_eq!(got, format!("{culprit} is on another device"));
        }
    }
}

#[test]
fn a_long_list_of_tensors_is_numbered_throughout() {
    let (x, odd) = (counting(&Device::cpu(), &[2]), floats(&Device::cpu(), &[1.0]));
    let mut many = vec![&x; Concat::MAX_INPUTS + 1];
    many.push(&odd);
    assert_eq!(
        message(Tensor::cat(&many, 0)),
        "cat: x1025 has dtype f32, expected i32 to match x0"
    );
    let fused = Tensor::fuse_slice(&many, |mut inputs| inputs.remove(0));
    assert_eq!(message(fused), "map: it takes at most 1024 inputs");
}
