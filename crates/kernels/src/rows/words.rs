use std::fmt;

use lanefold_core::Result;
use serde::Serialize;

use super::{Addressing, Fold};
use crate::kernel::Spec;
use crate::planner::{Axis, LaunchBuilder, Operand, Planner, Verdict, merge_axes, require};

/// What `rows.each_lane` needs: the shape of a launch in which no lane works with another.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Lanes {
    workgroup: u32,
    word: u32,
    addressing: Addressing,
}

/// Elements that a lane takes at a time.
#[derive(Clone, Copy)]
pub(crate) struct Word(pub u32);

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "word{}", self.0)
    }
}

/// Operands of one shape, whose elements are all independent.
///
/// The first decides which words will do. Any other that lacks them moves an element at a time. The last
/// axis of some may be a multiple of the others', and so then are their words.
#[derive(Clone)]
pub(crate) struct Words {
    pub operands: Vec<Operand>,
    /// Steps across that a lane takes.
    visits: usize,
    workgroup: Option<u32>,
}

impl Words {
    pub(crate) fn new(mut operands: Vec<Operand>) -> Self {
        let rank = operands[0].axes.len();
        if merge_axes(&mut operands, rank) == 0 {
            operands.iter_mut().for_each(|operand| operand.axes.push(Axis::UNIT));
        }
        Self { operands, visits: 1, workgroup: None }
    }

    pub(crate) fn visiting(self, visits: usize) -> Self {
        Self { visits, ..self }
    }

    pub(crate) fn in_workgroups_of(self, lanes: u32) -> Self {
        Self { workgroup: Some(lanes), ..self }
    }

    pub(crate) fn map(self, view: impl FnMut(Operand) -> Operand) -> Self {
        Self { operands: self.operands.into_iter().map(view).collect(), ..self }
    }

    pub(crate) fn width(&self) -> usize {
        self.operands.iter().map(|operand| operand.inner().len).min().unwrap_or(1)
    }

    /// Each word worth trying, best first. The operands called `steering` must not change within one.
    pub(crate) fn variants(
        &self,
        planner: &Planner<'_>,
        best: u32,
        steering: &[&str],
    ) -> Vec<(Word, Verdict)> {
        let (lead, width) = (&self.operands[0], self.width());
        let steers =
            |operand: &Operand| steering.contains(&operand.name) && operand.inner().stride != 0;
        let admit = |word: u32| {
            require(word as usize <= width, "the rows are shorter than a word")?;
            require(!self.operands.iter().any(steers), "each element has an index of its own")?;
            self.reach(planner, lead.axes.len() - 1, word)?;
            let word = word * (lead.inner().len / width) as u32;
            require(lead.has_whole_words(word), "the rows are strided, or start inside a word")
        };
        let words = (0..=best.ilog2()).rev().map(|log| 1 << log).chain([2 * best]);
        words.map(|word| (Word(word), if word == 1 { Ok(()) } else { admit(word) })).collect()
    }

    /// Whether a lane can take `steps` along `axis` of every operand, as no window can end between them.
    pub(crate) fn reach(&self, planner: &Planner<'_>, axis: usize, steps: u32) -> Verdict {
        // Half of the reach, as a lane may go across too.
        let reaches =
            |it: &Operand| planner.steps_in_window(it, it.axes[axis]) / 2 >= steps as usize;
        require(self.operands.iter().all(reaches), "a lane's elements lie too far apart")
    }

    /// Parts `axis` where its last whole `multiple` ends. Either part may be missing.
    pub(crate) fn cut(self, axis: usize, multiple: usize) -> [Option<Self>; 2] {
        let len = self.operands.iter().map(|operand| operand.axes[axis].len).min().unwrap_or(1);
        let whole = len - len % multiple;
        [(0, whole), (whole, len - whole)].map(|(start, count)| {
            let narrow = |operand: &Operand| {
                let scale = operand.axes[axis].len / len;
                operand.clone().narrow(axis, start * scale, count * scale)
            };
            (count > 0)
                .then(|| Self { operands: self.operands.iter().map(narrow).collect(), ..self })
        })
    }

    /// Takes the best word up to `best`, and launches.
    pub(crate) fn plan<S: Spec>(
        self,
        planner: &mut Planner<'_>,
        best: u32,
        steering: &[&str],
        describe: impl Fn(&mut LaunchBuilder, Lanes) -> S,
    ) -> Result<()> {
        let word = planner.choose(self.variants(planner, best, steering))?;
        self.launch(planner, word, describe)
    }

    /// Launches the whole words, and then by itself each element that is left at the end of a row.
    pub(crate) fn launch<S: Spec>(
        self,
        planner: &mut Planner<'_>,
        Word(word): Word,
        describe: impl Fn(&mut LaunchBuilder, Lanes) -> S,
    ) -> Result<()> {
        let last = self.operands[0].axes.len() - 1;
        for (part, word) in self.cut(last, word as usize).into_iter().zip([word, 1]) {
            let Some(part) = part else { continue };
            let words = part.width() / word as usize;
            let into_words = |operand: Operand| {
                let word = operand.inner().len / words;
                operand.split(last, word)
            };
            launch_lanes(planner, part.map(into_words), &describe)?;
        }
        Ok(())
    }
}

/// Gives a lane to each row of `words`, whose last axis is already one word.
pub(crate) fn launch_lanes<S: Spec>(
    planner: &mut Planner<'_>,
    words: Words,
    describe: impl Fn(&mut LaunchBuilder, Lanes) -> S,
) -> Result<()> {
    let word = words.width() as u32;
    let workgroup = words.workgroup.unwrap_or(Fold::large_workgroup(planner.caps));
    let as_word = |operand: Operand| {
        let word = operand.inner().len as u32;
        operand.in_words(word)
    };
    let operands = words.operands.into_iter().map(as_word).collect();
    planner.launch_rows(operands, workgroup, words.visits, |launch, addressing| {
        describe(launch, Lanes { workgroup, word, addressing })
    })
}
