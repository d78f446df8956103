#[cfg(not(target_family = "wasm"))]
mod numbers;
#[cfg(not(target_family = "wasm"))]
mod summary;

use std::fmt;

use crate::Tensor;

/// Prints as PyTorch does, to four decimals unless the format gives a precision.
///
/// Above 1,000 elements it shows, and reads back, only the ends of each axis. It blocks this thread, so in
/// a browser it prints only the dtype and shape. If the read fails, the error stands in for the elements.
///
/// ```
/// use lanefold::{DType, Device, Tensor};
///
/// let x = Tensor::arange_step(&Device::cpu(), DType::F32, 0.0, 1.0, 0.25)?.reshape(&[2, 2])?;
/// assert_eq!(format!("{x:.2}"), "tensor([[0.00, 0.25],\n        [0.50, 0.75]], dtype=f32)");
/// # Ok::<(), lanefold::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OPENING: &str = "tensor(";
        f.write_str(OPENING)?;
        #[cfg(not(target_family = "wasm"))]
        match summary::Summary::read(self, f.precision().unwrap_or(4)) {
            Ok(summary) => {
                summary.write(f, OPENING.len())?;
                if summary.shows_shape() {
                    return write!(f, ", dtype={})", self.dtype());
                }
                f.write_str(", ")?;
            }
            // An `fmt::Error` would make `to_string` panic.
            Err(error) => write!(f, "<{error}>, ")?,
        }
        write!(f, "dtype={}, shape={:?})", self.dtype(), self.shape())
    }
}
