//! Random programs of ops, views and assignments. Every value is a small whole number, so the CPU's answers
//! are the only right ones, whatever the order of a sum. Ops that round branch off from those values,
//! and feed no later step.

use lanefold::{Array, DType, Device, GpuOptions, Profile, Readback, Result, Tensor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::support::{private, seeded_by};

/// The factors of a square's side. A row's sum is still exact in bf16.
const SIDES: [[usize; 2]; 3] = [[3, 4], [3, 5], [5, 8]];
const EXACT_KINDS: u8 = 14;
const KINDS: u8 = EXACT_KINDS + 4;
const DTYPES: [DType; 5] = [DType::F32, DType::F16, DType::BF16, DType::I32, DType::U8];

/// A kind of step, and numbers that pick its operands and attributes.
type Step = (u8, [u8; 4]);

/// Rounding in f32, of results that are about 10 at most.
const TOLERANCE: f64 = 1e-4;

/// Every tensor is a square. Some are views of others, so an assignment shows in several.
///
/// Gives the exact results, and then the rounded ones.
fn run(device: &Device, factors: [usize; 2], steps: &[Step]) -> Result<[Vec<Array>; 2]> {
    let side = factors[0] * factors[1];
    let start = |(dtype, seed): (DType, i32)| {
        let values = (0..(side * side) as i32).map(|at| (at * at + seed * at / 3) % 7);
        Tensor::from_array(device, &Array::from_values(dtype, &[side, side], values)?)
    };
    let mut live = DTYPES.into_iter().zip(1..).map(start).collect::<Result<Vec<_>>>()?;
    let (mut exact, mut rounded) = (Vec::new(), Vec::new());
    for &(kind, numbers) in steps {
        let [a, b, slot, n] = numbers.map(usize::from);
        let (x, y) = (&live[a % live.len()], &live[b % live.len()]);
        if kind >= EXACT_KINDS {
            rounded.push(rounding_step(kind - EXACT_KINDS, x, y, n)?.read());
            continue;
        }
        let result = step(kind, factors, x, y, n)?;
        exact.push(result.read());
        // What it replaces goes back to the pool.
        live[slot % DTYPES.len()] = result;
    }
    exact.extend(live.iter().map(Tensor::read));
    let wait =
        |reads: Vec<Readback<_>>| reads.into_iter().map(Readback::wait).collect::<Result<_>>();
    Ok([wait(exact)?, wait(rounded)?])
}

fn rounding_step(kind: u8, x: &Tensor, y: &Tensor, n: usize) -> Result<Tensor> {
    let (x, y) = (x.to_dtype(DType::F32)?, y.to_dtype(DType::F32)?);
    let (line, side) = (y.narrow(0, 0, 1)?.squeeze(0)?, x.shape()[0]);
    let head = |square: &Tensor| square.unsqueeze(1)?.unsqueeze(0);
    match kind {
        0 => x.softmax((n % 2) as isize),
        1 => x.rms_norm(None, 1.0),
        2 => x.layer_norm(None, &line, 1.0),
        _ => head(&x.narrow(0, 0, 1 + n % side)?)?.attention(&head(&y)?, &head(&y.t()?)?),
    }
}

fn step(kind: u8, [bands, rows]: [usize; 2], x: &Tensor, y: &Tensor, n: usize) -> Result<Tensor> {
    let side = bands * rows;
    let (axis, cut, dtype) = ((n % 2) as isize, 1 + n / 2 % (side - 1), x.dtype());
    let y = &if y.dtype() == dtype { y.clone() } else { y.to_dtype(dtype)? };
    let small = |wide: Tensor| wide.rem(7)?.to_dtype(dtype);
    let square = |thin: Tensor| thin.broadcast_to(&[side, side]);
    match kind {
        0 => x.t(),
        1 => x.flip(axis),
        2 => square(x.narrow(axis, cut, 1)?),
        3 => x.reshape(&[bands, rows, side])?.transpose(0, 1)?.reshape(&[side, side]),
        4 => small((x * y)?),
        5 => x.lt(y)?.where_cond(x, &y.t()?),
        6 => square(small(x.sum_keepdim(axis)?)?),
        7 => small(x.cumsum(axis)?),
        8 => small(x.to_dtype(DType::F32)?.matmul(&y.to_dtype(DType::F32)?)?),
        9 => Tensor::cat(&[y.narrow(axis, cut, side - cut)?, x.narrow(axis, 0, cut)?], axis),
        10 => x.gather(axis, &y.argsort(axis, n > 127)?),
        11 => small(x.scatter_add(axis, &y.to_dtype(DType::I32)?, x)?),
        12 => x.to_dtype(DTYPES[n % DTYPES.len()]),
        // A broadcast view cannot be written.
        _ if x.as_view().desc().layout().strides().contains(&0) => x.contiguous(),
        _ => x.narrow(axis, 0, cut)?.assign(&y.narrow(axis, side - cut, cut)?).map(|()| x.clone()),
    }
}

#[test]
fn random_programs_agree_with_the_cpu_on_poisoned_memory() {
    for &profile in Profile::ALL {
        let device = private(GpuOptions::new().profile(profile).poison_memory());
        let programs = (select(&SIDES), vec((0..KINDS, any::<[u8; 4]>()), 10..40));
        let mut runner = TestRunner::new(seeded_by(profile as u64, 4));
        let agreed = runner.run(&programs, |(factors, steps)| {
            let [exact, rounded] = run(&device, factors, &steps)?;
            let [cpu_exact, cpu_rounded] = run(&Device::cpu(), factors, &steps)?;
            prop_assert_eq!(exact, cpu_exact);
            let values = |arrays: Vec<Array>| arrays.into_iter().flat_map(|it| it.to_f64());
            for (value, wanted) in values(rounded).zip(values(cpu_rounded)) {
                prop_assert!((value - wanted).abs() <= TOLERANCE, "{value} is not {wanted}");
            }
            Ok(())
        });
        agreed.unwrap_or_else(|failure| panic!("under {profile}: {failure}"));
    }
}
