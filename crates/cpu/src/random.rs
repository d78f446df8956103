use std::f64::consts::TAU;

use lanefold_core::op::{Distribution, Random};
use lanefold_core::{Array, Result};

pub(crate) fn random(op: &Random) -> Result<Array> {
    let fraction = |word: u32, bits: u32| f64::from(word >> (32 - bits)) / f64::from(1 << bits);
    let halves = |whole: u64| [whole as u32, (whole >> 32) as u32];
    let draw = |index: usize| {
        let [first, second] = threefry(halves(op.seed), halves(index as u64));
        if op.distribution == Distribution::Uniform {
            return fraction(first, op.dtype.precision());
        }
        (-2.0 * (1.0 - fraction(first, 24)).ln()).sqrt() * (TAU * fraction(second, 24)).cos()
    };
    Array::from_values(op.dtype, &op.shape, (0..op.shape.iter().product()).map(draw))
}

/// Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
pub(crate) fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let (mut a, mut b) = (counter[0].wrapping_add(key[0]), counter[1].wrapping_add(key[1]));
    for group in 1..=5 {
        for rotation in if group % 2 == 1 { [13, 15, 26, 6] } else { [17, 29, 16, 24] } {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[group % 3]);
        b = b.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    [a, b]
}

#[cfg(test)]
mod tests {
    #[test]
    fn threefry_gives_its_published_answers() {
        assert_eq!(super::threefry([0, 0], [0, 0]), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(super::threefry([u32::MAX; 2], [u32::MAX; 2]), [0x1cb9_96fc, 0xbb00_2be7]);
    }
}
