use crate::op::Sample;
use crate::{Result, Tensor};

/// # Sampling
///
/// The same seed and counter give the same token. As the counter is a tensor, a loop can advance it on the
/// device, and need never read back.
///
/// ```
/// use lanefold::{Device, Tensor, op::Sample};
///
/// let device = Device::cpu();
/// let logits = Tensor::from_slice(&device, &[4], &[0.5, 3.0, -1.0, 2.5])?;
/// let position = Tensor::from_slice(&device, &[], &[17])?;
///
/// let two_best = Sample::new().with_temperature(0.8).with_top_k(2).with_seed(7);
/// assert!([1, 3].contains(&logits.sample(two_best, &position)?.to_scalar::<i64>()?));
/// assert_eq!(logits.sample(two_best.with_temperature(0.0), None)?.to_scalar::<i64>()?, 1);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Draws an i64 token from each row of these logits, [.., vocabulary], by the rules of [`Sample`].
    ///
    /// `counter` holds integers, and broadcasts to the result, [..]. Each new value gives a new draw.
    #[doc(alias = "multinomial")]
    pub fn sample<'a>(
        &self,
        mut sample: Sample,
        counter: impl Into<Option<&'a Self>>,
    ) -> Result<Self> {
        let counter = counter.into();
        sample.counter = counter.is_some();
        Self::apply_one(sample, &Vec::from_iter([self].into_iter().chain(counter)))
    }

    /// [`Tensor::sample`] into `output`.
    pub fn sample_into<'a>(
        &self,
        mut sample: Sample,
        counter: impl Into<Option<&'a Self>>,
        output: &Self,
    ) -> Result<()> {
        let counter = counter.into();
        sample.counter = counter.is_some();
        let inputs = Vec::from_iter([self].into_iter().chain(counter));
        Self::apply_into(&sample.into(), &inputs, &[output])
    }
}
