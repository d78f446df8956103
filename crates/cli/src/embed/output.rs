//! Where embeddings go, as they come.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use lanefold::safetensors::RowWriter;
use lanefold_models::encoder::{Embedder, Embeddings};
use serde::Serialize;

use crate::lines::Text;
use crate::output::check_replaceable;
use crate::report::Format;

const TENSOR: &str = "embeddings";

/// How many truncated texts the warning names.
const NAMED: usize = 5;

#[derive(Serialize)]
struct Line<'a> {
    text: &'a str,
    truncated: bool,
    embedding: &'a [f32],
}

pub(super) struct Output<'a> {
    embedder: &'a Embedder,
    file: Option<(&'a Path, RowWriter)>,
    /// How to print each embedding, while anyone is reading.
    printed: Option<Format>,
    texts: usize,
    truncated: usize,
    first_truncated: Vec<String>,
}

impl<'a> Output<'a> {
    pub(super) fn new(
        embedder: &'a Embedder,
        path: Option<&'a Path>,
        format: Format,
    ) -> Result<Self> {
        if let Some(path) = path {
            check_replaceable(path, |name| name == TENSOR)?;
        }
        let writer = path.map(|path| RowWriter::create(path, TENSOR, embedder.width()));
        Ok(Self {
            embedder,
            file: path.zip(writer.transpose()?),
            printed: (format.is_json() || path.is_none()).then_some(format),
            texts: 0,
            truncated: 0,
            first_truncated: Vec::new(),
        })
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.file.is_some() || self.printed.is_some()
    }

    pub(super) fn write(&mut self, texts: &[Text], embeddings: &Embeddings) -> Result<()> {
        self.texts += texts.len();
        self.truncated += embeddings.truncated().len();
        let places = embeddings.truncated().iter().map(|&index| texts[index].place());
        self.first_truncated.extend(places.take(NAMED - self.first_truncated.len()));

        if let Some((_, writer)) = &mut self.file {
            writer.append(embeddings.values())?;
        }
        match self.printed.map_or(Ok(()), |format| print(texts, embeddings, format)) {
            // The reader has seen all that it wants, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.printed = None,
            written => written.context("cannot write to standard output")?,
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        let Self { embedder, texts, truncated, .. } = self;
        let mut notes = Vec::new();
        if truncated > 0 {
            let (limit, places) = (embedder.max_tokens(), self.first_truncated.join(", "));
            let more = if truncated > NAMED { ", ..." } else { "" };
            notes.push(format!(
                "warning: truncated {truncated} of {texts} texts to the limit of {limit} tokens: {places}{more}"
            ));
        } else if texts == 0 {
            notes.push("warning: the input has no text".into());
        }
        if let Some((path, writer)) = self.file {
            writer.finish()?;
            let (path, shape) = (path.display(), [texts, embedder.width()]);
            notes.push(format!("wrote {path}, with embeddings: f32 {shape:?}"));
        }
        for note in notes {
            // The work is done, whether or not anyone hears of it.
            let _ = writeln!(io::stderr(), "{note}");
        }
        Ok(())
    }
}

fn print(texts: &[Text], embeddings: &Embeddings, format: Format) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for (index, (text, embedding)) in texts.iter().zip(embeddings.rows()).enumerate() {
        if format.is_json() {
            let truncated = embeddings.truncated().contains(&index);
            serde_json::to_writer(&mut out, &Line { text: text.as_ref(), truncated, embedding })?;
        } else {
            for (index, value) in embedding.iter().enumerate() {
                write!(out, "{}{value}", if index == 0 { "" } else { " " })?;
            }
        }
        writeln!(out)?;
    }
    out.flush()
}
