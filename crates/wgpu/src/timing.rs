//! The time of each launch, from timestamp queries.

use std::time::Duration;

use lanefold_core::{Backend, Desc, Error, Readback, Result};

use crate::Gpu;
use crate::context::Context;
use crate::dispatch::Job;
use crate::memory::create_buffer;
use crate::stream::MAX_BATCH_COMMANDS;

/// When a launch began and when it ended, in ticks.
const SPAN_BYTES: usize = 2 * size_of::<u64>();

/// When one launch of a kernel ran, by the GPU's own clock.
#[derive(Clone)]
pub struct Timing {
    job: Job,
    start: Duration,
    duration: Duration,
}

impl std::fmt::Debug for Timing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Timing({} of {}: {:?})", self.kernel(), self.op(), self.duration)
    }
}

impl Timing {
    /// The op that it is part of, such as `matmul`.
    pub fn op(&self) -> &'static str {
        self.job.planned.op
    }

    /// The op's inputs.
    pub fn inputs(&self) -> &[Desc] {
        &self.job.planned.inputs
    }

    /// The op's variant, which is empty if it has just one.
    pub fn variant(&self) -> &str {
        self.job.planned.plan.variant()
    }

    /// The kernel's template, such as `matmul/vector`.
    pub fn kernel(&self) -> &'static str {
        self.job.launch().kernel().name()
    }

    /// When it began, counted from the first launch that was timed.
    pub fn start(&self) -> Duration {
        self.start
    }

    /// How long it ran.
    pub fn duration(&self) -> Duration {
        self.duration
    }
}

impl Gpu {
    /// Times every launch from now until [`Gpu::finish_timing`], those of replays too.
    ///
    /// Each then has a compute pass of its own, so small ones run further apart than they would.
    pub fn start_timing(&self) -> Result<()> {
        if !self.context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            let reason = format!("{} has no timestamp queries", self.name());
            return Err(Error::unsupported("timing", reason));
        }
        let mut stream = self.stream.lock();
        if stream.timer.is_some() {
            return Err(Error::Invalid("the GPU is being timed already".into()));
        }
        stream.timer = Some(Timer::new(&self.context)?);
        Ok(())
    }

    /// Stops timing, and gives every launch since [`Gpu::start_timing`], in order.
    pub fn finish_timing(&self) -> Readback<Vec<Timing>> {
        self.collect_timings().unwrap_or_else(|error| Readback::ready(Err(error)))
    }

    fn collect_timings(&self) -> Result<Readback<Vec<Timing>>> {
        let mut stream = self.stream.lock();
        let index = stream.submit()?;
        let timer = stream.timer.take();
        drop(stream);
        let timer = timer.ok_or_else(|| Error::Invalid("the GPU is not being timed".into()))?;
        let read = |Page { jobs, staging }| {
            let wanted = 0..jobs.len() * SPAN_BYTES;
            (jobs, self.read_staging(staging, index.clone(), wanted, None))
        };
        let pages: Vec<_> = timer.pages.into_iter().map(read).collect();
        let period = f64::from(self.context.queue.get_timestamp_period());
        let time = move |ticks: u64| Duration::from_nanos((ticks as f64 * period) as u64);
        Ok(Readback::new(async move {
            let (mut timings, mut origin) = (Vec::new(), None);
            for (jobs, bytes) in pages {
                for (job, span) in jobs.into_iter().zip(bytes.await?.chunks_exact(SPAN_BYTES)) {
                    let [began, ended]: [u64; 2] = bytemuck::pod_read_unaligned(span);
                    // A clock may step back as a GPU changes its power state.
                    let start = time(began.saturating_sub(*origin.get_or_insert(began)));
                    timings.push(Timing {
                        job,
                        start,
                        duration: time(ended.saturating_sub(began)),
                    });
                }
            }
            Ok(timings)
        }))
    }
}

/// The stream's side of timing. Each batch uses the same queries, and copies their results to a page.
pub(crate) struct Timer {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    /// Those of the open batch.
    jobs: Vec<Job>,
    pages: Vec<Page>,
}

struct Page {
    jobs: Vec<Job>,
    staging: wgpu::Buffer,
}

impl Timer {
    fn new(context: &Context) -> Result<Self> {
        let (ty, count) = (wgpu::QueryType::Timestamp, 2 * MAX_BATCH_COMMANDS as u32);
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty, count };
        let queries = context
            .attempt(|device| device.create_query_set(&descriptor))
            .map_err(|error| Error::Device(format!("cannot make timestamp queries: {error}")))?;
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let resolved = create_buffer(context, (MAX_BATCH_COMMANDS * SPAN_BYTES) as u64, usage)?;
        Ok(Self { queries, resolved, jobs: Vec::new(), pages: Vec::new() })
    }

    /// A pass for this job alone. Apple's GPUs and browsers take timestamps only at the ends of one.
    pub(crate) fn pass<'a>(
        &mut self,
        encoder: &'a mut wgpu::CommandEncoder,
        job: &Job,
    ) -> wgpu::ComputePass<'a> {
        let first = 2 * self.jobs.len() as u32;
        self.jobs.push(job.clone());
        let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        });
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes })
    }

    /// Call it last in each batch.
    pub(crate) fn turn_page(
        &mut self,
        context: &Context,
        encoder: &mut wgpu::CommandEncoder,
    ) -> Result<()> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        let bytes = (self.jobs.len() * SPAN_BYTES) as u64;
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = create_buffer(context, bytes, usage)?;
        encoder.resolve_query_set(&self.queries, 0..2 * self.jobs.len() as u32, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &staging, 0, bytes);
        self.pages.push(Page { jobs: std::mem::take(&mut self.jobs), staging });
        Ok(())
    }
}
