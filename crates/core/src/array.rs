use half::{bf16, f16};

use crate::{DType, Desc, Error, Result, Scalar};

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

    /// Converts `values` to `dtype`, by the rules of [`Scalar::cast`].
    pub fn from_values(
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item: Into<Scalar>>,
    ) -> Result<Self> {
        let mut bytes = reserve(&Desc::contiguous(dtype, shape)?)?;
        for value in values {
            let value = value.into().cast(dtype);
            let single = value.to_f64() as f32;
            match dtype {
                DType::F32 => bytes.extend(single.to_le_bytes()),
                DType::F16 => bytes.extend(f16::from_f32(single).to_le_bytes()),
                DType::BF16 => bytes.extend(bf16::from_f32(single).to_le_bytes()),
                _ => bytes.extend(&value.to_i64().to_le_bytes()[..dtype.size()]),
            }
        }
        Self::new(dtype, shape, bytes)
    }

    /// Collects the elements of `desc` from `span`, the bytes of its [`Desc::byte_span`].
    pub fn gather(desc: &Desc, span: &[u8]) -> Result<Self> {
        desc.check_span(span)?;
        let (layout, size) = (desc.layout(), desc.dtype().size());
        let mut bytes = reserve(desc)?;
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

    /// The element at a row-major `index`, if there is one.
    pub fn get(&self, index: usize) -> Option<Scalar> {
        self.bytes.chunks_exact(self.dtype().size()).nth(index).map(|bytes| self.decode(bytes))
    }

    /// The elements, in row-major order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Scalar> {
        self.bytes.chunks_exact(self.dtype().size()).map(|bytes| self.decode(bytes))
    }

    /// The elements as f64, which is exact for all but an i64 beyond 2⁵³.
    pub fn to_f64(&self) -> Vec<f64> {
        self.values().map(Scalar::to_f64).collect()
    }

    fn decode(&self, bytes: &[u8]) -> Scalar {
        use bytemuck::pod_read_unaligned as read;
        match self.dtype() {
            DType::F32 => f32::from_le_bytes(read(bytes)).into(),
            DType::F16 => f16::from_le_bytes(read(bytes)).into(),
            DType::BF16 => bf16::from_le_bytes(read(bytes)).into(),
            DType::I32 => i32::from_le_bytes(read(bytes)).into(),
            DType::U32 => u32::from_le_bytes(read(bytes)).into(),
            DType::I64 => i64::from_le_bytes(read(bytes)).into(),
            DType::U8 => bytes[0].into(),
            DType::Bool => (bytes[0] != 0).into(),
        }
    }
}

/// Room for every element of `desc`, which for a broadcast view can be far more than there is memory.
fn reserve(desc: &Desc) -> Result<Vec<u8>> {
    let (mut bytes, len) = (Vec::new(), desc.layout().len() * desc.dtype().size());
    bytes.try_reserve_exact(len).map_err(|_| Error::out_of_memory(len as u64))?;
    Ok(bytes)
}
