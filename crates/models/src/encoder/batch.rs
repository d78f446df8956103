use lanefold::{DType, Device, Tensor};

use super::Sizes;
use crate::{Error, Result};

/// How the vectors of a sequence's tokens become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// That of the first token.
    Cls,
}

/// Sequences that lie end to end on a device.
pub(super) struct Batch {
    pub ids: Tensor,
    /// Of each token, in its own sequence.
    pub positions: Tensor,
    /// Where each sequence starts, and where the last ends.
    pub offsets: Tensor,
    longest: usize,
}

impl Batch {
    pub(super) fn upload(
        device: &Device,
        sizes: &Sizes,
        sequences: &[impl AsRef<[u32]>],
    ) -> Result<Self> {
        if sequences.is_empty() {
            return Err(Error::argument("encoder", "batch", "has no sequences"));
        }
        let (mut ids, mut positions, mut offsets, mut longest) = (vec![], vec![], vec![0], 0);
        for (index, sequence) in sequences.iter().map(AsRef::as_ref).enumerate() {
            let fail = |problem| Error::argument("encoder", format!("sequence {index}"), problem);
            let (len, Sizes { positions: limit, vocabulary, .. }) = (sequence.len(), *sizes);
            if !(1..=limit).contains(&len) {
                return Err(fail(format!("has {len} tokens, expected from 1 to {limit}")));
            }
            // The device would find it too, but could then say neither which nor where.
            if let Some(id) = sequence.iter().find(|&&id| id as usize >= vocabulary) {
                return Err(fail(format!("has token {id}, outside a vocabulary of {vocabulary}")));
            }
            ids.extend(sequence);
            positions.extend(0..len as u32);
            offsets.push(u32::try_from(ids.len()).map_err(|_| fail("overfills its batch".into()))?);
            longest = longest.max(len);
        }
        let upload = |values: Vec<u32>| Tensor::from_slice(device, &[values.len()], &values);
        Ok(Self {
            ids: upload(ids)?,
            positions: upload(positions)?,
            offsets: upload(offsets)?,
            longest,
        })
    }

    /// From `[tokens, width]` to `[sequences, width]`, in f32 and of unit length.
    pub(super) fn pool(&self, states: &Tensor, pooling: Pooling) -> Result<Tensor> {
        let pooled = match pooling {
            Pooling::Cls => {
                let starts = self.offsets.narrow(0, 0, self.offsets.len() - 1)?;
                states.index_select(0, &starts)?.to_dtype(DType::F32)?
            }
            // The padding is zeros, which change a mean's length and not its direction.
            Pooling::Mean => {
                states.to_dtype(DType::F32)?.unpack(&self.offsets, self.longest)?.pool_mean(None)?
            }
        };
        pooled.l2_norm(1e-12)
    }
}
