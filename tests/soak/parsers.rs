//! What the parsers cost: at ten times the usual input, at their limits, and past them.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use lanefold::{Device, Op};
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::tokenizer::Tokenizer;
use lanefold_wgpu::TuningFile;
use safetensors::tensor::{Dtype, TensorView};

use super::HEAP;
use super::gguf::{F32, Gguf};

const MAX_HEAP_BYTES: usize = 1 << 30;
const MAX_REFUSAL_SECONDS: f64 = 1.0;

/// Ten times the input may cost this many times as much, which leaves room for a logarithm.
const MAX_GROWTH: f64 = 25.0;

type Parse = Box<dyn Fn() -> lanefold::Result<Box<dyn Any>>>;

/// Makes an input of some size, and gives what parses it.
type Parser = fn(usize) -> Result<Parse>;

/// Each with the size of a large real input, and its limit if it has one.
const PARSERS: &[(&str, Parser, usize, Option<usize>)] = &[
    ("GGUF keys", keys, 1000, Some(1 << 16)),
    ("GGUF tensors", tensors, 2000, Some(1 << 16)),
    ("GGUF tokens", tokens, 150_000, Some(1 << 21)),
    ("GGUF header bytes", header, 8_000_000, Some(256 << 20)),
    ("GGUF vocabulary bytes", vocabulary, 1_600_000, Some(16 << 20)),
    ("GGUF special token bytes", specials, 100_000, Some(1 << 20)),
    ("shards", shards, 200, None),
    ("config bytes", config, 100_000, Some(4 << 20)),
    ("tokenizer config bytes", tokenizer_config, 1_000_000, Some(32 << 20)),
    ("tuning bytes", tuning, 100_000, Some(16 << 20)),
    ("attribute bytes", attribute, 20_000, Some(1 << 20)),
];

pub(super) fn soak() -> Result<()> {
    for &(name, parser, usual, limit) in PARSERS {
        // Ten usual inputs that are held together meet the same caches and page faults as the large one.
        let (usuals, time, _) = cost(parser, usual, 10)?;
        // Memory that is needed only while parsing would not add up over those.
        let (_, _, heap) = cost(parser, usual, 1)?;
        let (large, large_time, large_heap) = cost(parser, 10 * usual, 1)?;
        usuals.and(large)?;
        let growth = [10.0 * large_time / time, large_heap as f64 / heap as f64];
        println!(
            "  {name}: ten times {usual} takes {:.1} times as long, in {:.1} times the memory",
            growth[0], growth[1]
        );
        ensure!(growth.iter().all(|&it| it <= MAX_GROWTH), "{name} do not scale linearly");

        let Some(limit) = limit else { continue };
        let ((most, time, heap), (more, refusal_time, refusal_heap)) =
            (cost(parser, limit, 1)?, cost(parser, limit + 1, 1)?);
        most?;
        ensure!(
            more.is_err_and(|it| it.to_string().contains("limit")),
            "{name} have no limit at {limit}"
        );
        println!(
            "    {limit} take {:.0} ms and {} MiB, and one more is refused in {:.1} ms",
            time * 1e3,
            heap >> 20,
            refusal_time * 1e3
        );
        ensure!(
            heap.max(refusal_heap) <= MAX_HEAP_BYTES && refusal_time <= MAX_REFUSAL_SECONDS,
            "{name} cost too much"
        );
    }
    Ok(())
}

/// The result, and the seconds and peak heap of the quickest of five runs.
fn cost(parser: Parser, size: usize, copies: usize) -> Result<(lanefold::Result<()>, f64, usize)> {
    let parse = parser(size)?;
    let runs = [(); 5].map(|()| {
        HEAP.reset_peak_usage();
        let (before, started) = (HEAP.current_usage(), Instant::now());
        let held: lanefold::Result<Vec<_>> = (0..copies).map(|_| parse()).collect();
        (held.map(drop), started.elapsed().as_secs_f64(), HEAP.peak_usage() - before)
    });
    let [first, rest @ ..] = runs;
    Ok(rest.into_iter().fold(first, |best, run| if run.1 < best.1 { run } else { best }))
}

fn kept(parsed: impl Any) -> Box<dyn Any> {
    Box::new(parsed)
}

fn opening(file: Gguf) -> Result<Parse> {
    let bytes = file.bytes();
    Ok(Box::new(move || {
        let checkpoint = Checkpoint::from_gguf("soak.gguf", bytes.clone())?;
        let tokens = checkpoint.gguf().map(|it| it.get::<Vec<String>>("tokens")).transpose()?;
        Ok(kept((checkpoint, tokens)))
    }))
}

fn keys(count: usize) -> Result<Parse> {
    opening((0..count).fold(Gguf::default(), |file, key| file.key(&format!("key.{key}"), true)))
}

fn tensors(count: usize) -> Result<Parse> {
    opening((0..count).fold(Gguf::default(), |file, name| {
        file.tensor(&format!("blk.{name}"), F32, &[8], &[0; 32])
    }))
}

fn tokens(count: usize) -> Result<Parse> {
    opening(Gguf::default().key("tokens", vec!["token"; count]))
}

/// Arrays of bytes, which have the most items for their size.
fn header(bytes: usize) -> Result<Parse> {
    const ARRAY_BYTES: usize = 1 << 21;
    // The file's own counts come first. A key then takes 27 bytes besides its items.
    let (mut file, mut left) = (Gguf::default(), bytes - 24);
    while left > 0 {
        let len = if left > ARRAY_BYTES + 27 { ARRAY_BYTES - 27 } else { left - 27 };
        file = file.key(&format!("{:03}", left.div_ceil(ARRAY_BYTES)), vec![0_u8; len]);
        left -= len + 27;
    }
    let file = tempfile::NamedTempFile::with_suffix(".gguf")
        .and_then(|it| fs::write(&it, file.bytes()).map(|()| it))?;
    Ok(Box::new(move || Checkpoint::open(file.path()).map(kept)))
}

/// Decimal numbers, and then one token that brings their bytes, with `extra` for each, to `bytes`.
fn numerals(bytes: usize, extra: usize) -> Vec<String> {
    let (mut tokens, mut left) = (Vec::new(), bytes);
    while left > 64 {
        let token = tokens.len().to_string();
        left -= token.len() + extra;
        tokens.push(token);
    }
    tokens.push("x".repeat(left - extra));
    tokens
}

fn loading_tokenizer(tokens: &[String], kind: i32) -> Result<Parse> {
    let merged = tokens[10..tokens.len() * 9 / 10].iter().map(|it| it.split_at(it.len() - 1));
    let merges = Vec::from_iter(merged.map(|(left, right)| format!("{left} {right}")));
    let file = (Gguf::default().key("tokenizer.ggml.model", "gpt2"))
        .key("tokenizer.ggml.pre", "gpt-2")
        .key("tokenizer.ggml.tokens", Vec::from_iter(tokens.iter().map(String::as_str)))
        .key("tokenizer.ggml.token_type", vec![kind; tokens.len()])
        .key("tokenizer.ggml.merges", Vec::from_iter(merges.iter().map(String::as_str)));
    let checkpoint = Checkpoint::from_gguf("soak.gguf", file.bytes())?;
    Ok(Box::new(move || Tokenizer::load(&checkpoint).map(kept)))
}

/// A stored list starts with 16 bytes, and each of its strings with 8.
fn vocabulary(bytes: usize) -> Result<Parse> {
    loading_tokenizer(&numerals(bytes - 16, 8), 1)
}

fn specials(bytes: usize) -> Result<Parse> {
    loading_tokenizer(&numerals(bytes, 0), 3)
}

fn shards(count: usize) -> Result<Parse> {
    let (mut files, mut places) = (Vec::new(), BTreeMap::new());
    let empty = TensorView::new(Dtype::F32, vec![0], &[])?;
    for shard in 0..count {
        let (file, names) =
            (format!("{shard}.safetensors"), (0..50).map(|it| format!("{shard}.{it}")));
        places.extend(names.clone().map(|name| (name, file.clone())));
        files.push((file, safetensors::serialize(names.map(|name| (name, &empty)), None)?));
    }
    let index = serde_json::to_vec(&serde_json::json!({ "weight_map": places }))?;
    files.push(("model.safetensors.index.json".into(), index));
    let checkpoint = Checkpoint::from_files("soak", files);
    Ok(Box::new(move || checkpoint.weights(&Device::cpu()).map(kept)))
}

/// JSON of `bytes` bytes, which is nearly all a list of `item`.
fn json(start: &str, item: &str, end: &str, bytes: usize) -> String {
    let items = vec![item; (bytes - start.len() - end.len()) / (item.len() + 1)];
    let text = [start, &items.join(","), end].concat();
    let padding = " ".repeat(bytes - text.len());
    text + &padding
}

fn config(bytes: usize) -> Result<Parse> {
    // Small objects are the dearest JSON for their size.
    let checkpoint = Checkpoint::from_files(
        "soak",
        [("config.json", json("[", r#"{"":0}"#, "]", bytes).into())],
    );
    Ok(Box::new(move || checkpoint.json::<serde_json::Value>("config.json").map(kept)))
}

fn tokenizer_config(bytes: usize) -> Result<Parse> {
    let checkpoint = Checkpoint::from_files(
        "soak",
        [
            ("tokenizer.json", include_bytes!("../data/models/bert/tokenizer.json").into()),
            (
                "tokenizer_config.json",
                json(r#"{"chat_template":["#, r#"{"":0}"#, "]}", bytes).into(),
            ),
        ],
    );
    Ok(Box::new(move || Tokenizer::load(&checkpoint).map(kept)))
}

fn tuning(bytes: usize) -> Result<Parse> {
    let device = r#"{"adapter":"","api":"","driver":"","profile":"","variants":{"":""}}"#;
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, json(r#"{"version":1,"devices":["#, device, "]}", bytes))?;
    Ok(Box::new(move || TuningFile::read(file.path()).map(kept)))
}

fn attribute(bytes: usize) -> Result<Parse> {
    let axes = json("[", "0", "]", bytes);
    Ok(Box::new(move || Op::parse("sum", &[("axes", &axes)], |_| false).map(kept)))
}
