use super::Tokenizer;
use crate::Result;

/// How many tokens of a prompt are kept, to tell how the first new one is spaced.
const CONTEXT: usize = 8;

/// A character has at most four bytes, so a replacement mark that lasts this many tokens is the text's own.
const MAX_HELD: usize = 16;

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
}

impl TextStream {
    pub(super) fn new(tokenizer: Tokenizer, prompt: &[u32]) -> Self {
        let spoken = prompt.iter().copied().filter(|&token| !tokenizer.is_silent(token));
        let mut tokens: Vec<_> = spoken.rev().take(CONTEXT).collect();
        tokens.reverse();
        Self { tokenizer, given: tokens.len(), tokens }
    }

    /// The text that `token` completes, which may be none.
    pub fn push(&mut self, token: u32) -> Result<String> {
        if self.tokenizer.is_silent(token) {
            return Ok(String::new());
        }
        self.tokens.push(token);
        let (text, held) = (self.pending()?, self.tokens.len() - self.given);
        if text.ends_with(char::REPLACEMENT_CHARACTER) && held < MAX_HELD {
            return Ok(String::new());
        }
        self.tokens.drain(..self.given);
        self.given = held;
        Ok(text)
    }

    /// What is still held back, with a replacement mark for a character that was never completed.
    pub fn finish(self) -> Result<String> {
        self.pending()
    }

    fn pending(&self) -> Result<String> {
        let (before, held) = self.tokens.split_at(self.given);
        match self.tokenizer.decode(&self.tokens)?.strip_prefix(&self.tokenizer.decode(before)?) {
            Some(text) => Ok(text.into()),
            // A run of byte tokens that is not yet valid hides the whole characters in it too.
            None => self.tokenizer.decode(held),
        }
    }
}
