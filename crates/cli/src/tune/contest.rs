//! Picking one of a call's variants.

use anyhow::{Context, Result};

/// A variant replaces the default only if it takes at most this share of its time, in every rematch.
const CLEARLY_FASTER: f64 = 0.97;

/// The fastest of many timings is partly luck, so its lead must hold in timings of its own.
const REMATCHES: usize = 3;

/// The rank of the variant to use, where 0 is the default.
///
/// `seconds` holds each variant's time, or `None` if it is wrong. `time` times one of them again.
pub(super) fn winner(
    seconds: &[Option<f64>],
    mut time: impl FnMut(usize) -> Result<f64>,
) -> Result<usize> {
    let right = seconds.iter().enumerate().filter_map(|(rank, &it)| Some((rank, it?)));
    let (fastest, least) =
        right.min_by(|a, b| a.1.total_cmp(&b.1)).context("no variant gave a right result")?;
    let Some(default) = seconds[0] else { return Ok(fastest) };
    if least > default * CLEARLY_FASTER {
        return Ok(0);
    }
    for _ in 0..REMATCHES {
        if time(fastest)? > time(0)? * CLEARLY_FASTER {
            return Ok(0);
        }
    }
    Ok(fastest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steady(seconds: &[Option<f64>]) -> Result<usize> {
        winner(seconds, |rank| seconds[rank].context("a wrong variant was timed"))
    }

    #[test]
    fn only_a_right_and_clearly_faster_variant_wins() -> Result<()> {
        assert_eq!(steady(&[Some(1.0), Some(0.9), None, Some(0.8)])?, 3);
        assert_eq!(steady(&[Some(1.0), Some(0.99), None, Some(2.0)])?, 0);
        assert_eq!(steady(&[Some(1.0)])?, 0);
        Ok(())
    }

    #[test]
    fn a_wrong_default_loses_to_any_right_variant() -> Result<()> {
        assert_eq!(steady(&[None, Some(9.0), Some(8.0)])?, 2);
        assert!(steady(&[None, None]).is_err() && steady(&[]).is_err());
        Ok(())
    }

    #[test]
    fn a_lead_that_fails_once_is_no_lead() -> Result<()> {
        let mut challenger = [0.5, 0.5, 1.0].into_iter();
        let time = |rank| if rank == 0 { Ok(1.0) } else { challenger.next().context("too many") };
        assert_eq!(winner(&[Some(1.0), Some(0.5)], time)?, 0);
        Ok(())
    }
}
