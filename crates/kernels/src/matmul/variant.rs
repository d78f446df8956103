//! The ways to run a product, in the order of a rough model of their times.

use std::fmt;

use super::DEPTH_UNIT;
use super::factor::{Form, Reading};
use super::tiles::Tile;
use super::vector::Vector;
use crate::Caps;
use crate::planner::Verdict;

/// The cores of a large GPU. A smaller one is full sooner, and loses little to a split that it did not need.
const CORES: usize = 128;

/// The lanes that keep one core busy.
const CORE_LANES: usize = 256;

const DISPATCH_MICROSECONDS: f64 = 3.0;
const BYTES_PER_MICROSECOND: f64 = 3e6;

/// Splits of each tile that are worth listing.
const SPLITS_LISTED: usize = 2;

pub(super) struct Problem {
    pub batch: usize,
    pub input: Form,
    pub weights: Form,
    pub depth: usize,
    /// Both factors may be rounded to f16.
    pub may_narrow: bool,
}

pub(super) enum Kernel {
    Vector(Vector),
    Tile(Tile),
}

pub(super) struct Variant {
    pub kernel: Kernel,
    /// Parts of the inner axis, which different workgroups take.
    pub splits: usize,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kernel {
            Kernel::Vector(vector) => vector.fmt(f),
            Kernel::Tile(tile) => write!(f, "{tile}/split{}", self.splits),
        }
    }
}

impl Problem {
    pub(super) fn variants(&self, caps: &Caps) -> Vec<(Variant, Verdict)> {
        let mut tiled = Vec::new();
        for (tile, verdict) in Tile::all(caps, self) {
            let splits = (0..7).map(|log| 1 << log);
            let mut timed: Vec<_> = splits
                .filter(|&splits| splits == 1 || splits * DEPTH_UNIT <= self.depth)
                .map(|splits| (self.microseconds(&tile, splits), splits))
                .collect();
            timed.sort_by(|a, b| a.0.total_cmp(&b.0));
            tiled.extend(timed.into_iter().take(SPLITS_LISTED).map(|(time, splits)| {
                (time, (Variant { kernel: Kernel::Tile(tile), splits }, verdict))
            }));
        }
        tiled.retain(|_| self.input.reading != Reading::Normed);
        tiled.sort_by(|a, b| a.0.total_cmp(&b.0));

        let vectors = Vector::all(caps, self).into_iter();
        let vectors = vectors
            .map(|(it, verdict)| (Variant { kernel: Kernel::Vector(it), splits: 1 }, verdict));
        vectors.chain(tiled.into_iter().map(|(_, variant)| variant)).collect()
    }

    pub(super) fn microseconds(&self, tile: &Tile, splits: usize) -> f64 {
        let (height, width) = (self.input.lines, self.weights.lines);
        let [down, along] = tile.lines.map(|lines| lines as usize);
        let tiles = self.batch * height.div_ceil(down) * width.div_ceil(along);
        let on_a_core = tiles.saturating_mul(splits).div_ceil(CORES) as f64;
        let occupancy = (on_a_core * f64::from(tile.workgroup) / CORE_LANES as f64).min(1.0).sqrt();
        let products = (down * along * (self.depth.div_ceil(splits) + tile.overhead)) as f64;
        let multiplying = on_a_core * products / tile.products_per_microsecond / occupancy;
        // The partial sums are written and read back.
        let partials = 8.0 * splits as f64 * (self.batch * height * width) as f64;
        let adding = DISPATCH_MICROSECONDS + partials / BYTES_PER_MICROSECOND;
        multiplying + if splits > 1 { adding } else { 0.0 }
    }
}
