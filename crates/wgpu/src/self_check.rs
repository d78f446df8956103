//! Drivers advertise things that they get wrong. A device tries them as it opens, and does without.

use lanefold_core::{Backend, Buffer, DType, Error, Result};
use lanefold_kernels::Profile;
use lanefold_kernels::runtime::Probe;

use crate::Gpu;
use crate::dispatch::Planned;

pub(crate) async fn run(mut gpu: Gpu) -> Result<Gpu> {
    // NVIDIA's GL offers compute shaders in a context that is too old to compile one.
    copies(&gpu)
        .await
        .map_err(|cause| Error::Device(format!("{} cannot run kernels: {cause}", gpu.name())))?;
    for probe in Probe::subgroups(&gpu.caps)? {
        if let Err(cause) = try_out(&gpu, &probe).await {
            tracing::warn!(
                "subgroups failed the self-check on {}, and are off: {cause}",
                gpu.name()
            );
            gpu.caps = Profile::NoSubgroups.lower(gpu.caps.clone());
            break;
        }
    }
    if let Some(probe) = Probe::matrices(&gpu.caps)?
        && let Err(cause) = try_out(&gpu, &probe).await
    {
        tracing::warn!("matrices failed the self-check on {}, and are off: {cause}", gpu.name());
        gpu.caps = Profile::NoMatrix.lower(gpu.caps.clone());
    }
    if !gpu.caps.fast_math
        && let Err(cause) = try_out(&gpu, &Probe::non_finite(&gpu.caps)?).await
    {
        tracing::info!("{} will guard against fast math: {cause}", gpu.name());
        gpu.caps.fast_math = true;
    }
    gpu.caps.exact_f16_pack = packs_exactly(&gpu, DType::F16).await?;
    gpu.caps.exact_bf16_pack = packs_exactly(&gpu, DType::BF16).await?;
    // A probe that lost the device has shown more than a missing feature.
    gpu.context.check()?;
    gpu.pipelines.clear();
    Ok(gpu)
}

async fn copies(gpu: &Gpu) -> Result<()> {
    let (data, source, target) = (b"Lanefold is here", gpu.alloc(16)?, gpu.alloc(16)?);
    gpu.write(&source, 0, data)?;
    gpu.copy(&source, &target)?;
    expect(gpu, &target, data).await
}

async fn packs_exactly(gpu: &Gpu, dtype: DType) -> Result<bool> {
    if !gpu.caps.packs_quickly(dtype) {
        return Ok(false);
    }
    let tried = try_out(gpu, &Probe::pack(&gpu.caps, dtype)?).await;
    if let Err(cause) = &tried {
        // WGSL allows this, so it is no fault of the driver's.
        tracing::info!("{} will round to {dtype} with integer arithmetic: {cause}", gpu.name());
    }
    Ok(tried.is_ok())
}

async fn try_out(gpu: &Gpu, probe: &Probe) -> Result<()> {
    let (input, expected) = (probe.input.bytes(), probe.expected.bytes());
    let buffers = [gpu.alloc(input.len() as u64)?, gpu.alloc(expected.len() as u64)?];
    gpu.write(&buffers[0], 0, input)?;
    gpu.write(&buffers[1], 0, &vec![0xff; expected.len()])?;
    gpu.execute(&Planned::chore("self-check", probe.plan.clone()), |operand| &buffers[operand])?;
    expect(gpu, &buffers[1], expected).await
}

async fn expect(gpu: &Gpu, buffer: &Buffer, expected: &[u8]) -> Result<()> {
    if gpu.read(buffer, 0..buffer.len()).await? != expected {
        return Err(Error::Device("a test kernel gave the wrong answer".into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use lanefold_core::{Array, Op, View};

    use super::*;
    use crate::GpuOptions;

    /// Lavapipe keeps subnormals and so fails the probe, which would leave this way untested.
    #[test]
    fn multiply_adds_round_to_the_nearest_even_bf16() -> Result<()> {
        let mut gpu = GpuOptions::new().open_blocking()?;
        gpu.caps.exact_bf16_pack = true;
        let low_bits = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
        let all =
            (0..=0xffff).flat_map(|high| low_bits.map(|low| f32::from_bits(high << 16 | low)));
        let wide: Vec<_> = all.filter(|x| x.is_nan() || x.abs() > 1e-30).map(f64::from).collect();
        let [input, expected] = [DType::F32, DType::BF16]
            .map(|dtype| Array::from_values(dtype, &[wide.len()], wide.iter().copied()).unwrap());

        let view = |array: &Array| View::new(gpu.alloc(array.bytes().len() as u64)?, *array.desc());
        let (from, to) = (view(&input)?, view(&expected)?);
        gpu.write(from.buffer(), 0, input.bytes())?;
        let cast = Op::parse("cast", &[("dtype", "bf16")], |_| false)?;
        gpu.run(&cast, &[from], std::slice::from_ref(&to))?;
        let got = gpu.read(to.buffer(), 0..to.buffer().len()).wait()?;
        let got = Array::new(DType::BF16, &[wide.len()], got)?;
        for (got, want) in got.to_f64().into_iter().zip(expected.to_f64()) {
            assert!(got == want || got.is_nan() && want.is_nan(), "{got:e} is not {want:e}");
        }
        Ok(())
    }
}
