use std::fmt;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::thread;

use lanefold::{DType, Device, Error, QTensor, Quant, Result, Tensor};

use crate::checkpoint::{StoredRows, Weights};

/// What safetensors calls the types of FP8 values and of their scales.
const E4M3: &str = "F8_E4M3";
const E8M0: &str = "F8_E8M0";

/// The E8M0 byte of a scale of 1.
const UNIT_SCALE: u8 = 127;

/// The rows that n-grams pick, `[rows, width]`, with each head's after those of the head before. Clones are cheap.
///
/// The values are f32, f16 or bf16, or else FP8 E4M3 with `scales` of `[rows, blocks]`. Those are E8M0 for
/// blocks of 32, or floats for blocks of any length that divides the row. FP8 rows are a multiple of 32 long.
#[derive(Clone)]
pub struct Table {
    values: Plane,
    scales: Option<Plane>,
    pub(super) device: Device,
}

/// The values or the scales.
#[derive(Clone)]
enum Plane {
    Device(Tensor),
    Mapped(StoredRows),
}

/// Rows of a table, whose first use waits until they have been read, but not for the device.
pub(super) type Rows = LazyLock<Result<Tensor>, Box<dyn FnOnce() -> Result<Tensor> + Send>>;

impl Table {
    /// A table of tensors, in which FP8 is u8.
    pub fn on_device<'a>(values: &Tensor, scales: impl Into<Option<&'a Tensor>>) -> Result<Self> {
        let plane = |(name, tensor): (&str, &Tensor)| match tensor.rank() {
            2 if tensor.device() == values.device() => Ok(Plane::Device(tensor.clone())),
            2 => Err(Error::argument("Table", name, "are on another device")),
            _ => {
                let problem = format!("have shape {:?}, expected 2 axes", tensor.shape());
                Err(Error::argument("Table", name, problem))
            }
        };
        let scales = scales.into().map(|scales| plane(("scales", scales))).transpose()?;
        Self::new(plane(("values", values))?, scales, values.device())
    }

    /// Loads the tensors with these names onto the device, as they are stored.
    pub fn load(weights: &Weights, values: &str, scales: Option<&str>) -> Result<Self> {
        let scales = scales.map(|name| weights.load_rows(name, E8M0)).transpose()?;
        Self::on_device(&weights.load_rows(values, E4M3)?, scales.as_ref())
    }

    /// Leaves the tensors with these names in their file. Only the rows that tokens pick are ever read.
    pub fn mapped(weights: &Weights, values: &str, scales: Option<&str>) -> Result<Self> {
        let plane = |name, fp8| {
            let rows = weights.stored_rows(name, fp8)?;
            rows.expect_scattered_reads();
            Result::Ok(Plane::Mapped(rows))
        };
        let scales = scales.map(|name| plane(name, E8M0)).transpose()?;
        Self::new(plane(values, E4M3)?, scales, weights.device())
    }

    fn new(values: Plane, scales: Option<Plane>, device: &Device) -> Result<Self> {
        let ((dtype, [rows, width]), block) = (values.describe(), Quant::Mxfp8.block_len());
        let (name, problem) = match scales.as_ref().map(Plane::describe) {
            None if dtype.is_float() => return Ok(Self { values, scales, device: device.clone() }),
            None if dtype == DType::U8 => {
                ("scales", "are missing, and FP8 values need them".into())
            }
            _ if dtype != DType::U8 => {
                ("values", format!("are {dtype}, expected floats with no scales, or FP8 with them"))
            }
            _ if width == 0 || !width.is_multiple_of(block) => {
                ("values", format!("have rows of {width}, expected a multiple of {block} in FP8"))
            }
            Some((DType::U8, shape)) if shape != [rows, width / block] => {
                ("scales", format!("have shape {shape:?}, expected {:?}", [rows, width / block]))
            }
            Some((_, shape)) if shape[0] != rows || !width.is_multiple_of(shape[1]) => {
                ("scales", format!("have shape {shape:?}, expected [{rows}, a divisor of {width}]"))
            }
            Some((dtype, _)) if dtype != DType::U8 && !dtype.is_float() => {
                ("scales", format!("are {dtype}, expected E8M0 or floats"))
            }
            _ => return Ok(Self { values, scales, device: device.clone() }),
        };
        Err(Error::argument("Table", name, problem))
    }

    /// Its rows, and the values in each.
    pub fn shape(&self) -> [usize; 2] {
        self.values.describe().1
    }

    /// Where [`Table::look_up`] wants its index. The host must know which rows of a file to read.
    pub(super) fn index_device(&self) -> Device {
        match self.values {
            Plane::Device(_) => self.device.clone(),
            Plane::Mapped(_) => Device::cpu(),
        }
    }

    /// Starts to fetch the rows that `index` picks, as `dtype`.
    pub(super) fn look_up(&self, index: &Tensor, dtype: DType) -> Result<Rows> {
        let index = index.flatten_all()?;
        if let Plane::Mapped(_) = self.values {
            let (table, picks) = (self.clone(), index.clone());
            // A browser has no threads.
            if let Ok(reader) = thread::Builder::new().spawn(move || table.gather(&picks, dtype)) {
                let stopped = |_| Err(Error::Invalid("the reader of the table stopped".into()));
                return Ok(Rows::new(Box::new(move || reader.join().unwrap_or_else(stopped))));
            }
        }
        let queued = self.gather(&index, dtype)?;
        Ok(Rows::new(Box::new(|| Ok(queued))))
    }

    fn gather(&self, index: &Tensor, dtype: DType) -> Result<Tensor> {
        let mut picks = Vec::new();
        for plane in [&self.values].into_iter().chain(&self.scales) {
            if let Plane::Mapped(rows) = plane {
                picks = read_from_cpu(index)?;
                rows.prefetch(&picks);
            }
        }
        let gather = |plane: &Plane| match plane {
            Plane::Device(tensor) => tensor.index_select(0, index),
            Plane::Mapped(rows) => rows.gather(&picks, &self.device),
        };
        let values = gather(&self.values)?;
        match self.scales.as_ref().map(gather).transpose()? {
            Some(scales) => widen(&values, &scales, dtype),
            None => values.to_dtype(dtype),
        }
    }
}

/// The CPU's reads are done as they are made, so this blocks nothing, and works in a browser.
fn read_from_cpu(index: &Tensor) -> Result<Vec<i64>> {
    match pin!(index.read_vec()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(picks) => picks,
        Poll::Pending => Err(Error::Invalid("a mapped table's index is not on the CPU".into())),
    }
}

fn widen(codes: &Tensor, scales: &Tensor, dtype: DType) -> Result<Tensor> {
    if scales.dtype() == DType::U8 {
        return QTensor::new(Quant::Mxfp8, codes, scales)?.dequantize(dtype);
    }
    let (rows, width, blocks) = (codes.dim(0)?, codes.dim(1)?, scales.dim(1)?);
    let ones = Tensor::scalar(codes.device(), UNIT_SCALE)?;
    let ones = ones.broadcast_to(&[rows, width / Quant::Mxfp8.block_len()])?;
    // bf16 holds every E4M3 value.
    let values = QTensor::new(Quant::Mxfp8, codes, &ones)?.dequantize(DType::BF16)?;
    let by_block = [&values.reshape(&[rows, blocks, width / blocks])?, &scales.unsqueeze(2)?];
    Tensor::fuse(by_block, |[value, scale]| {
        (value.cast(DType::F32) * scale.cast(DType::F32)).cast(dtype)
    })
}

impl Plane {
    fn describe(&self) -> (DType, [usize; 2]) {
        match self {
            Self::Device(tensor) => (tensor.dtype(), [tensor.shape()[0], tensor.shape()[1]]),
            Self::Mapped(rows) => (rows.dtype, rows.shape),
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if matches!(self.values, Plane::Mapped(_)) { "mapped for" } else { "on" };
        write!(f, "Table({:?} {place} {})", self.shape(), self.device)
    }
}
