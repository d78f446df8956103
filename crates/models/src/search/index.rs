use lanefold::{DType, Device, Error, Result, Tensor};

use super::IndexOptions;
use super::codec::Codec;
use super::segment::{BATCH_FLOATS, Segment, TILE};

/// The rotation is a dense matrix, which this keeps within 256 MiB.
const MAX_DIMENSIONS: usize = 1 << 13;

/// One query's scores for a segment must fit a binding.
const MAX_SEGMENT_LEN: usize = 1 << 24;

/// Vectors on a device, to search by cosine similarity. Each one's id is the number added before it.
///
/// Nothing here reads from the device or blocks. A vector or a query that is zero, or that holds a NaN or an
/// infinity, has a similarity of 0 to everything.
#[derive(Debug)]
pub struct Index {
    options: IndexOptions,
    device: Device,
    dimensions: usize,
    codec: Codec,
    /// All but the last hold `segment_len` vectors.
    segments: Vec<Segment>,
    segment_len: usize,
}

impl Index {
    /// An empty index of vectors with this many dimensions, with the default [`IndexOptions`].
    pub fn new(device: &Device, dimensions: usize) -> Result<Self> {
        IndexOptions::new().create(device, dimensions)
    }

    pub(super) fn create(
        options: IndexOptions,
        device: &Device,
        dimensions: usize,
    ) -> Result<Self> {
        let refuse = |name, problem| Err(Error::argument("Index::new", name, problem));
        if !(1..=MAX_DIMENSIONS).contains(&dimensions) {
            return refuse(
                "dimensions",
                format!("is {dimensions}, expected 1 to {MAX_DIMENSIONS}"),
            );
        }
        if !options.dtype.is_float() {
            return refuse("dtype", format!("is {}, expected a float", options.dtype));
        }
        if options.shortlist == 0 {
            return refuse("shortlist", "is 0, expected 1 or more".into());
        }
        let codec = Codec::new(device, dimensions, options.compression, options.seed)?;
        let pairs: usize = codec.shape().iter().product();
        let parts = codec.dtypes().iter().map(|dtype| pairs * dtype.size());
        let tile_bytes = TILE * parts.fold(dimensions * options.dtype.size(), usize::max);
        if options.buffer_bytes < tile_bytes {
            let problem = format!("is {}, expected {tile_bytes} or more", options.buffer_bytes);
            return refuse("buffer_bytes", problem);
        }
        // Where a usize has 32 bits, a tensor runs out of elements before a buffer runs out of bytes.
        let tiles = (options.buffer_bytes.min(isize::MAX as usize / 8) / tile_bytes).max(1);
        let segment_len = (tiles * TILE).min(MAX_SEGMENT_LEN);
        let (device, segments) = (device.clone(), Vec::new());
        Ok(Self { options, device, dimensions, codec, segments, segment_len })
    }

    /// The number of vectors.
    pub fn len(&self) -> usize {
        self.segments.iter().map(Segment::len).sum()
    }

    /// Whether there are no vectors.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of each vector.
    #[doc(alias = "dimensions")]
    pub fn width(&self) -> usize {
        self.dimensions
    }

    /// Adds `vectors`, which are floats of [count, dimensions].
    ///
    /// If the device runs out of memory, the index keeps those that fitted, and [`Index::len`] counts them.
    pub fn add(&mut self, vectors: &Tensor) -> Result<()> {
        let (count, mut done) = (self.count_of("Index::add", "vectors", vectors)?, 0);
        while done < count {
            let wanted = self.make_room(count - done)?.min(BATCH_FLOATS / self.dimensions);
            let segment = self.segments.last_mut().expect("room was made");
            let batch = vectors.narrow(0, done, wanted).and_then(|batch| directions(&batch));
            let pushed = batch.and_then(|batch| segment.push(&self.codec, &batch));
            self.segments.retain(|segment| segment.len() > 0);
            pushed?;
            done += wanted;
        }
        Ok(())
    }

    /// The `k` nearest vectors to each of `queries`, which are floats of [count, dimensions].
    ///
    /// Gives their f32 cosine similarities and their i64 ids, both [count, k] and nearest first. An index of
    /// fewer than `k` vectors gives them all. The similarities are those of the vectors as they are kept, but
    /// a neighbour may be missed.
    pub fn search(&self, queries: &Tensor, k: usize) -> Result<(Tensor, Tensor)> {
        let (count, k) = (self.count_of("Index::search", "queries", queries)?, k.min(self.len()));
        let results = |dtype| Tensor::empty(queries.device(), dtype, &[count, k]);
        if count == 0 || k == 0 {
            return Ok((results(DType::F32)?, results(DType::I64)?));
        }
        let (shortlist, longest) =
            (k.saturating_mul(self.options.shortlist), self.segments[0].len());
        let floats = longest.max(shortlist.min(longest).max(TILE) * self.dimensions);
        let batch = (BATCH_FLOATS / floats).max(1);
        if count <= batch {
            return self.search_batch(queries, k, shortlist);
        }
        let (similarities, ids) = (results(DType::F32)?, results(DType::I64)?);
        for start in (0..count).step_by(batch) {
            let part = |tensor: &Tensor| tensor.narrow(0, start, batch.min(count - start));
            let found = self.search_batch(&part(queries)?, k, shortlist)?;
            part(&similarities)?.assign(&found.0)?;
            part(&ids)?.assign(&found.1)?;
        }
        Ok((similarities, ids))
    }

    fn search_batch(
        &self,
        queries: &Tensor,
        k: usize,
        shortlist: usize,
    ) -> Result<(Tensor, Tensor)> {
        let queries = directions(queries)?;
        let table = self.codec.table(&queries)?;
        let (mut similarities, mut ids) =
            self.segments[0].shortlist(&queries, &table, shortlist)?;
        for (number, segment) in self.segments.iter().enumerate().skip(1) {
            let (more, places) = segment.shortlist(&queries, &table, shortlist)?;
            similarities = Tensor::cat(&[similarities, more], 1)?;
            ids = Tensor::cat(&[ids, (places + (number * self.segment_len) as i64)?], 1)?;
        }
        let (best, order) = similarities.topk(k, -1, true)?;
        Ok((best, ids.gather(1, &order)?))
    }

    /// Makes room in the last segment for up to `wanted` more vectors, and says for how many.
    fn make_room(&mut self, wanted: usize) -> Result<usize> {
        let (codec, most) = (&self.codec, self.segment_len);
        let capacity = |len: usize| len.min(most).next_multiple_of(TILE);
        let Some(last) = self.segments.last_mut().filter(|last| last.len() < most) else {
            self.segments.push(Segment::new(codec, self.options.dtype, capacity(wanted))?);
            return Ok(wanted.min(most));
        };
        let wanted = wanted.min(most - last.len());
        if last.len() + wanted > last.capacity() {
            last.grow(codec, capacity((last.len() + wanted).max(2 * last.capacity())))?;
        }
        Ok(wanted)
    }

    /// The number of vectors in a tensor, if they suit this index.
    fn count_of(&self, op: &'static str, name: &str, vectors: &Tensor) -> Result<usize> {
        let problem = match *vectors.shape() {
            _ if *vectors.device() != self.device => "are on another device".into(),
            _ if !vectors.dtype().is_float() => {
                format!("have dtype {}, expected a float", vectors.dtype())
            }
            [count, dimensions] if dimensions == self.dimensions => return Ok(count),
            ref shape => format!("have shape {shape:?}, expected [count, {}]", self.dimensions),
        };
        Err(Error::argument(op, name, problem))
    }
}

/// Unit vectors in f32. One that has no direction becomes zero, as a NaN would come first in every search.
fn directions(vectors: &Tensor) -> Result<Tensor> {
    // First by the largest element, as the squares of very long and very short vectors leave f32's range.
    let vectors = vectors.to_dtype(DType::F32)?;
    let unit = (&vectors / vectors.abs()?.max_keepdim(-1)?)?.l2_norm(0.0)?;
    Tensor::fuse([&unit], |[x]| x.clone().abs().le(2).select(x, 0))
}
