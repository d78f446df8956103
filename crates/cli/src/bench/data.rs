//! What inputs hold. Each is a short tile repeated, so it is quick to make and the host knows all of it.

use std::sync::{Arc, LazyLock};

use lanefold::{Array, DType, Device, Result};
use lanefold_conformance::normal;
use lanefold_core::{Buffer, Desc, Quant};

/// Random data repeats after this many elements: a prime, so that no two rows are alike.
const PERIOD: usize = 1_000_003;

/// Quantised data repeats after this many blocks, which is a prime too.
const BLOCKS: usize = 10_007;

/// Centred, as the mean of a repeated tile would add up to more than an f16 holds.
static NORMALS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let values: Vec<_> = normal(0).take(PERIOD).collect();
    let mean = values.iter().sum::<f64>() / PERIOD as f64;
    values.iter().map(|value| value - mean).collect()
});

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Data {
    Normal,
    /// Random indices below this, which may repeat.
    Below(usize),
    /// Each index below this once, in random order.
    Permutation(usize),
    Listed(Vec<i64>),
    /// Random codes, with scales that are finite and of like size.
    Blocks(Quant),
    /// Biased exponents of a few powers of two below 1.
    Exponents,
}

impl Data {
    pub(super) fn tile(&self, dtype: DType) -> Result<Array> {
        match *self {
            Self::Normal => Array::from_values(dtype, &[PERIOD], NORMALS.iter().copied()),
            Self::Below(end) => {
                Array::from_values(dtype, &[PERIOD], words().map(|word| word % end as u32))
            }
            Self::Exponents => {
                Array::from_values(dtype, &[PERIOD], words().map(|word| 123 + word % 4))
            }
            Self::Blocks(format) => {
                let len = BLOCKS * format.block_bytes();
                let mut bytes: Vec<_> = words().flat_map(u32::to_le_bytes).take(len).collect();
                for block in bytes.chunks_exact_mut(format.block_bytes()) {
                    // The upper byte of an f16 from 2⁻⁸ to 2⁻⁷.
                    format
                        .scale_offsets()
                        .iter()
                        .for_each(|at| block[at + 1] = 0x1c | block[at + 1] & 3);
                }
                if format == Quant::Mxfp8 {
                    // Its one magnitude that is NaN has every bit set.
                    bytes.iter_mut().for_each(|code| *code &= !0x40);
                }
                Array::new(dtype, &[len], bytes)
            }
            Self::Permutation(len) => {
                let mut order: Vec<_> = (0..len as u32).collect();
                order.sort_by_key(|&index| NORMALS[index as usize % PERIOD].to_bits());
                Array::from_values(dtype, &[len], order)
            }
            Self::Listed(ref values) => {
                Array::from_values(dtype, &[values.len()], values.iter().copied())
            }
        }
    }

    /// Where in its tile a buffer starts. `seed` moves the random ones, so that operands differ.
    pub(super) fn start(&self, seed: usize) -> usize {
        match self {
            Self::Normal | Self::Below(_) | Self::Exponents => seed % 1009 * 991,
            Self::Blocks(format) => seed % 1009 * 9 * format.block_bytes(),
            Self::Permutation(_) | Self::Listed(_) => 0,
        }
    }
}

/// The middle bits of a random float's fraction are uniform.
fn words() -> impl Iterator<Item = u32> {
    NORMALS.iter().map(|value| (value.to_bits() >> 8) as u32)
}

/// The contents of one buffer: a tile, repeated from some element of it.
#[derive(Clone)]
pub(super) struct Pattern {
    tile: Arc<Array>,
    start: usize,
}

impl Pattern {
    pub(super) fn new(tile: Arc<Array>, start: usize) -> Self {
        Self { tile, start }
    }

    pub(super) fn fill(&self, device: &Device, buffer: &Buffer) -> Result<()> {
        let (before, from) = self.tile.bytes().split_at(self.start * self.tile.dtype().size());
        if let Some(all) = from.get(..buffer.len() as usize) {
            return device.backend().write(buffer, 0, all);
        }
        // Four periods are whole 32-bit words, which upload faster.
        let chunk = [from, before].repeat(4).concat();
        for offset in (0..buffer.len()).step_by(chunk.len()) {
            let len = (chunk.len() as u64).min(buffer.len() - offset) as usize;
            device.backend().write(buffer, offset, &chunk[..len])?;
        }
        Ok(())
    }

    /// What a view of the buffer shows.
    pub(super) fn view(&self, desc: &Desc) -> Result<Array> {
        let (size, period) = (desc.dtype().size(), self.tile.shape()[0]);
        let element = |at| &self.tile.bytes()[(self.start + at) % period * size..][..size];
        let bytes = desc.layout().positions().flat_map(element).copied().collect();
        Array::new(desc.dtype(), desc.shape(), bytes)
    }

    /// The sum of the first `len` elements, and the sum of their squares.
    pub(super) fn sums(&self, len: usize) -> (f64, f64) {
        let tile = self.tile.to_f64();
        let values = tile.iter().cycle().skip(self.start).take(len);
        values.fold((0.0, 0.0), |(sum, squares), value| (sum + value, squares + value * value))
    }
}
