//! Embeds each line of a text file, and finds the lines nearest in meaning to some queries.
//!
//! ```sh
//! cargo run --release -p lanefold-models --example search -- README.md "which GPUs does it run on?"
//! ```
//!
//! With no query, it takes one from each line of standard input. `MODEL` names another encoder.

use std::{env, fs, io};

use anyhow::{Context, Result};
use lanefold::Device;
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::encoder::Embedder;
use lanefold_models::search::Index;

const USUAL_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const LINES_AT_A_TIME: usize = 1024;
const SHOWN: usize = 5;

fn main() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let path = arguments.next().context("usage: search FILE [QUERY]...")?;
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let (numbers, lines): (Vec<usize>, Vec<_>) = numbered.filter(|it| !it.1.is_empty()).unzip();

    let (device, model) = (Device::gpu()?, env::var("MODEL").unwrap_or(USUAL_MODEL.into()));
    let embedder = Embedder::load(&Checkpoint::open(model)?, &device)?;
    let embed = |texts: &[&str]| embedder.embed(texts).wait()?.to_tensor(&device);

    let mut index = Index::new(&device, embedder.width())?;
    for batch in lines.chunks(LINES_AT_A_TIME) {
        index.add(&embed(batch)?)?;
        eprintln!("indexed {} of {} lines", index.len(), lines.len());
    }

    let answer = |query: String| {
        let (similarities, ids) = index.search(&embed(&[&query])?, SHOWN)?;
        println!("{query}");
        for (similarity, id) in similarities.to_vec::<f32>()?.iter().zip(ids.to_vec::<i64>()?) {
            println!("  {similarity:.3}  {path}:{}  {}", numbers[id as usize], lines[id as usize]);
        }
        Ok(())
    };
    match arguments.len() {
        0 => io::stdin().lines().try_for_each(|query| answer(query?)),
        _ => arguments.try_for_each(answer),
    }
}
