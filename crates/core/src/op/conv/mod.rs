//! Ops over images with channels last: `[B, H, W, C]`, or in one dimension `[B, W, C]`.

mod pooling;
mod resize;
mod window;

pub use pooling::{Pooling, PoolingKind};
pub use resize::{Resize, ResizeAxis, ResizeKind};
pub use window::{Slide, Window};

use super::epilogue::Epilogue;
use super::{Attrs, Expr, Map, Names, Op, Operand, Parser, Precision, Rule, Step};
use crate::{DType, Desc, Error, Result};
use window::setting;

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("conv", |attrs| Conv::parse(attrs, None)),
    ("conv_transpose", |attrs| {
        let extra = attrs.or("output_padding", vec![0])?;
        Conv::parse(attrs, Some(extra))
    }),
    ("max_pool", |attrs| Pooling::parse(attrs, PoolingKind::Max)),
    ("avg_pool", |attrs| {
        let padded = attrs.or("count_padding", true)?;
        Pooling::parse(
            attrs,
            if padded { PoolingKind::Average } else { PoolingKind::AverageInside },
        )
    }),
    ("resize_nearest", |attrs| Resize::parse(attrs, ResizeKind::Nearest)),
    ("resize_bilinear", |attrs| {
        let corners = attrs.or("align_corners", false)?;
        Resize::parse(
            attrs,
            if corners { ResizeKind::BilinearCorners } else { ResizeKind::Bilinear },
        )
    }),
];

/// A convolution in one or two dimensions, or its transpose. As in PyTorch, the window is not flipped.
///
/// | operand | shape | dtype |
/// | --- | --- | --- |
/// | `input` | `[B, H, W, C]` or `[B, W, C]` | a float |
/// | `weight` | `[O, taps down, taps along, C / groups]` or `[O, taps, C / groups]` | the input's, or any float beside f32 |
/// | `output` | `[B, H', W', O]` or `[B, W', O]` | the input's |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Conv {
    /// The channels of the input and of the output fall into this many runs, and each sees only its own.
    pub groups: usize,
    window: Window,
    /// Present if it is transposed.
    output_padding: Option<Vec<usize>>,
    precision: Option<Precision>,
    epilogue: Epilogue,
}

impl Conv {
    /// A convolution of one group.
    pub fn new(window: Window) -> Self {
        let epilogue = Epilogue::default();
        Self { groups: 1, window, output_padding: None, precision: None, epilogue }
    }

    /// A transposed convolution, whose padding trims the output. `output_padding` lengthens each axis at its end.
    pub fn transposed(window: Window, output_padding: &[usize]) -> Self {
        Self { output_padding: Some(output_padding.into()), ..Self::new(window) }
    }

    /// Sets [`Conv::groups`].
    pub fn with_groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Overrides the precision that the dtypes suggest.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Stores a formula of the sums, as [`Matmul::with_epilogue`](super::Matmul::with_epilogue) does.
    pub fn with_epilogue(self, formula: Expr, names: &[&'static str]) -> Self {
        Self { epilogue: Epilogue::new(self.name(), formula, names), ..self }
    }

    /// The same without its epilogue.
    #[doc(hidden)]
    pub fn plain(&self) -> Self {
        Self { epilogue: Epilogue::default(), ..self.clone() }
    }

    /// Whether it is transposed.
    pub fn is_transposed(&self) -> bool {
        self.output_padding.is_some()
    }

    /// The precision for an `input` and a `weight` of these dtypes.
    pub fn precision(&self, input: DType, weight: DType) -> Precision {
        self.precision.unwrap_or(Precision::usual_for(&[input, weight]))
    }

    /// The formula that is stored, over the sums and the inputs after the weight.
    pub fn epilogue(&self) -> Option<&Map> {
        self.epilogue.0.as_ref()
    }

    /// The steps of the epilogue, given the dtypes of its own inputs. With none, there are just the sums.
    pub fn epilogue_steps(&self, extras: impl IntoIterator<Item = DType>) -> Result<Vec<Step>> {
        self.epilogue.steps(extras)
    }

    /// The window along each spatial axis, for a weight whose spatial axes have these lengths.
    pub fn slides(&self, taps: &[usize]) -> Result<Vec<Slide>> {
        self.window.slides(self.name(), taps)
    }

    fn parse(attrs: &mut Attrs<'_>, output_padding: Option<Vec<usize>>) -> Result<Op> {
        let (window, groups) = (Window::parse(attrs)?, attrs.or("groups", 1)?);
        let (precision, epilogue) = (attrs.get("precision")?, Epilogue::parse(attrs)?);
        Ok(Self { groups, window, output_padding, precision, epilogue }.into())
    }
}

impl Rule for Conv {
    fn name(&self) -> &'static str {
        if self.is_transposed() { "conv_transpose" } else { "conv" }
    }

    fn inputs(&self) -> Names {
        [&["input", "weight"][..], &self.epilogue.extras()].concat().into()
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (op, input, weight, groups) = (self.name(), &inputs[0], &inputs[1], self.groups);
        let (batch, sides, channels) = image(input)?;
        input.expect_dtype(DType::FLOATS)?;
        weight.expect_float_beside(input)?;
        if groups == 0 || !channels.is_multiple_of(groups) {
            let problem =
                format!("is {groups}, expected a divisor of the input's {channels} channels");
            return Err(Error::argument(op, "groups", problem));
        }
        let (outputs, taps) = match *weight.shape() {
            [outputs, ref taps @ .., own]
                if taps.len() == sides.len()
                    && own == channels / groups
                    && outputs.is_multiple_of(groups) =>
            {
                (outputs, taps)
            }
            ref shape => {
                let (rank, own) = (sides.len() + 2, channels / groups);
                return Err(weight.error(format!(
                    "has shape {shape:?}, expected {rank} axes: a multiple of {groups} outputs, the taps, \
                     and {own} channels to match input {:?}",
                    input.shape()
                )));
            }
        };

        let mut shape = vec![batch];
        for (axis, (slide, &len)) in self.slides(taps)?.iter().zip(sides).enumerate() {
            shape.push(match &self.output_padding {
                Some(extra) => slide.spread(
                    op,
                    len,
                    setting(op, "output_padding", extra, 0, axis, sides.len())?,
                )?,
                None => slide.count(op, len, false)?,
            });
        }
        shape.push(outputs);
        self.epilogue.check(&inputs[2..], &shape)?;
        Ok(vec![self.output(input.dtype(), &shape)?])
    }
}

/// The batch, the spatial axes and the channels.
fn image<'a>(input: &Operand<'a>) -> Result<(usize, &'a [usize], usize)> {
    match *input.desc.shape() {
        [batch, ref sides @ .., channels] if matches!(sides.len(), 1 | 2) && !sides.contains(&0) => {
            Ok((batch, sides, channels))
        }
        ref shape => Err(input.error(format!(
            "has shape {shape:?}, expected [batch, height, width, channels] or [batch, width, channels], \
             with at least one pixel"
        ))),
    }
}
