//! Buffers that workloads share, as uploading each one's own would take longer than timing it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use lanefold::{Array, DType, Device};
use lanefold_core::{Buffer, View};

use super::data::{Data, Pattern};
use super::workload::{Storage, Workload, bytes};

/// What a buffer is for. Any two of one kind can stand in for each other.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Input { data: Data, dtype: DType, len: usize },
    Output { bytes: u64 },
}

/// The operands of one call.
pub(super) struct Operands {
    pub inputs: Vec<View>,
    /// What each input's buffer holds.
    pub patterns: Vec<Pattern>,
    pub outputs: Vec<View>,
}

pub(crate) struct Stock {
    device: Device,
    tiles: HashMap<(Data, DType), Arc<Array>>,
    /// By kind, and by number within the kind.
    buffers: HashMap<(Kind, usize), Buffer>,
}

/// How many buffers of each kind a workload has taken.
#[derive(Default)]
struct Taken(HashMap<Kind, usize>);

impl Taken {
    fn next(&mut self, kind: Kind) -> (Kind, usize) {
        let count = self.0.entry(kind.clone()).or_default();
        *count += 1;
        (kind, *count)
    }
}

impl Stock {
    pub(crate) fn new(device: &Device) -> Self {
        Self { device: device.clone(), tiles: HashMap::new(), buffers: HashMap::new() }
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn bytes(&self) -> u64 {
        self.buffers.values().map(Buffer::len).sum()
    }

    pub(crate) fn drop_buffers(&mut self) {
        self.buffers.clear();
    }

    /// `count` sets of operands, no two of which share a buffer.
    pub(super) fn sets(&mut self, workload: &Workload, count: u64) -> Result<Vec<Operands>> {
        let mut taken = Taken::default();
        (0..count).map(|_| self.operands(workload, &mut taken)).collect()
    }

    fn operands(&mut self, workload: &Workload, taken: &mut Taken) -> Result<Operands> {
        let (mut inputs, mut patterns, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let mut previous = None;
        for input in &workload.inputs {
            if let Storage::Own { data, len } = &input.storage {
                previous = Some(self.input(data, input.desc.dtype(), *len, taken)?);
            }
            let (buffer, pattern) = previous.clone().context("the first input has no buffer")?;
            inputs.push(View::new(buffer, input.desc)?);
            patterns.push(pattern);
        }
        for desc in &workload.outputs {
            let key = taken.next(Kind::Output { bytes: bytes(desc) });
            outputs.push(View::new(self.buffer(key, bytes(desc), None)?, *desc)?);
        }
        Ok(Operands { inputs, patterns, outputs })
    }

    fn input(
        &mut self,
        data: &Data,
        dtype: DType,
        len: usize,
        taken: &mut Taken,
    ) -> Result<(Buffer, Pattern)> {
        let tile = match self.tiles.get(&(data.clone(), dtype)) {
            Some(tile) => Arc::clone(tile),
            None => Arc::new(data.tile(dtype)?),
        };
        self.tiles.insert((data.clone(), dtype), Arc::clone(&tile));
        let (kind, number) = taken.next(Kind::Input { data: data.clone(), dtype, len });
        let pattern = Pattern::new(tile, data.start(len + number));
        let bytes = len as u64 * dtype.size() as u64;
        Ok((self.buffer((kind, number), bytes, Some(&pattern))?, pattern))
    }

    fn buffer(&mut self, key: (Kind, usize), bytes: u64, fill: Option<&Pattern>) -> Result<Buffer> {
        if let Some(buffer) = self.buffers.get(&key) {
            return Ok(buffer.clone());
        }
        let buffer = self.device.backend().alloc(bytes)?;
        fill.map_or(Ok(()), |pattern| pattern.fill(&self.device, &buffer))?;
        self.buffers.insert(key, buffer.clone());
        Ok(buffer)
    }
}
