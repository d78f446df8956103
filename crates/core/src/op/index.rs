use super::{Attrs, Names, Op, Operand, Parser, Rule};
use crate::{DType, Desc, Result};

pub(super) const PARSERS: &[(&str, Parser)] = &[
    ("index_select", |attrs| Ok(Gather::slices(attrs.or("axis", 0)?).into())),
    ("gather", |attrs| Ok(Gather::elements(attrs.or("axis", 0)?).into())),
    ("scatter", |attrs| Scatter::parse(ScatterKind::Replace, attrs)),
    ("scatter_add", |attrs| Scatter::parse(ScatterKind::Add, attrs)),
    ("index_add", |attrs| Scatter::parse(ScatterKind::AddSlices, attrs)),
];

/// Picks from `input` along an axis, at the places that `index` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Gather {
    /// The axis that is indexed.
    pub axis: isize,
    /// Each index picks a whole slice, not one element.
    pub slices: bool,
}

impl Gather {
    /// `index_select`: the axes of `index`, which may have any rank, take the place of `axis`.
    pub fn slices(axis: isize) -> Self {
        Self { axis, slices: true }
    }

    /// `gather`: the output has the shape of `index`, which is no longer than `input` on other axes.
    pub fn elements(axis: isize) -> Self {
        Self { axis, slices: false }
    }
}

/// Resolves `axis`, which must have something to point at if there are indices.
fn indexed_axis(input: &Operand<'_>, index: &Operand<'_>, axis: isize) -> Result<usize> {
    index.expect_dtype(DType::INDICES)?;
    let axis = input.axis(axis)?;
    if input.shape()[axis] == 0 && !index.layout().is_empty() {
        return Err(index.error(format!("is out of range, as axis {axis} of input is empty")));
    }
    Ok(axis)
}

impl Rule for Gather {
    fn name(&self) -> &'static str {
        if self.slices { "index_select" } else { "gather" }
    }

    fn inputs(&self) -> Names {
        Names::from(&["input", "index"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, index) = (&inputs[0], &inputs[1]);
        let (axis, whole, picks) =
            (indexed_axis(input, index, self.axis)?, input.shape(), index.shape());
        if self.slices {
            return Ok(vec![
                self.output(input.dtype(), &[&whole[..axis], picks, &whole[axis + 1..]].concat())?,
            ]);
        }
        if picks.len() != whole.len()
            || (0..whole.len()).any(|at| at != axis && picks[at] > whole[at])
        {
            let problem =
                format!("has shape {picks:?}, which must fit input {whole:?} but for axis {axis}");
            return Err(index.error(problem));
        }
        Ok(vec![self.output(input.dtype(), picks)?])
    }
}

/// What a [`Scatter`] does with each element of its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScatterKind {
    /// `scatter`: stores it. Of several for one place, the last wins.
    Replace,
    /// `scatter_add`: adds it, in order. Bools add by or.
    Add,
    /// `index_add`: adds it, with one index for each slice of the source.
    AddSlices,
}

/// A copy of `input` with `source` sent along an axis to the places that `index` gives.
///
/// `source` has the shape of `input` but for that axis. `index` has the shape of `source`, or for
/// [`ScatterKind::AddSlices`] its length on that axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Scatter {
    /// What to do with the source.
    pub kind: ScatterKind,
    /// The axis that is indexed.
    pub axis: isize,
}

impl Scatter {
    /// Scatters along `axis`.
    pub fn new(kind: ScatterKind, axis: isize) -> Self {
        Self { kind, axis }
    }

    fn parse(kind: ScatterKind, attrs: &mut Attrs<'_>) -> Result<Op> {
        Ok(Self::new(kind, attrs.or("axis", 0)?).into())
    }
}

impl Rule for Scatter {
    fn name(&self) -> &'static str {
        match self.kind {
            ScatterKind::Replace => "scatter",
            ScatterKind::Add => "scatter_add",
            ScatterKind::AddSlices => "index_add",
        }
    }

    fn inputs(&self) -> Names {
        Names::from(&["input", "index", "source"])
    }

    fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Desc>> {
        let (input, index, source) = (&inputs[0], &inputs[1], &inputs[2]);
        let axis = indexed_axis(input, index, self.axis)?;
        source.expect_dtype_of(input)?;
        let count = source.expect_shape_but_for(axis, input)?;
        let slices = self.kind == ScatterKind::AddSlices;
        index.expect_shape(
            if slices { std::slice::from_ref(&count) } else { source.shape() },
            Some(source),
        )?;
        Ok(vec![self.output(input.dtype(), input.shape())?])
    }
}
