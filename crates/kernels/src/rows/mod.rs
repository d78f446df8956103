//! Dealing lanes to work: [`Rows`] gives a row to lanes that walk and fold it, and [`Words`] a word to each.

mod address;
mod fold;
mod tiling;
mod walk;
mod words;

pub(crate) use address::Addressing;
pub(crate) use fold::Fold;
pub use fold::Route;
pub(crate) use tiling::{Holding, Tiling};
pub(crate) use walk::Walk;
pub(crate) use words::{Lanes, Word, Words, launch_lanes};

use lanefold_core::Result;

use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, Verdict, require};

/// The widest load that a lane can make.
const MAX_WORD_BYTES: usize = 16;

/// A longer word of bytes would only make kernels longer.
const MAX_WORD: u32 = 8;

/// Roughly the lanes that keep a large GPU busy, if each has few registers.
const DEVICE_LANES: u64 = 1 << 16;

/// The elements of `operand` in the widest load.
pub(crate) fn widest_word(operand: &Operand) -> u32 {
    MAX_WORD.min((MAX_WORD_BYTES / operand.dtype.size()) as u32)
}

/// Operands whose last axis is the row, and whose other axes are independent and alike.
///
/// The first sets the width. Another may have just one element for each row.
pub(crate) struct Rows {
    operands: Vec<Operand>,
    count: usize,
    width: usize,
    /// The width changes from call to call, so kernels bake in only a class of widths.
    ragged: bool,
    /// Steps across that a row takes.
    visits: usize,
    /// Those that keep a large GPU busy.
    device_lanes: u64,
}

impl Rows {
    pub(crate) fn new(operands: Vec<Operand>) -> Self {
        let width = operands[0].inner().len;
        Self {
            count: operands[0].len() / width,
            operands,
            width,
            ragged: false,
            visits: 1,
            device_lanes: DEVICE_LANES,
        }
    }

    /// Rows whose length in words is the parameter `words`.
    pub(crate) fn ragged(operands: Vec<Operand>) -> Self {
        Self { ragged: true, ..Self::new(operands) }
    }

    pub(crate) fn visiting(self, visits: usize) -> Self {
        Self { visits, ..self }
    }

    pub(crate) fn filling(self, device_lanes: u64) -> Self {
        Self { device_lanes, ..self }
    }

    /// Whether every row in memory is a run of whole, aligned words.
    fn admit(&self, word: u32) -> Verdict {
        require(self.width.is_multiple_of(word as usize), "the width is no whole number of words")?;
        let walked = |operand: &&Operand| operand.source.is_some() && operand.inner().len > 1;
        for operand in self.operands.iter().filter(walked).filter(|_| word > 1) {
            require(operand.inner().stride == 1, "an operand's rows are strided")?;
            require(operand.has_whole_words(word), "a row starts inside a word")?;
        }
        Ok(())
    }

    /// Plans a launch for each window of the rows. `describe` adds the kernel's own parameters.
    pub(crate) fn launch<S: Spec>(
        self,
        planner: &mut Planner<'_>,
        tiling: &Tiling,
        describe: impl Fn(&mut LaunchBuilder, Addressing) -> S,
    ) -> Result<()> {
        let in_words = |operand: Operand| {
            let word = if operand.inner().len > 1 { tiling.word } else { 1 };
            operand.in_words(word)
        };
        let operands = self.operands.into_iter().map(in_words).collect();
        planner.launch_rows(operands, tiling.fold.rows, self.visits, |launch, addressing| {
            if self.ragged {
                launch.param("words", (self.width / tiling.word as usize) as u32);
            }
            describe(launch, addressing)
        })
    }
}
