use std::collections::VecDeque;

use lanefold::Readback;
use lanefold::op::Sample;

use super::Session;
use crate::Result;

/// While the host waits for one token and hands it on, the device has the steps after it to run.
const STEPS_IN_FLIGHT: usize = 3;

/// The tokens that continue a prompt, from [`Session::generate`]. Iterate over it, or await each in turn.
///
/// It may be dropped at any point, and the session used again.
#[derive(Debug)]
#[must_use = "tokens are generated only as they are asked for"]
pub struct Generation<'a> {
    session: &'a mut Session,
    sample: Sample,
    end_tokens: Vec<u32>,
    in_flight: VecDeque<Readback<Vec<i64>>>,
    /// Steps that are yet to be queued.
    steps_left: usize,
    /// The length of the sequence once those in flight have run.
    len: usize,
    /// The last token given out. It is in the cache once the next has come.
    last: Option<u32>,
    has_met_end: bool,
}

impl<'a> Generation<'a> {
    pub(super) fn new(
        session: &'a mut Session,
        sample: Sample,
        end_tokens: &[u32],
        first: Option<Readback<Vec<i64>>>,
        steps: usize,
    ) -> Self {
        Self {
            len: session.tokens.len(),
            session,
            sample,
            end_tokens: end_tokens.into(),
            in_flight: first.into_iter().collect(),
            steps_left: steps,
            last: None,
            has_met_end: false,
        }
    }

    /// Whether it stopped at an end token, and not at a limit.
    pub fn has_met_end(&self) -> bool {
        self.has_met_end
    }

    /// The next token, or `None` after the last and after an error.
    pub async fn next_token(&mut self) -> Result<Option<u32>> {
        let token = self.receive().await;
        if !matches!(token, Ok(Some(_))) {
            self.in_flight.clear();
            self.steps_left = 0;
        }
        token
    }

    async fn receive(&mut self) -> Result<Option<u32>> {
        // The first token goes out as soon as it is there.
        while self.last.is_some() && self.steps_left > 0 && self.in_flight.len() < STEPS_IN_FLIGHT {
            self.in_flight.push_back(self.session.advance(self.len + 1, self.sample)?);
            self.len += 1;
            self.steps_left -= 1;
        }
        // It stays in the queue until it has come, in case this future is dropped.
        let Some(oldest) = self.in_flight.front_mut() else { return Ok(None) };
        let token = u32::try_from(oldest.await?[0]).map_err(|_| self.session.not_finite())?;
        self.in_flight.pop_front();
        self.session.tokens.extend(self.last.replace(token));
        self.has_met_end = self.end_tokens.contains(&token);
        Ok(Some(token).filter(|_| !self.has_met_end))
    }
}

#[cfg(not(target_family = "wasm"))]
impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Self::Item> {
        pollster::block_on(self.next_token()).transpose()
    }
}
