mod lines;
mod output;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lanefold::DType;
use lanefold_models::encoder::{Embedder, EmbedderOptions, Pooling};

use crate::model;
use crate::report::Format;
use crate::target::Target;
use lines::Lines;
use output::Output;

/// Texts go to the model in groups of at most this many, or about this many bytes: some batches' worth.
const GROUP_TEXTS: usize = 1 << 10;
const GROUP_BYTES: usize = 1 << 17;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder or a Hugging Face id, of a BERT or a ModernBERT
    model: PathBuf,
    /// Texts to embed, before those of any file
    #[arg(value_name = "TEXT", required_unless_present = "file")]
    texts: Vec<String>,
    /// A file with one text a line, or `-` for standard input
    #[arg(long)]
    file: Option<PathBuf>,
    /// How a text's tokens become one vector [default: the checkpoint's own, else mean]
    #[arg(long, value_parser = pooling_parser())]
    pooling: Option<Pooling>,
    /// The type of weights and activations
    #[arg(long, default_value = "f32", value_parser = model::dtype_parser())]
    dtype: DType,
    /// Write a safetensors file, whose tensor `embeddings` has a row for each text
    #[arg(short, long, value_name = "OUT.safetensors")]
    output: Option<PathBuf>,
}

fn pooling_parser() -> impl TypedValueParser<Value = Pooling> {
    let names = PossibleValuesParser::new(["mean", "cls"]);
    names.map(|name| if name == "cls" { Pooling::Cls } else { Pooling::Mean })
}

struct Text {
    origin: &'static str,
    number: usize,
    text: String,
}

impl Text {
    fn place(&self) -> String {
        format!("{} {}", self.origin, self.number)
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    // Hidden until loading has finished with the terminal.
    let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
    let lines =
        args.file.as_ref().map(|file| open(file, args.output.as_deref(), &bar)).transpose()?;
    let checkpoint = model::open(&args.model)?;
    let device = target.open()?;
    let options = EmbedderOptions::new().dtype(args.dtype).pooling(args.pooling);
    let embedder = options.load(&checkpoint, &device)?;
    let mut output = Output::new(&embedder, args.output.as_deref(), format)?;

    if lines.is_some() {
        let sized = "{bar:30} {bytes}/{total_bytes} {msg}, {eta} left";
        bar.set_style(ProgressStyle::with_template(
            bar.length().map_or("{spinner} {msg}", |_| sized),
        )?);
        bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
    }
    let given = (1..).zip(args.texts.iter().cloned());
    let given = given.map(|(number, text)| Ok(Text { origin: "text", number, text }));
    let read = lines.into_iter().flatten();
    let read = read.map(|line| line.map(|(number, text)| Text { origin: "line", number, text }));
    embed_all(&embedder, given.chain(read).fuse(), &mut output, &bar)?;
    bar.finish_and_clear();
    output.finish()
}

fn open(path: &Path, output: Option<&Path>, bar: &ProgressBar) -> Result<Lines> {
    if path == "-" {
        return Lines::new("standard input".into(), io::stdin());
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| name.clone())?;
    let replaced = output.and_then(|output| output.canonicalize().ok());
    ensure!(
        replaced.is_none() || replaced != path.canonicalize().ok(),
        "{name}: is the input, and the output would replace it"
    );
    if let Some(metadata) = file.metadata().ok().filter(|it| it.is_file()) {
        bar.set_length(metadata.len());
    }
    Lines::new(name, bar.wrap_read(file))
}

/// The device works on one group while the host writes the last and tokenises the next.
fn embed_all(
    embedder: &Embedder,
    mut texts: impl Iterator<Item = Result<Text>>,
    output: &mut Output<'_>,
    bar: &ProgressBar,
) -> Result<()> {
    let (mut running, mut done) = (None, 0);
    while output.is_wanted() {
        bar.set_message(format!("{done} texts"));
        let group = next_group(&mut texts)?;
        let started = (!group.is_empty()).then(|| (embedder.embed(&group), group));
        if let Some((embeddings, group)) = std::mem::replace(&mut running, started) {
            let embeddings = embeddings.wait()?;
            bar.suspend(|| output.write(&group, &embeddings))?;
            done += group.len();
        }
        if running.is_none() {
            break;
        }
    }
    Ok(())
}

fn next_group(texts: &mut impl Iterator<Item = Result<Text>>) -> Result<Vec<Text>> {
    let (mut group, mut bytes) = (Vec::new(), 0);
    while group.len() < GROUP_TEXTS && bytes < GROUP_BYTES {
        let Some(text) = texts.next().transpose()? else { break };
        bytes += text.text.len();
        group.push(text);
    }
    Ok(group)
}
