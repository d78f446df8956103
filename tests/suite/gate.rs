use anyhow::Result;
use lanefold::op::{EngramGate, GateZero};
use lanefold::{DType, Device, GpuOptions, Profile, Tensor};
use lanefold_conformance::Case;
use lanefold_kernels::Call;

use crate::support::*;

#[test]
fn matches_values_worked_out_on_paper() -> Result<()> {
    for device in [&Device::cpu(), shared(Profile::Native)] {
        let tensor = |shape: &[usize], values: &[f32]| Tensor::from_slice(device, shape, values);
        // rms makes each row ±1, so d is ±4 / sqrt(4), or 0.
        let key = tensor(&[1, 1, 3, 4], &[3., 3., 3., 3., -5., -5., -5., -5., 2., -2., 2., -2.])?;
        let (query, scale) = (tensor(&[1, 1, 3, 4], &[7.; 12])?, tensor(&[3, 4], &[1.; 12])?);
        let value = tensor(&[1, 1, 4], &[1., 2., -4., 0.])?;
        let op = EngramGate::new().with_epsilon(0.0)?;
        let output = key.engram_gate(&query, &value, &scale, &scale, op)?.to_vec::<f32>()?;

        let open = 1.0 / (1.0 + (-2_f32.sqrt()).exp());
        let expected = [open, 1.0 - open].map(|gate| [gate, 2.0 * gate, -4.0 * gate, 0.0]);
        let near = |(got, want): (&f32, &f32)| (got - want).abs() < 1e-6;
        assert!(output.iter().zip(expected.as_flattened()).all(near), "{output:?}");
        assert_eq!(output[8..], [0.5, 1.0, -2.0, 0.0], "sign(0) is 0");

        let v41 = op.with_residual().with_zero(GateZero::Copysign);
        let output = key.engram_gate(&query, &value, &scale, &scale, v41)?.to_vec::<f32>()?;
        assert!(output[8..].iter().zip(&[7.50025, 8.0005, 4.999, 7.0]).all(near), "{output:?}");
    }
    Ok(())
}

#[test]
fn is_one_dispatch_in_place_too() -> Result<()> {
    let device = private(GpuOptions::new());
    let inputs @ [key, query, value, key_scale, query_scale] =
        &gate_inputs(&device, [2, 9, 4, 5120], DType::BF16);
    let before = gpu(&device).stats().dispatches;
    let apart = gate(inputs)?;
    key.engram_gate_into(query, value, key_scale, query_scale, EngramGate::new(), query)?;
    assert_eq!(gpu(&device).stats().dispatches - before, 2);
    assert_eq!(read(query)?, read(&apart)?);
    Ok(())
}

#[test]
fn gives_the_same_bits_every_time() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        let inputs = gate_inputs(shared(profile), [1, 33, 4, 1001], DType::F16);
        let first = read(&gate(&inputs)?)?;
        for _ in 0..10 {
            assert_eq!(read(&gate(&inputs)?)?, first);
        }
    }
    Ok(())
}

#[test]
fn every_option_together_is_one_dispatch_where_bindings_allow() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        let device = private(GpuOptions::new().profile(profile));
        let [_, query, _, key_scale, query_scale] =
            &gate_inputs(&device, [2, 3, 4, 64], DType::F16);
        let projected = random(&device, DType::F16, &[2, 3, 5, 64], 9);
        let (key, value) = (projected.narrow(2, 0, 4)?, projected.i((.., .., 4))?);
        let (mask, normed) =
            (Tensor::from_slice(&device, &[2, 3], &[true; 6])?, query.zeros_like()?);
        let op = EngramGate::new().with_residual();
        let gate = key.engram_gate_builder(query, &value, key_scale, query_scale, op).mask(&mask);

        let before = gpu(&device).stats().dispatches;
        gate.run_normed_into(key_scale, query, &normed)?;
        assert_eq!(gpu(&device).stats().dispatches - before, 1, "in place, under {profile}");
        gate.run_normed(key_scale)?;
        let apart = if gpu(&device).caps().bindings < 9 { 2 } else { 1 };
        assert_eq!(gpu(&device).stats().dispatches - before, 1 + apart, "under {profile}");
    }
    Ok(())
}

#[test]
fn the_backward_pass_gives_the_same_bits_every_time() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        // So many that a run has several tokens, whose folds take the same slots in turn.
        let [key, query, value, key_scale, query_scale] =
            &gate_inputs(shared(profile), [1, 131, 4, 5120], DType::F32);
        let gate = key.engram_gate_builder(query, value, key_scale, query_scale, EngramGate::new());
        let gradients = || -> Result<Vec<_>> {
            let all = gate.backward(query)?;
            [all.key, all.query, all.value, all.key_norm_scale, all.query_norm_scale]
                .iter()
                .map(read)
                .collect()
        };
        let first = gradients()?;
        for _ in 0..2 {
            assert!(gradients()? == first, "under {profile}");
        }
    }
    Ok(())
}

#[test]
fn zero_tokens_give_an_empty_output() -> Result<()> {
    let output = gate(&gate_inputs(shared(Profile::Native), [2, 0, 4, 8], DType::F32))?;
    assert_eq!((output.shape(), output.to_vec::<f32>()?), (&[2, 0, 4, 8][..], vec![]));
    Ok(())
}

#[test]
fn folds_its_grid_and_windows_its_operands_under_tiny() -> Result<()> {
    let device = shared(Profile::Tiny);
    let launches = |case: &Case| {
        Ok::<_, anyhow::Error>(call_of(case).plan(gpu(device).caps())?.launches().to_vec())
    };

    let folded = gate_case([1, 4201, 1, 100], DType::F16);
    assert!(launches(&folded)?.iter().all(|launch| launch.grid()[1] > 1));
    assert_passes(&folded, device.backend());

    let windowed = gate_case([3, 37, 4, 2560], DType::F32);
    assert!(launches(&windowed)?.iter().any(|launch| launch.windows()[0].start > 0));
    assert_passes(&windowed, device.backend());

    let streams_apart = gate_case([1, 1, 3, 200_000], DType::F32);
    assert_eq!(launches(&streams_apart)?.len(), 3);
    assert_passes(&streams_apart, device.backend());
    Ok(())
}

#[test]
fn operands_in_the_outputs_buffer_share_its_binding() -> Result<()> {
    let cases = lanefold_conformance::cases()?;
    let plan = |name: &str| {
        let case =
            cases.iter().find(|case| case.name() == format!("engram_gate/{name}/f16")).unwrap();
        let (inputs, outputs) = case.views(Device::cpu().backend())?;
        Call::on_views(case.op(), &inputs, &outputs).plan(&lanefold_kernels::Caps::baseline())
    };
    let shape = |plan: lanefold_kernels::Plan| {
        (plan.scratch().len(), plan.launches().last().unwrap().windows().len())
    };
    assert_eq!(shape(plan("one-buffer-odd")?), (0, 1));
    assert_eq!(shape(plan("in-place-both")?), (0, 4));
    assert_eq!(shape(plan("projection")?), (0, 6));
    assert_eq!(shape(plan("overlap-shifted")?), (1, 6));
    Ok(())
}
