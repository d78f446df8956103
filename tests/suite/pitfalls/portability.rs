//! Inputs that trip over subgroup sizes, barriers and shader translators.

use std::iter::repeat_n;

use anyhow::Result;
use lanefold::{DType, Tensor};

use crate::tensor::check::*;

#[test]
fn sums_are_right_on_either_side_of_every_subgroup_size() -> Result<()> {
    on_every_device(|device| {
        [7, 9, 31, 33, 65, 129, 256, 257].into_iter().try_for_each(|len| {
            let x = upload(device, DType::F32, &[len as usize], 1..=len);
            assert_values(x.sum(0), [len * (len + 1) / 2])
        })
    })
}

#[test]
fn rows_that_leave_lanes_idle_sum() -> Result<()> {
    on_every_device(|device| assert_values(matrix(device, &[[1.0; 33]; 3]).sum(1), [33; 3]))
}

#[test]
fn a_scan_past_one_workgroup_is_right_every_time() -> Result<()> {
    on_every_device(|device| {
        let ones = floats(device, &[1.0; 257]);
        (0..100).try_for_each(|_| assert_values(ones.cumsum(0), 1..=257))
    })
}

#[test]
fn lanes_of_a_transpose_do_not_overwrite_each_other() -> Result<()> {
    on_every_device(|device| {
        let x = Tensor::arange(device, DType::F32, 0, 4096)?.reshape(&[64, 64])?;
        assert_values(x.t()?.contiguous(), (0..4096).map(|at| 64 * (at % 64) + at / 64))
    })
}

#[test]
fn a_permutation_is_copied_in_its_new_order() -> Result<()> {
    on_every_device(|device| {
        let x = upload(device, DType::F32, &[2, 2, 2], 0..8);
        assert_values(x.permute([2, 0, 1])?.contiguous(), [0, 2, 4, 6, 1, 3, 5, 7])
    })
}

#[test]
fn a_cast_fills_part_of_a_word() -> Result<()> {
    on_every_device(|device| {
        assert_values(floats(device, &[1.0, 2.0, 255.0]).to_dtype(DType::U8), [1, 2, 255])
    })
}

#[test]
fn each_of_many_rows_starts_its_sum_afresh() -> Result<()> {
    on_every_device(|device| {
        assert_values(matrix(device, &vec![[1.0; 4]; 70_000]).sum(1), repeat_n(4, 70_000))
    })
}

#[test]
fn addition_needs_no_optional_feature() -> Result<()> {
    on_every_device(|device| {
        DType::ALL.iter().filter(|&&dtype| dtype != DType::Bool).try_for_each(|&dtype| {
            assert_values(upload(device, dtype, &[1], [1]) + upload(device, dtype, &[1], [2]), [3])
        })
    })
}
