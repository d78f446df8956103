//! Damaged and oddly saved input. It may be refused, with a message, and must never panic.

use std::fs;
use std::path::Path;

use anyhow::Result;
use lanefold::op::Sample;
use lanefold::{DType, Device};
use lanefold_conformance::{entries, example};
use lanefold_kernels::Caps;
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::decoder::Decoder;
use lanefold_models::tokenizer::{Message, Tokenizer};
use lanefold_wgpu::TuningFile;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::{call_of, message, seeded};

const LLAMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/models/llama");

const TUNING: &str = r#"{"version": 1, "devices": [
    {"adapter": "a", "api": "b", "driver": "c", "profile": "d", "variants": {"key": "name"}}
]}"#;

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "", " ", "0", "1", "2", "3", "-1", "-9", "0.5", "1e39", "nan", "-inf", "true", "f16", "q4_0", "silu", "é", "[", "[]", ",",
    "0,0", "1,2", "2x2x2", "65536", "2147483648", "4294967295", "4294967296", "65536,65536", "9223372036854775807",
    "-9223372036854775808", "18446744073709551615", "1,18446744073709551615",
];

fn damaged(mut bytes: Vec<u8>, within: usize, damage: Vec<(Index, u8)>) -> Vec<u8> {
    damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes[..within]) = byte);
    bytes
}

fn first_token(checkpoint: &Checkpoint) -> lanefold::Result<Vec<u32>> {
    let tokenizer = Tokenizer::load(checkpoint)?;
    let mut prompt = match checkpoint.gguf() {
        Some(_) => tokenizer.encode("Hi")?,
        None => tokenizer.chat(&[Message::user("Hi")])?,
    };
    let mut session = Decoder::load(checkpoint, &Device::cpu(), DType::F32)?.session();
    let last = &prompt[prompt.len().saturating_sub(2)..];
    let token = session.generate(last, Sample::new().with_temperature(0.0), 1, &[])?.next();
    prompt.extend(token.transpose()?);
    Ok(prompt)
}

proptest! {
    #![proptest_config(seeded(6000))]

    #[test]
    fn any_attributes_are_refused_or_planned(
        entry in select(Vec::from_iter(entries().filter(|entry| entry.attributes().count() > 0))),
        attributes in vec((any::<Index>(), select(VALUES)), 1..3),
        shape in vec(select(&[0, 1, 2, 4, 32][..]), 1..5),
    ) {
        let names: Vec<_> = entry.attributes().map(|(name, _)| name).collect();
        let options = attributes.iter().map(|(name, value)| format!("{}={value}", name.get(&names)));
        let (options, dtype) = (Vec::from_iter(options), entry.dtypes()[0]);
        let op = entry.op(&Vec::from_iter(options.iter().map(String::as_str)), &shape, dtype);
        let case = op.and_then(|op| example(&op, &shape, dtype));
        // The runtime refuses what no buffer holds before it plans.
        let fits = |case: &lanefold_conformance::Case| {
            case.inputs().iter().chain(case.outputs()).all(|it| it.desc().byte_span().end <= 1 << 32)
        };
        let plan = |case| if fits(&case) { call_of(&case).plan(&Caps::baseline()).map(drop) } else { Ok(()) };
        if let Err(error) = case.and_then(plan) {
            prop_assert!(!error.to_string().is_empty());
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_damaged_model_is_refused_or_runs(damage in vec((any::<Index>(), any::<u8>()), 1..3), is_early: bool) {
        let whole = fs::read(Path::new(LLAMA).join("f16.gguf"))?;
        let header = whole.windows(7).rposition(|it| it == b".weight").unwrap() + 40;
        // The sizes come first, and most of the header is the vocabulary.
        let bytes = damaged(whole, if is_early { 1000 } else { header }, damage);
        if let Err(error) = Checkpoint::from_gguf("f16.gguf", bytes).and_then(|it| first_token(&it)) {
            prop_assert!(!error.to_string().is_empty());
        }
    }

    #[test]
    fn a_damaged_tuning_file_is_refused_or_read(damage in vec((any::<Index>(), any::<u8>()), 1..3)) {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, damaged(TUNING.into(), TUNING.len(), damage))?;
        match TuningFile::read(file.path()) {
            Ok(read) => prop_assert!(read.is_some()),
            Err(error) => prop_assert!(error.to_string().starts_with(&*file.path().to_string_lossy())),
        }
    }
}

/// Or damage to it would show nothing.
#[test]
fn the_model_runs_when_it_is_whole() -> Result<()> {
    let checkpoint = Checkpoint::open(Path::new(LLAMA).join("f16.gguf"))?;
    assert_eq!(
        first_token(&checkpoint)?.len(),
        Tokenizer::load(&checkpoint)?.encode("Hi")?.len() + 1
    );
    Ok(())
}

fn as_windows_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).into()
}

fn as_utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_model_works_as_windows_saves_it_and_utf16_is_named() -> Result<()> {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("mon modèle (copie)");
    fs::create_dir(&folder)?;
    for file in fs::read_dir(LLAMA)? {
        let (path, name) = file.map(|file| (file.path(), file.file_name()))?;
        let bytes = fs::read_to_string(&path)
            .map(|text| as_windows_saves(&text))
            .or_else(|_| fs::read(&path))?;
        fs::write(folder.join(name), bytes)?;
    }
    assert_eq!(first_token(&Checkpoint::open(&folder)?)?, first_token(&Checkpoint::open(LLAMA)?)?);

    fs::write(folder.join("chat_template.jinja"), as_windows_saves("one\ntwo"))?;
    assert_eq!(
        Tokenizer::load(&Checkpoint::open(&folder)?)?.chat_text(&[Message::user("Hi")])?,
        "one\ntwo"
    );
    fs::write(folder.join("config.json"), as_utf16("{}"))?;
    let refusal = message(Checkpoint::open(&folder).and_then(|it| first_token(&it)));
    assert!(refusal.ends_with("config.json: is UTF-16 text; save it as UTF-8"), "{refusal}");
    Ok(())
}

#[test]
fn a_tuning_file_works_as_windows_saves_it_and_utf16_is_named() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, as_windows_saves(TUNING))?;
    assert_eq!(
        serde_json::to_value(TuningFile::read(file.path())?)?,
        TUNING.parse::<serde_json::Value>()?
    );
    fs::write(&file, as_utf16(TUNING))?;
    assert!(
        message(TuningFile::read(file.path())).ends_with("it is UTF-16 text; save it as UTF-8")
    );
    Ok(())
}
