use std::ops::Range;

use lanefold::op::Precision;
use lanefold::{DType, Result, Tensor};

use super::codec::Codec;
use super::frame::Frame;

/// Long lists of vectors and of queries are taken in batches, which keep each temporary to this many floats.
pub(super) const BATCH_FLOATS: usize = 1 << 24;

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
    /// That of the codes, and how many vectors there were when it was found.
    frame: Option<(Frame, usize)>,
}

impl Segment {
    /// An empty segment, with room for a whole number of tiles.
    pub(super) fn new(codec: &Codec, dtype: DType, capacity: usize) -> Result<Self> {
        let vectors = Tensor::empty(codec.device(), dtype, &[capacity, codec.dimensions()])?;
        Ok(Self { parts: empty_parts(codec, capacity)?, vectors, len: 0, frame: None })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn capacity(&self) -> usize {
        self.vectors.shape()[0]
    }

    /// Moves to more room.
    pub(super) fn grow(&mut self, codec: &Codec, capacity: usize) -> Result<()> {
        let grown = Self::new(codec, self.vectors.dtype(), capacity)?;
        let tensors = |it: &Self| [&it.parts[..], std::slice::from_ref(&it.vectors)].concat();
        for (old, new) in tensors(self).iter().zip(tensors(&grown)) {
            new.narrow(0, 0, old.shape()[0])?.assign(old)?;
        }
        (self.parts, self.vectors) = (grown.parts, grown.vectors);
        Ok(())
    }

    /// Adds a batch of unit vectors, for which there must be room.
    pub(super) fn push(&mut self, codec: &Codec, vectors: &Tensor) -> Result<()> {
        let len = self.len + vectors.dim(0)?;
        let kept = self.vectors.narrow(0, self.len, len - self.len)?;
        Tensor::fuse_into([vectors], |[vectors]| vectors.cast(kept.dtype()), &kept)?;
        match &self.frame {
            Some((frame, fitted)) if len < 2 * fitted => {
                self.encode(codec, frame, self.len..len, &self.parts)?
            }
            // Starting afresh at each doubling follows the data, for at most three times the encoding.
            _ => {
                let step = len.div_ceil(BATCH_FLOATS / codec.dimensions());
                let frame = Frame::of(&self.vectors.narrow(0, 0, len)?.slice(0, .., step)?)?;
                let parts = empty_parts(codec, self.capacity())?;
                self.encode(codec, &frame, 0..len, &parts)?;
                (self.parts, self.frame) = (parts, Some((frame, len)));
            }
        }
        self.len = len;
        Ok(())
    }

    fn encode(
        &self,
        codec: &Codec,
        frame: &Frame,
        range: Range<usize>,
        parts: &[Tensor],
    ) -> Result<()> {
        let batch = BATCH_FLOATS / codec.dimensions();
        for start in range.clone().step_by(batch) {
            let vectors = self.vectors.narrow(0, start, batch.min(range.end - start))?;
            for (tiles, rows) in parts.iter().zip(codec.encode(&frame.place(&vectors)?)?) {
                store(tiles, start, &rows)?;
            }
        }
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

fn empty_parts(codec: &Codec, capacity: usize) -> Result<Vec<Tensor>> {
    let [groups, width] = codec.shape();
    let part = |&dtype| {
        Tensor::empty(codec.device(), dtype, &[capacity / TILE, groups, TILE, width])?
            .transpose(1, 2)
    };
    codec.dtypes().iter().map(part).collect()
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
