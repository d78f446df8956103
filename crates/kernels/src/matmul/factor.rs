//! One side of a product, and how its memory lets a kernel read it.

use std::ops::Range;

use lanefold_core::{DType, Quant, Result};

use super::norm::RmsNorm;
use super::{DEPTH_UNIT, vector};
use crate::conv::Patches;
use crate::map::copy;
use crate::planner::{Axis, Operand, Planner};
use crate::quant::with_whole_rows;
use crate::rows::widest_word;

/// Lines along the inner axis: [.., lines, depth], or if quantised [.., lines, bytes].
#[derive(Clone)]
pub(super) struct Factor {
    pub data: Operand,
    /// A quantised factor's scales, or the number of each patch.
    pub beside: Option<Operand>,
    pub format: Option<Quant>,
    pub norm: Option<RmsNorm>,
    /// Each line is a window of an image. The data is then one pixel's channels, with the pixels across.
    pub patches: Option<Patches>,
    /// Which way whole words run, if they do. If not, it is copied first.
    words: Option<Words>,
}

#[derive(Clone, Copy, PartialEq)]
enum Words {
    Lengthwise,
    Crosswise,
}

/// What a kernel does to an input beyond loading it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Plain,
    /// Only the vector kernel can.
    Normed,
    /// Only tiles can.
    Patches,
}

/// What decides how fast a variant reads a factor.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub lines: usize,
    pub lengthwise: bool,
    pub format: Option<Quant>,
    /// Values in the widest load.
    pub word: u32,
    pub reading: Reading,
}

impl Factor {
    /// `lines_in_reach` is how many of its lines the other operands let one launch take.
    pub(super) fn dense(planner: &Planner<'_>, data: Operand, lines_in_reach: usize) -> Self {
        let data = data.clone().broadcast(&data.shape());
        let (word, turned) = (widest_word(&data), data.clone().transposed());
        let crosswise = turned.has_whole_words(word)
            && turned.inner().len > vector::MAX_LINES
            && lines_in_reach >= 2 * word as usize
            && planner.steps_in_window(&data, data.inner()) >= DEPTH_UNIT;
        let words = match data.has_whole_words(word) {
            true => Some(Words::Lengthwise),
            false => crosswise.then_some(Words::Crosswise),
        };
        Self { data, beside: None, format: None, norm: None, patches: None, words }
    }

    pub(super) fn quantised(data: Operand, format: Quant, scales: Option<Operand>) -> Self {
        let words = (data.inner().stride == 1).then_some(Words::Lengthwise);
        Self { data, beside: scales, format: Some(format), norm: None, patches: None, words }
    }

    /// `pixels` is [pixels, groups, channels], in whole words.
    pub(super) fn patches(pixels: Operand, patches: Patches, count: usize) -> Self {
        let data = pixels.index_along(0, &[]).insert(1, Axis::repeat(count));
        let beside = Some(Operand::counter("pixel", &[count, 1], |_| true));
        let (patches, words) = (Some(patches), Some(Words::Lengthwise));
        Self { data, beside, format: None, norm: None, patches, words }
    }

    pub(super) fn through(self, norm: Option<RmsNorm>) -> Self {
        Self { norm, ..self }
    }

    pub(super) fn lines(&self) -> usize {
        self.data.axes[self.data.axes.len() - 2].len
    }

    pub(super) fn form(&self) -> Form {
        let (lengthwise, word) = (self.words != Some(Words::Crosswise), widest_word(&self.data));
        let reading = match (&self.norm, self.patches) {
            (Some(_), _) => Reading::Normed,
            (_, Some(_)) => Reading::Patches,
            _ => Reading::Plain,
        };
        Form { lines: self.lines(), lengthwise, format: self.format, word, reading }
    }

    /// How much of the inner axis one launch can bind.
    pub(super) fn depth_in_window(&self, planner: &Planner<'_>) -> usize {
        let along = if self.words.is_some() { self.data.inner() } else { Axis::new(2, 1) };
        let steps = planner.steps_in_window(&self.data, along);
        self.format.map_or(steps, |it| (steps / it.block_bytes()).saturating_mul(it.block_len()))
    }

    /// Names it for the kernel, and if it has no whole words, copies it to lines that do.
    pub(super) fn prepare(mut self, planner: &mut Planner<'_>, name: &'static str) -> Result<Self> {
        self.data = match (self.words, self.format) {
            (Some(_), _) => self.data,
            (None, Some(_)) => with_whole_rows(planner, &self.data)?,
            (None, None) => padded_copy(planner, &self.data)?,
        };
        self.data.name = name;
        Ok(self)
    }

    pub(super) fn some_lines(&self, start: usize, len: usize) -> Self {
        let lines = |it: &Operand| it.clone().narrow(it.axes.len() - 2, start, len);
        Self { data: lines(&self.data), beside: self.beside.as_ref().map(lines), ..self.clone() }
    }

    /// The data and what is beside it, for `values` of the inner axis.
    pub(super) fn narrow(&self, values: &Range<usize>) -> impl Iterator<Item = Operand> {
        let (block, bytes) = self.format.map_or((1, 1), |it| (it.block_len(), it.block_bytes()));
        let part = |operand: &Operand, unit| {
            if self.patches.is_some() {
                return operand.clone();
            }
            let last = operand.axes.len() - 1;
            operand.clone().narrow(last, values.start / block * unit, values.len() / block * unit)
        };
        [part(&self.data, bytes)].into_iter().chain(self.beside.as_ref().map(|it| part(it, 1)))
    }

    pub(super) fn is_f16(&self) -> bool {
        self.data.dtype == DType::F16
    }
}

/// The padding is left as it is, as kernels drop whatever lies past the end of a line.
fn padded_copy(planner: &mut Planner<'_>, data: &Operand) -> Result<Operand> {
    let (last, depth) = (data.axes.len() - 1, data.inner().len);
    let distinct = data.distinct_lines();
    let mut shape = distinct.shape();
    shape[last] = depth.next_multiple_of(widest_word(data) as usize);
    let scratch = planner.temporary(data.dtype, &shape)?.narrow(last, 0, depth);
    planner.preparing(|planner| copy(planner, &distinct, &scratch))?;
    Ok(Operand { label: data.label, ..scratch }.broadcast(&data.shape()))
}
