//! The `lanefold` binary, run as a user runs it.

mod embed;
mod generate;
mod tune;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::Result;
use lanefold::safetensors::{Reader, save};
use lanefold::{Array, DType, Device, Profile, Tensor};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde_json::Value;
use tempfile::tempdir;

fn lanefold(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanefold"));
    command
        .args(args.split_whitespace())
        .env("LANEFOLD_TUNING", "off")
        .env_remove("LANEFOLD_DEVICE")
        .env_remove("LANEFOLD_PROFILE");
    command
}

fn run(args: &str, input: &Path, output: &Path) -> Command {
    let mut command = lanefold(&format!("run {args}"));
    command.arg(input).arg("-o").arg(output);
    command
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    let Output { status, stdout, stderr } = command.arg("--json").output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    serde_json::from_slice(&stdout).unwrap()
}

#[track_caller]
fn assert_fails(command: &mut Command, code: i32, cause: &str) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert_eq!((status.code(), &stdout[..]), (Some(code), &b""[..]), "{stderr}");
    assert!(
        stderr.contains(cause) && !stderr.contains("panicked"),
        "expected `{cause}` in: {stderr}"
    );
}

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data").join(name)
}

fn small_case() -> PathBuf {
    data("gate-2x5x4x3-f32.in.safetensors")
}

fn load(path: &Path, name: &str) -> Result<Array> {
    Ok(Reader::open(path)?.load(name, &Device::cpu())?.read().wait()?)
}

/// Copies the small case to `path`, with each tensor changed or dropped.
fn write_changed(path: &Path, change: impl Fn(&str, Tensor) -> Option<Tensor>) -> Result<()> {
    let file = Reader::open(small_case())?;
    let names = file.names();
    let changed = names
        .iter()
        .filter_map(|name| Some((name, change(name, file.load(name, &Device::cpu()).unwrap())?)));
    let changed: Vec<_> = changed.collect();
    Ok(save(path, changed.iter().map(|(name, tensor)| (name.as_str(), tensor)))?)
}

/// Runs an op on the CPU, on tensors given as a name, a dtype, a shape and values, and gives each output's
/// name and values.
fn run_on(
    args: &str,
    inputs: &[(&str, DType, &[usize], &[f64])],
) -> Result<Vec<(String, Vec<f64>)>> {
    let folder = tempdir()?;
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    let mut tensors = Vec::new();
    for &(name, dtype, shape, values) in inputs {
        let array = Array::from_values(dtype, shape, values.iter().copied())?;
        tensors.push((name, Tensor::from_array(&Device::cpu(), &array)?));
    }
    save(&input, tensors.iter().map(|(name, tensor)| (*name, tensor)))?;

    let report = json(&mut run(&format!("{args} --device cpu"), &input, &output));
    let names = report["outputs"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    names.map(|name| Ok((name.into(), load(&output, name)?.to_f64()))).collect()
}

fn named(name: &str, values: &[f64]) -> (String, Vec<f64>) {
    (name.into(), values.into())
}

#[test]
fn run_finds_optional_inputs_by_name() -> Result<()> {
    let row = |name, values| (name, DType::F32, &[2][..], values);
    let (input, norm) = (row("input", &[3.0, -3.0][..]), "rms_norm --attr epsilon=0");
    assert_eq!(run_on(norm, &[input])?, [named("output", &[1.0, -1.0])]);
    let bias = row("bias", &[10.0, 20.0]);
    assert_eq!(run_on(norm, &[bias, input])?, [named("output", &[11.0, 19.0])]);
    let (weight, residual) = (row("weight", &[2.0, 3.0]), row("residual", &[-7.0, 7.0]));
    assert_eq!(
        run_on(norm, &[weight, residual, input])?,
        [named("output", &[-2.0, 3.0]), named("sum", &[-4.0, 4.0])]
    );
    let parts = [row("x2", &[5.0, 6.0]), row("x0", &[1.0, 2.0]), row("x1", &[3.0, 4.0])];
    assert_eq!(run_on("concat", &parts)?, [named("output", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])]);
    Ok(())
}

#[test]
fn run_takes_attributes_of_each_kind_and_writes_every_output() -> Result<()> {
    let input = ("input", DType::F16, &[2, 3][..], &[1.0, 5.5, 3.0, 4.0, 2.0, 6.0][..]);
    assert_eq!(
        run_on("topk --attr k=2 --attr largest=false", &[input])?,
        [named("values", &[1.0, 3.0, 2.0, 4.0]), named("indices", &[0.0, 2.0, 1.0, 0.0])]
    );
    assert_eq!(run_on("sum --attr axes=-2", &[input])?, [named("output", &[5.0, 7.5, 9.0])]);
    assert_eq!(run_on("sum --attr axes=0,1", &[input])?, [named("output", &[21.5])]);
    assert_eq!(
        run_on("cast --attr dtype=u8", &[input])?,
        [named("output", &[1.0, 5.0, 3.0, 4.0, 2.0, 6.0])]
    );
    let index = ("index", DType::I64, &[1][..], &[2.0][..]);
    assert_eq!(
        run_on("index_select --attr axis=1", &[input, index])?,
        [named("output", &[3.0, 6.0])]
    );
    Ok(())
}

#[test]
fn run_matches_every_stored_case_under_every_profile() -> Result<()> {
    let folder = tempdir()?;
    let output = folder.path().join("out.safetensors");
    let names =
        fs::read_dir(data(""))?.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let cases: Vec<_> =
        names.filter_map(|name| Some(name.strip_suffix(".in.safetensors")?.to_owned())).collect();
    assert_eq!(cases.len(), 14);

    for case in cases {
        let input = data(&format!("{case}.in.safetensors"));
        let metadata =
            SafeTensors::read_metadata(&fs::read(&input)?)?.1.metadata().clone().unwrap();
        let attrs: serde_json::Map<_, _> = serde_json::from_str(&metadata["attrs"])?;
        let attrs: String =
            attrs.iter().map(|(name, value)| format!(" --attr {name}={value}")).collect();
        let (dtype, want) = (
            load(&input, "key")?.dtype(),
            load(&data(&format!("{case}.out.safetensors")), "output")?,
        );
        let tolerance = match dtype {
            DType::F32 => 1e-5,
            DType::F16 => 1e-3,
            _ => 8e-3,
        };

        let targets = Profile::ALL.iter().map(|profile| format!("--profile {profile}"));
        for target in targets.chain(["--device cpu".into()]) {
            json(&mut run(&format!("{} {attrs} {target}", metadata["op"]), &input, &output));
            let got = load(&output, "output")?;
            assert_eq!((got.dtype(), got.shape()), (dtype, want.shape()));
            let width = want.shape()[3];
            for (got, want) in got.to_f64().chunks(width).zip(want.to_f64().chunks(width)) {
                let difference: f64 = got.iter().zip(want).map(|(a, b)| (a - b).powi(2)).sum();
                let error = (difference / want.iter().map(|x| x * x).sum::<f64>()).sqrt();
                assert!(error <= tolerance, "{case} with {target} has a row with error {error:e}");
            }
        }
    }
    Ok(())
}

#[test]
fn run_ignores_extra_tensors_even_of_unknown_dtypes_and_may_replace_its_input() -> Result<()> {
    let folder = tempdir()?;
    let (path, bytes) = (folder.path().join("both.safetensors"), fs::read(small_case())?);
    let mut tensors = SafeTensors::deserialize(&bytes)?.tensors();
    tensors.push(("extra".into(), TensorView::new(safetensors::Dtype::F64, vec![1], &[0; 8])?));
    fs::write(&path, safetensors::serialize(tensors, None)?)?;

    let report = json(&mut run("engram_gate", &path, &path));
    assert_eq!(
        report["outputs"],
        serde_json::json!([{"name": "output", "dtype": "f32", "shape": [2, 5, 4, 3]}])
    );
    assert_eq!(Reader::open(&path)?.names(), ["output"]);
    Ok(())
}

#[test]
fn run_gives_an_empty_output_for_zero_tokens() -> Result<()> {
    let folder = tempdir()?;
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    write_changed(&input, |name, tensor| {
        if name.ends_with("scale") { Some(tensor) } else { tensor.narrow(1, 0, 0).ok() }
    })?;
    json(&mut run("engram_gate", &input, &output));
    assert_eq!(load(&output, "output")?.shape(), [2, 0, 4, 3]);
    Ok(())
}

#[test]
fn run_names_bad_input_and_leaves_the_output_alone() -> Result<()> {
    let folder = tempdir()?;
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    json(&mut run("engram_gate --device cpu", &small_case(), &output));
    let earlier = fs::read(&output)?;
    let fails = |args, cause| assert_fails(&mut run(args, &input, &output), 1, cause);

    fails("engram_gate", input.to_str().unwrap());
    let whole = fs::read(small_case())?;
    for len in [0, 5, 100, whole.len() - 1] {
        fs::write(&input, &whole[..len])?;
        fails("engram_gate", "is truncated");
    }
    fs::write(&input, "some text that is no safetensors file")?;
    fails("engram_gate", "safetensors file");
    write_changed(&input, |name, tensor| (name != "query").then_some(tensor))?;
    fails("engram_gate", "tensor `query` is missing");
    write_changed(&input, |name, tensor| {
        if name == "value" { tensor.narrow(1, 0, 4).ok() } else { Some(tensor) }
    })?;
    fails("engram_gate", "value has shape [2, 4, 3], expected [2, 5, 3]");
    write_changed(&input, |_, tensor| {
        Tensor::empty(tensor.device(), DType::I32, tensor.shape()).ok()
    })?;
    fails("engram_gate", "key has dtype i32");

    fs::write(&input, whole)?;
    fails("gate", "unknown op `gate`");
    fails("engram_gate --attr eps=1", "`eps` is an unknown attribute");
    fails("engram_gate --attr epsilon=-1", "epsilon is -1");
    fails("engram_gate --attr epsilon=nan", "epsilon is NaN");
    fails("engram_gate --device abacus", "no adapter matches `abacus`");
    assert_fails(
        &mut run("engram_gate", &input, &folder.path().join("no/folder")),
        1,
        "cannot be written",
    );
    assert_fails(&mut run("engram_gate", &input, folder.path()), 1, "not a regular file");

    assert_eq!(fs::read(&output)?, earlier);
    assert_eq!(fs::read_dir(folder.path())?.count(), 2, "no draft is left behind");
    Ok(())
}

#[test]
fn run_replaces_the_output_of_another_op_and_no_other_file() -> Result<()> {
    let folder = tempdir()?;
    let output = folder.path().join("out");
    let gate = || run("engram_gate --device cpu", &small_case(), &output);
    let tensor = Tensor::scalar(&Device::cpu(), 1)?;
    fs::write(&output, "notes")?;
    assert_fails(&mut gate(), 1, "and the output would replace it");
    assert_eq!(fs::read(&output)?, b"notes");
    save(&output, [("weight", &tensor)])?;
    assert_fails(&mut gate(), 1, "holds other tensors");
    save(&output, [("values", &tensor), ("indices", &tensor)])?;
    assert_eq!(json(&mut gate())["version"], 1);
    Ok(())
}

#[test]
fn info_lists_the_adapters_when_the_chosen_one_does_not_open() -> Result<()> {
    let Output { status, stdout, stderr } = lanefold("info --device abacus --json").output()?;
    let report: Value = serde_json::from_slice(&stdout)?;
    assert!(
        report["adapters"][0]["name"].is_string() && report.get("device").is_none(),
        "{report}"
    );
    assert!(
        !status.success() && String::from_utf8(stderr)?.contains("no adapter matches `abacus`")
    );
    Ok(())
}

#[test]
fn usage_errors_exit_with_2() {
    assert_fails(&mut lanefold(""), 2, "Usage");
    assert_fails(&mut lanefold("run engram_gate in.safetensors"), 2, "--output");
    assert_fails(&mut lanefold("run engram_gate in -o out --attr epsilon"), 2, "NAME=VALUE");
    assert_fails(&mut lanefold("info --profile fastest"), 2, "baseline");
}

#[test]
fn with_no_adapter_every_command_says_so_and_the_cpu_still_works() {
    for args in ["info", "check", "bench"] {
        assert_fails(lanefold(args).env("WGPU_BACKEND", "noop"), 1, "no GPU adapter was found");
    }
    assert_eq!(
        json(lanefold("check width-7/ --device cpu").env("WGPU_BACKEND", "noop"))["passed"],
        3
    );
}

#[test]
fn info_shows_the_profile_from_the_environment_unless_a_flag_overrides_it() {
    let baseline =
        json(lanefold("info").env("LANEFOLD_PROFILE", "baseline").env("LANEFOLD_DEVICE", "0"));
    let [adapter] = &baseline["adapters"].as_array().unwrap()[..] else { panic!("{baseline}") };
    assert_eq!(adapter["caps"]["subgroups"], Value::Null);
    assert_eq!(
        adapter["routes"][1],
        serde_json::json!({"route": "workgroup", "min_lanes": 2, "max_lanes": 256})
    );

    let tiny = json(lanefold("--profile tiny info").env("LANEFOLD_PROFILE", "baseline"));
    assert_eq!(tiny["adapters"][0]["caps"]["binding_bytes"], 1 << 20);
    assert_eq!(json(lanefold("info").env("LANEFOLD_DEVICE", "cpu"))["device"], "cpu");
}

#[test]
fn check_filters_cases_and_forces_variants() {
    let report = json(&mut lanefold("check in-place-key"));
    assert_eq!((&report["passed"], &report["failed"]), (&3.into(), &0.into()));
    let two = json(&mut lanefold("check in-place-key width-7/ --device cpu"));
    assert_eq!((two["results"].as_array().unwrap().len(), two.get("profile")), (6, None));
    assert!(two["results"][0]["relative_error"].is_f64(), "{two}");
    let forced = json(&mut lanefold("check width-2/f32 --variants"));
    assert!(forced["passed"].as_u64() > Some(4) && forced["failed"] == 0, "{forced}");
    assert_fails(&mut lanefold("check nothing-like-it"), 1, "no case has `nothing-like-it`");
}

#[test]
fn bench_reports_each_variant_against_the_copy() {
    let report = json(&mut lanefold("bench 4096x4x4096/f16 --variants"));
    let (rows, copy) =
        (report["results"].as_array().unwrap(), report["copy_gb_per_s"].as_f64().unwrap());
    assert!(rows.len() > 4);
    for row in rows {
        let [speed, share] =
            ["gb_per_s", "share_of_copy"].map(|field| row[field].as_f64().unwrap());
        assert!((share * copy / speed - 1.0).abs() < 1e-9 && row["variant"].is_string(), "{row}");
    }
    assert_fails(&mut lanefold("bench nothing-like-it"), 1, "no benchmark has `nothing-like-it`");
}

#[test]
fn bench_rates_products_by_their_arithmetic_or_their_traffic_and_gives_the_precision() {
    let args = "bench 4095x4095 4096x4096x4096/f32/kn 1x4096x14336/f32/weight=q4_k expert_matmul/1x cache=";
    let report = json(&mut lanefold(&format!("{args} --device cpu")));
    let rows = report["results"].as_array().unwrap().iter().map(|row| {
        let rated = ["tflop_per_s", "share_of_copy"].map(|field| row[field].is_f64());
        (row["name"].as_str().unwrap(), row["precision"].as_str().unwrap(), rated)
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            ("matmul/255x255x255/f16", "fast", [true, false]),
            ("matmul/256x256x256/f32/kn", "exact", [true, false]),
            ("matmul/1x256x1024/f32/weight=q4_k", "fast", [false, true]),
            ("attention/1x32x1x128/f16/kv_heads=8/cache=2048", "fast", [false, true]),
            ("expert_matmul/1x360x192/f32/weight=mxfp4/experts=32", "fast", [false, true]),
        ]
    );
}

#[test]
fn bench_rates_whole_models_in_tokens() {
    let report = json(&mut lanefold("bench model=llama-3.2-1b/weight=q4_0 encode/32x512"));
    let rows = report["results"].as_array().unwrap();
    assert_eq!(rows.len(), 3, "{report}");
    for row in rows {
        let sizes = row["name"].as_str().unwrap().split('/').nth(1).unwrap().split('x');
        let tokens: f64 = sizes.map(|size| size.parse::<f64>().unwrap()).product();
        let [rate, us] = ["tokens_per_s", "us"].map(|field| row[field].as_f64().unwrap());
        assert!((rate * us / 1e6 / tokens - 1.0).abs() < 1e-9, "{row}");
        assert!(row["config"]["model_type"].is_string(), "{row}");
    }
}

#[test]
fn bench_takes_shapes_as_given_and_names_what_is_wrong_with_one() {
    let bench = |shape: &str| lanefold(&format!("bench --device cpu --shape {shape}"));
    for shape in [
        "matmul/1x1x1/f32",
        "matmul/19x101x64/f16/weight=mxfp4/bias/activation=silu/precision=exact",
        "attention/2x4x21x16/f32/kv_heads=2/kv=f16/cache=50/causal/window=9",
        "attention/3x4x21x16/f16/kv_heads=2/ragged/window=0",
        "rms_norm_residual/9x33/bf16",
        "prefill/1/f32/model=smollm2-135m/miniature",
    ] {
        let report = json(&mut bench(shape));
        let [row] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
        assert!(row["name"] == shape && row["us"].is_f64(), "{row}");
    }
    for (shape, code, cause) in [
        ("matmul", 2, "expected what/sizes/dtype"),
        ("matmul/0x1x1/f16", 2, "`0` is no size"),
        ("matmul/1x1x1/f8", 2, "`f8`"),
        ("matmul/1x1x1/f16/kn/kn", 2, "`kn` is given twice"),
        ("matmul/1x1/f16", 1, "expected 3 sizes: M x N x K"),
        ("matmul/1x1x1/i32", 1, "has dtype i32"),
        ("matmul/1x1x1/f16/bias=no", 1, "unknown option `bias=`"),
        ("matmul/1x1x33/f32/weight=q4_0", 1, "no whole number of q4_0 blocks"),
        ("matmul/1x1x32/f32/weight=q3", 1, "the weight `q3`"),
        ("attention/1x6x4x16/f16/kv_heads=4", 1, "do not divide"),
        ("attention/1x1x4x16/f16/cache=3", 1, "cannot hold 4 tokens"),
        ("attention/16777216x16777216x16777216x16777216/f16", 1, "cannot make"),
        ("decode/4/f16", 1, "`model=` must be one of smollm2-135m, llama-3.2-1b"),
        ("encode/4/f16/model=minilm", 1, "expected 2 sizes: texts x tokens"),
        ("attention/2x1x4x16/f16/ragged/cache=8", 1, "has no cache and no mask"),
        ("encode/16777216x512/f16/model=minilm", 1, "a batch has at most"),
        ("relu/4x4/f16", 1, "take sizes of your own"),
    ] {
        assert_fails(&mut bench(shape), code, cause);
    }
}

#[test]
fn bench_caps_variants_and_owns_up_to_a_quick_run() {
    let args = "bench 4096x4x4096/f16 --max-variants 2 --quick";
    let report = json(&mut lanefold(args));
    let [first, second] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(first["variant"] != second["variant"] && report["quick"] == true, "{report}");
    let text = lanefold("bench relu --quick --device cpu").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&text).contains("quick run"));
    assert_fails(&mut lanefold("bench --max-variants 0"), 2, "--max-variants");
}

#[test]
fn bench_runs_what_any_filter_matches_and_refuses_one_that_matches_nothing() {
    let report = json(&mut lanefold("bench topk/64x sum_all/16384x4096/f16 pack --device cpu"));
    let rows = report["results"].as_array().unwrap();
    let names: Vec<_> = rows.iter().map(|row| &row["name"]).collect();
    assert_eq!(names, ["sum_all/64x4096/f16", "topk/64x1024/f32", "pack/32x2x4096/f16"]);
    assert!(rows.iter().all(|row| row["gb_per_s"].is_f64()), "{report}");
    assert_fails(&mut lanefold("bench topk topq --device cpu"), 1, "no benchmark has `topq`");
}
