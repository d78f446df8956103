//! Kernels of a programmer's own.

use anyhow::Result;
use lanefold::op::Custom;
use lanefold::{DType, Desc, Device, GpuOptions, Op, Profile, Tensor};
use lanefold_kernels::Call;

use crate::support::{gpu, message, private, random, shared};
use crate::tensor::check::assert_near;

/// Two folds, a broadcast row, a value for each row both in and out, and names that the library has too.
const CENTRE: &str = r#"
{{ sum("fold_sum", "f32") }}
{% call fold("fold_peak", "f32", "-1e30") %}
return maximum_f32(a, b);
{% endcall %}
fn ordered(a: f32, b: f32) -> bool { return false; }
fn erf_f32(x: f32) -> f32
{ return x * {{ constants.times }}.0; }

fn run(seat: Seat) {
    let row = locate(seat.row);
    var total = 0.0;
    var greatest = -1e30;
    {% call each_word() %}
        let x = load_x(row, word);
        {% for e in range(word) %}
        total += x[{{ e }}];
        greatest = max(greatest, x[{{ e }}]);
        {% endfor %}
    {% endcall %}
    let mean = fold_sum(total, seat) / {{ width }}.0;
    greatest = fold_peak(greatest, seat);
    let start = params.shift;
    {% call each_word() %}
        let x = load_x(row, word);
        let weight = load_weight(row, word);
        store_y(row, word, {% call(e) word_of() %}tanh_f32(x[{{ e }}] - mean) * weight[{{ e }}] + start{% endcall %});
    {% endcall %}
    if has_row(seat) && seat.lane == 0u {
        store_peak(row, 0u, array(erf_f32(greatest) + load_base(row, 0u)[0]));
    }
}
"#;

fn centre(shift: f32) -> Op {
    let rule = |inputs: &[Desc]| {
        let (dtype, shape) = (inputs[0].dtype(), inputs[0].shape());
        Ok(vec![Desc::contiguous(dtype, shape)?, Desc::contiguous(DType::F32, &[shape[0], 1])?])
    };
    let op = Custom::new("centre", CENTRE).with_inputs(&["x", "weight", "base"]);
    op.with_outputs(&["y", "peak"], rule)
        .with_param("shift", shift)
        .with_constant("times", 2)
        .into()
}

fn inputs(device: &Device, dtype: DType, [rows, width]: [usize; 2]) -> [Tensor; 3] {
    let base = random(device, DType::F32, &[rows, 1], 3);
    [random(device, dtype, &[rows, width], 1), random(device, DType::F32, &[width], 2), base]
}

fn check(outputs: &[Tensor], [x, weight, base]: &[Tensor; 3]) -> Result<()> {
    let wide = x.to_dtype(DType::F32)?;
    let y = (((&wide - wide.mean_keepdim(1))?.tanh() * weight)? + 0.5)?.to_dtype(x.dtype())?;
    assert_near(if x.dtype() == DType::F32 { 1e-5 } else { 8e-3 }, &outputs[0], &y)?;
    assert_near(1e-6, &outputs[1], &(wide.max_keepdim(1)? * 2.0 + base)?)
}

#[test]
fn it_runs_in_any_dtype_view_and_profile() -> Result<()> {
    for (profile, dtype, shape) in [
        (Profile::Native, DType::F32, [5, 520]),
        (Profile::Baseline, DType::F16, [3, 7]),
        (Profile::Baseline, DType::F32, [1, 5001]),
        (Profile::Tiny, DType::BF16, [2100, 256]),
    ] {
        let mut inputs = inputs(shared(profile), dtype, shape);
        inputs[0] = inputs[0].flip(0)?;
        check(&Tensor::apply(&centre(0.5), &inputs.each_ref())?, &inputs)?;
    }
    Ok(())
}

#[test]
fn every_fold_route_gives_the_same() -> Result<()> {
    let (device, op) = (shared(Profile::Native), centre(0.5));
    let inputs = inputs(device, DType::F32, [9, 64]);
    let outputs = Tensor::apply(&op, &inputs.each_ref())?;
    let views = |tensors: &[Tensor]| Vec::from_iter(tensors.iter().map(|it| it.as_view().clone()));
    let variants =
        Call::on_views(&op, &views(&inputs), &views(&outputs)).variants(gpu(device).caps())?;
    let valid = Vec::from_iter(variants.iter().filter(|it| it.rejection.is_none()));
    assert!(valid.len() > 3);
    for variant in valid {
        outputs.iter().try_for_each(|output| output.assign(f64::NAN))?;
        gpu(device).run_variant(&variant.name, &op, &views(&inputs), &views(&outputs))?;
        check(&outputs, &inputs)?;
    }
    Ok(())
}

#[test]
fn it_compiles_once_for_any_parameter_and_number_of_rows() -> Result<()> {
    let device = private(GpuOptions::new());
    for (shift, rows) in [(0.5, 3), (7.0, 3), (1.0, 50)] {
        Tensor::apply(&centre(shift), &inputs(&device, DType::F32, [rows, 32]).each_ref())?;
    }
    assert_eq!(gpu(&device).stats().pipelines.misses, 1);
    Ok(())
}

#[test]
fn a_mistake_is_an_error_that_leaves_the_device_in_order() -> Result<()> {
    let x = random(shared(Profile::Native), DType::F32, &[2, 4], 1);
    let plain = |template| Custom::new("mine", template);
    for (op, expected) in [
        (plain("\n{{ missing.field }}"), "is undefined (in custom kernel:2)"),
        (plain(r#"{% import "lib/rows" as rows %}"#), "template not found"),
        (
            plain("fn run(seat: Seat) { let a = nowhere; }"),
            "no definition in scope for identifier: `nowhere`",
        ),
        (plain("enable wgpu_cooperative_matrix;"), "written after first global declaration"),
        (plain("").with_param("a; b", 1), "mine: `a; b` is not a letter followed by"),
        (plain("").with_param("big", i64::MAX), "which is no i32"),
        (plain("").with_inputs(&["output"]), "mine: `output` names two operands"),
        (
            plain("").with_outputs(&["y"], |_| Ok(Vec::new())),
            "names 1 outputs, and its rule gives 0",
        ),
        (
            plain("").with_outputs(&["y"], |_| Ok(vec![Desc::contiguous(DType::F32, &[2, 3])?])),
            "mine: y has shape [2, 3], expected [2] and then 4 or 1",
        ),
    ] {
        let message = message(Tensor::apply(&op.into(), &[&x]));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(x.neg()?.to_vec::<f32>()?.len(), 8);
    let on_cpu = message(Tensor::apply(&plain("").into(), &[&x.to_device(&Device::cpu())?]));
    assert!(on_cpu.starts_with("mine is not supported here"), "{on_cpu}");
    // A recording must find that out before it runs anything.
    let recording = Device::cpu().record();
    let tracked = recording.track(&x.to_device(&Device::cpu())?)?;
    assert_eq!(message(Tensor::apply(&plain("").into(), &[&tracked])), on_cpu);
    Ok(())
}
