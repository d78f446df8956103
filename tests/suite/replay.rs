//! Recording, replay and timing.

use std::thread;

use anyhow::Result;
use lanefold::{Backend, DType, Device, GpuOptions, Profile, Program, Tensor};
use lanefold_conformance::{Outcome, cases};
use lanefold_core::Command;

use crate::support::{gpu, message, private, random, read, shared};

/// Programs this long join the open pass, are encoded ahead, and take several passes.
const LENGTHS: [i32; 3] = [3, 100, 1100];

fn devices() -> [Device; 3] {
    [Device::cpu(), shared(Profile::Native).clone(), shared(Profile::Baseline).clone()]
}

/// Adds `step + 1`, `step + 2` and so on to `total`, so that each dispatch has parameters of its own.
fn summation(total: &Tensor, step: &Tensor, terms: i32) -> Result<Program> {
    let recording = total.device().record();
    let total = recording.track(total)?;
    for term in 1..=terms {
        Tensor::fuse_into([&total, step], |[total, step]| total + step + term, &total)?;
    }
    Ok(recording.finish()?)
}

fn zeros<const N: usize>(device: &Device) -> [Tensor; N] {
    [(); N].map(|()| Tensor::scalar(device, 0).unwrap())
}

/// It has intermediates, views, a matmul, and a sort with scratch of its own.
fn layers(x: &Tensor, weight: &Tensor) -> lanefold::Result<Tensor> {
    (0..20).try_fold(x.clone(), |x, _| {
        let mixed = x.rms_norm(None, 1e-5)?.linear(weight, None)?.swiglu_halves(None)?;
        mixed.sort(-1, false)?.0.flip(0)? + x
    })
}

#[test]
fn a_replay_gives_the_bits_of_the_same_ops_run_at_once() -> Result<()> {
    for device in devices() {
        let (x, weight) =
            (random(&device, DType::F32, &[3, 40], 1), random(&device, DType::F32, &[80, 40], 2));
        let recording = device.record();
        let y = layers(&recording.track(&x)?, &weight)?;
        let program = recording.finish()?;
        for seed in 3..7 {
            x.assign(random(&device, DType::F32, &[3, 40], seed))?;
            program.replay()?;
            assert_eq!(read(&y)?, read(&layers(&x, &weight)?)?, "on {device}");
        }
    }
    Ok(())
}

#[test]
fn conformance_cases_pass_when_replayed() -> Result<()> {
    let sample = cases()?.into_iter().filter(|case| case.name().contains("overlap")).step_by(3);
    for (case, profile) in sample.zip([Profile::Native, Profile::Baseline].iter().cycle()) {
        let (backend, trial) = (shared(*profile).backend(), case.prepare()?);
        let outcome = pollster::block_on(trial.run_with(backend, |op, inputs, outputs| {
            backend.replay(&backend.prepare(vec![Command::new(op, inputs, outputs)])?)
        }));
        assert!(matches!(outcome, Outcome::Passed(_)), "{} {outcome}", case.name());
    }
    Ok(())
}

#[test]
fn replays_keep_their_place_among_writes_ops_and_reads() -> Result<()> {
    for (device, terms) in devices().iter().flat_map(|it| LENGTHS.map(|terms| (it, terms))) {
        let [total, step] = zeros(device);
        let program = summation(&total, &step, terms)?;
        assert_eq!(total.to_scalar::<i32>()?, 0, "a recording runs nothing");
        let (mut expected, mut reads) = (0, Vec::new());
        for round in 0..6_i32 {
            device.backend().write(step.as_view().buffer(), 0, &round.to_le_bytes())?;
            program.replay()?;
            expected += terms * round + terms * (terms + 1) / 2;
            match round % 3 {
                0 => reads.push((total.read_vec::<i32>(), expected)),
                1 => {
                    total.assign(total.neg()?)?;
                    expected = -expected;
                }
                _ => {}
            }
        }
        drop(program);
        reads.push((total.read_vec(), expected));
        for (got, expected) in reads {
            assert_eq!(got.wait()?, [expected], "{terms} terms on {device}");
        }
    }
    Ok(())
}

#[test]
fn a_replay_looks_nothing_up_and_shares_a_submit_with_its_read() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        let device = private(GpuOptions::new().profile(profile));
        let [total, step] = zeros(&device);
        for terms in [3, 300] {
            let program = summation(&total, &step, terms)?;
            let mut expected = gpu(&device).stats();
            for _ in 0..5 {
                program.replay()?;
                read(&total)?;
            }
            expected.dispatches += 5 * terms as u64;
            expected.submits += 5;
            assert_eq!(gpu(&device).stats(), expected);
        }
    }
    Ok(())
}

#[test]
fn a_program_keeps_its_buffers_from_the_pool() -> Result<()> {
    let device = private(GpuOptions::new());
    let recording = device.record();
    let y = ((recording.track(&Tensor::scalar(&device, 20)?)? + 1)? * 2)?;
    let program = recording.finish()?;
    let others = (0..8).map(|_| Tensor::scalar(&device, -1)).collect::<Result<Vec<_>, _>>()?;
    program.replay()?;
    assert_eq!(y.to_scalar::<i32>()?, 42);
    assert!(others.iter().all(|other| other.to_scalar() == Ok(-1)));
    Ok(())
}

#[test]
fn only_dropped_results_share_memory() -> Result<()> {
    let device = private(GpuOptions::new());
    let x = Tensor::scalar(&device, 1)?;
    let (recording, before) = (device.record(), gpu(&device).stats().buffers);
    let kept = (recording.track(&x)? * 7)?.unsqueeze(0)?;
    let y = (0..50).try_fold(kept.clone(), |y, _| y + 1)?;
    drop(&y + 1);
    let state = Tensor::empty(recording.device(), DType::I32, &[1])?;
    Tensor::fuse_into([&state, &y], |[state, y]| state + y, &state)?;
    let (program, after) = (recording.finish()?, gpu(&device).stats().buffers);
    assert_eq!(after.hits + after.misses - before.hits - before.misses, 4);

    state.assign(0)?;
    (0..2).try_for_each(|_| program.replay())?;
    assert_eq!([kept, y, state].map(|it| it.to_scalar()), [Ok(7), Ok(57), Ok(114)]);
    Ok(())
}

#[test]
fn other_handles_run_at_once_during_a_recording() -> Result<()> {
    for device in devices() {
        let x = Tensor::scalar(&device, 2)?;
        let recording = device.record();
        let tracked = recording.track(&x)?;
        tracked.assign(&x * &tracked)?;
        let elsewhere = thread::scope(|it| it.spawn(|| (&x + 1)?.to_scalar()).join().unwrap());
        assert_eq!((elsewhere, x.to_scalar()), (Ok(3), Ok(2)));

        drop(recording);
        assert_eq!((&tracked + 5)?.to_scalar(), Ok(7), "an abandoned recording runs nothing");
    }
    Ok(())
}

#[test]
fn a_recording_refuses_what_it_could_not_replay() -> Result<()> {
    for device in devices() {
        let [x, untracked] = zeros(&device);
        let (recording, other) = (device.record(), device.record());
        let (handle, tracked) = (recording.device(), recording.track(&x)?);
        let stranger = if device == Device::cpu() { &devices()[1] } else { &Device::cpu() };
        let [foreign] = zeros(stranger);
        for (error, expected) in [
            (message(tracked.to_vec::<i32>()), "a recording allows no read"),
            (message(Tensor::scalar(handle, 1)), "a recording allows no write from the host"),
            (message(handle.sync().wait()), "a recording allows no sync"),
            (message(untracked.assign(&tracked)), "assign: it is recorded, so its outputs must"),
            (message(&tracked + other.track(&x)?), "add: it has operands in two recordings"),
            (message(other.track(&tracked)), "track: tensor is in another recording"),
            (message(recording.track(&foreign)), "track: tensor is on another device"),
            (message(&tracked + &foreign), "add: other is on another device"),
        ] {
            assert!(error.starts_with(expected), "{error}");
        }
        tracked.assign(9)?;
        recording.finish()?.replay()?;
        assert_eq!((tracked.to_scalar(), untracked.to_scalar()), (Ok(9), Ok(0)));
    }
    Ok(())
}

#[test]
fn a_program_of_another_device_is_refused() -> Result<()> {
    let devices = devices();
    for (maker, runner) in [(0, 1), (1, 0), (1, 2)] {
        let program = devices[maker].backend().prepare(Vec::new())?;
        let error = message(devices[runner].backend().replay(&program));
        assert_eq!(error, "the program belongs to another device");
    }
    Ok(())
}

#[test]
fn a_replay_reports_an_index_out_of_range() -> Result<()> {
    let device = private(GpuOptions::new());
    let (table, [index]) = (Tensor::from_slice(&device, &[2], &[5, 6])?, zeros(&device));
    let recording = device.record();
    let picked = table.index_select(0, &recording.track(&index)?)?;
    let program = recording.finish()?;
    index.assign(2)?;
    program.replay()?;
    assert!(message(picked.to_vec::<i32>()).starts_with("index_select: index holds a value"));

    program.replay()?;
    device.clear_index_error()?;
    index.assign(1)?;
    program.replay()?;
    assert_eq!(picked.to_scalar(), Ok(6));
    Ok(())
}

#[test]
fn timing_lists_every_launch_in_order_and_changes_no_result() -> Result<()> {
    for profile in [Profile::Native, Profile::Baseline] {
        let device = private(GpuOptions::new().profile(profile));
        let (gpu, [total, step]) = (gpu(&device), zeros(&device));
        let (program, x) =
            (summation(&total, &step, 300)?, random(&device, DType::F32, &[4, 64], 1));
        assert_eq!(message(gpu.finish_timing().wait()), "the GPU is not being timed");

        program.replay()?;
        gpu.start_timing()?;
        assert_eq!(message(gpu.start_timing()), "the GPU is being timed already");
        x.rms_norm(None, 1e-5)?;
        program.replay()?;
        let timings = gpu.finish_timing();
        program.replay()?;
        assert_eq!(total.to_scalar(), Ok(3 * 150 * 301));

        let timings = timings.wait()?;
        let [norm, sums @ ..] = &timings[..] else { panic!("nothing was timed") };
        assert_eq!((norm.op(), norm.kernel()), ("rms_norm", "norm/norm"));
        assert_eq!((norm.inputs()[0].shape(), norm.variant().is_empty()), (x.shape(), false));
        assert!(
            sums.len() == 300 && sums.iter().all(|it| it.kernel() == "map/map"),
            "{}",
            gpu.name()
        );
        assert!(timings.is_sorted_by_key(|it| it.start()));
        assert!(timings.iter().any(|it| !it.duration().is_zero()));
    }
    Ok(())
}

#[test]
fn threads_may_replay_one_program_at_once() -> Result<()> {
    let [total, step] = zeros(shared(Profile::Native));
    let program = summation(&total, &step, 100)?;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| program.replay().unwrap()));
        }
    });
    assert_eq!(total.to_scalar::<i32>()?, 20 * 5050);
    Ok(())
}
