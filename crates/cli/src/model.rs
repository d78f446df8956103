//! What the commands that take a MODEL share.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lanefold::DType;
use lanefold_models::checkpoint::{Checkpoint, OpenOptions, Progress, Stage};

/// Downloads and loading show a bar on standard error, if that is a terminal.
pub(crate) fn open(model: &Path) -> Result<Checkpoint> {
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {wide_msg}")?;
    let shown = Mutex::new(None);
    let show = move |Progress { stage, name, done, total, .. }: Progress<'_>| {
        let Ok(mut shown) = shown.lock() else { return };
        if done == total {
            *shown = None;
            return;
        }
        let bar = shown.get_or_insert_with(|| {
            ProgressBar::new(total).with_style(style.clone()).with_finish(ProgressFinish::AndClear)
        });
        let verb = if stage == Stage::Download { "downloading" } else { "loading" };
        bar.set_message(format!("{verb} {name}"));
        bar.set_length(total);
        bar.set_position(done);
    };
    Ok(OpenOptions::new().progress(show).open(model)?)
}

/// The values of `--dtype`.
pub(crate) fn dtype_parser() -> impl TypedValueParser<Value = DType> {
    PossibleValuesParser::new(["f32", "f16"]).try_map(|name| name.parse::<DType>())
}
