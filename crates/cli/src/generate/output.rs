use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::report::Format;

/// Why a continuation ended.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stop {
    EndToken,
    MaxTokens,
    ContextFull,
}

#[derive(Serialize)]
pub(super) struct Ending<'a> {
    pub tokens: &'a [u32],
    pub stop: Stop,
    /// Unless the tokens were the likeliest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
}

#[derive(Serialize)]
struct Line<'a> {
    text: &'a str,
    #[serde(flatten)]
    ending: &'a Ending<'a>,
}

/// One continuation on standard output: as text while it comes, or as a line of JSON at its end.
pub(super) struct Output {
    text: String,
    /// Counts the tokens while JSON waits for the last.
    counter: Option<ProgressBar>,
    is_terminal: bool,
}

impl Output {
    pub(super) fn new(format: Format) -> Result<Self> {
        let style = ProgressStyle::with_template("{spinner} {pos} tokens")?;
        let counter =
            || ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let counter = format.is_json().then(counter);
        Ok(Self { text: String::new(), counter, is_terminal: io::stdout().is_terminal() })
    }

    /// Takes the text of one token. It breaks if the reader has gone.
    pub(super) fn push(&mut self, text: &str) -> Result<ControlFlow<()>> {
        self.counter.iter().for_each(|counter| counter.inc(1));
        self.extend(text)
    }

    fn extend(&mut self, text: &str) -> Result<ControlFlow<()>> {
        self.text.push_str(text);
        match &self.counter {
            Some(_) => Ok(ControlFlow::Continue(())),
            None if self.is_terminal => print(&harmless(text)),
            None => print(text),
        }
    }

    /// Takes the `rest` of the text, and gives all of it unless the reader has gone.
    pub(super) fn finish(mut self, rest: &str, ending: &Ending<'_>) -> Result<Option<String>> {
        if self.extend(rest)?.is_break() {
            return Ok(None);
        }
        let last = match self.counter.take() {
            Some(_) => serde_json::to_string(&Line { text: &self.text, ending })?,
            None => String::new(),
        };
        Ok(print(&(last + "\n"))?.is_continue().then_some(self.text))
    }
}

/// A model could otherwise give the terminal commands.
fn harmless(text: &str) -> String {
    let is_command = |it: char| it.is_control() && !['\n', '\t'].contains(&it);
    text.replace('\r', "").replace(is_command, "\u{fffd}")
}

fn print(text: &str) -> Result<ControlFlow<()>> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        written => written.map(ControlFlow::Continue).context("cannot write to standard output"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_characters() {
        assert_eq!(harmless("a\u{1b}[2J\u{9b}é\r\n\tb"), "a\u{fffd}[2J\u{fffd}é\n\tb");
    }
}
