//! `lanefold tune` and its file. Which variant wins depends on timing, so nothing here depends on that.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{assert_fails, json, lanefold};

/// It has few variants, and they compile quickly.
const SHAPE: &str = "softmax/4x24/f32";

fn with_file(args: &str, file: &Path) -> Command {
    let mut command = lanefold(args);
    command.args(["--shape", SHAPE, "--tuning"]).arg(file);
    command
}

fn read(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

/// The variant that a benchmark ran, and the warnings about tuning.
#[track_caller]
fn used(command: &mut Command) -> (Value, String) {
    let output = command.arg("--json").output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let warnings = stderr.lines().filter(|line| line.contains("tuning file")).collect();
    (report["results"][0]["variant"].clone(), warnings)
}

#[test]
fn tune_saves_what_it_reports_and_keeps_every_other_entry() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("new/tuning.json");
    let first = json(&mut with_file("tune", &file));
    let (key, mut saved) = (first["results"][0]["key"].as_str().unwrap(), read(&file)?);
    assert_eq!((&saved["version"], &saved["devices"][0]["driver"]), (&json!(1), &first["driver"]));

    saved["devices"][0]["variants"] = json!({key: "stale", "another key": "kept"});
    let mut other = saved["devices"][0].clone();
    other["adapter"] = json!("another adapter");
    saved["devices"].as_array_mut().unwrap().push(other);
    fs::write(&file, saved.to_string())?;

    let report = json(&mut with_file("tune", &file));
    let [row] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    let variants = row["variants"].as_array().unwrap();
    assert!(variants.len() > 1 && variants.iter().all(|it| it["us"].is_f64()), "{row}");
    assert_ne!(row["saved"], variants[0]["variant"], "the default needs no entry");
    saved["devices"][0]["variants"] = match &row["saved"] {
        Value::Null => json!({"another key": "kept"}),
        variant => json!({key: variant, "another key": "kept"}),
    };
    assert_eq!(read(&file)?, saved);
    assert_eq!(fs::read_dir(folder.path().join("new"))?.count(), 2, "just the file and its lock");
    Ok(())
}

#[test]
fn later_runs_take_an_entry_only_if_all_of_it_matches() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("tuning.json");
    let row = &json(&mut with_file("tune", &file))["results"][0];
    let key = row["key"].as_str().unwrap();
    let [default, tuned] =
        [0, 1].map(|rank| (row["variants"][rank]["variant"].clone(), String::new()));
    let mut saved = read(&file)?;
    saved["devices"][0]["variants"] = json!({key: tuned.0});
    fs::write(&file, saved.to_string())?;

    assert_eq!(used(&mut with_file("bench", &file)), tuned);
    let bench =
        |more: &str| used(lanefold(&format!("bench --shape {more}")).env("LANEFOLD_TUNING", &file));
    assert_eq!(bench("softmax/3x24/f32"), tuned);
    assert_eq!(bench(&format!("{SHAPE} --tuning off")), default);

    let others = ["adapter", "api", "driver", "profile"].map(|field| (field, json!("another")));
    for (field, value) in others.into_iter().chain([("variants", json!({key: "unknown"}))]) {
        let mut changed = saved.clone();
        changed["devices"][0][field] = value;
        fs::write(&file, changed.to_string())?;
        assert_eq!(bench(SHAPE), default, "{field}");
    }
    Ok(())
}

#[test]
fn a_file_that_cannot_be_used_is_ignored_aloud_and_replaced_only_on_request() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("tuning.json");
    let (default, warning) = used(&mut with_file("bench", &file));
    assert!(warning.contains("there is no tuning file"), "{warning}");
    for (text, cause) in [
        ("", "is damaged"),
        (r#"{"version": 1, "devices": [{"adap"#, "is damaged"),
        (r#"{"version": 1, "devices": 7}"#, "is damaged"),
        (r#"{"version": 2, "devices": 7}"#, "has version 2"),
    ] {
        fs::write(&file, text)?;
        let (variant, warning) = used(&mut with_file("bench", &file));
        assert!(variant == default && warning.contains(cause), "{variant}: {warning}");
        assert_fails(&mut with_file("tune", &file), 1, cause);
        assert_eq!(fs::read_to_string(&file)?, text);
    }
    let output = with_file("tune --overwrite", &file).output()?;
    assert!(output.status.success() && String::from_utf8(output.stderr)?.contains("replacing"));
    assert_eq!(read(&file)?["version"], 1);
    Ok(())
}

#[test]
fn the_usual_file_is_in_the_cache_folder_and_need_not_exist() -> Result<()> {
    let folder = tempdir()?;
    let usual = |command: &str| {
        let mut command = lanefold(&format!("{command} --shape {SHAPE}"));
        command.env_remove("LANEFOLD_TUNING");
        command.envs(["XDG_CACHE_HOME", "LOCALAPPDATA"].map(|name| (name, folder.path())));
        command
    };
    assert_eq!(used(&mut usual("bench")).1, "");
    assert!(!folder.path().join("lanefold").exists());
    json(&mut usual("tune"));
    assert_eq!(read(&folder.path().join("lanefold/tuning.json"))?["version"], 1);
    Ok(())
}

#[test]
fn tune_names_bad_input_and_writes_nothing() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("tuning.json");
    assert_fails(&mut lanefold("tune"), 1, "tuning is off");
    assert_fails(&mut with_file("tune --device cpu", &file), 1, "no variants to tune");
    assert_fails(&mut with_file("tune nothing-like-it", &file), 1, "no built-in shape has");
    assert_fails(&mut with_file("tune --shape matmul/4x4/f16", &file), 1, "expected 3 sizes");
    assert_fails(&mut with_file("tune --overwrite", folder.path()), 1, "not a regular file");
    assert_eq!(fs::read_dir(folder.path())?.count(), 0);
    fs::write(&file, "")?;
    assert_fails(&mut with_file("tune", &file.join("below")), 1, "cannot be written");
    Ok(())
}
