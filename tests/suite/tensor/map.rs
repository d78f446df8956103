use std::collections::BTreeSet;

use anyhow::Result;
use lanefold::{DType, Device, Op, Tensor};

use super::check::*;
use crate::support::{message, random, read};

/// The methods spell their formulas apart from `Op::parse`, which the conformance suite checks.
#[test]
fn every_named_map_has_a_method_that_agrees_with_it() -> Result<()> {
    let cpu = Device::cpu();
    let x = floats(&cpu, &[-2.5, -0.4, 0.0, 0.7, 3.0, INF, NAN]);
    let y = floats(&cpu, &[2.0, -0.4, 1.0, -3.0, 0.5, 1.0, 1.0]);
    let (a, b) = (vector(&cpu, &[-12, 5, 7]), vector(&cpu, &[2, 3, 1]));
    let (positive, mut covered) = (y.gt(0)?, BTreeSet::new());
    let mut agrees = |name, attrs: &[_], inputs: &[_], method: lanefold::Result<Tensor>| {
        let op = Op::parse(name, attrs, |_| inputs.len() == 4)?;
        assert_eq!(read(&method?)?, read(&Tensor::apply_on(&cpu, &op, inputs)?[0])?, "{name}");
        covered.insert(name);
        anyhow::Ok(())
    };
    macro_rules! plain {
        ($x:ident: $($name:ident)*) => { $(agrees(stringify!($name), &[], &[&$x], $x.$name())?;)* };
        ($x:ident $y:ident: $($name:ident)*) => {
            $(agrees(stringify!($name), &[], &[&$x, &$y], $x.$name(&$y))?;)*
        };
    }
    plain!(x: copy neg abs sign recip sqr sqrt rsqrt exp expm1 log log1p sin cos tanh erf erfc);
    plain!(x: ceil floor round relu sigmoid silu gelu gelu_tanh isnan isinf);
    plain!(x y: add sub mul div rem pow minimum maximum eq ne lt le gt ge);
    plain!(a: not);
    plain!(a b: and or xor shl shr);
    agrees("cast", &[("dtype", "bf16")], &[&x], x.to_dtype(DType::BF16))?;
    agrees("elu", &[("alpha", "0.5")], &[&x], x.elu(0.5))?;
    agrees("affine", &[("scale", "2"), ("shift", "3")], &[&x], x.affine(2, 3))?;
    agrees("clamp", &[("min", "-1"), ("max", "2")], &[&x], x.clamp(-1, 2))?;
    agrees("where", &[], &[&positive, &x, &y], positive.where_cond(&x, &y))?;
    agrees("fill", &[("shape", "7"), ("value", "4")], &[], x.full_like(4))?;
    agrees("arange", &[("end", "4")], &[], Tensor::arange(&cpu, DType::F32, 0, 4))?;

    let [u, v] = [1, 2].map(|seed| random(&cpu, DType::F32, &[7], seed));
    let (both, bias) = (Tensor::cat(&[&x, &y], 0)?, Tensor::cat(&[&u, &v], 0)?);
    macro_rules! gated {
        ($($name:ident $halves:ident),*) => {$(
            agrees(stringify!($name), &[], &[&x, &y], x.$name(&y, None))?;
            agrees(stringify!($name), &[], &[&x, &y], both.$halves(None))?;
            agrees(stringify!($name), &[], &[&x, &y, &u, &v], x.$name(&y, Some([&u, &v])))?;
            agrees(stringify!($name), &[], &[&x, &y, &u, &v], both.$halves(&bias))?;
        )*};
    }
    gated!(swiglu swiglu_halves, geglu geglu_halves, geglu_tanh geglu_tanh_halves);

    let is_map = |name: &&str| matches!(Op::parse(name, &[], |_| false), Ok(Op::Map(_)));
    let missed: Vec<_> =
        Op::names().filter(is_map).filter(|name| !covered.contains(name)).collect();
    assert!(missed.is_empty(), "{missed:?} have no method");
    Ok(())
}

#[test]
fn operators_take_tensors_results_and_numbers_on_either_side() -> Result<()> {
    on_every_device(|device| {
        let (a, b) = (vector(device, &[1.0, 2.0]), matrix(device, &[[4.0], [8.0]]));
        assert_values((&a + &b)? * 2.0, [10, 12, 18, 20])?;
        assert_values(&a * a.sqr() + &a - a.sqr()?, [1, 6])?;
        assert_values(a.clone() - b.clone(), [-3, -2, -7, -6])?;
        assert_values((1.0 - &a)?.abs() * a.clone(), [0, 2])?;
        assert_close(8 / &a, [8, 4])?;
        assert_close(-&a + &(&a / 4.0_f32)?, [-0.75, -1.5])?;

        let n = vector(device, &[-7, 6]);
        assert_values(&n % 4, [1, 2])?;
        assert_values(&n & 3, [1, 2])?;
        assert_values(&n | 3, [-5, 7])?;
        assert_values(&n ^ 3, [-6, 5])?;
        assert_values(&n >> 1, [-4, 3])?;
        assert_values(1 << n.abs()?, [128, 64])?;
        assert_values(!n.lt(0)? & n.ne(0)?, [0, 1])
    })
}

#[test]
fn a_chain_of_operators_gives_its_first_error() {
    let (x, n) = (floats(&Device::cpu(), &[1.0]), vector(&Device::cpu(), &[1]));
    let first = "add: other has dtype i32, expected f32 to match input";
    assert_eq!(message((&x + &n) * &x - &n), first);
    assert_eq!(message(&x * (&x + &n)), first);
}

#[test]
fn selections_take_numbers_or_tensors() -> Result<()> {
    on_every_device(|device| {
        let (x, mask) = (counting(device, &[2, 2]), vector(device, &[true, false]));
        assert_values(x.masked_fill(&mask, -1), [-1, 1, -1, 3])?;
        assert_values(mask.where_cond(7, &x), [7, 1, 7, 3])?;
        assert_values(x.clamp(vector(device, &[1, 0]), 2), [1, 1, 2, 2])?;
        assert_eq!(mask.where_cond(0.5, 2)?.to_vec::<f32>()?, [0.5, 2.0]);
        Ok(())
    })
}

#[test]
fn constructors_fill_every_dtype() -> Result<()> {
    on_every_device(|device| {
        for &dtype in DType::ALL {
            let zeros = Tensor::zeros(device, dtype, &[3, 1])?;
            for like in [zeros.ones_like()?, zeros.zeros_like()?, zeros.empty_like()?] {
                assert_eq!((like.device(), like.dtype(), like.dims()?), (device, dtype, [3, 1]));
            }
            assert_values(Ok(zeros), [0; 3])?;
            assert_values(Tensor::ones(device, dtype, &[]), [1])?;
        }
        assert_eq!(Tensor::full(device, DType::I64, &[], i64::MIN)?.to_scalar::<i64>()?, i64::MIN);
        assert_values(Tensor::arange(device, DType::U8, 254, 256), [254, 255])?;
        assert_values(Tensor::arange(device, DType::F32, 3, 3), [0; 0])?;
        assert_values(Tensor::arange_step(device, DType::I32, 5, -2, -3), [5, 2, -1])?;
        assert_values(Tensor::arange_step(device, DType::F16, 0.0, 0.6, 0.25), [0.0, 0.25, 0.5])
    })
}

#[test]
fn assign_broadcasts_into_any_view_and_every_alias_sees_it() -> Result<()> {
    on_every_device(|device| {
        let x = counting(device, &[2, 4]);
        let (alias, copy) = (x.clone(), x.copy()?);
        x.slice(1, .., 2)?.flip(1)?.assign(vector(device, &[10, 20]))?;
        x.i((-1, -1))?.assign(-1)?;
        x.i(..0)?.assign(99)?;
        assert_values(Ok(alias), [20, 1, 10, 3, 20, 5, 10, -1])?;
        assert_values(Ok(copy), 0..8)
    })
}
