//! Bytes to and from the host. wgpu moves only whole, aligned `u32`s, and callers need not.

use std::ops::Range;
use std::sync::Arc;

use futures_channel::oneshot;
use lanefold_core::{Buffer, Error, Readback, Result};
use lanefold_kernels::runtime::plan_patch;

use crate::Gpu;
use crate::context::{Context, Submission};
use crate::dispatch::Planned;
use crate::faults::{CODE_BYTES, Faults};
use crate::memory::{Block, create_buffer};

const ALIGNMENT: u64 = wgpu::COPY_BUFFER_ALIGNMENT;

/// A read under way.
struct Download {
    staging: wgpu::Buffer,
    wanted: Range<usize>,
    /// Present if their code is the last word of `staging`.
    faults: Option<Arc<Faults>>,
    context: Context,
}

impl Download {
    fn finish(self, mapped: Result<(), wgpu::BufferAsyncError>) -> Result<Vec<u8>> {
        let failed =
            |cause: String| self.context.fail(&format!("a read did not complete: {cause}"));
        mapped.map_err(|error| failed(error.to_string()))?;
        let view = self.staging.get_mapped_range(..).map_err(|error| failed(error.to_string()))?;
        if let Some((faults, code)) = self.faults.as_ref().zip(view.last_chunk()) {
            faults.check(u32::from_le_bytes(*code))?;
        }
        let (mut bytes, len) = (Vec::new(), self.wanted.len());
        bytes.try_reserve_exact(len).map_err(|_| Error::out_of_memory(len as u64))?;
        bytes.extend_from_slice(&view[self.wanted.clone()]);
        Ok(bytes)
    }
}

/// A browser would keep the buffer until its next garbage collection.
#[cfg(target_family = "wasm")]
impl Drop for Download {
    fn drop(&mut self) {
        self.staging.destroy();
    }
}

impl Gpu {
    pub(crate) fn upload(&self, dst: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let block = self.block(dst)?.allowing(wgpu::BufferUsages::COPY_DST)?;
        let end = offset.saturating_add(data.len() as u64);
        dst.check_range(&(offset..end))?;

        let body_start = offset.next_multiple_of(ALIGNMENT).min(end);
        let body_end = (end - end % ALIGNMENT).max(body_start);
        let (head, rest) = data.split_at((body_start - offset) as usize);
        let (body, tail) = rest.split_at((body_end - body_start) as usize);
        self.stream.lock().upload(block, body_start, body)?;
        for (offset, ragged) in [(offset, head), (body_end, tail)] {
            if ragged.is_empty() {
                continue;
            }
            if offset.is_multiple_of(ALIGNMENT) && end == dst.len() {
                // Only padding shares this word, so no kernel is needed to keep the rest of it.
                let mut word = [0; ALIGNMENT as usize];
                word[..ragged.len()].copy_from_slice(ragged);
                self.stream.lock().upload(block, offset, &word)?;
            } else {
                let patch = Planned::chore("write", plan_patch(&self.caps, offset, ragged)?);
                self.execute(&patch, |_| dst)?;
            }
        }
        Ok(())
    }

    pub(crate) fn download(&self, src: &Buffer, range: Range<u64>) -> Result<Readback> {
        let block = self.block(src)?.allowing(wgpu::BufferUsages::COPY_SRC)?;
        src.check_range(&range)?;
        if range.is_empty() {
            return Ok(self.finish()?.and_then(|()| Ok(Vec::new())));
        }
        let start = range.start - range.start % ALIGNMENT;
        let wanted = (range.start - start) as usize..(range.end - start) as usize;
        let aligned = start..range.end.next_multiple_of(ALIGNMENT);
        if aligned.end - start + CODE_BYTES <= self.caps.buffer_bytes {
            return self.fetch(vec![(block, aligned)], wanted, true);
        }
        // A buffer at the limit leaves no room beside it for the fault's code.
        let (finished, data) = (self.finish()?, self.fetch(vec![(block, aligned)], wanted, false)?);
        Ok(Readback::new(async move { finished.await.and(data.await) }))
    }

    /// Completes when all the work so far has run, with any fault in it.
    pub(crate) fn finish(&self) -> Result<Readback<()>> {
        if !self.faults.any_possible() {
            return self.fence();
        }
        Ok(self.fetch(Vec::new(), 0..0, true)?.and_then(|_| Ok(())))
    }

    /// Reads the `wanted` bytes of `parts`, unless a kernel has left a fault.
    fn fetch<'a>(
        &'a self,
        mut parts: Vec<(&'a Block, Range<u64>)>,
        wanted: Range<usize>,
        heed_faults: bool,
    ) -> Result<Readback> {
        let faults = (heed_faults && self.faults.any_possible()).then(|| Arc::clone(&self.faults));
        parts.extend(faults.is_some().then(|| (self.faults.block(), 0..CODE_BYTES)));
        let size = parts.iter().map(|(_, range)| range.end - range.start).sum();
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = self.with_room(|| create_buffer(&self.context, size, usage))?;
        let index = self.stream.lock().download(&parts, &staging)?;
        Ok(self.read_staging(staging, index, wanted, faults))
    }

    /// The `wanted` bytes of a buffer that submission `index` fills.
    pub(crate) fn read_staging(
        &self,
        staging: wgpu::Buffer,
        index: Submission,
        wanted: Range<usize>,
        faults: Option<Arc<Faults>>,
    ) -> Readback {
        let (notify, mapped) = oneshot::channel();
        staging.map_async(wgpu::MapMode::Read, .., |result| drop(notify.send(result)));
        let download = Download { staging, wanted, faults, context: self.context.clone() };
        self.completion(index, mapped).and_then(move |mapped| download.finish(mapped))
    }

    /// Submits the open batch, and completes when it has run.
    fn fence(&self) -> Result<Readback<()>> {
        let (notify, done) = oneshot::channel();
        let mut stream = self.stream.lock();
        let index = stream.submit()?;
        // Under the lock, so that the callback waits for this submission and no later one.
        self.context.queue.on_submitted_work_done(|| _ = notify.send(()));
        Ok(self.completion(index, done))
    }

    /// What a callback on submission `index` sends, unless the device has failed by then.
    fn completion<T: Send + 'static>(
        &self,
        index: Submission,
        callback: oneshot::Receiver<T>,
    ) -> Readback<T> {
        let (poller, context) = (Arc::clone(&self.poller), self.context.clone());
        Readback::new(async move {
            poller.drive(index).await?;
            let sent = callback.await.map_err(|_| context.fail("queued work was abandoned"))?;
            context.check().map(|()| sent)
        })
    }
}

#[cfg(test)]
mod tests {
    use lanefold_core::{Backend, DType, Desc, Op, View};

    use super::*;
    use crate::GpuOptions;

    #[test]
    fn a_buffer_at_the_limit_is_read_and_still_reports_a_fault() -> Result<()> {
        let mut gpu = GpuOptions::new().open_blocking()?;
        gpu.caps.buffer_bytes = 64;
        let view = |dtype| View::new(gpu.alloc(64)?, Desc::contiguous(dtype, &[16])?);
        let (inputs, outputs) = ([view(DType::U32)?, view(DType::I32)?], [view(DType::U32)?]);
        let gather = Op::parse("gather", &[], |_| false)?;
        gpu.write(inputs[0].buffer(), 0, &[7; 64])?;
        for (index, expected) in [(0, Ok(vec![7; 64])), (1, Err(gather.out_of_range()))] {
            gpu.write(inputs[1].buffer(), 0, &[index; 64])?;
            gpu.run(&gather, &inputs, &outputs)?;
            assert_eq!(gpu.read(outputs[0].buffer(), 0..64).wait(), expected);
        }
        Ok(())
    }
}
