//! Between vectors of about unit length and what [`Tensor::polar_scan`] takes.

use std::f64::consts::TAU;

use lanefold::op::PolarScan;
use lanefold::{DType, Device, Expr, Result, Tensor};

use super::Compression;
use super::rotation::rotation;

const BINS: usize = PolarScan::BINS;

/// Where the levels of a compact radius end, in units of its root mean square. One radius in 2,500 is longer.
const LONGEST_RADIUS: f64 = 2.8;

#[derive(Debug)]
pub(super) struct Codec {
    compression: Compression,
    /// [2 · pairs, dimensions]. It may add dimensions, to fill the last group.
    rotation: Tensor,
    /// [2, bins]: the direction of each bin's centre, as long as one unit of radius.
    centres: Tensor,
    unit: f64,
}

impl Codec {
    pub(super) fn new(
        device: &Device,
        dimensions: usize,
        compression: Compression,
        seed: u64,
    ) -> Result<Self> {
        let pairs = dimensions.div_ceil(2).next_multiple_of(group_width(compression));
        // Rotated, vectors of like length have radii of the same spread, so none needs a scale of its own.
        let unit = match compression {
            Compression::Compact => LONGEST_RADIUS / BINS as f64 / (pairs as f64).sqrt(),
            Compression::Precise => 1.0,
        };
        let angles = (0..BINS).map(|bin| (bin as f64 + 0.5) * TAU / BINS as f64);
        let centres = angles.clone().map(f64::cos).chain(angles.map(f64::sin));
        let centres: Vec<_> = centres.map(|coordinate| (coordinate * unit) as f32).collect();
        let centres = Tensor::from_slice(device, &[2, BINS], &centres)?;
        Ok(Self {
            compression,
            rotation: rotation(device, 2 * pairs, dimensions, seed)?,
            centres,
            unit,
        })
    }

    pub(super) fn device(&self) -> &Device {
        self.rotation.device()
    }

    pub(super) fn dimensions(&self) -> usize {
        self.rotation.shape()[1]
    }

    /// The groups of a vector, and the pairs in each.
    pub(super) fn shape(&self) -> [usize; 2] {
        let width = group_width(self.compression);
        [self.rotation.shape()[0] / 2 / width, width]
    }

    /// The dtypes of what [`Codec::encode`] gives.
    pub(super) fn dtypes(&self) -> &'static [DType] {
        match self.compression {
            Compression::Compact => &[DType::U8],
            Compression::Precise => &[DType::U8, DType::F32],
        }
    }

    /// The codes of `vectors`, and then any radii, each [vectors, groups, width].
    pub(super) fn encode(&self, vectors: &Tensor) -> Result<Vec<Tensor>> {
        let [x, y] = self.pairs(vectors, self.shape())?;
        let radius = |x: &Expr, y: &Expr| (x * x + y * y).sqrt();
        let parts = match self.compression {
            Compression::Compact => vec![Tensor::fuse([&x, &y], |[x, y]| {
                let level = (radius(&x, &y) * self.unit.recip()).floor().minimum(BINS as f64 - 1.0);
                (level * BINS as f64 + bin(x, y)).cast(DType::U8)
            })],
            Compression::Precise => vec![
                Tensor::fuse([&x, &y], |[x, y]| bin(x, y).cast(DType::U8)),
                Tensor::fuse([&x, &y], |[x, y]| radius(&x, &y)),
            ],
        };
        parts.into_iter().collect()
    }

    /// [queries, pairs, bins]: each rotated pair of a query, dotted with the centre of each bin.
    pub(super) fn table(&self, queries: &Tensor) -> Result<Tensor> {
        let [x, y] = self.pairs(queries, [self.rotation.shape()[0] / 2, 1])?;
        let (cos, sin) = (self.centres.i(0)?, self.centres.i(1)?);
        Tensor::fuse([&x, &y, &cos, &sin], |[x, y, cos, sin]| x * cos + y * sin)
    }

    /// The first and the second coordinates of the rotated pairs, with each vector's in this `shape`.
    fn pairs(&self, vectors: &Tensor, shape: [usize; 2]) -> Result<[Tensor; 2]> {
        let rotated = vectors.linear(&self.rotation, None)?;
        let halves = rotated.reshape(&[vectors.shape()[0], 2, shape[0], shape[1]])?;
        Ok([halves.i((.., 0))?, halves.i((.., 1))?])
    }
}

/// The pairs whose codes, or whose radii, make one 16-byte load.
fn group_width(compression: Compression) -> usize {
    match compression {
        Compression::Compact => 16,
        Compression::Precise => 4,
    }
}

/// The bin of the angle of (x, y), found within the first quadrant and then reflected.
fn bin(x: Expr, y: Expr) -> Expr {
    let is_past = |edge: usize| {
        let slope = (edge as f64 * TAU / BINS as f64).tan();
        y.clone().abs().gt(x.clone().abs() * slope).cast(DType::F32)
    };
    let quadrant = (2..BINS / 4).map(is_past).fold(is_past(1), |sum, next| sum + next);
    let half = x.lt(0).select((BINS / 2 - 1) as f64 - quadrant.clone(), quadrant);
    y.lt(0).select((BINS - 1) as f64 - half.clone(), half)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An angle is out by 0.113 radians in the mean square. Decoding at a bin's edge would double the error.
    #[test]
    fn scores_are_as_near_as_the_bins_allow() -> Result<()> {
        let device = Device::cpu();
        let vectors = Tensor::normal(&device, DType::F32, &[60, 96], 1)?.l2_norm(0.0)?;
        let exact = vectors.linear(&vectors, None)?;
        for (compression, allowed) in [(Compression::Precise, 0.12), (Compression::Compact, 0.135)]
        {
            let codec = Codec::new(&device, 96, compression, 0)?;
            let parts = codec.encode(&vectors)?;
            let scores = codec.table(&vectors)?.polar_scan(&parts[0], parts.get(1))?;
            let mean_square = (scores - &exact)?.sqr()?.mean_all()?.to_scalar::<f32>()?;
            let error = (mean_square * 96.0).sqrt();
            assert!(error < allowed, "{compression:?}: {error}");
        }
        Ok(())
    }
}
