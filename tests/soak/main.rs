//! Long runs and large inputs, which are too slow or too large for tests: `cargo xtask soak`.

mod flat;
#[path = "../suite/models/gguf.rs"]
#[allow(dead_code)]
mod gguf;
#[path = "../suite/stress/large.rs"]
mod large;
mod parsers;

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use lanefold::{DType, Device, Error, GpuOptions, Tensor};
use lanefold_wgpu::AdapterKind;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

type Part = fn() -> Result<()>;

fn main() -> Result<()> {
    let parts: [(&str, Part); _] = [
        ("parsers", parsers::soak),
        ("flat", flat::soak),
        ("pipelines", flat::pipelines),
        ("large", above_a_binding),
        ("full", out_of_memory),
    ];
    let wanted = Vec::from_iter(std::env::args().skip(1));
    if let Some(unknown) = wanted.iter().find(|name| parts.iter().all(|part| part.0 != *name)) {
        bail!("there is no part called `{unknown}`; there are {:?}", parts.map(|part| part.0));
    }
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            println!("\n{name}");
            part()?;
        }
    }
    Ok(())
}

fn above_a_binding() -> Result<()> {
    let gpu = GpuOptions::new().open_blocking()?;
    // Half as much again as a binding, which is 3 GiB on NVIDIA.
    let bytes = (gpu.caps().binding_bytes * 3 / 2).min(gpu.caps().buffer_bytes * 3 / 4) as usize;
    ensure!(
        bytes as u64 > gpu.caps().binding_bytes,
        "no buffer here is much larger than a binding"
    );
    let device = Device::new(gpu);
    println!("  tensors of {} MiB, on {device}", bytes.div_ceil(1 << 20));
    let mut failed = 0;
    let mut report = |name: &str, check: &dyn Fn() -> Result<()>| {
        let started = Instant::now();
        let verdict = check()
            .inspect_err(|_| failed += 1)
            .map_or_else(|it| format!("FAILED: {it:#}"), |()| "right".into());
        println!("  {name:16} {verdict}, in {:.1} s", started.elapsed().as_secs_f64());
    };
    large::CALLS.iter().for_each(|call| report(call.0, &|| large::is_right(&device, call, bytes)));
    report("whole axes", &|| large::whole_axes_are_right(&device, bytes));
    report("weights", &|| large::weights_are_right(&device, bytes));
    report("uniform", &|| large::random_is_right(&device, bytes));
    ensure!(failed == 0, "{failed} large calls failed");
    Ok(())
}

/// Fills the card, and finds every tensor intact and the device working.
fn out_of_memory() -> Result<()> {
    const LEN: usize = 1 << 27;
    let mut options = GpuOptions::new();
    if options.open_blocking()?.adapter().kind() != AdapterKind::Discrete {
        println!(
            "  this adapter shares the host's memory, so a budget of 2 GiB stands in for its end"
        );
        options = options.memory_budget(2 << 30);
    }
    let (device, mut held) = (Device::new(options.open_blocking()?), Vec::new());
    let refusal = loop {
        ensure!(held.len() < 1024, "512 GiB did not fill it");
        match Tensor::full(&device, DType::I32, &[LEN], held.len() as i32) {
            Ok(tensor) => held.push(tensor),
            Err(refusal @ Error::OutOfMemory { .. }) => break refusal,
            Err(error) => return Err(error.into()),
        }
    };
    println!("  after {} GiB: {refusal}", held.len() as f64 / 2.0);
    held.pop();
    for (value, tensor) in (0..).zip(&held) {
        let ends = [tensor.min_all()?.to_scalar::<i32>()?, tensor.max_all()?.to_scalar()?];
        ensure!(ends == [value; 2], "tensor {value} now holds from {} to {}", ends[0], ends[1]);
    }
    println!("  every tensor is intact");
    Ok(())
}
