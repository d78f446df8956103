use std::sync::OnceLock;

use anyhow::Result;
use lanefold::{Array, Backend, DType, Device, Gpu, GpuOptions, Profile, Tensor};
use lanefold_conformance::{Case, Operand, Outcome, normal};
use lanefold_core::op::EngramGate;
use lanefold_kernels::Call;
use proptest::test_runner::{Config, RngSeed, contextualize_config};

/// A device that the tests share, and with it the kernels that it has compiled.
pub(crate) fn shared(profile: Profile) -> &'static Device {
    static DEVICES: [OnceLock<Device>; Profile::ALL.len()] = [const { OnceLock::new() }; _];
    let index = Profile::ALL.iter().position(|&other| other == profile).unwrap();
    DEVICES[index].get_or_init(|| private(GpuOptions::new().profile(profile)))
}

/// A device of a test's own, whose counts no other test disturbs.
pub(crate) fn private(options: GpuOptions) -> Device {
    Device::new(options.open_blocking().expect("the tests need an adapter"))
}

pub(crate) fn gpu(device: &Device) -> &Gpu {
    device.downcast().unwrap()
}

/// The same cases every time, unless `PROPTEST_CASES` asks for more or `PROPTEST_RNG_SEED` for others.
pub(crate) fn seeded(cases: u32) -> Config {
    seeded_by(0x1a9e_f01d, cases)
}

pub(crate) fn seeded_by(seed: u64, cases: u32) -> Config {
    contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    })
}

pub(crate) fn outcome(case: &Case, backend: &dyn Backend) -> Outcome {
    pollster::block_on(case.prepare().unwrap().run(backend))
}

#[track_caller]
pub(crate) fn assert_passes(case: &Case, backend: &dyn Backend) {
    let outcome = outcome(case, backend);
    assert!(
        matches!(outcome, Outcome::Passed(_)),
        "{} on {} {outcome}",
        case.name(),
        backend.name()
    );
}

pub(crate) fn gate_case(shape: [usize; 4], dtype: DType) -> Case {
    lanefold_conformance::example(&EngramGate::new().into(), &shape, dtype).unwrap()
}

/// The call of a case whose operands share no buffer. It allocates nothing.
pub(crate) fn call_of(case: &Case) -> Call {
    let descs = |operands: &[Operand]| operands.iter().map(|it| *it.desc()).collect::<Vec<_>>();
    Call::new(case.op(), &descs(case.inputs()), &descs(case.outputs()))
}

pub(crate) fn random(device: &Device, dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let array = Array::from_values(dtype, shape, normal(seed).take(shape.iter().product()));
    Tensor::from_array(device, &array.unwrap()).unwrap()
}

/// Random inputs of the gate.
pub(crate) fn gate_inputs(device: &Device, shape: [usize; 4], dtype: DType) -> [Tensor; 5] {
    let case = gate_case(shape, dtype);
    std::array::from_fn(|index| {
        random(device, dtype, case.inputs()[index].desc().shape(), index as u64)
    })
}

pub(crate) fn gate(
    [key, query, value, key_scale, query_scale]: &[Tensor; 5],
) -> lanefold::Result<Tensor> {
    key.engram_gate(query, value, key_scale, query_scale, EngramGate::new())
}

pub(crate) fn read(tensor: &Tensor) -> Result<Array> {
    Ok(tensor.read().wait()?)
}

/// The message of a result that must be an error.
#[track_caller]
pub(crate) fn message<T: std::fmt::Debug>(result: lanefold::Result<T>) -> String {
    result.unwrap_err().to_string()
}
