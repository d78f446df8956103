use std::fmt;

use crate::apply::blame;
use crate::op::Dequantize;
use crate::{DType, Device, Error, Op, Quant, Result, Tensor};

/// Quantised weights of `[.., rows, width]`, which stay quantised on the device.
///
/// [`Tensor::linear`] multiplies by them. Clones and views share storage.
///
/// ```
/// use lanefold::{DType, Device, QTensor, Quant, Tensor, f16};
///
/// // Two rows of one block each: a scale, and then 32 signed bytes.
/// let block = |scale, code| [&f16::from_f32(scale).to_le_bytes()[..], &[code; 32]].concat();
/// let (device, bytes) = (Device::cpu(), [block(0.5, 3), block(-2.0, 1)].concat());
/// let weight = QTensor::from_bytes(&device, Quant::Q8_0, &[2, 32], &bytes)?;
///
/// let x = Tensor::ones(&device, DType::F32, &[32])?;
/// assert_eq!(x.linear(&weight, None)?.to_vec::<f32>()?, [48.0, -64.0]);
/// let row = weight.index_select(&Tensor::scalar(&device, 1)?, DType::F32)?;
/// assert_eq!(row.to_vec::<f32>()?, [-2.0; 32]);
/// # Ok::<(), lanefold::Error>(())
/// ```
#[derive(Clone)]
pub struct QTensor {
    format: Quant,
    data: Tensor,
    scales: Option<Tensor>,
    shape: Vec<usize>,
}

impl QTensor {
    /// Wraps `data`, the u8 `[.., rows, bytes]` that holds each row's blocks.
    ///
    /// A format that [has scales](Quant::has_scales) takes them as u8 `[.., rows, blocks]`.
    pub fn new<'a>(
        format: Quant,
        data: &Tensor,
        scales: impl Into<Option<&'a Tensor>>,
    ) -> Result<Self> {
        const OP: &str = "QTensor::new";
        let scales = scales.into();
        match scales {
            None if format.has_scales() => {
                return Err(Error::argument(
                    OP,
                    "scales",
                    format!("are missing, and {format} needs them"),
                ));
            }
            Some(_) if !format.has_scales() => {
                return Err(Error::argument(
                    OP,
                    "scales",
                    format!("are given, and {format} has none"),
                ));
            }
            Some(scales) if scales.device() != data.device() => {
                return Err(Error::argument(OP, "scales", "are on another device"));
            }
            _ if data.rank() < 2 => return Err(data.shape_error(OP, "expected 2 axes or more")),
            _ => {}
        }
        let descs: Vec<_> =
            [data].into_iter().chain(scales).map(|it| *it.as_view().desc()).collect();
        let values =
            Op::from(Dequantize::new(format, DType::F32)).infer(&descs).map_err(blame(OP))?;
        Ok(Self {
            format,
            data: data.clone(),
            scales: scales.cloned(),
            shape: values[0].shape().into(),
        })
    }

    /// Uploads the blocks of a GGUF tensor, whose values have this `shape`, with the width last.
    pub fn from_bytes(
        device: &Device,
        format: Quant,
        shape: &[usize],
        bytes: &[u8],
    ) -> Result<Self> {
        const OP: &str = "QTensor::from_bytes";
        let (mut stored, block) = (shape.to_vec(), format.block_len());
        if let Some(width) = stored.last_mut() {
            if !width.is_multiple_of(block) {
                let problem = format!(
                    "is {shape:?}, whose rows are no whole number of {format} blocks of {block} values"
                );
                return Err(Error::argument(OP, "shape", problem));
            }
            *width = (*width / block).saturating_mul(format.block_bytes());
        }
        if stored.iter().try_fold(1_usize, |all, &len| all.checked_mul(len)) != Some(bytes.len()) {
            let problem =
                format!("has length {}, expected {stored:?} for {format} {shape:?}", bytes.len());
            return Err(Error::argument(OP, "bytes", problem));
        }
        Self::new(format, &Tensor::from_bytes(device, DType::U8, &stored, bytes)?, None)
            .map_err(blame(OP))
    }

    /// How the values are stored.
    pub fn format(&self) -> Quant {
        self.format
    }

    /// The shape of the values.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where the weights live.
    pub fn device(&self) -> &Device {
        self.data.device()
    }

    /// The blocks, as bytes.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// The scales, if the format keeps them apart.
    pub fn scales(&self) -> Option<&Tensor> {
        self.scales.as_ref()
    }

    /// A view of `len` indices of `axis`, from `start`. The last axis cannot be cut.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        let place = self.data.layout().axis(axis).ok().filter(|&it| it + 1 < self.shape.len());
        let problem = match place.map(|place| self.shape[place]) {
            None => format!("so axis {axis} is not one before the last"),
            Some(whole) if start > whole || len > whole - start => {
                format!("so axis {axis} does not have {len} from index {start}")
            }
            Some(_) => {
                let scales = self.scales().map(|it| it.narrow(axis, start, len)).transpose()?;
                return Self::new(
                    self.format,
                    &self.data.narrow(axis, start, len)?,
                    scales.as_ref(),
                );
            }
        };
        Err(Error::argument("narrow", "input", format!("has shape {:?}, {problem}", self.shape)))
    }

    /// All the values, as a float of `dtype`.
    pub fn dequantize(&self, dtype: DType) -> Result<Tensor> {
        Tensor::apply_one(Dequantize::new(self.format, dtype), &Vec::from_iter(self.parts()))
    }

    /// The rows of a matrix that `index` names, as a float of `dtype`. The axes of `index` come first.
    #[doc(alias = "embedding", alias = "get_rows")]
    pub fn index_select(&self, index: &Tensor, dtype: DType) -> Result<Tensor> {
        let inputs: Vec<_> = self.parts().chain([index]).collect();
        Tensor::apply_one(Dequantize::new(self.format, dtype).with_index(), &inputs)
    }

    /// The tensors that an op takes.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Tensor> {
        [&self.data].into_iter().chain(&self.scales)
    }
}

impl fmt::Debug for QTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QTensor({} {:?} on {})", self.format, self.shape, self.device())
    }
}
