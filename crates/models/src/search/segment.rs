use lanefold::op::Precision;
use lanefold::{DType, Result, Tensor};

use super::codec::Codec;

/// Vectors whose codes are stored a group at a time, so that neighbouring lanes of a scan read neighbouring bytes.
pub(super) const TILE: usize = 128;

/// Consecutive vectors of an index, with room for more.
#[derive(Debug)]
pub(super) struct Segment {
    /// The codes and then any radii, each [tiles, TILE, groups, width].
    parts: Vec<Tensor>,
    /// [capacity, dimensions]
    vectors: Tensor,
    len: usize,
}

impl Segment {
    /// An empty segment for vectors that are `like` these, with room for a whole number of tiles.
    pub(super) fn new(codec: &Codec, like: &Tensor, dtype: DType, capacity: usize) -> Result<Self> {
        let (device, [groups, width]) = (like.device(), codec.shape());
        let part = |&dtype| {
            Tensor::empty(device, dtype, &[capacity / TILE, groups, TILE, width])?.transpose(1, 2)
        };
        let parts = codec.dtypes().iter().map(part).collect::<Result<_>>()?;
        Ok(Self {
            parts,
            vectors: Tensor::empty(device, dtype, &[capacity, like.dim(1)?])?,
            len: 0,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn capacity(&self) -> usize {
        self.vectors.shape()[0]
    }

    /// A copy with more room.
    pub(super) fn grown(&self, codec: &Codec, capacity: usize) -> Result<Self> {
        let grown = Self::new(codec, &self.vectors, self.vectors.dtype(), capacity)?;
        let tensors = |it: &Self| [&it.parts[..], std::slice::from_ref(&it.vectors)].concat();
        for (old, new) in tensors(self).iter().zip(tensors(&grown)) {
            new.narrow(0, 0, old.shape()[0])?.assign(old)?;
        }
        Ok(Self { len: self.len, ..grown })
    }

    /// Adds unit vectors, for which there must be room.
    pub(super) fn push(&mut self, codec: &Codec, vectors: &Tensor) -> Result<()> {
        let count = vectors.dim(0)?;
        for (tiles, rows) in self.parts.iter().zip(codec.encode(vectors)?) {
            store(tiles, self.len, &rows)?;
        }
        let kept = self.vectors.narrow(0, self.len, count)?;
        Tensor::fuse_into([vectors], |[vectors]| vectors.cast(kept.dtype()), &kept)?;
        self.len += count;
        Ok(())
    }

    /// For each query, the `count` vectors that score best by their codes: their exact scores, and their places.
    pub(super) fn shortlist(
        &self,
        queries: &Tensor,
        table: &Tensor,
        count: usize,
    ) -> Result<(Tensor, Tensor)> {
        let used = self.parts.iter().map(|part| part.narrow(0, 0, self.len.div_ceil(TILE)));
        let used = used.collect::<Result<Vec<_>>>()?;
        // The rest of the last tile holds anything, and is dropped here.
        let estimates =
            table.polar_scan(&used[0], used.get(1))?.flatten(1, 2)?.narrow(1, 0, self.len)?;
        let (_, places) = estimates.topk(count.min(self.len), -1, true)?;

        let candidates = self.vectors.index_select(0, &places)?;
        let exact = queries
            .unsqueeze(1)?
            .linear_builder(&candidates, None)
            .precision(Precision::Exact)
            .run()?;
        Ok((exact.squeeze(1)?, places))
    }
}

/// Stores `rows` from vector `start` on: the end of one tile, then whole tiles, then the start of another.
fn store(tiles: &Tensor, start: usize, rows: &Tensor) -> Result<()> {
    let ([count, groups, width], mut done) = (rows.dims()?, 0);
    while done < count {
        let (tile, within, left) = ((start + done) / TILE, (start + done) % TILE, count - done);
        let (whole, len) = match within == 0 && left >= TILE {
            true => (left / TILE, TILE),
            false => (1, left.min(TILE - within)),
        };
        let source = rows.narrow(0, done, whole * len)?.reshape(&[whole, len, groups, width])?;
        tiles.narrow(0, tile, whole)?.narrow(1, within, len)?.assign(&source)?;
        done += whole * len;
    }
    Ok(())
}
