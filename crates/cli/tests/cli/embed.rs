//! `lanefold embed`, on the tiny BERT.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::Result;
use lanefold::{DType, Device};
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::encoder::{EmbedderOptions, Pooling};
use serde_json::{Value, from_value};
use tempfile::tempdir;

use super::{assert_fails, data, lanefold, load};

const TEXTS: [&str; 3] = ["the tide is high", " a \"cat\" 駅🌊", "cat"];

fn embed(folder: &Path, args: &str) -> Command {
    let mut command = lanefold("embed");
    command.arg(data("models/bert")).args(args.split_whitespace()).current_dir(folder);
    command
}

/// Standard output and standard error.
#[track_caller]
fn run(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success(), "{stderr}");
    (stdout, stderr)
}

/// The texts, and their embeddings end to end.
fn parse(stdout: &str) -> Result<(Vec<String>, Vec<f32>)> {
    let (mut texts, mut values) = (Vec::new(), Vec::new());
    for line in stdout.lines() {
        let mut object: Value = serde_json::from_str(line)?;
        assert!(object["truncated"].is_boolean());
        texts.push(from_value(object["text"].take())?);
        values.extend(from_value::<Vec<f32>>(object["embedding"].take())?);
    }
    Ok((texts, values))
}

fn expected(options: EmbedderOptions) -> Result<Vec<f32>> {
    let embedder = options.load(&Checkpoint::open(data("models/bert"))?, &Device::cpu())?;
    Ok(embedder.embed(&TEXTS).wait()?.values().into())
}

#[test]
fn embeddings_are_printed_or_saved() -> Result<()> {
    let (folder, mean) = (tempdir()?, expected(EmbedderOptions::new())?);
    let run = |args| run(embed(folder.path(), args).args(TEXTS).args(["--device", "cpu"]));
    assert_eq!(parse(&run("--json").0)?, (TEXTS.map(Into::into).into(), mean.clone()));
    let first = EmbedderOptions::new().pooling(Pooling::Cls).dtype(DType::F16);
    assert_eq!(parse(&run("--json --pooling cls --dtype f16").0)?.1, expected(first)?);

    let (plain, stderr) = run("");
    assert_eq!((plain.lines().count(), stderr.as_str()), (3, ""));
    assert_eq!(plain.split_whitespace().map(str::parse).collect::<Result<Vec<f32>, _>>()?, mean);

    assert_eq!(run("-o out.safetensors").0, "");
    let saved = load(&folder.path().join("out.safetensors"), "embeddings")?;
    assert_eq!((saved.dtype(), saved.shape()), (DType::F32, &[3, 32][..]));
    assert_eq!(saved.to_f64(), Vec::from_iter(mean.into_iter().map(f64::from)));
    Ok(())
}

#[test]
fn marks_line_ends_blank_lines_and_encodings_change_nothing() -> Result<()> {
    let (folder, [a, b, c]) = (tempdir()?, TEXTS);
    let (path, messy) = (folder.path().join("in"), format!("\u{feff}{a}\r\n\r\n \t\n{b}\r\n\n{c}"));
    let expected = (TEXTS.map(Into::into).into(), expected(EmbedderOptions::new())?);
    for bytes in [
        format!("{a}\n{b}\n{c}\n").into_bytes(),
        messy.clone().into_bytes(),
        messy.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        messy.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        fs::write(&path, bytes)?;
        for file in ["in", "-"] {
            let mut command = embed(folder.path(), &format!("--json --device cpu --file {file}"));
            assert_eq!(parse(&run(command.stdin(File::open(&path)?)).0)?, expected);
        }
    }

    fs::write(&path, "\n\n")?;
    assert!(run(&mut embed(folder.path(), "--file in -o out --device cpu")).1.contains("no text"));
    assert_eq!(load(&folder.path().join("out"), "embeddings")?.shape(), [0, 32]);
    Ok(())
}

#[test]
fn a_long_file_keeps_its_order_and_truncation_is_reported() -> Result<()> {
    let (folder, long) = (tempdir()?, "cat ".repeat(47));
    let mut lines: Vec<_> = TEXTS.into_iter().cycle().take(2100).collect();
    lines.push(&long);
    fs::write(folder.path().join("in"), format!("\n{}", lines.join("\n")))?;
    let (stdout, stderr) = run(embed(folder.path(), "--file in --json -o out").arg(&long));
    let warning = "truncated 2 of 2102 texts to the limit of 48 tokens: text 1, line 2102";
    assert!(stderr.contains(warning), "{stderr}");
    let marked = stdout.lines().enumerate().filter(|(_, it)| it.contains(r#""truncated":true"#));
    assert_eq!(Vec::from_iter(marked.map(|(row, _)| row)), [0, 2101]);

    let ((texts, values), expected) = (parse(&stdout)?, expected(EmbedderOptions::new())?);
    assert!(texts[1..] == lines);
    let mut pairs = values[32..][..2100 * 32].iter().zip(expected.iter().cycle());
    assert!(pairs.all(|(actual, expected)| (actual - expected).abs() < 1e-5));
    let saved = || load(&folder.path().join("out"), "embeddings");
    assert!(saved()?.to_f64() == Vec::from_iter(values.into_iter().map(f64::from)));

    // A reader that leaves early is no error, and does not cut the file short.
    let mut child = embed(folder.path(), "--file in --json -o out")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    drop(child.stdout.take());
    assert!(child.wait()?.success());
    assert_eq!(saved()?.shape(), [2101, 32]);
    Ok(())
}

#[test]
fn bad_input_is_named_and_leaves_the_output_alone() -> Result<()> {
    let folder = tempdir()?;
    let fails = |args: &str, code, cause| {
        assert_fails(embed(folder.path(), args).args(["--device", "cpu"]), code, cause);
    };
    run(&mut embed(folder.path(), "cat -o out --device cpu"));
    let earlier = fs::read(folder.path().join("out"))?;
    for (bytes, cause) in [
        (&b"cat\n\ncaf\xe9\n"[..], "in: line 3: it is not valid UTF-8"),
        (b"\xffcat", "in: line 1: it is not valid UTF-8"),
        (b"cat\rdog\r", "in: line 1: lines end in CR alone"),
        (b"c\0a\0t\0", "UTF-16 with no byte-order mark"),
        (b"\xff\xfec\0a", "in: line 1: it ends in the middle of a UTF-16 character"),
        (b"\xff\xfe\0\xd8c\0", "it is not valid UTF-16"),
    ] {
        fs::write(folder.path().join("in"), bytes)?;
        fails("--file in -o out", 1, cause);
    }
    fails("--file out -o ./out", 1, "out: is the input, and the output would replace it");
    fails("--file absent", 1, "error: absent: ");
    fails("cat -o absent/out", 1, "out: cannot be written");
    fails("", 2, "<TEXT>");
    fails("cat --dtype bf16", 2, "possible values: f32, f16");
    assert_fails(&mut lanefold("embed ./absent cat"), 1, "./absent: is no file or folder");
    assert_eq!(fs::read(folder.path().join("out"))?, earlier);
    assert_eq!(fs::read_dir(&folder)?.count(), 2);
    Ok(())
}

#[test]
fn timings_stay_off_standard_output() -> Result<()> {
    let folder = tempdir()?;
    let (stdout, stderr) =
        run(&mut embed(folder.path(), "cat --json --timings --trace trace.json"));
    assert_eq!(parse(&stdout)?.0, ["cat"]);
    let trace = fs::read_to_string(folder.path().join("trace.json"))?;
    serde_json::from_str::<Value>(&trace)?;
    assert!(stderr.contains("matmul") && trace.contains("matmul"), "{stderr}");
    Ok(())
}
