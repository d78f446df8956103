use std::fmt::Debug;

use anyhow::Result;
use lanefold::safetensors::{Reader, load, save};
use lanefold::{Device, Element, Profile, Tensor, bf16, f16};

use super::check::*;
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

#[test]
fn a_whole_file_loads_and_saves_again() -> Result<()> {
    let (folder, device) = (tempfile::tempdir()?, Device::cpu());
    let path = folder.path().join("model.safetensors");
    save(&path, [("b", &counting(&device, &[2, 2]).t()?), ("a", &Tensor::scalar(&device, 0.5)?)])?;
    save(&path, &load(&path, &device)?)?;

    let tensors = load(&path, shared(Profile::Native))?;
    assert_eq!(Vec::from_iter(tensors.keys()), ["a", "b"]);
    assert_eq!((tensors["a"].rank(), tensors["a"].to_scalar::<f32>()?), (0, 0.5));
    assert_eq!(tensors["b"].to_vec::<i32>()?, [0, 2, 1, 3]);
    assert!(message(load(folder.path().join("absent"), &device)).contains("absent"));
    Ok(())
}

#[test]
fn a_view_moves_between_devices_and_is_copied_only_if_it_must() -> Result<()> {
    let mut tensor = counting(&Device::cpu(), &[2, 3]).t()?;
    for device in [shared(Profile::Native), shared(Profile::Baseline), &Device::cpu()] {
        tensor = tensor.to_device(device)?;
        assert_eq!((tensor.device(), tensor.dims()?), (device, [3, 2]));
        assert_eq!(tensor.to_vec::<i32>()?, [0, 3, 1, 4, 2, 5]);
        assert!(tensor.to_device(device)?.as_view().buffer().is(tensor.as_view().buffer()));
    }
    Ok(())
}
