use std::f64::consts::TAU;

/// An endless stream of standard normal values, the same for the same `seed`.
pub fn normal(seed: u64) -> impl Iterator<Item = f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    // Box and Muller's transform.
    std::iter::repeat_with(move || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos())
}
