//! An index that is out of range, which only the device can see.

use anyhow::Result;
use lanefold::op::Pairing;
use lanefold::{DType, Device, GpuOptions, Tensor};

use crate::support::{message, private};
use crate::tensor::check::*;

/// Gives `check` the result of each bad call, and the error that it must lead to.
fn each_bad_call(
    device: &Device,
    check: impl Fn(lanefold::Result<Tensor>, &str) -> Result<()>,
) -> Result<()> {
    let check =
        |result, culprit| check(result, &format!("{culprit} holds a value that is out of range"));
    let (x, source) = (counting(device, &[3]), counting(device, &[2]));
    // The low half of the i64 is in range.
    let indices =
        [vector(device, &[0, 3]), vector(device, &[-1, 0]), vector(device, &[1_i64 << 32, 0])];
    for index in &indices {
        check(x.index_select(0, index), "index_select: index")?;
        check(x.gather(0, index), "gather: index")?;
        check(x.scatter(0, index, &source), "scatter: index")?;
        check(x.scatter_add(0, index, &source), "scatter_add: index")?;
        check(x.index_add(0, index, &source), "index_add: index")?;
    }
    let (heads, table) =
        (upload(device, DType::F32, &[1, 2, 1, 2], 0..4), matrix(device, &[[1.0]; 3]));
    check(heads.rope(&table, &table, &indices[0], Pairing::HalfSplit), "rope: positions")?;
    check(counting(device, &[1, 2, 1]).pack(&indices[0], 2), "pack: offsets")?;
    check(counting(device, &[2, 1]).unpack(&indices[0], 2), "unpack: offsets")
}

#[test]
fn the_cpu_refuses_a_bad_index_at_once() -> Result<()> {
    let device = Device::cpu();
    each_bad_call(&device, |result, expected| {
        assert_eq!(message(result), expected);
        Ok(device.sync().wait()?)
    })
}

#[test]
fn a_gpu_fails_every_read_after_a_bad_index_until_it_is_cleared() -> Result<()> {
    for profile in PROFILES {
        let device = private(GpuOptions::new().profile(profile));
        let bystander = counting(&device, &[2]);
        each_bad_call(&device, |result, expected| {
            assert_eq!(message(result?.read().wait()), expected, "{profile}");
            assert_eq!(message(device.sync().wait()), expected);
            assert_eq!(
                bystander.to_string(),
                format!("tensor(<{expected}>, dtype=i32, shape=[2])")
            );
            device.clear_index_error()?;
            assert_values(bystander.gather(0, &bystander), [0, 1])
        })?;
    }
    Ok(())
}
