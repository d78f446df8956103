use super::{Attrs, Names, Op, Operand, Parser, Rule};
use crate::{DType, Desc, Error, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("uniform", |attrs| Random::parse(Distribution::Uniform, attrs)),
    ("normal", |attrs| Random::parse(Distribution::Normal, attrs)),
];

/// What a [`Random`] draws from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distribution {
    /// Uniform on [0, 1): the top [`DType::precision`] bits of the first word, as a fraction.
    Uniform,
    /// Standard normal: `sqrt(-2·log(1 - u)) · cos(2π·v)`, from 24-bit fractions of the two words.
    Normal,
}

/// Random floats. Each element comes from Threefry-2x32-20 of its row-major index, keyed by the seed.
///
/// So a seed gives the same uniform bits on every back end, and the same normal values up to rounding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Random {
    /// What to draw from.
    pub distribution: Distribution,
    /// The output's dtype.
    pub dtype: DType,
    /// The output's shape.
    pub shape: Vec<usize>,
    /// The key.
    pub seed: u64,
}

impl Random {
    /// Draws a tensor of this dtype and shape.
    pub fn new(distribution: Distribution, dtype: DType, shape: &[usize], seed: u64) -> Self {
        Self { distribution, dtype, shape: shape.into(), seed }
    }

    fn parse(distribution: Distribution, attrs: &mut Attrs<'_>) -> Result<Op> {
        let (dtype, shape) = (attrs.or("dtype", DType::F32)?, attrs.required("shape")?);
        Ok(Self { distribution, dtype, shape, seed: attrs.or("seed", 0)? }.into())
    }
}

impl Rule for Random {
    fn name(&self) -> &'static str {
        match self.distribution {
            Distribution::Uniform => "uniform",
            Distribution::Normal => "normal",
        }
    }

    fn inputs(&self) -> Names {
        Names::from(&[])
    }

    fn infer(&self, _: &[Operand<'_>]) -> Result<Vec<Desc>> {
        if !self.dtype.is_float() {
            return Err(Error::argument(
                self.name(),
                "dtype",
                format!("is {}, expected a float", self.dtype),
            ));
        }
        Ok(vec![self.output(self.dtype, &self.shape)?])
    }
}
