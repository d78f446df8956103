use super::attrs::Attr;
use super::{Attrs, Names, Op, Operand, Parser, Rule, present};
use crate::{DType, Desc, Error, Quant, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[("dequantize", Dequantize::parse)];

/// Expands quantised rows, [.., bytes], to floats.
///
/// With an `index` of any shape, the input is a table of [rows, bytes], and only the rows named are expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Dequantize {
    /// How the input is stored. Some formats take `scales` too.
    pub format: Quant,
    /// The float to make.
    pub dtype: DType,
    /// Whether `index` is an input.
    pub index: bool,
}

impl Dequantize {
    /// Expands every row.
    pub fn new(format: Quant, dtype: DType) -> Self {
        Self { format, dtype, index: false }
    }

    /// Expands the rows that `index` names.
    pub fn with_index(self) -> Self {
        Self { index: true, ..self }
    }

    fn parse(attrs: &mut Attrs<'_>) -> Result<Op> {
        let plain = Self::new(attrs.required("format")?, attrs.or("dtype", DType::F32)?);
        Ok(Self { index: attrs.has_input("index"), ..plain }.into())
    }
}

impl Attr for Quant {
    const EXPECTED: &str = "a quantised format, such as q8_0, q4_k or mxfp4";
    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// The shape of the values that `data` stands for.
pub(super) fn expanded_shape(
    format: Quant,
    data: &Operand<'_>,
    scales: Option<&Operand<'_>>,
) -> Result<Vec<usize>> {
    data.expect_dtype(&[DType::U8])?;
    let (last, mut shape, block) = (data.axis(-1)?, data.shape().to_vec(), format.block_bytes());
    let bytes = shape[last];
    if !bytes.is_multiple_of(block) {
        return Err(data.error(format!(
            "has rows of {bytes} bytes, which is no whole number of {format} blocks of {block}"
        )));
    }
    shape[last] = bytes / block;
    if let Some(scales) = scales {
        scales.expect_dtype(&[DType::U8])?;
        scales.expect_shape(&shape, Some(data))?;
    }
    shape[last] = shape[last].saturating_mul(format.block_len());
    Ok(shape)
}

impl Rule for Dequantize {
    fn name(&self) -> &'static str {
        PARSERS[0].0
    }

    fn inputs(&self) -> Names {
        present([("input", true), ("scales", self.format.has_scales()), ("index", self.index)])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        if !self.dtype.is_float() {
            let problem = format!("is {}, expected f32 or f16 or bf16", self.dtype);
            return Err(Error::argument(self.name(), "dtype", problem));
        }
        let scales = self.format.has_scales().then(|| &inputs[1]);
        let mut shape = expanded_shape(self.format, &inputs[0], scales)?;
        if let Some(index) = inputs.last().filter(|_| self.index) {
            inputs[0].axes(["rows", "bytes"])?;
            index.expect_dtype(DType::INDICES)?;
            shape.splice(..1, index.shape().iter().copied());
        }
        Ok(vec![self.output(self.dtype, &shape)?])
    }
}
