use std::ops::Range;

use lanefold_core::{Array, Backend, BackendId, Buffer, Desc, Error, Op, Readback, Result, View};
use parking_lot::Mutex;

/// The reference [`Backend`]. Each call is complete when it returns.
#[derive(Debug)]
pub struct Cpu {
    id: BackendId,
}

struct Bytes(Mutex<Vec<u8>>);

impl Cpu {
    /// A new back end, which shares no buffers with any other.
    pub fn new() -> Self {
        Self { id: BackendId::unique() }
    }

    fn with_bytes<T>(
        &self,
        buffer: &Buffer,
        range: Range<u64>,
        access: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T> {
        let Bytes(bytes) = buffer.payload(self.id)?;
        buffer.check_range(&range)?;
        Ok(access(&mut bytes.lock()[range.start as usize..range.end as usize]))
    }

    fn load(&self, view: &View) -> Result<Array> {
        let desc = view.desc();
        self.with_bytes(view.buffer(), desc.byte_span(), |span| Array::gather(desc, span))?
    }

    fn store(&self, array: &Array, view: &View) -> Result<()> {
        let desc = view.desc();
        self.with_bytes(view.buffer(), desc.byte_span(), |span| array.scatter(desc, span))?
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        "cpu".into()
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        let len = usize::try_from(bytes).map_err(|_| Error::out_of_memory(bytes))?;
        let mut memory = Vec::new();
        memory.try_reserve_exact(len).map_err(|_| Error::out_of_memory(bytes))?;
        memory.resize(len, 0);
        Ok(Buffer::new(self.id, bytes, Bytes(Mutex::new(memory))))
    }

    fn write(&self, dst: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let range = offset..offset.saturating_add(data.len() as u64);
        self.with_bytes(dst, range, |bytes| bytes.copy_from_slice(data))
    }

    fn read(&self, src: &Buffer, range: Range<u64>) -> Readback {
        Readback::ready(self.with_bytes(src, range, |bytes| bytes.to_vec()))
    }

    fn supports(&self, op: &Op, inputs: &[Desc], outputs: &[Desc]) -> Result<()> {
        op.check(inputs, outputs)?;
        if matches!(op, Op::Custom(_)) { Err(crate::unknown(op)) } else { Ok(()) }
    }

    fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
        op.check_views(self.id, inputs, outputs)?;
        let inputs = inputs.iter().map(|view| self.load(view)).collect::<Result<Vec<_>>>()?;
        let results = crate::evaluate(op, &inputs)?;
        results.iter().zip(outputs).try_for_each(|(result, view)| self.store(result, view))
    }

    fn sync(&self) -> Readback<()> {
        Readback::ready(Ok(()))
    }
}
