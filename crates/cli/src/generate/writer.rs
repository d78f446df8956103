use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lanefold::Device;
use lanefold::op::Sample;
use lanefold_models::decoder::Session;
use lanefold_models::tokenizer::Tokenizer;

use super::output::{Ending, Output, Stop};
use crate::report::{self, Format};

/// A longer prompt shows a bar, which moves by this many tokens.
const PROGRESS_TOKENS: usize = 512;

/// Continues prompts, and prints the text as it comes.
pub(super) struct Writer {
    pub session: Session,
    pub device: Device,
    pub tokenizer: Tokenizer,
    pub sample: Sample,
    pub max_tokens: usize,
    pub format: Format,
    /// A reply stands alone, where a continuation is spaced as it follows its prompt.
    pub is_chat: bool,
    /// What errors call the model.
    pub name: String,
}

impl Writer {
    /// Gives the text, or `None` if nobody reads standard output any more.
    pub(super) fn write(&mut self, prompt: &[u32]) -> Result<Option<String>> {
        let started = Instant::now();
        let held = self.session.tokens().iter().zip(prompt).take_while(|(a, b)| a == b).count();
        let name = self.name.clone();
        self.read_most_of(prompt, held).context(name.clone())?;
        let (sample, ends) = (self.sample, self.tokenizer.end_tokens());
        let mut generation =
            self.session.generate(prompt, sample, self.max_tokens, ends).context(name.clone())?;

        let mut stream = self.tokenizer.stream(if self.is_chat { &[] } else { prompt });
        let mut output = Output::new(self.format)?;
        let (mut tokens, mut first) = (Vec::new(), None);
        for token in &mut generation {
            let token = token.with_context(|| name.clone())?;
            first.get_or_insert_with(Instant::now);
            tokens.push(token);
            if output.push(&stream.push(token)?)?.is_break() {
                return Ok(None);
            }
        }
        let (ended, has_met_end) = (Instant::now(), generation.has_met_end());
        let stop = match has_met_end {
            true => Stop::EndToken,
            false if tokens.len() < self.max_tokens => Stop::ContextFull,
            false => Stop::MaxTokens,
        };
        let seed = (!self.sample.is_greedy()).then_some(self.sample.seed);
        let text = output.finish(&stream.finish()?, &Ending { tokens: &tokens, stop, seed })?;

        // The first token comes of the prompt, and each later one, an end token too, of a step.
        let first = first.unwrap_or(ended);
        let steps = (tokens.len() + usize::from(has_met_end)).saturating_sub(1);
        let mut notes = vec![
            format!(
                "read {} tokens in {:.2} s",
                prompt.len() - held,
                (first - started).as_secs_f64()
            ),
            format!("generated {}{}", tokens.len(), rate(steps, ended - first)),
        ];
        match stop {
            Stop::EndToken => {}
            Stop::MaxTokens => notes.push("reached --max-tokens".into()),
            Stop::ContextFull => notes.push("the context is full".into()),
        }
        notes.extend(seed.map(|seed| format!("seed {seed}")));
        writeln!(io::stderr(), "{}", notes.join("; "))?;
        Ok(text)
    }

    /// Shows the progress of a long prompt, of which the session has `held` tokens.
    fn read_most_of(&mut self, prompt: &[u32], held: usize) -> Result<()> {
        let bar = report::progress(prompt.len())?.with_message("tokens of the prompt");
        if bar.is_hidden() {
            return Ok(());
        }
        for end in (held..prompt.len()).step_by(PROGRESS_TOKENS).skip(1) {
            bar.set_position((end - PROGRESS_TOKENS) as u64);
            self.session.prefill(&prompt[..end])?;
            self.device.sync().wait()?;
        }
        Ok(())
    }
}

fn rate(steps: usize, time: Duration) -> String {
    match steps {
        0 => String::new(),
        _ => format!(" at {:.1} tokens/s", steps as f64 / time.as_secs_f64()),
    }
}
