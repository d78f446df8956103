//! The host takes device memory to be addresses, and adds offsets to them. A GPU's buffers have none, so these
//! are made up. They lie where no process has memory, so that a mistaken use of one faults.

use std::collections::BTreeMap;

use lanefold::{Buffer, DType, Desc, Device, Error, Layout, Result, Tensor, View};
use parking_lot::Mutex;

const FIRST: usize = 1 << 60;
const END: usize = 1 << 62;
const ALIGNMENT: usize = 256;

pub(crate) struct Space {
    device: Device,
    state: Mutex<State>,
}

struct State {
    /// By address.
    allocations: BTreeMap<usize, Allocation>,
    /// Where the search for the next one starts.
    cursor: usize,
}

struct Allocation {
    len: usize,
    /// Made on first use, unless a result's own takes its place. That may be shorter than the allocation.
    buffer: Option<Buffer>,
}

impl State {
    /// The allocation that holds `len` bytes from `address`, and their offset in it.
    fn find(&mut self, address: usize, len: usize) -> Result<(&mut Allocation, usize)> {
        let found = self.allocations.range_mut(..=address).next_back();
        let found = found.map(|(start, allocation)| (allocation, address - start));
        let outside = || Error::Invalid("a tensor is not in memory that Lanefold allocated".into());
        found
            .filter(|(allocation, offset)| offset.saturating_add(len) <= allocation.len)
            .ok_or_else(outside)
    }
}

impl Space {
    pub(crate) fn new(device: Device) -> Self {
        Self { device, state: Mutex::new(State { allocations: BTreeMap::new(), cursor: FIRST }) }
    }

    pub(crate) fn alloc(&self, len: usize) -> Option<usize> {
        let (state, span) =
            (&mut *self.state.lock(), len.max(1).checked_next_multiple_of(ALIGNMENT)?);
        let free_from = |mut start: usize| {
            for (&taken, allocation) in state.allocations.range(start..) {
                if taken - start >= span {
                    break;
                }
                start = taken + allocation.len.max(1).next_multiple_of(ALIGNMENT);
            }
            Some(start).filter(|&start| span <= END - start)
        };
        let address = free_from(state.cursor).or_else(|| free_from(FIRST))?;
        state.cursor = address + span;
        state.allocations.insert(address, Allocation { len, buffer: None });
        Some(address)
    }

    pub(crate) fn free(&self, address: usize) {
        self.state.lock().allocations.remove(&address);
    }

    /// The contiguous tensor at `address`.
    pub(crate) fn tensor(&self, address: usize, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let layout = Layout::contiguous(shape)?;
        if layout.is_empty() {
            return Tensor::empty(&self.device, dtype, shape);
        }
        let (mut state, len) = (self.state.lock(), layout.len() * dtype.size());
        let (allocation, offset) = state.find(address, len)?;
        if !offset.is_multiple_of(dtype.size()) {
            return Err(Error::Invalid(format!("a tensor of {dtype} starts at byte {offset}")));
        }
        let buffer = match &allocation.buffer {
            Some(buffer) if buffer.len() >= (offset + len) as u64 => buffer.clone(),
            shorter => {
                let whole = Tensor::empty(&self.device, DType::U8, &[allocation.len])?;
                if let Some(old) = shorter {
                    let view = View::new(
                        old.clone(),
                        Desc::contiguous(DType::U8, &[old.len() as usize])?,
                    )?;
                    whole
                        .narrow(0, 0, old.len() as usize)?
                        .assign(Tensor::from_view(&self.device, view))?;
                }
                allocation.buffer.insert(whole.as_view().buffer().clone()).clone()
            }
        };
        let desc = Desc::new(dtype, layout.at_offset(offset / dtype.size())?);
        Ok(Tensor::from_view(&self.device, View::new(buffer, desc)?))
    }

    /// Puts `tensor` at `address`: with no copy, if nothing else holds its buffer and nothing there would be lost.
    pub(crate) fn store(&self, address: usize, tensor: Tensor) -> Result<()> {
        let (own, span) = (tensor.as_view().buffer(), tensor.as_view().desc().byte_span());
        if tensor.is_empty() {
            return Ok(());
        }
        if own.handles() == 1 && tensor.is_contiguous() && span == (0..own.len()) {
            let mut state = self.state.lock();
            let (allocation, offset) = state.find(address, span.end as usize)?;
            if offset == 0 && allocation.buffer.as_ref().is_none_or(|old| old.len() <= own.len()) {
                allocation.buffer = Some(own.clone());
                return Ok(());
            }
        }
        self.tensor(address, tensor.dtype(), tensor.shape())?.assign(&tensor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_in_one_allocation_keep_apart_when_its_buffer_is_replaced_and_grown() -> Result<()> {
        let space = Space::new(Device::cpu());
        let (start, pair) = (space.alloc(1024).unwrap(), |a: i32| {
            Tensor::from_slice(&Device::cpu(), &[2], &[a, a + 1])
        });
        for (offset, value) in [(0, 1), (512, 3), (0, 5)] {
            space.store(start + offset, pair(value)?)?;
        }
        assert_eq!(space.tensor(start, DType::I32, &[2])?.to_vec::<i32>()?, [5, 6]);
        assert_eq!(space.tensor(start + 512, DType::I32, &[2])?.to_vec::<i32>()?, [3, 4]);
        assert!(space.tensor(start + 1020, DType::I32, &[2]).is_err());
        space.free(start);
        assert!(space.tensor(start, DType::I32, &[2]).is_err());
        Ok(())
    }

    #[test]
    fn addresses_come_round_again_past_those_in_use() {
        let space = Space::new(Device::cpu());
        let (kept, large) = (space.alloc(1).unwrap(), space.alloc(END - FIRST - 512).unwrap());
        assert_eq!(space.alloc(1000), None);
        space.free(large);
        assert_eq!(space.alloc(1000), Some(kept + ALIGNMENT));
    }
}
