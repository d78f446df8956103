use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use lanefold_core::{
    Backend, BackendId, Buffer, Command, Desc, Error, Op, Prepared, Readback, Result, View,
};
use lanefold_kernels::runtime::plan_copy;
use lanefold_kernels::{Call, Caps, Source};
use lru::LruCache;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxBuildHasher;

use crate::context::Context;
use crate::dispatch::Planned;
use crate::faults::{CODE_BYTES, Faults};
use crate::memory::{Block, Lease, Memory};
use crate::pipelines::Pipelines;
use crate::poller::Poller;
use crate::program::Program;
use crate::stream::Stream;
use crate::tuning::Tuning;
use crate::{Adapter, AdapterKind, GpuOptions, Stats, caps, driver};

const MAX_PLANS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

const GIB: u64 = 1 << 30;

/// A call, and the variant that is forced on it.
type PlanKey = (Call, Option<String>);

/// An open GPU, made by [`GpuOptions`]. Threads may share it.
pub struct Gpu {
    pub(crate) id: BackendId,
    adapter: Adapter,
    pub(crate) caps: Caps,
    tuning: Tuning,
    poisons_memory: bool,
    /// Allocations share it. A thread that makes room holds it alone, so that no other takes that room.
    room: RwLock<()>,
    plans: Mutex<LruCache<PlanKey, Arc<Planned>, FxBuildHasher>>,
    pub(crate) pipelines: Pipelines,
    pub(crate) stream: Mutex<Stream>,
    pub(crate) faults: Arc<Faults>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) poller: Arc<Poller>,
    pub(crate) context: Context,
}

impl Gpu {
    pub(crate) async fn connect(
        adapter: Adapter,
        caps: Caps,
        options: &GpuOptions,
    ) -> Result<Self> {
        let request = caps::request(&adapter.raw, &caps);
        let opened = driver::exclusively(|| adapter.raw.request_device(&request)).await;
        let (device, queue) =
            opened.map_err(|error| Error::Device(format!("cannot open {adapter}: {error}")))?;
        Self::on(Context::new(device, queue), adapter, caps, options)
    }

    pub(crate) fn on(
        context: Context,
        adapter: Adapter,
        caps: Caps,
        options: &GpuOptions,
    ) -> Result<Self> {
        // A batch's traffic takes a fraction of a second on the slowest GPU of each kind, well within a
        // display watchdog's patience. No API tells how much memory there is to leave idle.
        let (max_batch_traffic, max_idle_bytes) = match adapter.kind() {
            AdapterKind::Discrete => (16 * GIB, 2 * GIB),
            _ => (2 * GIB, GIB / 2),
        };
        let budget = options.memory_budget;
        let memory =
            Arc::new(Memory::new(context.clone(), caps.buffer_bytes, max_idle_bytes, budget));
        Ok(Self {
            id: BackendId::unique(),
            tuning: options.load_tuning(&adapter),
            poisons_memory: options.poison_memory,
            room: RwLock::default(),
            plans: Mutex::new(LruCache::with_hasher(MAX_PLANS, FxBuildHasher)),
            pipelines: Pipelines::new(options.max_pipelines),
            stream: Mutex::new(Stream::new(context.clone(), &caps, max_batch_traffic)?),
            faults: Arc::new(Faults::new(memory.lease(Faults::BYTES)?)),
            memory,
            poller: Poller::start(context.clone())?,
            adapter,
            caps,
            context,
        })
    }

    /// The adapter that this device is on.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// What kernels may use, after the profile and the self-check.
    ///
    /// With a [`Call`], it tells which variants there are.
    pub fn caps(&self) -> &Caps {
        &self.caps
    }

    /// The variant that [`Backend::run`] takes for a call: a tuned one, or else the planner's first.
    #[doc(hidden)]
    pub fn variant_of(&self, call: &Call) -> Result<String> {
        Ok(self.plan(call.clone(), None)?.plan.variant().into())
    }

    /// Hits and misses of the caches, and counts of work.
    pub fn stats(&self) -> Stats {
        let (pipelines, (buffers, idle_bytes)) = (self.pipelines.stats(), self.memory.stats());
        let bind_groups = self.memory.bind_groups.lock().stats();
        let Stream { dispatches, submits, .. } = *self.stream.lock();
        let held_bytes = self.memory.budget.held();
        Stats { pipelines, bind_groups, buffers, held_bytes, idle_bytes, dispatches, submits }
    }

    /// [`Backend::run`] with one of [`Call::variants`] forced.
    pub fn run_variant(
        &self,
        variant: &str,
        op: &Op,
        inputs: &[View],
        outputs: &[View],
    ) -> Result<()> {
        op.check_views(self.id, inputs, outputs)?;
        let plan = self.plan(Call::on_views(op, inputs, outputs), Some(variant))?;
        self.execute_on_views(&plan, inputs, outputs)
    }

    /// Copies all of `src` to `dst`, another buffer of the same length.
    #[doc(hidden)]
    pub fn copy(&self, src: &Buffer, dst: &Buffer) -> Result<()> {
        if src.len() != dst.len() || src.is(dst) {
            let problem =
                format!("a copy takes two buffers of one length, not {src:?} and {dst:?}");
            return Err(Error::Invalid(problem));
        }
        let copy = Planned::chore("copy", plan_copy(&self.caps, src.len())?);
        self.execute(&copy, |operand| [src, dst][operand])
    }

    pub(crate) fn plan(&self, call: Call, variant: Option<&str>) -> Result<Arc<Planned>> {
        let key = (call, variant.map(String::from));
        if let Some(plan) = self.plans.lock().get(&key) {
            return Ok(Arc::clone(plan));
        }
        let plan = match variant {
            Some(variant) => key.0.plan_variant(&self.caps, variant)?,
            None => self.tuning.plan(&key.0, &self.caps)?,
        };
        let (op, inputs) = (key.0.op().name(), key.0.inputs().copied().collect());
        let planned = Arc::new(Planned { plan, op, inputs });
        self.plans.lock().put(key, Arc::clone(&planned));
        Ok(planned)
    }

    fn execute_on_views(
        &self,
        plan: &Arc<Planned>,
        inputs: &[View],
        outputs: &[View],
    ) -> Result<()> {
        let view =
            |index: usize| inputs.get(index).unwrap_or_else(|| &outputs[index - inputs.len()]);
        self.execute(plan, |operand| view(operand).buffer())
    }

    /// Queues a plan's launches. `buffer_of` gives the buffer of each [`Source::Operand`].
    pub(crate) fn execute<'a>(
        &self,
        planned: &Arc<Planned>,
        buffer_of: impl Fn(usize) -> &'a Buffer,
    ) -> Result<()> {
        self.context.check()?;
        let plan = &planned.plan;
        let scratch = plan.scratch().iter().map(|&bytes| self.alloc(bytes));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;
        if let Some(fault) = plan.fault() {
            self.faults.expect(fault);
        }
        for (job, launch) in planned.jobs().zip(plan.launches()) {
            let pipeline = self.pipelines.get(&self.context, launch)?;
            let mut bound = Vec::with_capacity(launch.windows().len());
            for window in launch.windows() {
                let block = match window.source {
                    Source::Operand(index) => self.block(buffer_of(index))?,
                    Source::Scratch(index) => self.block(&scratch[index])?,
                    Source::Fault => self.faults.block(),
                };
                bound.push((block, window));
            }
            self.stream.lock().dispatch(&self.memory, pipeline, job, &bound)?;
        }
        Ok(())
    }

    /// If `allocate` runs out of memory, empties the pool and tries once more.
    pub(crate) fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let sharing = self.room.read();
        let allocated = allocate();
        drop(sharing);
        match allocated {
            Err(Error::OutOfMemory { .. }) => {
                let _alone = self.room.write();
                self.memory.free_idle();
                // The driver gets memory back only once the work that used it has run.
                self.memory.budget.drain(|| {
                    let submission = self.stream.lock().submit()?;
                    self.context.wait(submission)
                })?;
                allocate()
            }
            allocated => allocated,
        }
    }

    pub(crate) fn block<'a>(&self, buffer: &'a Buffer) -> Result<&'a Block> {
        Ok(&buffer.payload::<Lease>(self.id)?.block)
    }
}

impl Backend for Gpu {
    fn name(&self) -> String {
        self.adapter.to_string()
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        self.context.check()?;
        if self.context.has_retired() {
            self.stream.lock().submit()?;
        }
        let lease = self.with_room(|| self.memory.lease(bytes))?;
        if self.poisons_memory {
            self.stream.lock().fill(&lease.block, 0xff)?;
        }
        Ok(Buffer::new(self.id, bytes, lease))
    }

    fn write(&self, dst: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.context.check()?;
        self.upload(dst, offset, data)
    }

    fn read(&self, src: &Buffer, range: Range<u64>) -> Readback {
        self.download(src, range).unwrap_or_else(|error| Readback::ready(Err(error)))
    }

    fn supports(&self, op: &Op, inputs: &[Desc], outputs: &[Desc]) -> Result<()> {
        op.check(inputs, outputs)?;
        let names = op.operand_names().into_iter();
        for (name, desc) in names.zip(inputs.iter().chain(outputs)) {
            let (end, limit) = (desc.byte_span().end, self.memory.max_block);
            if end > limit {
                let reason = format!("{name} needs {end} bytes, and a buffer holds {limit}");
                return Err(Error::unsupported(op.name(), reason));
            }
        }
        self.plan(Call::new(op, inputs, outputs), None).map(drop)
    }

    fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
        // The planner checks the rest, once for each distinct call.
        if outputs.len() > 1
            || inputs.iter().chain(outputs).any(|view| view.buffer().owner() != self.id)
        {
            op.check_views(self.id, inputs, outputs)?;
        }
        let plan = self.plan(Call::on_views(op, inputs, outputs), None)?;
        self.execute_on_views(&plan, inputs, outputs)
    }

    fn prepare(&self, commands: Vec<Command>) -> Result<Prepared> {
        Ok(Prepared::new(self.id, Program::new(self, &commands)?))
    }

    fn replay(&self, program: &Prepared) -> Result<()> {
        self.context.check()?;
        program.payload::<Program>(self.id)?.replay(self)
    }

    fn sync(&self) -> Readback<()> {
        self.finish().unwrap_or_else(|error| Readback::ready(Err(error)))
    }

    fn clear_index_error(&self) -> Result<()> {
        self.context.check()?;
        self.stream.lock().upload(self.faults.block(), 0, &[0; CODE_BYTES as usize])
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({})", self.adapter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_device_gives_errors_and_never_zeros() -> Result<()> {
        let gpu = GpuOptions::new().open_blocking()?;
        let (src, dst) = (gpu.alloc(16)?, gpu.alloc(16)?);
        gpu.write(&src, 0, &[2; 16])?;
        gpu.copy(&src, &dst)?;
        gpu.context.device.destroy();
        assert!(matches!(gpu.read(&dst, 0..16).wait(), Err(Error::DeviceLost(_))));
        assert!(matches!(gpu.sync().wait(), Err(Error::DeviceLost(_))));
        assert!(matches!(gpu.copy(&src, &dst), Err(Error::DeviceLost(_))));
        Ok(())
    }
}
