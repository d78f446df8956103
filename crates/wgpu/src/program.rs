//! Commands resolved once to pipelines, bind groups and parameter blocks, so that a replay only encodes.

use std::collections::VecDeque;
use std::sync::Arc;

use lanefold_core::{Backend, Buffer, Command, Result, View};
use lanefold_kernels::{Call, Source};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::background::Background;
use crate::context::Context;
use crate::dispatch::{Dispatch, Job, Params};
use crate::{Gpu, bind_groups};

/// A shorter program joins the open pass, as a thread would cost more than its encoding does.
const MIN_ENCODED_AHEAD: usize = 64;

/// A command buffer can be submitted only once, and encoding it is most of a replay's host time. But a
/// program's commands never change, so threads encode this many replays before they are asked for.
const REPLAYS_AHEAD: usize = 2;

/// Bounds a pass, and with it the buffer of its parameters.
const MAX_PASS_DISPATCHES: usize = 1024;

pub(crate) struct Program {
    /// The next replays, each as a command buffer for every pass.
    ahead: Mutex<VecDeque<Background<Vec<wgpu::CommandBuffer>>>>,
    passes: Arc<[Pass]>,
    /// Every operand's buffer, and the scratch.
    buffers: Vec<Buffer>,
    context: Context,
}

/// Dispatches that are submitted together.
pub(crate) struct Pass {
    pub dispatches: Vec<Dispatch>,
    pub traffic: u64,
}

/// A job, and the buffer behind each of its windows, or `None` for the faults' own.
type Placed = (Job, Vec<Option<Buffer>>);

impl Program {
    pub(crate) fn new(gpu: &Gpu, commands: &[Command]) -> Result<Self> {
        let (mut placed, mut scratch) = (Vec::new(), Vec::new());
        for command in commands {
            place(gpu, command, &mut scratch, &mut placed)?;
        }
        let max_traffic = gpu.stream.lock().max_batch_traffic;
        let (mut passes, mut rest) = (Vec::new(), &placed[..]);
        while !rest.is_empty() {
            let mut traffic = 0;
            let fits = |(job, _): &&Placed| {
                let before = traffic;
                traffic += job.launch().traffic();
                before < max_traffic
            };
            let len = rest.iter().take(MAX_PASS_DISPATCHES).take_while(fits).count();
            passes.push(Pass::new(gpu, &rest[..len])?);
            rest = &rest[len..];
        }

        let mut buffers = FxHashMap::default();
        for buffer in placed.into_iter().flat_map(|(_, buffers)| buffers).flatten() {
            buffers.insert(gpu.block(&buffer)?.id, buffer);
        }
        gpu.context.check()?;
        Ok(Self {
            ahead: Mutex::default(),
            passes: passes.into(),
            buffers: buffers.into_values().collect(),
            context: gpu.context.clone(),
        })
    }

    pub(crate) fn replay(&self, gpu: &Gpu) -> Result<()> {
        let is_long = self.passes.iter().map(|pass| pass.dispatches.len()).sum::<usize>()
            >= MIN_ENCODED_AHEAD;
        let mut stream = gpu.stream.lock();
        if is_long && stream.timer.is_none() {
            for (pass, encoded) in self.passes.iter().zip(self.take_encoded()?) {
                stream.append(pass, encoded)?;
            }
        } else {
            let mut dispatches = self.passes.iter().flat_map(|pass| &pass.dispatches);
            dispatches.try_for_each(|dispatch| stream.push(dispatch))?;
        }
        stream.mark_used(gpu.faults.block());
        self.buffers.iter().try_for_each(|buffer| gpu.block(buffer).map(|it| stream.mark_used(it)))
    }

    fn take_encoded(&self) -> Result<Vec<wgpu::CommandBuffer>> {
        let mut ahead = self.ahead.lock();
        while ahead.len() <= REPLAYS_AHEAD {
            let (passes, context) = (Arc::clone(&self.passes), self.context.clone());
            let encode = move || passes.iter().map(|pass| pass.encode(&context.device)).collect();
            let encoding = Background::spawn("lanefold-encode", encode);
            ahead.push_back(encoding.map_err(|error| self.context.fail(&error.to_string()))?);
        }
        let encoded = ahead.pop_front().and_then(Background::join);
        encoded.ok_or_else(|| self.context.fail("a program could not be encoded"))
    }
}

/// Plans a command, and adds its jobs to `placed`. Commands run in turn, so they all share `scratch`.
fn place(
    gpu: &Gpu,
    command: &Command,
    scratch: &mut Vec<Buffer>,
    placed: &mut Vec<Placed>,
) -> Result<()> {
    let (op, inputs, outputs) = (command.op(), command.inputs(), command.outputs());
    op.check_views(gpu.id, inputs, outputs)?;
    let planned = gpu.plan(Call::on_views(op, inputs, outputs), None)?;
    if let Some(fault) = planned.plan.fault() {
        gpu.faults.expect(fault);
    }
    let mut taken = Vec::new();
    for &bytes in planned.plan.scratch() {
        let large_enough = (0..scratch.len()).filter(|&index| scratch[index].len() >= bytes);
        taken.push(match large_enough.min_by_key(|&index| scratch[index].len()) {
            Some(index) => scratch.swap_remove(index),
            None => gpu.alloc(bytes)?,
        });
    }
    for job in planned.jobs() {
        let buffers = job.launch().windows().iter().map(|window| match window.source {
            Source::Operand(index) => inputs.iter().chain(outputs).nth(index).map(View::buffer),
            Source::Scratch(index) => Some(&taken[index]),
            Source::Fault => None,
        });
        let buffers = buffers.map(Option::<&Buffer>::cloned).collect();
        placed.push((job, buffers));
    }
    scratch.append(&mut taken);
    Ok(())
}

impl Pass {
    fn new(gpu: &Gpu, placed: &[Placed]) -> Result<Self> {
        let slots = placed.iter().filter(|(job, _)| !job.launch().kernel().takes_immediates());
        let uniform =
            gpu.with_room(|| Params::create_buffer(&gpu.context, slots.clone().count().max(1)))?;
        let (mut params, mut dispatches) = (Params::default(), Vec::new());
        let max_binding = gpu.stream.lock().max_binding;
        for (job, buffers) in placed {
            let pipeline = gpu.pipelines.get(&gpu.context, job.launch())?;
            let mut bound = Vec::new();
            for (buffer, window) in buffers.iter().zip(job.launch().windows()) {
                let block = buffer.as_ref().map_or(Ok(gpu.faults.block()), |it| gpu.block(it))?;
                bound.push((block, window));
            }
            let (device, slot) = (&gpu.context.device, params.place(job.launch()));
            let uniform = slot.map(|_| &uniform);
            let group = bind_groups::create(device, &pipeline.layout, &bound, max_binding, uniform);
            dispatches.push(Dispatch { job: job.clone(), pipeline, group, slot });
        }
        params.send(&gpu.context, &uniform);
        Ok(Self { dispatches, traffic: placed.iter().map(|(job, _)| job.launch().traffic()).sum() })
    }

    fn encode(&self, device: &wgpu::Device) -> wgpu::CommandBuffer {
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        self.dispatches.iter().for_each(|dispatch| dispatch.encode(&mut pass));
        drop(pass);
        encoder.finish()
    }
}
