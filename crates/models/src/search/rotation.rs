use std::f64::consts::FRAC_1_SQRT_2;

use lanefold::{DType, Device, Result, Tensor};

/// A random f32 matrix of [rows, columns] whose columns are orthonormal. `rows` is even, and no less than `columns`.
///
/// Each round pairs the rows at random, and turns each pair by an eighth of a turn. After log2(rows) rounds a
/// row draws on most others, and after as many again its entries are close to normal. A seed gives the same
/// matrix on every device, up to rounding.
pub(super) fn rotation(device: &Device, rows: usize, columns: usize, seed: u64) -> Result<Tensor> {
    let count = |len: usize| Tensor::arange(device, DType::I64, 0, len as i64);
    let (down, along) = (count(rows)?.unsqueeze(1)?, count(columns)?);
    let mut matrix = Tensor::fuse([&down, &along], |[i, j]| i.eq(j).cast(DType::F32))?;

    let rounds = 2 * rows.ilog2() as usize + 4;
    let orders = Tensor::uniform(device, DType::F32, &[rounds, rows], seed)?.argsort(-1, false)?;
    let signs = Tensor::from_slice(device, &[2, 1, 1], &[1.0_f32, -1.0])?;
    for round in 0..rounds {
        let pairs =
            matrix.index_select(0, &orders.narrow(0, round, 1)?.reshape(&[2, rows / 2])?)?;
        let inputs = [&pairs.i(0)?, &pairs.i(1)?, &signs];
        let turned = Tensor::fuse(inputs, |[a, b, sign]| (a + b * sign) * FRAC_1_SQRT_2)?;
        matrix = turned.reshape(&[rows, columns])?;
    }
    Ok(matrix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_angles_and_spreads_every_coordinate() -> Result<()> {
        let matrix = rotation(&Device::cpu(), 64, 50, 1)?;
        for (at, product) in matrix.t()?.matmul(&matrix)?.to_vec::<f32>()?.iter().enumerate() {
            assert!((product - f32::from(at / 50 == at % 50)).abs() < 1e-5, "{product} at {at}");
        }
        // Normal entries have a kurtosis of 3, and a matrix that mixes too little has far more.
        let kurtosis = matrix.pow(4)?.mean_all()?.to_scalar::<f32>()? * 64.0 * 64.0;
        assert!((2.6..3.3).contains(&kurtosis), "{kurtosis}");
        assert_ne!(matrix.to_vec::<f32>()?, rotation(&Device::cpu(), 64, 50, 2)?.to_vec::<f32>()?);
        Ok(())
    }
}
