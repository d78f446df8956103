use super::{Names, Operand, Parser, Rule, numbered_inputs};
use crate::{Desc, Error, Result, Scalar};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("concat", |attrs| {
        let count = (1..)
            .take_while(|index| attrs.has_input(&format!("x{index}")))
            .take(Concat::MAX_INPUTS)
            .count();
        Ok(Concat::new(attrs.or("axis", 0)?, count + 1)?.into())
    }),
    ("pad", |attrs| {
        let (before, after): (Vec<_>, Vec<_>) =
            (attrs.required("before")?, attrs.required("after")?);
        if before.len() != after.len() {
            return Err(Error::argument("pad", "after", "must list as many axes as before"));
        }
        let widths: Vec<_> = before.into_iter().zip(after).collect();
        Ok(Pad::new(&widths, attrs.or("value", Scalar::Int(0))?).into())
    }),
];

/// Joins `x0`, `x1` and so on along an axis, on which alone their shapes may differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Concat {
    /// The axis to join along.
    pub axis: isize,
    inputs: &'static [&'static str],
}

impl Concat {
    /// The most inputs that one call takes.
    pub const MAX_INPUTS: usize = super::MAX_NUMBERED_INPUTS;

    /// Joins `inputs` inputs, of which there must be at least one.
    pub fn new(axis: isize, inputs: usize) -> Result<Self> {
        if inputs == 0 {
            return Err(Error::argument("concat", "it", "needs at least one input"));
        }
        Ok(Self { axis, inputs: numbered_inputs("concat", inputs)? })
    }
}

impl Rule for Concat {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn inputs(&self) -> Names {
        self.inputs.into()
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (first, mut shape) = (&inputs[0], inputs[0].shape().to_vec());
        let axis = first.axis(self.axis)?;
        for input in &inputs[1..] {
            input.expect_dtype_of(first)?;
            shape[axis] = shape[axis].saturating_add(input.expect_shape_but_for(axis, first)?);
        }
        Ok(vec![self.output(first.dtype(), &shape)?])
    }
}

/// Surrounds `input` with a constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pad {
    /// How much goes before and after, for each axis from the first.
    pub widths: Vec<(usize, usize)>,
    /// What the new elements hold.
    pub value: Scalar,
}

impl Pad {
    /// Pads each axis by its `widths`.
    pub fn new(widths: &[(usize, usize)], value: Scalar) -> Self {
        Self { widths: widths.into(), value }
    }
}

impl Rule for Pad {
    fn name(&self) -> &'static str {
        "pad"
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, shape, given) = (&inputs[0], inputs[0].shape(), self.widths.len());
        if given != shape.len() {
            return Err(
                input.error(format!("has shape {shape:?}, but there are widths for {given} axes"))
            );
        }
        if self.value.as_constant(input.dtype()).is_none() {
            return Err(Error::argument(
                "pad",
                self.value,
                format!("is not a value of {}", input.dtype()),
            ));
        }
        let padded = |(len, &(before, after)): (&usize, &(usize, usize))| {
            len.saturating_add(before).saturating_add(after)
        };
        Ok(vec![self.output(
            input.dtype(),
            &shape.iter().zip(&self.widths).map(padded).collect::<Vec<_>>(),
        )?])
    }
}
