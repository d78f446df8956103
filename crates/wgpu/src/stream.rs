//! Commands gather in a batch, whose dispatches share one compute pass, and are submitted together.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lanefold_core::Result;
use lanefold_kernels::{BUFFER_PADDING, Caps};

use crate::background::Background;
use crate::bind_groups::Bound;
use crate::context::{Context, Submission};
use crate::dispatch::{Dispatch, Job, Params};
use crate::memory::{Block, Memory};
use crate::pipelines::Pipeline;
use crate::program::Pass;
use crate::timing::Timer;

/// Enough dispatches and uploads to make the cost of their submit negligible.
pub(crate) const MAX_BATCH_COMMANDS: usize = 256;

/// wgpu stages each upload in full, and loses the device if it runs out of memory doing so.
const MAX_BATCH_UPLOAD: usize = 32 << 20;

/// The host waits rather than run further ahead, so a loop that never reads holds flat memory.
const MAX_BATCHES_IN_FLIGHT: usize = 4;

pub(crate) struct Stream {
    pub max_binding: u64,
    pub max_batch_traffic: u64,
    /// A slot of parameters for each dispatch of a batch, for kernels that cannot take immediates.
    ///
    /// One serves every batch: a queue's write lands after earlier submits and before the next.
    param_ring: wgpu::Buffer,
    batch: Batch,
    /// The last full batch, while another thread encodes and submits it.
    sending: Option<Background<Result<Submission>>>,
    in_flight: VecDeque<Submission>,
    pub timer: Option<Timer>,
    pub dispatches: u64,
    pub submits: u64,
    context: Context,
}

#[derive(Default)]
struct Batch {
    // The pass is declared first so that it ends before its encoder is dropped.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// What comes before the encoder's commands.
    sealed: Vec<wgpu::CommandBuffer>,
    params: Params,
    commands: usize,
    uploaded: usize,
    traffic: u64,
}

impl Batch {
    fn encoder(&mut self, device: &wgpu::Device) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.encoder.get_or_insert_with(|| device.create_command_encoder(&Default::default()))
    }

    fn pass(&mut self, device: &wgpu::Device) -> &mut wgpu::ComputePass<'static> {
        let open = self.pass.take();
        let begin =
            || self.encoder(device).begin_compute_pass(&Default::default()).forget_lifetime();
        let pass = open.unwrap_or_else(begin);
        self.pass.insert(pass)
    }

    fn seal(&mut self) {
        self.pass = None;
        self.sealed.extend(self.encoder.take().map(wgpu::CommandEncoder::finish));
    }

    fn send(mut self, context: &Context, param_ring: &wgpu::Buffer) -> Result<Submission> {
        self.seal();
        self.params.send(context, param_ring);
        context.submit(self.sealed)
    }
}

impl Stream {
    pub(crate) fn new(context: Context, caps: &Caps, max_batch_traffic: u64) -> Result<Self> {
        Ok(Self {
            param_ring: Params::create_buffer(&context, MAX_BATCH_COMMANDS)?,
            context,
            max_binding: caps.binding_bytes / BUFFER_PADDING * BUFFER_PADDING,
            max_batch_traffic,
            batch: Batch::default(),
            sending: None,
            in_flight: VecDeque::new(),
            timer: None,
            dispatches: 0,
            submits: 0,
        })
    }

    /// The number of the open batch. A block that no batch has used has 0.
    fn open_batch(&self) -> u64 {
        self.submits + 1
    }

    /// Notes that the open batch may use this block.
    pub(crate) fn mark_used(&self, block: &Block) {
        block.last_batch.store(self.open_batch(), Ordering::Relaxed);
    }

    pub(crate) fn dispatch(
        &mut self,
        memory: &Memory,
        pipeline: Arc<Pipeline>,
        job: Job,
        bound: &[Bound<'_>],
    ) -> Result<()> {
        let (device, slot) = (&self.context.device, self.batch.params.place(job.launch()));
        let ring = slot.map(|_| &self.param_ring);
        let group =
            memory.bind_groups.lock().get(device, &pipeline.layout, bound, self.max_binding, ring);
        bound.iter().for_each(|(block, _)| self.mark_used(block));
        self.push(&Dispatch { job, pipeline, group, slot })
    }

    /// The caller marks the blocks that it uses.
    pub(crate) fn push(&mut self, dispatch: &Dispatch) -> Result<()> {
        let device = &self.context.device;
        match &mut self.timer {
            Some(timer) => {
                dispatch.encode(&mut timer.pass(self.batch.encoder(device), &dispatch.job))
            }
            None => dispatch.encode(self.batch.pass(device)),
        }
        self.dispatches += 1;
        self.batch.traffic += dispatch.job.launch().traffic();
        self.end_command()
    }

    /// [`Stream::push`] for all of a pass that is `encoded` already.
    ///
    /// A batch that this fills stays open, so that a step of a model and the read of its result share a submit.
    pub(crate) fn append(&mut self, pass: &Pass, encoded: wgpu::CommandBuffer) -> Result<()> {
        let Batch { commands, traffic, .. } = self.batch;
        if commands >= MAX_BATCH_COMMANDS
            || commands > 0 && traffic + pass.traffic > self.max_batch_traffic
        {
            self.submit()?;
        }
        self.batch.seal();
        self.batch.sealed.push(encoded);
        self.dispatches += pass.dispatches.len() as u64;
        self.batch.commands += pass.dispatches.len();
        self.batch.traffic += pass.traffic;
        Ok(())
    }

    /// `offset` and the length of `data` are multiples of 4.
    pub(crate) fn upload(&mut self, block: &Block, offset: u64, data: &[u8]) -> Result<()> {
        // A queue's write lands ahead of the open batch, which must not then still need the block.
        if block.last_batch.load(Ordering::Relaxed) == self.open_batch() {
            self.submit()?;
        }
        let offsets = (offset..).step_by(MAX_BATCH_UPLOAD);
        for (chunk, offset) in data.chunks(MAX_BATCH_UPLOAD).zip(offsets) {
            // Nor may it land ahead of the batch before.
            self.settle()?;
            self.context.queue.write_buffer(&block.raw, offset, chunk);
            self.batch.uploaded += chunk.len();
            self.end_command()?;
        }
        Ok(())
    }

    pub(crate) fn fill(&mut self, block: &Block, byte: u8) -> Result<()> {
        let piece = vec![byte; block.size.min(MAX_BATCH_UPLOAD as u64) as usize];
        (0..block.size).step_by(piece.len()).try_for_each(|offset| {
            self.upload(
                block,
                offset,
                &piece[..(block.size - offset).min(piece.len() as u64) as usize],
            )
        })
    }

    /// Fills `staging` with these ranges, end to end, and submits.
    pub(crate) fn download(
        &mut self,
        parts: &[(&Block, Range<u64>)],
        staging: &wgpu::Buffer,
    ) -> Result<Submission> {
        let (encoder, mut filled) = (self.batch.encoder(&self.context.device), 0);
        for (block, Range { start, end }) in parts {
            encoder.copy_buffer_to_buffer(&block.raw, *start, staging, filled, end - start);
            filled += end - start;
        }
        self.submit()
    }

    fn end_command(&mut self) -> Result<()> {
        self.batch.commands += 1;
        let Batch { commands, uploaded, traffic, .. } = self.batch;
        if uploaded >= MAX_BATCH_UPLOAD || traffic >= self.max_batch_traffic {
            self.submit()?;
        } else if commands >= MAX_BATCH_COMMANDS {
            // wgpu encodes a pass only when it is finished, which is over half of a small op's host time.
            let (batch, context, ring) =
                (self.close()?, self.context.clone(), self.param_ring.clone());
            let sending = Background::spawn("lanefold-submit", move || batch.send(&context, &ring));
            self.sending = Some(sending.map_err(|error| self.context.fail(&error.to_string()))?);
        }
        Ok(())
    }

    /// Submits everything recorded so far.
    pub(crate) fn submit(&mut self) -> Result<Submission> {
        let index = self.close()?.send(&self.context, &self.param_ring)?;
        self.track(index.clone()).map(|()| index)
    }

    fn close(&mut self) -> Result<Batch> {
        self.settle()?;
        if let Some(timer) = &mut self.timer {
            // The batch would go on past the ring's last slot if it stayed open.
            let turned = timer.turn_page(&self.context, self.batch.encoder(&self.context.device));
            turned.map_err(|error| self.context.fail(&error.to_string()))?;
        }
        self.submits += 1;
        Ok(std::mem::take(&mut self.batch))
    }

    /// Waits until every closed batch has reached the queue.
    fn settle(&mut self) -> Result<()> {
        let Some(sending) = self.sending.take() else { return Ok(()) };
        let index =
            sending.join().ok_or_else(|| self.context.fail("a batch could not be encoded"))?;
        self.track(index?)
    }

    fn track(&mut self, index: Submission) -> Result<()> {
        self.in_flight.push_back(index);
        if self.in_flight.len() > MAX_BATCHES_IN_FLIGHT
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.context.wait(oldest)?;
        }
        Ok(())
    }
}
