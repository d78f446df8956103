mod output;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lanefold::DType;
use lanefold_models::encoder::{Embedder, EmbedderOptions, Pooling};

use crate::lines::{Lines, Text};
use crate::output::is_same_file;
use crate::report::Format;
use crate::target::Target;
use crate::{model, timings};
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
    #[command(flatten)]
    profiler: timings::Args,
}

fn pooling_parser() -> impl TypedValueParser<Value = Pooling> {
    let names = PossibleValuesParser::new(["mean", "cls"]);
    names.map(|name| if name == "cls" { Pooling::Cls } else { Pooling::Mean })
}

pub(crate) fn main(args: &Args, target: &Target, format: Format) -> Result<()> {
    let input = args.file.as_ref().map(|file| open(file, args.output.as_deref())).transpose()?;
    let checkpoint = model::open(&args.model)?;
    let device = target.open()?;
    let options = EmbedderOptions::new().dtype(args.dtype).pooling(args.pooling);
    let embedder = options.load(&checkpoint, &device)?;
    let mut output = Output::new(&embedder, args.output.as_deref(), format)?;

    let (lines, bytes) = input.unzip();
    let given = (1..).zip(args.texts.iter().cloned());
    let given = given.map(|(number, text)| Ok(Text { origin: "text", number, end: 0, text }));
    let texts = given.chain(lines.into_iter().flatten()).fuse();
    // A spinner would draw over lines that are being typed.
    let is_typed = args.file.as_ref().is_some_and(|file| file == "-") && io::stdin().is_terminal();
    let bar = if is_typed { ProgressBar::hidden() } else { progress(bytes.flatten())? };
    args.profiler.measure(&device, || {
        embed_all(&embedder, texts, &mut output, bar)?;
        output.finish()
    })
}

/// The lines, and how many bytes they take if that is known.
fn open(path: &Path, output: Option<&Path>) -> Result<(Lines, Option<u64>)> {
    if path == "-" {
        return Ok((Lines::new("standard input".into(), io::stdin()), None));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| name.clone())?;
    ensure!(
        !output.is_some_and(|output| is_same_file(output, path)),
        "{name}: is the input, and the output would replace it"
    );
    let bytes = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
    Ok((Lines::new(name, file), bytes))
}

/// Shown on standard error, and only if that is a terminal.
fn progress(bytes: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{bar:30} {percent}% {msg} in {elapsed}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} in {elapsed}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?);
    bar.set_message("0 texts");
    // One group can keep a slow device busy for minutes.
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// The device works on one group while the host writes the last and tokenises the next.
fn embed_all(
    embedder: &Embedder,
    mut texts: impl Iterator<Item = Result<Text>>,
    output: &mut Output<'_>,
    bar: ProgressBar,
) -> Result<()> {
    let (mut running, mut done) = (None, 0);
    while output.is_wanted() {
        let group = next_group(&mut texts)?;
        let started = (!group.is_empty()).then(|| (embedder.embed(&group), group));
        if let Some((embeddings, group)) = std::mem::replace(&mut running, started) {
            let embeddings = embeddings.wait()?;
            bar.suspend(|| output.write(&group, &embeddings))?;
            done += group.len();
            bar.set_message(format!("{done} texts"));
            bar.set_position(group.last().map_or(0, |text| text.end));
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
