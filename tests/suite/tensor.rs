use std::fmt::Debug;

use anyhow::Result;
use lanefold::safetensors::{Reader, save};
use lanefold::{Device, Element, Profile, Tensor, bf16, f16};

use crate::support::{message, shared};

fn assert_round_trips<T: Element + PartialEq + Debug>(
    device: &Device,
    values: [T; 3],
) -> Result<()> {
    let tensor = Tensor::from_slice(device, &[3], &values)?;
    assert_eq!(tensor.to_vec::<T>()?, values);
    assert_eq!(tensor.narrow(0, 1, 1)?.to_vec::<T>()?, values[1..2]);

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("ünï code.safetensors");
    save(&path, [("tail", &tensor.narrow(0, 1, 2)?)])?;
    assert_eq!(Reader::open(&path)?.load("tail", device)?.to_vec::<T>()?, values[1..]);
    Ok(())
}

#[test]
fn every_dtype_round_trips_through_a_device_and_a_file() -> Result<()> {
    for device in [&Device::cpu(), shared(Profile::Baseline)] {
        assert_round_trips(device, [1.5, f32::MAX, -3.0])?;
        assert_round_trips(device, [f16::ONE, f16::MAX, f16::MIN_POSITIVE_SUBNORMAL])?;
        assert_round_trips(device, [bf16::ONE, bf16::MAX, bf16::NEG_INFINITY])?;
        assert_round_trips(device, [1, i32::MIN, 3])?;
        assert_round_trips(device, [1, u32::MAX, 3])?;
        assert_round_trips(device, [1, i64::MIN + 1, 3])?;
        assert_round_trips(device, [1_u8, 255, 3])?;
        assert_round_trips(device, [true, false, true])?;
    }
    Ok(())
}

#[test]
fn views_read_back_in_their_own_order() -> Result<()> {
    let matrix =
        Tensor::from_slice(shared(Profile::Native), &[6], &[0, 1, 2, 3, 4, 5])?.reshape(&[2, 3])?;
    assert_eq!(matrix.transpose(0, 1)?.to_vec::<i32>()?, [0, 3, 1, 4, 2, 5]);
    assert_eq!(matrix.narrow(1, 2, 1)?.broadcast_to(&[2, 2])?.to_vec::<i32>()?, [2, 2, 5, 5]);
    assert_eq!(message(matrix.to_vec::<f32>()), "cannot read a tensor of i32 as f32");
    Ok(())
}
