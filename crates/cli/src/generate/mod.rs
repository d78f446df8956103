mod output;
mod writer;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lanefold::DType;
use lanefold::op::Sample;
use lanefold_models::decoder::{Config, Decoder};
use lanefold_models::tokenizer::{Message, Tokenizer};

use crate::lines::Lines;
use crate::report::Format;
use crate::target::Target;
use crate::{model, timings};
use writer::Writer;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder, a GGUF file or a Hugging Face id, of a Llama
    model: PathBuf,
    /// The text to continue. Without one, each line of standard input is a turn of a conversation
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Take the prompt as a user's message, in the model's own chat template
    #[arg(long)]
    chat: bool,
    /// The system message of a chat
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens to generate, in each turn
    #[arg(long, value_name = "N", default_value_t = 1024)]
    max_tokens: usize,
    /// 0 always takes the likeliest token [default: 0, or 1 with --top-k or --top-p]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Draw from only the K likeliest tokens, or from all if it is 0
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draw from only the fewest tokens whose probabilities add up to P
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// The same seed gives the same text [default: a random one, which is reported]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// f32 rounds nothing; f16 halves the cache, and reads a prompt faster
    #[arg(long, default_value = "f32", value_parser = model::dtype_parser())]
    dtype: DType,
    #[command(flatten)]
    profiler: timings::Args,
}

impl Args {
    fn sample(&self) -> Result<Sample> {
        let is_limited = self.top_k.is_some() || self.top_p.is_some();
        let sample = Sample::new()
            .with_temperature(self.temperature.unwrap_or(if is_limited { 1.0 } else { 0.0 }))
            .with_top_k(self.top_k.unwrap_or(0))
            .with_top_p(self.top_p.unwrap_or(1.0))
            .with_seed(self.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32));
        sample.check()?;
        Ok(sample)
    }
}

/// Makes prompts that fit the model's context.
struct Prompter {
    path: PathBuf,
    config: Config,
    tokenizer: Tokenizer,
}

impl Prompter {
    fn raw(&self, text: &str) -> Result<Vec<u32>> {
        self.fitting(self.tokenizer.encode(text)?)
    }

    /// The reply to `text`, after `history`.
    fn chat(&self, history: &[Message], text: &str) -> Result<Vec<u32>> {
        self.fitting(self.tokenizer.chat(&[history, &[Message::user(text)]].concat())?)
    }

    fn fitting(&self, prompt: Vec<u32>) -> Result<Vec<u32>> {
        self.config.room_after(prompt.len()).with_context(|| self.path.display().to_string())?;
        Ok(prompt)
    }
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let is_chat = args.chat || args.prompt.is_none();
    ensure!(is_chat || args.system.is_none(), "--system needs --chat");
    let (sample, checkpoint) = (args.sample()?, model::open(&args.model)?);
    let (config, tokenizer) = (Config::read(&checkpoint)?, Tokenizer::load(&checkpoint)?);
    let prompter = Prompter { path: args.model.clone(), config, tokenizer: tokenizer.clone() };

    // A prompt or a template that will not do is refused before any weight is fetched.
    let history = Vec::from_iter(args.system.as_ref().map(Message::system));
    let text = args.prompt.as_deref().unwrap_or_default();
    let prompt = if is_chat { prompter.chat(&history, text)? } else { prompter.raw(text)? };

    let device = target.open()?;
    let session = Decoder::load(&checkpoint, &device, args.dtype)?.session();
    let (max_tokens, name) = (args.max_tokens, args.model.display().to_string());
    let mut writer = Writer {
        session,
        device: device.clone(),
        tokenizer,
        sample,
        max_tokens,
        format,
        is_chat,
        name,
    };
    args.profiler.measure(&device, || match args.prompt {
        Some(_) => writer.write(&prompt).map(drop),
        None => converse(&prompter, &mut writer, history),
    })
}

fn converse(prompter: &Prompter, writer: &mut Writer, mut history: Vec<Message>) -> Result<()> {
    let is_typed = io::stdin().is_terminal();
    if is_typed {
        writeln!(io::stderr(), "Type a message on each line. End the input to leave.")?;
    }
    let mut lines = Lines::new("standard input".into(), io::stdin());
    loop {
        if is_typed {
            write!(io::stderr(), "\n> ")?;
        }
        let Some(line) = lines.next() else { break };
        let turn = line.and_then(|line| {
            let prompt = prompter.chat(&history, &line.text);
            Ok((prompt.with_context(|| format!("standard input: {}", line.place()))?, line.text))
        });
        match turn {
            Ok((prompt, text)) => {
                let Some(reply) = writer.write(&prompt)? else { break };
                history.extend([Message::user(text), Message::assistant(reply)]);
            }
            // Another message may still do, so the conversation is kept.
            Err(error) if is_typed && !error.is::<io::Error>() => {
                writeln!(io::stderr(), "error: {error:#}")?
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
