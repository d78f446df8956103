//! Runs the Engram gate at DeepSeek-V4.1's width, checks it against the CPU, and times it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lanefold::op::EngramGate;
use lanefold::{AdapterKind, Array, DType, Device, Gpu, Tensor};
use lanefold_conformance::{Expected, normal};
use lanefold_kernels::Call;

const STREAMS: usize = 4;
const WIDTH: usize = 5120;

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let gpu = device.downcast::<Gpu>();
    let gpu = gpu.context("the demo compares a GPU with the CPU; unset LANEFOLD_DEVICE")?;
    let (caps, software) = (gpu.caps().clone(), gpu.adapter().kind() == AdapterKind::Software);
    let tokens = if software { 64 } else { 2048 };
    println!("adapter         {device}");
    println!("op              engram_gate, {tokens} tokens x {STREAMS} streams x {WIDTH}, in bf16");

    let (rows, scales) = ([1, tokens, STREAMS, WIDTH], [STREAMS, WIDTH]);
    let arrays = [
        random(&rows, 1)?,
        random(&rows, 2)?,
        random(&[1, tokens, WIDTH], 3)?,
        random(&scales, 4)?,
        random(&scales, 5)?,
    ];
    let [key, query, value, key_scale, query_scale] =
        arrays.each_ref().map(|array| Tensor::from_array(&device, array));
    let (key, query, value, key_scale, query_scale) =
        (key?, query?, value?, key_scale?, query_scale?);

    let op = EngramGate::new().with_epsilon(1e-20)?;
    let gate = || key.engram_gate(&query, &value, &key_scale, &query_scale, op);
    let output = gate()?.read().wait()?;

    let call =
        Call::new(&op.into(), &arrays.each_ref().map(|array| *array.desc()), &[*output.desc()]);
    println!("specialisation  {}", call.plan(&caps)?.variant());

    let traffic: usize = arrays.iter().chain([&output]).map(|array| array.bytes().len()).sum();
    let error = Expected::new(&op.into(), &arrays)?.compare(&[output])?;
    println!("error           {error:.1e} against the CPU (relative L2 of the worst row)");

    // The first round raises the GPU's clocks, and the second is timed.
    let round = || -> Result<f64> {
        let (started, mut calls) = (Instant::now(), 0.0);
        while started.elapsed() < Duration::from_millis(600) {
            (0..if software { 1 } else { 256 }).try_for_each(|_| gate().map(|_| calls += 1.0))?;
            device.sync().wait()?;
        }
        Ok(started.elapsed().as_secs_f64() / calls)
    };
    let seconds = round().and(round())?;
    println!(
        "bandwidth       {:.1} GB/s, at {:.1} µs a call",
        traffic as f64 / seconds / 1e9,
        seconds * 1e6
    );
    if software {
        println!("\nThis adapter runs on the CPU, so its speed says nothing about a GPU's.");
    }
    Ok(())
}

fn random(shape: &[usize], seed: u64) -> lanefold::Result<Array> {
    Array::from_values(DType::BF16, shape, normal(seed).take(shape.iter().product()))
}
