//! A 16-bit store must be the f32 result rounded to nearest even, bit for bit.

use anyhow::Result;
use lanefold::{Array, DType, Device, Profile, Tensor, bf16, f16};

use crate::support::{gate, read, shared};

/// Runs the gate on `values` in `dtype`, once for each of `rows` different gates.
///
/// Each key and query has one element that is not zero, so no sum depends on its order, and the gates
/// are the same bits in every dtype.
fn gated(device: &Device, dtype: DType, values: &[f64], rows: usize) -> Result<Array> {
    let width = values.len();
    let upload = |dtype, shape: &[usize], values: &mut dyn Iterator<Item = f64>| {
        Tensor::from_array(device, &Array::from_values(dtype, shape, values)?)
    };
    let spike = |height: fn(usize) -> f64| {
        (0..rows * width).map(move |at| if at % width == 0 { height(at / width) } else { 0.0 })
    };
    let ones = upload(dtype, &[1, 1, rows, width], &mut spike(|_| 1.0))?;
    let value = upload(dtype, &[1, 1, width], &mut values.iter().copied())?;
    // The first row's gate is exactly one half.
    let key_scale =
        upload(DType::F32, &[rows, width], &mut spike(|row| (row as f64).sin() / 16.0))?;
    let query_scale = upload(DType::F32, &[rows, width], &mut spike(|_| 1.0))?;
    read(&gate(&[ones.clone(), ones, value, key_scale, query_scale])?)
}

/// Returns how many results were exact ties that had to round towards zero, and away from it.
fn assert_rounds_to_nearest_even(
    device: &Device,
    dtype: DType,
    values: &[f64],
    rows: usize,
) -> Result<[usize; 2]> {
    let wide = gated(device, DType::F32, values, rows)?;
    let narrow = gated(device, dtype, values, rows)?.to_f64();
    let expected = Array::from_values(dtype, wide.shape(), wide.to_f64())?.to_f64();
    let mut ties = [0, 0];
    for ((wide, got), want) in wide.to_f64().into_iter().zip(narrow).zip(expected) {
        assert!(
            got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(),
            "{wide:e} became {got:e}, not {want:e}"
        );
        let mirrored = 2.0 * wide - want;
        let representable = match dtype {
            DType::F16 => f16::from_f64(mirrored).to_f64() == mirrored,
            _ => bf16::from_f64(mirrored).to_f64() == mirrored,
        };
        if wide != want && representable {
            ties[usize::from(want.abs() > wide.abs())] += 1;
        }
    }
    Ok(ties)
}

/// `tiny` rounds in integer arithmetic, and an odd width stores half a `u32` at a time.
fn each_path(values: &[f64], check: impl Fn(&Device, &[f64]) -> Result<()>) -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline, Profile::Tiny] {
        check(shared(profile), values)?;
        check(shared(profile), &values[1..])?;
    }
    Ok(())
}

#[test]
fn f16_ties_go_to_even() -> Result<()> {
    let mantissas: Vec<_> = (0..1024).map(|step| 1.0 + f64::from(step) / 1024.0).collect();
    each_path(&mantissas, |device, values| {
        let ties = assert_rounds_to_nearest_even(device, DType::F16, values, 512)?;
        assert!(ties[0] > 0 && ties[1] > 0, "the data has too few ties: {ties:?}");
        Ok(())
    })
}

#[test]
fn bf16_ties_go_to_even() -> Result<()> {
    let mantissas: Vec<_> = (0..128).map(|step| 1.0 + f64::from(step) / 128.0).collect();
    each_path(&mantissas, |device, values| {
        let ties = assert_rounds_to_nearest_even(device, DType::BF16, values, 12_000)?;
        assert!(ties[0] > 0 && ties[1] > 0, "the data has too few ties: {ties:?}");
        Ok(())
    })
}

#[test]
fn every_f16_survives_the_trip_subnormals_and_nans_too() -> Result<()> {
    let all: Vec<_> = (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f64()).collect();
    each_path(&all, |device, values| {
        // Halving an odd subnormal is a tie.
        let ties = assert_rounds_to_nearest_even(device, DType::F16, values, 3)?;
        assert!(ties[0] >= 1000 && ties[1] >= 1000, "{ties:?}");
        Ok(())
    })
}

#[test]
fn every_bf16_survives_the_trip_nans_too() -> Result<()> {
    let all: Vec<_> = (0..=u16::MAX).map(|bits| bf16::from_bits(bits).to_f64()).collect();
    each_path(&all, |device, values| {
        assert_rounds_to_nearest_even(device, DType::BF16, values, 3).map(drop)
    })
}

/// Each bf16 is followed by low bits that fall short of a tie, make one and pass it.
#[test]
fn a_cast_rounds_to_nearest_even_at_every_bf16() -> Result<()> {
    let low_bits = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
    let all = (0..=0xffff).flat_map(|high| low_bits.map(|low| f32::from_bits(high << 16 | low)));
    let wide: Vec<_> = all.filter(|x| !x.is_subnormal()).collect();
    for profile in [Profile::Native, Profile::Tiny] {
        let tensor = Tensor::from_slice(shared(profile), &[wide.len()], &wide)?;
        for (&x, got) in wide.iter().zip(tensor.to_dtype(DType::BF16)?.to_vec::<bf16>()?) {
            let want = bf16::from_f32(x);
            assert!(
                got.to_bits() == want.to_bits() || got.is_nan() && x.is_nan(),
                "{x:e} became {got:e}"
            );
        }
    }
    Ok(())
}
