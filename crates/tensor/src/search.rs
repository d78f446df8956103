use crate::op::PolarScan;
use crate::{Result, Tensor};

/// # Vector search
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// let device = Device::cpu();
/// let bins = Tensor::arange(&device, DType::F32, 0, 16)?.broadcast_to(&[1, 4, 16])?;
/// // One vector of four pairs, of which two are in bin 0. Each byte has a radius above its bin.
/// let codes = Tensor::from_slice(&device, &[1, 1, 4], &[0x12_u8, 0x38, 0, 0])?;
/// assert_eq!(bins.polar_scan(&codes, None)?.to_vec::<f32>()?, [1.5 * 2.0 + 3.5 * 8.0]);
/// # Ok::<(), lanefold::Error>(())
/// ```
impl Tensor {
    /// Scores compressed vectors against this table. [`PolarScan`] gives the formula and the shapes.
    pub fn polar_scan<'a>(&self, codes: &Self, radii: impl Into<Option<&'a Self>>) -> Result<Self> {
        let (mut scan, radii) = (PolarScan::default(), radii.into());
        scan.radii = radii.is_some();
        Self::apply_one(scan, &Vec::from_iter([self, codes].into_iter().chain(radii)))
    }
}
