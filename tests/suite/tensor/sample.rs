//! That draws follow the distribution. The conformance suite holds each device to the CPU's tokens.

use anyhow::Result;
use lanefold::op::Sample;
use lanefold::{DType, Device, Tensor};

use super::check::*;
use crate::support::message;

const DRAWS: usize = 2000;

/// Each token's count must be within four standard deviations of its share of `weights`.
#[track_caller]
fn assert_drawn_by(tokens: &[f64], weights: &[f64]) {
    for (token, weight) in weights.iter().enumerate() {
        let (share, draws) = (weight / weights.iter().sum::<f64>(), tokens.len() as f64);
        let count = tokens.iter().filter(|&&drawn| drawn == token as f64).count() as f64;
        let allowed = 4.0 * (draws * share * (1.0 - share)).sqrt();
        assert!(
            (count - draws * share).abs() <= allowed,
            "{token} came {count} times: {weights:?}"
        );
    }
}

fn draws(device: &Device, logits: &[f64], sample: Sample) -> Result<Vec<f64>> {
    values(floats(device, logits).broadcast_to(&[DRAWS, logits.len()])?.sample(sample, None))
}

#[test]
fn draws_follow_the_softmax_of_what_is_kept() -> Result<()> {
    let (plain, logits) = (Sample::new().with_seed(3), [1.0, 4.0, 0.0, 2.0, 1.0, 8.0].map(f64::ln));
    on_every_device(|device| {
        for (sample, weights) in [
            (plain, [1, 4, 0, 2, 1, 8]),
            (plain.with_temperature(0.5), [1, 16, 0, 4, 1, 64]),
            (plain.with_temperature(1e30), [1, 1, 0, 1, 1, 1]),
            (plain.with_temperature(0.0), [0, 0, 0, 0, 0, 1]),
            // Of the two that tie, the first is kept.
            (plain.with_top_k(4), [1, 4, 0, 2, 0, 8]),
            (plain.with_top_p(0.9), [1, 4, 0, 2, 0, 8]),
            (plain.with_top_p(0.8), [0, 4, 0, 2, 0, 8]),
            // The share is of what top-k has left, and after the temperature.
            (plain.with_top_p(0.8).with_top_k(3), [0, 4, 0, 0, 0, 8]),
            (plain.with_top_p(0.8).with_temperature(0.5), [0, 16, 0, 0, 0, 64]),
            (plain.with_top_p(1e-9), [0, 0, 0, 0, 0, 1]),
        ] {
            assert_drawn_by(&draws(device, &logits, sample)?, &weights.map(f64::from));
        }
        Ok(())
    })
}

#[test]
fn a_row_with_no_finite_peak_gives_its_argmax() -> Result<()> {
    let logits = [[0.0, INF, NAN, NAN], [0.0, INF, INF, 9.0], [-INF; 4], [-INF, -INF, -1e30, -INF]];
    let plain = Sample::new();
    on_every_device(|device| {
        let logits = upload(device, DType::F32, &[4, 4], logits.concat());
        for sample in [plain, plain.with_top_k(3), plain.with_top_p(0.9)] {
            assert_values(logits.sample(sample, None), [2, 1, 0, 2])?;
        }
        Ok(())
    })
}

#[test]
fn a_counter_on_the_device_makes_each_draw_new_and_repeatable() -> Result<()> {
    on_every_device(|device| {
        let (logits, counter) = (floats(device, &[0.0; 4]), counting(device, &[]));
        let tokens = Tensor::zeros(device, DType::I64, &[200])?;
        for step in 0..200 {
            logits.sample_into(Sample::new(), &counter, &tokens.i(step)?)?;
            counter.assign(&(&counter + 1)?)?;
        }
        let tokens = values(Ok(tokens))?;
        assert_drawn_by(&tokens, &[1.0; 4]);
        assert_values(logits.sample(Sample::new(), &vector(device, &[57]).i(0)?), [tokens[57]])?;
        let seeded = |seed| draws(device, &[0.0; 4], Sample::new().with_seed(seed));
        assert_ne!(seeded(1)?, seeded(1 + (1 << 32))?);
        Ok(())
    })
}

#[test]
fn bad_settings_are_named() {
    let (device, plain) = (Device::cpu(), Sample::new());
    let logits = floats(&device, &[0.0; 3]);
    assert_eq!(
        message(logits.sample(plain.with_temperature(-1.0), None)),
        "sample: temperature is -1, expected a finite number that is not negative"
    );
    assert_eq!(
        message(logits.sample(plain.with_top_p(f32::NAN), None)),
        "sample: top_p is NaN, expected 0 to 1"
    );
    assert_eq!(
        message(floats(&device, &[]).sample(plain, None)),
        "sample: input has shape [0], with no tokens to draw from"
    );
    assert_eq!(
        message(logits.sample(plain, &counting(&device, &[2]))),
        "sample: counter has shape [2], which does not broadcast to []"
    );
}
