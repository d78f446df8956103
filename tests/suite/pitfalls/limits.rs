//! Sizes at which a workgroup, a grid or a binding runs out.

use std::iter::repeat_n;

use anyhow::Result;
use lanefold::op::{Reduce, Reduction};
use lanefold::{DType, Op, Profile, Tensor};
use lanefold_core::Desc;
use lanefold_kernels::{Call, Caps};

use crate::support::shared;
use crate::tensor::check::*;

#[test]
fn equal_values_keep_their_order() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F32, &[9], [0, 0, 0, 1, 1, 2, 2, 2, 2]);
        assert_values(x.argsort(0, false), 0..9)?;
        assert_values(x.argsort(0, true), [5, 6, 7, 8, 3, 4, 0, 1, 2])
    })
}

#[test]
fn a_row_longer_than_a_workgroup_sorts() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F32, &[2049], (0..2049).rev());
        assert_values(x.argsort(0, false), (0..2049).rev())
    })
}

#[test]
fn a_map_may_need_more_workgroups_than_an_axis_holds() -> Result<()> {
    // One more than 65,536 workgroups of 256 lanes. Where a lane takes several, `tiny` still folds.
    const LEN: usize = (1 << 24) + 1;
    on_every_device(|device| {
        let twos = (vector(device, &vec![1.0; LEN]) + 1)?.to_vec::<f32>()?;
        assert_eq!(twos.iter().filter(|&&two| two == 2.0).count(), LEN);
        Ok(())
    })
}

#[test]
fn empty_tensors_are_ordinary() -> Result<()> {
    on_every_device(|device| {
        let empty = Tensor::zeros(device, DType::F32, &[2, 0, 3])?;
        // The next output may get this buffer.
        drop(Tensor::full(device, DType::F32, &[2, 3], NAN)?);
        assert_values(empty.sum(1), [0; 6])?;
        assert_values(empty.sum_all(), [0])?;
        assert_values(empty.prod_all(), [1])?;
        assert_values(empty.mean_all(), [NAN])?;
        assert_values(empty.pool_mean(None), [0; 6])?;
        assert_values(empty.pad(&[(0, 0), (1, 0), (0, 0)], 7), [7; 6])?;
        let (x, nowhere) = (counting(device, &[2]), counting(device, &[0]));
        assert_values(x.scatter_add(0, &nowhere, &nowhere), [0, 1])?;
        for result in [&empty + 1, empty.softmax(1), empty.argsort(1, false), x.gather(0, &nowhere)]
        {
            assert_values(result, [0; 0])?;
        }
        Ok(())
    })
}

#[test]
fn a_row_is_gathered_from_beyond_the_binding_limit() -> Result<()> {
    let rows: Vec<_> = (0..8193).map(|row| [row as f32; 4096]).collect();
    on_every_device(|device| {
        let gathered = matrix(device, &rows).index_select(0, &vector(device, &[8192, 1]));
        assert_values(gathered, repeat_n(8192, 4096).chain(repeat_n(1, 4096)))
    })
}

#[test]
fn a_sum_is_split_at_legal_offsets_whatever_the_binding_limit() -> Result<()> {
    on_every_device(|device| assert_values(vector(device, &vec![1.0; 600_000]).sum(0), [600_000]))?;

    let mut caps = Caps::baseline();
    (caps.binding_bytes, caps.binding_alignment) = ((1 << 20) - 4, 256);
    let (sum, input) =
        (Op::from(Reduce::new(Reduction::Sum, None)), Desc::contiguous(DType::F32, &[600_000])?);
    let plan = Call::new(&sum, &[input], &sum.infer(&[input])?).plan(&caps)?;
    assert!(plan.launches().len() >= 3);
    for window in plan.launches().iter().flat_map(|launch| launch.windows()) {
        assert!(window.start.is_multiple_of(256), "{window:?}");
        assert!(window.end - window.start <= caps.binding_bytes, "{window:?}");
    }
    Ok(())
}

#[test]
fn more_inputs_than_bindings_are_joined_and_fused() -> Result<()> {
    on_every_device(|device| {
        let parts: Vec<_> = (0..40).map(|part| vector(device, &[part as f32])).collect();
        assert_values(Tensor::cat(&parts, 0), 0..40)?;
        let sum = Tensor::fuse_slice(&Vec::from_iter(&parts), |parts| {
            parts.into_iter().reduce(|sum, part| sum + part).unwrap()
        });
        assert_values(sum, [780])
    })
}

#[test]
fn a_count_of_elements_does_not_wrap_at_32_bits() -> Result<()> {
    let one = floats(shared(Profile::Native), &[1.0]);
    assert_values(one.broadcast_to(&[65_536, 65_536])?.sum_all(), [4_294_967_296.0])
}

#[test]
fn long_loops_run_to_their_end() -> Result<()> {
    on_every_device(|device| {
        let ones = vector(device, &vec![1.0; 100_000]);
        assert_values(ones.cumsum(0), 1..=100_000)?;
        assert_values(ones.sum(0), [100_000])?;
        assert_close(ones.reshape(&[1, 100_000, 1])?.pool_mean(None), [1])?;
        assert_close(ones.rms_norm(None, 0.0), repeat_n(1, 100_000))?;
        assert_close(ones.log_softmax(0), repeat_n(-(1e5_f64.ln()), 100_000))?;
        let first = Tensor::zeros(device, DType::U8, &[100_000])?;
        assert_values(floats(device, &[0.0]).index_add(0, &first, &ones), [100_000])
    })
}
