use std::sync::Arc;

use lanefold_core::{Desc, Result};
use lanefold_kernels::{Launch, MAX_PARAM_BYTES, Plan};

use crate::context::Context;
use crate::memory::create_buffer;
use crate::pipelines::Pipeline;

/// A plan, with what a profile says of it.
#[derive(Debug)]
pub(crate) struct Planned {
    pub plan: Plan,
    pub op: &'static str,
    pub inputs: Vec<Desc>,
}

impl Planned {
    /// Work of the runtime's own, which is no op.
    pub(crate) fn chore(name: &'static str, plan: Plan) -> Arc<Self> {
        Arc::new(Self { plan, op: name, inputs: Vec::new() })
    }

    pub(crate) fn jobs(self: &Arc<Self>) -> impl Iterator<Item = Job> {
        (0..self.plan.launches().len()).map(|index| Job { planned: Arc::clone(self), index })
    }
}

/// One launch of a plan.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub planned: Arc<Planned>,
    index: usize,
}

impl Job {
    pub(crate) fn launch(&self) -> &Launch {
        &self.planned.plan.launches()[self.index]
    }
}

/// A job with nothing left to look up.
pub(crate) struct Dispatch {
    pub job: Job,
    pub pipeline: Arc<Pipeline>,
    pub group: wgpu::BindGroup,
    /// Where its parameters lie in the uniform that the group binds, unless they are immediates.
    pub slot: Option<u32>,
}

impl Dispatch {
    pub(crate) fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        let launch = self.job.launch();
        pass.set_pipeline(&self.pipeline.raw);
        pass.set_bind_group(0, &self.group, self.slot.as_slice());
        if self.slot.is_none() {
            pass.set_immediates(0, bytemuck::cast_slice(launch.params()));
        }
        let [x, y, z] = launch.grid();
        pass.dispatch_workgroups(x, y, z);
    }
}

/// The contents of a uniform buffer, with a slot for each launch that cannot take immediates.
#[derive(Default)]
pub(crate) struct Params(pub Vec<u8>);

impl Params {
    /// Gives the launch a [`Dispatch::slot`], if it needs one.
    pub(crate) fn place(&mut self, launch: &Launch) -> Option<u32> {
        if launch.kernel().takes_immediates() {
            return None;
        }
        let slot = self.0.len();
        self.0.extend_from_slice(bytemuck::cast_slice(launch.params()));
        self.0.resize(slot + MAX_PARAM_BYTES, 0);
        Some(slot as u32)
    }

    pub(crate) fn create_buffer(context: &Context, slots: usize) -> Result<wgpu::Buffer> {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        create_buffer(context, (slots * MAX_PARAM_BYTES) as u64, usage)
    }

    /// It lands after earlier submits, and before the next.
    pub(crate) fn send(&self, context: &Context, buffer: &wgpu::Buffer) {
        if !self.0.is_empty() {
            context.queue.write_buffer(buffer, 0, &self.0);
        }
    }
}
