//! Parameters for a model that is only to be timed.

use lanefold::{DType, Device, QTensor, Quant, Tensor, f16};

use super::parameters::{Name, Parameters};
use crate::checkpoint::Matrix;
use crate::{Error, Result};

/// Random weights, of such a size that a product is about as large as its input.
pub(super) struct Generated<'a> {
    pub device: &'a Device,
    pub dtype: DType,
    pub format: Option<Quant>,
    /// Of the next matrix.
    pub seed: u64,
}

impl Parameters for Generated<'_> {
    fn norm(&mut self, _: Name, width: usize) -> Result<Tensor> {
        Tensor::ones(self.device, DType::F32, &[width])
    }

    fn matrices(&mut self, parts: &[(Name, usize)], width: usize) -> Result<Vec<Matrix>> {
        let shape = [parts.iter().map(|(_, rows)| rows).sum(), width];
        let size = (width as f32).sqrt().recip();
        self.seed = self.seed.wrapping_add(1);
        let weight = match self.format {
            Some(format) => self.blocks(format, shape, size)?.into(),
            None => {
                let values = Tensor::normal(self.device, self.dtype, &shape, self.seed)?;
                Tensor::fuse_into([&values], |[value]| value * size, &values)?;
                values.into()
            }
        };
        Ok(vec![weight])
    }
}

impl Generated<'_> {
    /// Random codes, with scales that make the values about `size`.
    fn blocks(&self, format: Quant, [rows, width]: [usize; 2], size: f32) -> Result<QTensor> {
        /// The blocks repeat after this many: a prime, so that no two rows near each other are alike.
        const PERIOD: usize = 65_521;
        // How large a block's values are when its scales are 1.
        let unscaled = match format {
            Quant::Q8_0 => 74.0,
            Quant::Q4_0 => 4.6,
            Quant::Q5_0 => 9.2,
            Quant::Q4_K => 320.0,
            Quant::Q6_K => 1370.0,
            _ => return Err(Error::argument("decoder", "format", "is not one of GGUF's")),
        };
        if !width.is_multiple_of(format.block_len()) {
            let problem = format!("is {format}, whose blocks do not fill a row of {width}");
            return Err(Error::argument("decoder", "format", problem));
        }
        let (blocks, bytes) = (rows * width / format.block_len(), format.block_bytes());
        let shape = [PERIOD.min(blocks), bytes];
        let codes = Tensor::uniform(self.device, DType::F32, &shape, self.seed)?;
        let codes = Tensor::fuse([&codes], |[code]| (code * 256.0).cast(DType::U8))?;
        let scale =
            Tensor::from_slice(self.device, &[2], &f16::from_f32(size / unscaled).to_le_bytes())?;
        format.scale_offsets().iter().try_for_each(|&at| codes.narrow(1, at, 2)?.assign(&scale))?;

        let picks = (Tensor::arange(self.device, DType::U32, 0, blocks as i64)? % PERIOD as i64)?;
        let data = codes.index_select(0, &picks)?.reshape(&[rows, blocks / rows * bytes])?;
        QTensor::new(format, &data, None)
    }
}
