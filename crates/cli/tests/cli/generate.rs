//! `lanefold generate` on a tiny model, against what transformers gives.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{assert_fails, data, json, lanefold};

fn expected() -> Value {
    serde_json::from_slice(&fs::read(data("models/llama/expected.json")).unwrap()).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The JSON of a stored continuation, which `--max-tokens` ends.
fn cut_short(stored: &Value) -> Value {
    json!({ "text": stored["text"], "tokens": stored["tokens"], "stop": "max_tokens" })
}

fn generate(model: &Path, args: &str) -> Command {
    let mut command = lanefold(&format!("generate {args}"));
    command.arg(model);
    command
}

/// Continues the stored prompt.
fn raw(model: &Path, args: &str) -> Command {
    let mut command = generate(model, &format!("--max-tokens 12 {args}"));
    command.args(["--prompt", text(&expected()["prompt"])]);
    command
}

/// Standard output and standard error.
#[track_caller]
fn printed(command: &mut Command) -> [String; 2] {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

/// A folder with only these files of the model.
fn copy_of(names: &[&str]) -> Result<TempDir> {
    let folder = tempdir()?;
    for name in names {
        fs::copy(data("models/llama").join(name), folder.path().join(name))?;
    }
    Ok(folder)
}

#[test]
fn streams_the_continuation_and_reports_its_speed() {
    let [stdout, stderr] = printed(&mut raw(&data("models/llama"), "--device cpu"));
    assert_eq!(stdout, format!("{}\n", text(&expected()["raw"]["text"])));
    assert!(stderr.starts_with("read 11 tokens in "), "{stderr}");
    assert!(stderr.contains("; generated 12 at ") && stderr.contains(" tokens/s; reached"));
}

#[test]
fn a_gguf_gives_the_same_json_on_a_gpu_and_is_profiled() -> Result<()> {
    let folder = tempdir()?;
    let trace = folder.path().join("trace.json");
    let mut command = raw(&data("models/llama/f16.gguf"), "--dtype f16 --json --timings");
    let [stdout, stderr] = printed(command.arg("--trace").arg(&trace));
    assert_eq!(serde_json::from_str::<Value>(&stdout)?, cut_short(&expected()["raw"]));

    let trace: Value = serde_json::from_slice(&fs::read(trace)?)?;
    let events = trace["traceEvents"].as_array().unwrap();
    // One for each of two layers, in the prompt and in eleven replays.
    assert_eq!(events.iter().filter(|event| event["name"] == "rope/append").count(), 24);
    assert!(
        events.iter().all(|it| it["ph"] == "X" && it["ts"].is_number() && it["dur"].is_number())
    );
    let total: Vec<_> = stderr.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([total[0], total[2], total[4]], ["100.0%", &events.len().to_string(), "all"]);
    assert!(stderr.contains("matmul/vector"), "{stderr}");
    Ok(())
}

#[test]
fn a_chat_takes_the_models_template_and_a_conversation_keeps_its_turns() -> Result<()> {
    let (expected, folder) = (expected(), tempdir()?);
    let chat = |args: &[&str]| {
        let mut command = generate(&data("models/llama"), "--device cpu --max-tokens 12 --chat");
        command.args(["--system", text(&expected["system"])]).args(args);
        command
    };
    let turns = [0, 1].map(|turn| text(&expected["turns"][turn]));
    assert_eq!(json(&mut chat(&["--prompt", turns[0]])), cut_short(&expected["replies"][0]));

    let input = folder.path().join("turns");
    fs::write(&input, format!("\u{feff}{}\r\n\n{}", turns[0], turns[1]))?;
    let [stdout, _] = printed(chat(&["--json"]).stdin(File::open(input)?));
    let replies = stdout.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    assert_eq!(replies, [0, 1].map(|turn| cut_short(&expected["replies"][turn])));
    Ok(())
}

#[test]
fn it_stops_at_an_end_token() -> Result<()> {
    let folder = copy_of(&["config.json", "tokenizer.json", "model.safetensors"])?;
    let tokens = expected()["raw"]["tokens"].as_array().unwrap().clone();
    let ends = json!({ "eos_token_id": [tokens[4]] });
    fs::write(folder.path().join("generation_config.json"), ends.to_string())?;
    let line = json(&mut raw(folder.path(), "--device cpu"));
    assert_eq!((&line["tokens"], &line["stop"]), (&json!(tokens[..4]), &json!("end_token")));
    Ok(())
}

#[test]
fn a_seed_repeats_a_draw() {
    let draw =
        |args: &str| printed(&mut raw(&data("models/llama"), &format!("--device cpu {args}")));
    let [first, notes] = draw("--temperature 2");
    let seed = notes.trim_end().rsplit_once("; seed ").unwrap().1;
    assert_eq!(draw(&format!("--temperature 2 --seed {seed}"))[0], first);
    assert!(draw("--temperature 2 --seed 7 --json")[0].contains(r#""seed":7"#));
    assert_ne!(draw("--top-p 0.9 --seed 1")[0], draw("--top-p 0.9 --seed 2")[0]);
    for narrow in ["--top-k 1", "--top-p 1e-6"] {
        assert_eq!(draw(&format!("--temperature 2 {narrow}"))[0], draw("")[0]);
    }
}

#[test]
fn bad_input_is_refused_before_any_weight_is_read() -> Result<()> {
    let folder = copy_of(&["config.json", "tokenizer.json"])?;
    let (model, long) = (folder.path(), "a".repeat(4200));
    let beyond = format!("{}: the prompt has 4200 tokens, which leaves no room", model.display());
    assert_fails(generate(model, "").args(["--prompt", &long]), 1, &beyond);
    assert_fails(generate(model, "").args(["--prompt", ""]), 1, "the prompt has no tokens");
    assert_fails(&mut generate(model, "--chat"), 1, "has no chat template");
    assert_fails(&mut raw(model, "--system x"), 1, "--system needs --chat");
    assert_fails(&mut raw(model, "--temperature -1"), 1, "temperature is -1");
    assert_fails(&mut raw(model, "--top-p 1.5"), 1, "top_p is 1.5");
    assert_fails(&mut raw(&data("models/bert"), ""), 1, "unknown architecture `bert`");
    Ok(())
}

#[test]
fn the_profiler_needs_timestamps() {
    let mut command = raw(&data("models/llama"), "--device cpu --timings");
    assert_fails(&mut command, 1, "cpu has no timestamp queries");
}

#[test]
fn no_report_or_output_replaces_a_model() -> Result<()> {
    let folder = copy_of(&["f16.gguf", "model.safetensors"])?;
    let [gguf, weights] = ["f16.gguf", "model.safetensors"].map(|name| folder.path().join(name));
    assert_fails(raw(&gguf, "").arg("--trace").arg(&gguf), 1, "is not a trace");
    for (file, cause) in [(&weights, "holds other tensors"), (&gguf, "safetensors file (")] {
        let mut embed = lanefold("embed --device cpu");
        assert_fails(embed.arg(data("models/bert")).args(["cat", "-o"]).arg(file), 1, cause);
    }
    assert_eq!(fs::read(gguf)?, fs::read(data("models/llama/f16.gguf"))?);
    assert_eq!(fs::read(weights)?, fs::read(data("models/llama/model.safetensors"))?);
    Ok(())
}

#[test]
fn a_turn_that_is_not_text_is_named_by_its_line() -> Result<()> {
    let folder = tempdir()?;
    for (bytes, cause) in [
        (&b"\n\xff\n"[..], "line 2: it is not valid UTF-8"),
        (b"a\rb\r", "line 1: lines end in CR alone"),
    ] {
        fs::write(folder.path().join("turns"), bytes)?;
        let mut command = generate(&data("models/llama"), "--device cpu");
        assert_fails(command.stdin(File::open(folder.path().join("turns"))?), 1, cause);
    }
    Ok(())
}
