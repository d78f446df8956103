//! Between text and tokens.
//!
//! ```no_run
//! use lanefold_models::checkpoint::Checkpoint;
//! use lanefold_models::tokenizer::{Message, Tokenizer};
//!
//! let tokenizer = Tokenizer::load(&Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct")?)?;
//! assert_eq!(tokenizer.decode(&tokenizer.encode("Où est la gare ?")?)?, "Où est la gare ?");
//! let prompt = tokenizer.chat(&[Message::user("Hello")])?;
//! # Ok::<(), lanefold::Error>(())
//! ```

mod chat;
mod dialect;
mod files;
mod gguf;
mod stream;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokenizers::{PostProcessor, TruncationDirection};

use crate::checkpoint::Checkpoint;
use crate::{Error, Result};
pub use chat::Message;
use chat::Template;
pub use stream::TextStream;

/// A checkpoint's tokenizer and chat template. It never pads, and truncates only when asked.
///
/// Clones are cheap.
#[derive(Clone)]
pub struct Tokenizer(Arc<Parts>);

struct Parts {
    /// The file that defines the tokens.
    path: PathBuf,
    pipeline: tokenizers::Tokenizer,
    end_tokens: Vec<u32>,
    template: Template,
}

impl Tokenizer {
    /// Reads `tokenizer.json` and the files beside it, or a GGUF's own tokenizer.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let mut parts = match checkpoint.gguf() {
            Some(metadata) => gguf::load(checkpoint, metadata)?,
            None => files::load(checkpoint)?,
        };
        parts.end_tokens.sort_unstable();
        parts.end_tokens.dedup();
        Ok(Self(Arc::new(parts)))
    }

    /// The tokens of `text`, with any that the tokenizer puts around a text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.encoding(text, true)?.get_ids().into())
    }

    /// The tokens of `text` alone, as for what [`Tokenizer::chat`] gives, which has its own.
    pub fn encode_bare(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.encoding(text, false)?.get_ids().into())
    }

    /// [`Tokenizer::encode`] of as much of the start of `text` as fits in `limit` tokens, and whether any
    /// of it was left out. The tokens around the text are always kept.
    pub fn encode_at_most(&self, text: &str, limit: usize) -> Result<(Vec<u32>, bool)> {
        let pipeline = &self.0.pipeline;
        let around = pipeline.get_post_processor().map_or(0, |it| it.added_tokens(false));
        let room = limit.saturating_sub(around);

        // A tokenizer takes a hundred times its input in memory, so it gets only a start of the text. That
        // runs well past the limit, as the cut can change the tokens just before it.
        let enough = room.saturating_mul(2).saturating_add(256);
        let (mut len, most) = (enough.saturating_mul(8), enough.saturating_mul(64).max(1 << 20));
        let mut encoding = loop {
            let encoding = self.encoding(&text[..text.floor_char_boundary(len)], false)?;
            if len >= text.len().min(most) || encoding.len() >= enough {
                break encoding;
            }
            len = len.saturating_mul(2).min(most);
        };
        let is_cut = encoding.len() > room || len < text.len();
        encoding.truncate(room, 0, TruncationDirection::Right);
        encoding.take_overflowing();
        let whole = pipeline.post_process(encoding, None, true).map_err(|it| self.error(it))?;
        Ok((whole.get_ids().into(), is_cut))
    }

    /// The text of `tokens`, leaving out special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.0.pipeline.decode(tokens, true).map_err(|error| self.error(error))
    }

    /// Decodes, a token at a time, what follows `prompt`.
    pub fn stream(&self, prompt: &[u32]) -> TextStream {
        TextStream::new(self.clone(), prompt)
    }

    /// The conversation as the model's own template writes it, ready for the assistant's next turn.
    pub fn chat(&self, messages: &[Message]) -> Result<Vec<u32>> {
        self.encode_bare(&self.chat_text(messages)?)
    }

    /// The text that [`Tokenizer::chat`] encodes. It has its special tokens already.
    pub fn chat_text(&self, messages: &[Message]) -> Result<String> {
        self.0.template.render(messages)
    }

    /// The tokens by which the model ends a text or a turn.
    pub fn end_tokens(&self) -> &[u32] {
        &self.0.end_tokens
    }

    /// The token that the vocabulary spells this way.
    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.0.pipeline.token_to_id(token)
    }

    /// The number of tokens, special ones included. A model's table may have more rows.
    pub fn vocab_size(&self) -> usize {
        self.0.pipeline.get_vocab_size(true)
    }

    /// Whether decoding leaves it out: it is special, or is a spare row of the model's table.
    fn is_silent(&self, token: u32) -> bool {
        let pipeline = &self.0.pipeline;
        pipeline
            .id_to_token(token)
            .is_none_or(|it| pipeline.get_added_vocabulary().is_special_token(&it))
    }

    fn encoding(&self, text: &str, add_special: bool) -> Result<tokenizers::Encoding> {
        self.0.pipeline.encode_fast(text, add_special).map_err(|error| self.error(error))
    }

    fn error(&self, cause: tokenizers::Error) -> Error {
        Error::file(&self.0.path, format!("the tokenizer failed: {cause}"))
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokenizer").field(&self.0.path).finish()
    }
}
