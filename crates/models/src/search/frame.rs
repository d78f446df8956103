use lanefold::{DType, Result, Tensor};

/// The least spread that is magnified to the full, so that later vectors still fit if the first were all alike.
const MIN_SPREAD: f64 = 0.05;

/// Where some vectors lie, and how far they spread.
///
/// A model's embeddings share a large mean, on which codes would spend most of their precision. Taking it out
/// and scaling the rest changes all of a query's scores alike, and so not their order.
#[derive(Debug)]
pub(super) struct Frame {
    centre: Tensor,
    mean_square: Tensor,
}

impl Frame {
    pub(super) fn of(vectors: &Tensor) -> Result<Self> {
        let vectors = vectors.to_dtype(DType::F32)?;
        let centre = vectors.mean(0)?;
        let squares =
            Tensor::fuse([&vectors, &centre], |[x, centre]| (&x - &centre) * (x - centre))?;
        Ok(Self { mean_square: squares.mean(0)?.sum_all()?, centre })
    }

    /// The vectors about the centre, in f32, with a length of about 1.
    pub(super) fn place(&self, vectors: &Tensor) -> Result<Tensor> {
        Tensor::fuse([vectors, &self.centre, &self.mean_square], |[x, centre, mean_square]| {
            (x.cast(DType::F32) - centre) / mean_square.sqrt().maximum(MIN_SPREAD)
        })
    }
}
