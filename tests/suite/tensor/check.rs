//! Small tensors with known answers, on every kind of device.

use anyhow::{Context, Result};
use lanefold::{Array, DType, Device, Element, Profile, Scalar, Tensor};

use crate::support::{read, shared};

pub(crate) const INF: f64 = f64::INFINITY;
pub(crate) const NAN: f64 = f64::NAN;

pub(crate) const PROFILES: [Profile; 3] = [Profile::Native, Profile::Baseline, Profile::Tiny];

/// The CPU goes first, so that a mistake in a test is not taken for one in a kernel.
pub(crate) fn on_every_device(test: impl Fn(&Device) -> Result<()>) -> Result<()> {
    test(&Device::cpu()).context("on the CPU")?;
    PROFILES.into_iter().try_for_each(|profile| {
        // A failed assertion shows what the test printed.
        println!("under the {profile} profile");
        test(shared(profile)).with_context(|| format!("under the {profile} profile"))
    })
}

pub(crate) fn vector<T: Element>(device: &Device, elements: &[T]) -> Tensor {
    Tensor::from_slice(device, &[elements.len()], elements).unwrap()
}

pub(crate) fn matrix<T: Element, const N: usize>(device: &Device, rows: &[[T; N]]) -> Tensor {
    Tensor::from_slice(device, &[rows.len(), N], rows.as_flattened()).unwrap()
}

/// Converts on the host, so that it runs no kernel.
pub(crate) fn upload(
    device: &Device,
    dtype: DType,
    shape: &[usize],
    values: impl IntoIterator<Item: Into<Scalar>>,
) -> Tensor {
    Tensor::from_array(device, &Array::from_values(dtype, shape, values).unwrap()).unwrap()
}

pub(crate) fn floats(device: &Device, values: &[f64]) -> Tensor {
    upload(device, DType::F32, &[values.len()], values.iter().copied())
}

/// 0, 1, 2 and so on, as i32.
pub(crate) fn counting(device: &Device, shape: &[usize]) -> Tensor {
    upload(device, DType::I32, shape, 0..shape.iter().product::<usize>() as i32)
}

/// The elements of any dtype, in row-major order.
pub(crate) fn values(tensor: lanefold::Result<Tensor>) -> Result<Vec<f64>> {
    Ok(read(&tensor?)?.to_f64())
}

/// A NaN must meet a NaN.
#[track_caller]
pub(crate) fn assert_values(
    tensor: lanefold::Result<Tensor>,
    expected: impl IntoIterator<Item: Into<f64>>,
) -> Result<()> {
    assert_within(0.0, tensor, expected)
}

/// [`assert_values`], but for the rounding of f32 maths.
#[track_caller]
pub(crate) fn assert_close(
    tensor: lanefold::Result<Tensor>,
    expected: impl IntoIterator<Item: Into<f64>>,
) -> Result<()> {
    assert_within(1e-5, tensor, expected)
}

/// `tolerance` is relative above 1, and absolute below.
#[track_caller]
pub(crate) fn assert_within(
    tolerance: f64,
    tensor: lanefold::Result<Tensor>,
    expected: impl IntoIterator<Item: Into<f64>>,
) -> Result<()> {
    let (got, expected) = (values(tensor)?, Vec::from_iter(expected.into_iter().map(Into::into)));
    assert_eq!(got.len(), expected.len(), "the number of elements");
    for (at, (got, expected)) in got.into_iter().zip(expected).enumerate() {
        let near =
            expected.is_finite() && (got - expected).abs() <= tolerance * expected.abs().max(1.0);
        let same = got == expected || got.is_nan() && expected.is_nan();
        assert!(same || near, "element {at} is {got}, expected {expected}");
    }
    Ok(())
}

/// Each element is a sum that may cancel, so `tolerance` is a share of their root mean square.
#[track_caller]
pub(crate) fn assert_near(tolerance: f64, got: &Tensor, expected: &Tensor) -> Result<()> {
    assert_eq!(got.shape(), expected.shape());
    let (got, expected) = (values(Ok(got.clone()))?, values(Ok(expected.clone()))?);
    let size = (expected.iter().map(|x| x * x).sum::<f64>() / expected.len() as f64).sqrt();
    for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= tolerance * size, "{got} at {at}, expected {expected}");
    }
    Ok(())
}
