//! Drivers advertise things that they get wrong. A device tries them as it opens, and does without.

use lanefold_core::{Backend, Error, Result};
use lanefold_kernels::Profile;
use lanefold_kernels::runtime::Probe;

use crate::Gpu;

pub(crate) async fn run(mut gpu: Gpu) -> Result<Gpu> {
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
    if gpu.caps.exact_f16_pack
        && let Err(cause) = try_out(&gpu, &Probe::f16_pack(&gpu.caps)?).await
    {
        // WGSL allows this, so it is no fault of the driver's.
        tracing::info!("{} will round to f16 with integer arithmetic: {cause}", gpu.name());
        gpu.caps.exact_f16_pack = false;
    }
    // A probe that lost the device has shown more than a missing feature.
    gpu.context.check()?;
    gpu.pipelines.clear();
    Ok(gpu)
}

async fn try_out(gpu: &Gpu, probe: &Probe) -> Result<()> {
    let (input, expected) = (probe.input.bytes(), probe.expected.bytes());
    let buffers = [gpu.alloc(input.len() as u64)?, gpu.alloc(expected.len() as u64)?];
    gpu.write(&buffers[0], 0, input)?;
    gpu.write(&buffers[1], 0, &vec![0xff; expected.len()])?;
    gpu.execute(&probe.plan, |operand| &buffers[operand])?;
    if gpu.read(&buffers[1], 0..buffers[1].len()).await? != expected {
        return Err(Error::Device("a test kernel gave the wrong answer".into()));
    }
    Ok(())
}
