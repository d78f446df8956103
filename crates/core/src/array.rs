use half::{bf16, f16};

use crate::{DType, Desc, Error, Result};

/// A contiguous tensor in host memory: what is uploaded, read back and compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    desc: Desc,
    bytes: Vec<u8>,
}

impl Array {
    /// Wraps the little-endian, row-major `bytes` of a tensor.
    pub fn new(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        let desc = Desc::contiguous(dtype, shape)?;
        desc.check_span(&bytes)?;
        Ok(Self { desc, bytes })
    }

    /// Converts `values` to `dtype`. Floats narrow as a kernel's store does: from f32, to nearest even.
    pub fn from_f64(
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Self> {
        let mut bytes = Vec::new();
        for value in values {
            match dtype {
                DType::F32 => bytes.extend((value as f32).to_le_bytes()),
                DType::F16 => bytes.extend(f16::from_f32(value as f32).to_le_bytes()),
                DType::BF16 => bytes.extend(bf16::from_f32(value as f32).to_le_bytes()),
                DType::I32 => bytes.extend((value as i32).to_le_bytes()),
                DType::U32 => bytes.extend((value as u32).to_le_bytes()),
                DType::I64 => bytes.extend((value as i64).to_le_bytes()),
                DType::U8 => bytes.push(value as u8),
                DType::Bool => bytes.push(u8::from(value != 0.0)),
            }
        }
        Self::new(dtype, shape, bytes)
    }

    /// Collects the elements of `desc` from `span`, the bytes of its [`Desc::byte_span`].
    pub fn gather(desc: &Desc, span: &[u8]) -> Result<Self> {
        desc.check_span(span)?;
        let (layout, size) = (desc.layout(), desc.dtype().size());
        let mut bytes = Vec::new();
        let len = layout.len() * size;
        bytes.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(len as u64))?;
        if layout.is_contiguous() {
            bytes.extend_from_slice(span);
        } else {
            let first = layout.span().start;
            for position in layout.positions() {
                bytes.extend_from_slice(&span[(position - first) * size..][..size]);
            }
        }
        Self::new(desc.dtype(), desc.shape(), bytes)
    }

    /// The inverse of [`Array::gather`]. Bytes between the elements are left alone.
    pub fn scatter(&self, desc: &Desc, span: &mut [u8]) -> Result<()> {
        desc.check_span(span)?;
        if (desc.dtype(), desc.shape()) != (self.dtype(), self.shape()) {
            return Err(Error::Invalid(format!("cannot store {:?} as {desc:?}", self.desc)));
        }
        let (first, size) = (desc.layout().span().start, desc.dtype().size());
        for (position, element) in desc.layout().positions().zip(self.bytes.chunks_exact(size)) {
            span[(position - first) * size..][..size].copy_from_slice(element);
        }
        Ok(())
    }

    /// The dtype and contiguous layout.
    pub fn desc(&self) -> &Desc {
        &self.desc
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.desc.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.desc.shape()
    }

    /// The elements, little-endian and row-major.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements as f64, which is exact for all but an i64 beyond 2⁵³.
    pub fn to_f64(&self) -> Vec<f64> {
        use bytemuck::pod_read_unaligned as read;
        let widen = |bytes: &[u8]| match self.dtype() {
            DType::F32 => f32::from_le_bytes(read(bytes)).into(),
            DType::F16 => f16::from_le_bytes(read(bytes)).into(),
            DType::BF16 => bf16::from_le_bytes(read(bytes)).into(),
            DType::I32 => i32::from_le_bytes(read(bytes)).into(),
            DType::U32 => u32::from_le_bytes(read(bytes)).into(),
            DType::I64 => i64::from_le_bytes(read(bytes)) as f64,
            DType::U8 | DType::Bool => bytes[0].into(),
        };
        self.bytes.chunks_exact(self.dtype().size()).map(widen).collect()
    }
}
