use std::char::REPLACEMENT_CHARACTER;

use super::Tokenizer;
use crate::Result;

/// How many tokens of a prompt are kept, to tell how the first new one is spaced.
const CONTEXT: usize = 8;

const MAX_CHARACTER_BYTES: usize = 4;

/// If this many tokens in a row complete no character, the replacement marks are the text's own.
const MAX_FRUITLESS: usize = 16;

/// Text from tokens as they come, in whole characters.
///
/// A token's text depends on its neighbours: it may hold part of a character, or lose a leading space at the
/// start. So each is decoded after those just before it.
#[derive(Clone, Debug)]
pub struct TextStream {
    tokenizer: Tokenizer,
    /// Tokens whose text has been given out, and then those that are held back.
    tokens: Vec<u32>,
    given: usize,
    /// The bytes of the held tokens' text that have been given out too, as they are whole characters.
    shown: usize,
    fruitless: usize,
}

impl TextStream {
    pub(super) fn new(tokenizer: Tokenizer, prompt: &[u32]) -> Self {
        let spoken = prompt.iter().copied().filter(|&token| !tokenizer.is_silent(token));
        let mut tokens: Vec<_> = spoken.rev().take(CONTEXT).collect();
        tokens.reverse();
        // A run of byte tokens that starts inside a character would spoil all that joined it.
        let starts_whole = |&start: &usize| {
            tokenizer
                .decode(&tokens[start..])
                .is_ok_and(|text| !text.starts_with(REPLACEMENT_CHARACTER))
        };
        let start = (0..MAX_CHARACTER_BYTES.min(tokens.len())).find(starts_whole);
        tokens.drain(..start.unwrap_or(0));
        Self { tokenizer, given: tokens.len(), tokens, shown: 0, fruitless: 0 }
    }

    /// The text that `token` completes, which may be none.
    pub fn push(&mut self, token: u32) -> Result<String> {
        if self.tokenizer.is_silent(token) {
            return Ok(String::new());
        }
        self.tokens.push(token);
        let text = self.unshown()?;
        let whole = text.trim_end_matches(REPLACEMENT_CHARACTER);
        self.fruitless = if whole.is_empty() { self.fruitless + 1 } else { 0 };
        if whole.len() < text.len() && self.fruitless < MAX_FRUITLESS {
            self.shown += whole.len();
            return Ok(whole.into());
        }
        self.tokens.drain(..self.given);
        (self.given, self.shown, self.fruitless) = (self.tokens.len(), 0, 0);
        Ok(text)
    }

    /// What is still held back, with a replacement mark for a character that was never completed.
    pub fn finish(self) -> Result<String> {
        self.unshown()
    }

    fn unshown(&self) -> Result<String> {
        let mut text = self.held_text()?;
        Ok(text.split_off(text.floor_char_boundary(self.shown)))
    }

    fn held_text(&self) -> Result<String> {
        let (before, held) = self.tokens.split_at(self.given);
        match self.tokenizer.decode(&self.tokens)?.strip_prefix(&self.tokenizer.decode(before)?) {
            Some(text) => Ok(text.into()),
            // A run of byte tokens that is not yet valid hides the whole characters in it too.
            None => self.tokenizer.decode(held),
        }
    }
}
