//! Random programs of ops, views and assignments. Every value is a small whole number, so the CPU's answers
//! are the only right ones, whatever the order of a sum.

use lanefold::{Array, DType, Device, GpuOptions, Profile, Readback, Result, Tensor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::support::{private, seeded_by};

const SIDE: usize = 12;
const KINDS: u8 = 14;
const DTYPES: [DType; 5] = [DType::F32, DType::F16, DType::BF16, DType::I32, DType::U8];

/// A kind of step, and numbers that pick its operands and attributes.
type Step = (u8, [u8; 4]);

/// Every tensor is a square. Some are views of others, so an assignment shows in several.
fn run(device: &Device, steps: &[Step]) -> Result<Vec<Array>> {
    let start = |(dtype, seed): (DType, i32)| {
        let values = (0..(SIDE * SIDE) as i32).map(|at| (at * at + seed * at / 3) % 7);
        Tensor::from_array(device, &Array::from_values(dtype, &[SIDE, SIDE], values)?)
    };
    let mut live = DTYPES.into_iter().zip(1..).map(start).collect::<Result<Vec<_>>>()?;
    let mut reads = Vec::new();
    for &(kind, numbers) in steps {
        let [a, b, slot, n] = numbers.map(usize::from);
        let result = step(kind, &live[a % live.len()], &live[b % live.len()], n)?;
        reads.push(result.read());
        // What it replaces goes back to the pool.
        live[slot % DTYPES.len()] = result;
    }
    reads.into_iter().chain(live.iter().map(Tensor::read)).map(Readback::wait).collect()
}

fn step(kind: u8, x: &Tensor, y: &Tensor, n: usize) -> Result<Tensor> {
    let (axis, cut, dtype) = ((n % 2) as isize, 1 + n / 2 % (SIDE - 1), x.dtype());
    let y = &if y.dtype() == dtype { y.clone() } else { y.to_dtype(dtype)? };
    let small = |wide: Tensor| wide.rem(7)?.to_dtype(dtype);
    let square = |thin: Tensor| thin.broadcast_to(&[SIDE, SIDE]);
    match kind {
        0 => x.t(),
        1 => x.flip(axis),
        2 => square(x.narrow(axis, cut, 1)?),
        3 => x.reshape(&[3, 4, SIDE])?.transpose(0, 1)?.reshape(&[SIDE, SIDE]),
        4 => small((x * y)?),
        5 => x.lt(y)?.where_cond(x, &y.t()?),
        6 => square(small(x.sum_keepdim(axis)?)?),
        7 => small(x.cumsum(axis)?),
        8 => small(x.to_dtype(DType::F32)?.matmul(&y.to_dtype(DType::F32)?)?),
        9 => Tensor::cat(&[y.narrow(axis, cut, SIDE - cut)?, x.narrow(axis, 0, cut)?], axis),
        10 => x.gather(axis, &y.argsort(axis, n > 127)?),
        11 => small(x.scatter_add(axis, &y.to_dtype(DType::I32)?, x)?),
        12 => x.to_dtype(DTYPES[n % DTYPES.len()]),
        // A broadcast view cannot be written.
        _ if x.as_view().desc().layout().strides().contains(&0) => x.contiguous(),
        _ => x.narrow(axis, 0, cut)?.assign(&y.narrow(axis, SIDE - cut, cut)?).map(|()| x.clone()),
    }
}

#[test]
fn random_programs_agree_with_the_cpu_on_poisoned_memory() {
    for &profile in Profile::ALL {
        let device = private(GpuOptions::new().profile(profile).poison_memory());
        let programs = vec((0..KINDS, any::<[u8; 4]>()), 10..40);
        let agreed = TestRunner::new(seeded_by(profile as u64, 4)).run(&programs, |steps| {
            prop_assert_eq!(run(&device, &steps)?, run(&Device::cpu(), &steps)?);
            Ok(())
        });
        agreed.unwrap_or_else(|failure| panic!("under {profile}: {failure}"));
    }
}
