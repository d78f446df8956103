//! Reads the elements that are shown, and lays them out in brackets.

use std::fmt;

use super::numbers;
use crate::{Array, Result, Tensor};

/// A tensor with more elements than this is shown by the ends of its axes.
const MAX_WHOLE: usize = 1000;

/// How many indices make an end.
const END: usize = 3;

const LINE_WIDTH: usize = 80;

#[derive(Clone, Copy)]
struct Axis {
    shown: usize,
    /// Whether indices are left out between the ends.
    elided: bool,
}

pub(super) struct Summary {
    axes: Vec<Axis>,
    /// What is shown, in row-major order.
    texts: Vec<String>,
    width: usize,
}

impl Summary {
    pub(super) fn read(tensor: &Tensor, precision: usize) -> Result<Self> {
        let axis = |&len: &usize| {
            let elided = tensor.len() > MAX_WHOLE && len > 2 * END;
            Axis { shown: if elided { 2 * END } else { len }, elided }
        };
        let axes: Vec<_> = tensor.shape().iter().map(axis).collect();
        let texts = numbers::texts(&read_shown(tensor, &axes)?, precision);
        Ok(Self { width: texts.iter().map(String::len).max().unwrap_or(0), axes, texts })
    }

    /// Whether the shape can be told from the brackets.
    pub(super) fn shows_shape(&self) -> bool {
        !self.texts.is_empty() && self.axes.iter().all(|axis| !axis.elided)
    }

    /// `column` is where the first bracket stands.
    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, column: usize) -> fmt::Result {
        if self.texts.is_empty() {
            return f.write_str("[]");
        }
        self.write_block(f, &self.axes, &self.texts, column)
    }

    fn write_block(
        &self,
        f: &mut fmt::Formatter<'_>,
        axes: &[Axis],
        texts: &[String],
        column: usize,
    ) -> fmt::Result {
        let Some((axis, inner)) = axes.split_first() else {
            return write!(f, "{}{}", " ".repeat(self.width - texts[0].len()), texts[0]);
        };
        let mut parts: Vec<_> = texts.chunks(texts.len() / axis.shown).map(Some).collect();
        if axis.elided {
            parts.insert(END, None);
        }
        let per_line =
            if inner.is_empty() { ((LINE_WIDTH - column) / (self.width + 2)).max(1) } else { 1 };
        f.write_str("[")?;
        for (number, part) in parts.into_iter().enumerate() {
            match number {
                0 => {}
                _ if !number.is_multiple_of(per_line) => f.write_str(", ")?,
                _ => write!(f, ",{}{}", "\n".repeat(inner.len().max(1)), " ".repeat(column + 1))?,
            }
            match part {
                Some(texts) => self.write_block(f, inner, texts, column + 1)?,
                None => f.write_str("...")?,
            }
        }
        f.write_str("]")
    }
}

/// A read fetches everything between a view's first element and its last, so what is shown is first
/// gathered on the device.
fn read_shown(tensor: &Tensor, axes: &[Axis]) -> Result<Array> {
    let shape: Vec<_> = axes.iter().map(|axis| axis.shown).collect();
    let span = tensor.layout().span();
    if shape == tensor.shape() && span.len() <= MAX_WHOLE {
        return tensor.read().wait();
    }
    let shown = Tensor::empty(tensor.device(), tensor.dtype(), &shape)?;
    copy_corners(tensor, &shown)?;
    shown.read().wait()
}

fn copy_corners(from: &Tensor, to: &Tensor) -> Result<()> {
    let Some(axis) = (0..from.rank()).find(|&axis| from.shape()[axis] != to.shape()[axis]) else {
        return to.assign(from);
    };
    let end = |tensor: &Tensor, start| tensor.narrow(axis as isize, start, END);
    copy_corners(&end(from, 0)?, &end(to, 0)?)?;
    copy_corners(&end(from, from.shape()[axis] - END)?, &end(to, END)?)
}
