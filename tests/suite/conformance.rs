use std::{env, fs};

use anyhow::Result;
use lanefold::{Backend, DType, Device, Error, GpuOptions, Profile};
use lanefold_conformance::{Case, Entry, Outcome, cases, entries, example};
use lanefold_kernels::Call;

use crate::support::{gpu, private};

/// Each share has devices of its own, as one device of lavapipe's compiles on one core.
const SHARES: usize = 4;

/// A case is prepared once, and run under each profile that plans it differently.
fn passes_under_every_profile(share: usize) -> Result<()> {
    let devices =
        Vec::from_iter(Profile::ALL.iter().map(|&it| private(GpuOptions::new().profile(it))));
    let (cases, mut failures) = (cases()?, Vec::new());
    for case in cases.chunks(cases.len().div_ceil(SHARES)).nth(share).unwrap() {
        let (inputs, outputs) = case.views(Device::cpu().backend())?;
        let (trial, call) = (case.prepare()?, Call::on_views(case.op(), &inputs, &outputs));
        let mut plans = Vec::new();
        for (profile, gpu) in Profile::ALL.iter().zip(devices.iter().map(gpu)) {
            let plan = call.plan(gpu.caps())?;
            if plans.contains(&plan) {
                continue;
            }
            plans.push(plan);
            match pollster::block_on(trial.run(gpu)) {
                Outcome::Passed(_) => {}
                outcome => failures.push(format!("{} under {profile} {outcome}", case.name())),
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn the_first_quarter_passes() -> Result<()> {
    passes_under_every_profile(0)
}

#[test]
fn the_second_quarter_passes() -> Result<()> {
    passes_under_every_profile(1)
}

#[test]
fn the_third_quarter_passes() -> Result<()> {
    passes_under_every_profile(2)
}

#[test]
fn the_last_quarter_passes() -> Result<()> {
    passes_under_every_profile(3)
}

/// Each op has 4 places to point at, and gets one i64 that is just past them, negative, or in range
/// but for its high word.
fn reports_indices_out_of_range(backend: &dyn Backend) -> Result<()> {
    let calls: [(&str, &[&str], &[usize]); _] = [
        ("index_select", &[], &[4, 3]),
        ("gather", &[], &[4, 3]),
        ("scatter", &[], &[4, 3]),
        ("scatter_add", &[], &[4, 3]),
        ("index_add", &[], &[4, 3]),
        ("rope", &["positions"], &[1, 4, 1, 2]),
        ("rope_append", &[], &[2, 1, 3, 2]),
        ("dequantize", &["index"], &[4, 32]),
        ("attention", &["lengths"], &[2, 3, 1, 2]),
        ("attention", &["offsets"], &[3, 1, 2]),
        ("pack", &["total=3"], &[2, 3, 2]),
        ("unpack", &["tokens=3"], &[3, 2]),
    ];
    for (name, options, shape) in calls {
        let op = Entry::named(name)?.op(options, shape, DType::F32)?;
        let plain = example(&op, shape, DType::F32)?;
        let mut operands = plain.inputs().to_vec();
        let index = operands.iter().position(|it| it.desc().dtype() == DType::I32).unwrap();
        operands[index] = operands[index].with_dtype(DType::I64);
        let case = Case::new(name.into(), op.clone(), operands, plain.outputs().into())?;
        let (inputs, outputs) = case.views(backend)?;
        for (operand, view) in case.inputs().iter().zip(&inputs) {
            backend.write(view.buffer(), 0, operand.data(1)?.bytes())?;
        }
        let attempt = || backend.run(&op, &inputs, &outputs).and_then(|()| backend.sync().wait());
        attempt()?;
        for stray in [4_i64, -1, (1 << 32) + 1] {
            backend.write(inputs[index].buffer(), 8, &stray.to_le_bytes())?;
            assert_eq!(attempt(), Err(op.out_of_range()), "{name} at {stray}");
            assert!(matches!(op.out_of_range(), Error::IndexOutOfRange { .. }));
            backend.clear_index_error()?;
            backend.sync().wait()?;
        }
    }
    Ok(())
}

#[test]
fn an_index_out_of_range_is_an_error_on_the_cpu() -> Result<()> {
    reports_indices_out_of_range(Device::cpu().backend())
}

#[test]
fn an_index_out_of_range_is_an_error_on_a_gpu() -> Result<()> {
    reports_indices_out_of_range(private(GpuOptions::new()).backend())
}

/// What the table in the manual says of an op, after its name.
fn columns(entry: &Entry) -> Result<String> {
    let optional: Vec<_> = entry.optional_inputs().collect();
    let op = entry.op(&optional, &[1], entry.dtypes()[0])?;
    let always = entry.op(&[], &[1], entry.dtypes()[0])?.operand_names();
    let operands = |names: &[&str]| {
        let mark =
            |name| if always.contains(name) { format!("`{name}`") } else { format!("[`{name}`]") };
        names.iter().map(mark).collect::<Vec<_>>().join(", ")
    };
    let attributes = entry.attributes().map(|attribute| match attribute {
        (name, Some(default)) => format!("`{name}={default}`"),
        (name, None) => format!("`{name}`"),
    });
    let attributes = attributes.collect::<Vec<_>>().join(", ");
    let dtypes = match entry.dtypes() {
        DType::ALL => "all".into(),
        dtypes => dtypes.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(", "),
    };
    let (inputs, outputs) = (operands(&op.inputs()), operands(&op.outputs()));
    Ok(format!("{inputs} | {outputs} | {attributes} | {dtypes}"))
}

fn op_table() -> Result<String> {
    let mut rows: Vec<(_, Vec<_>, _)> = Vec::new();
    for entry in entries() {
        let (family, name, columns) =
            (entry.family(), format!("`{}`", entry.name()), columns(&entry)?);
        match rows.iter_mut().find(|row| row.0 == family && row.2 == columns) {
            Some(row) => row.1.push(name),
            None => rows.push((family, vec![name], columns)),
        }
    }
    let head = "| family | ops | inputs | outputs | attributes | dtypes |\n| --- | --- | --- | --- | --- | --- |\n";
    Ok(rows.iter().fold(head.into(), |table, (family, names, columns)| {
        format!("{table}| [{family}](#{family}) | {} | {columns} |\n", names.join(", "))
    }))
}

#[test]
fn the_op_table_in_the_manual_is_current() -> Result<()> {
    const START: &str = "<!-- Generated from lanefold-conformance. -->\n\n";
    const END: &str = "\n<!-- End of the generated table. -->";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ops.md");
    let manual = fs::read_to_string(path)?;
    let (before, after) = (manual.split_once(START).unwrap().0, manual.split_once(END).unwrap().1);
    let current = [before, START, &op_table()?, END, after].concat();
    if env::var_os("LANEFOLD_REWRITE_DOCS").is_some() {
        fs::write(path, &current)?;
    }
    assert!(
        fs::read_to_string(path)? == current,
        "docs/ops.md is out of date: run `LANEFOLD_REWRITE_DOCS=1 cargo test -p lanefold-tests op_table`"
    );
    Ok(())
}
