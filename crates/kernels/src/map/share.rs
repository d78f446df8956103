//! Which words of a map each lane takes.

use std::fmt;

use lanefold_core::Result;
use lanefold_core::op::{Node, Step, Unary};

use crate::kernel::Spec;
use crate::planner::{LaunchBuilder, Operand, Planner, Verdict, follow_memory, require};
use crate::rows::{Lanes, Word, Words, launch_lanes, widest_word};

/// Neighbouring lanes that take squares one below another, best first. With 32 lanes together, 8 reads
/// runs of 128 bytes and writes runs of 64.
const DEPTHS: [usize; 3] = [8, 16, 4];

/// From this size, a large GPU stays full even if each lane takes several words.
const LARGE_ELEMENTS: usize = 1 << 22;

/// The arithmetic that a step takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effort {
    None,
    Light,
    /// A long polynomial.
    Heavy,
}

impl Effort {
    pub(super) fn of(step: &Step) -> Self {
        use Unary::{Cos, Erf, Erfc, Expm1, Log, Log1p, NormalCdf, Sin, Tanh};
        match step.node {
            Node::Input(_) | Node::Constant(_) => Self::None,
            Node::Unary(Cos | Erf | Erfc | Expm1 | Log | Log1p | NormalCdf | Sin | Tanh, _) => {
                Self::Heavy
            }
            _ => Self::Light,
        }
    }
}

#[derive(Clone, Copy)]
enum Share {
    One,
    /// A word from each of this many equal parts of the outermost axis.
    Parts(usize),
    /// A square of words, with `depth` lanes taking those below it along the axis `down`.
    Square {
        down: usize,
        depth: usize,
    },
}

struct Variant {
    word: Word,
    share: Share,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.share {
            Share::One => write!(f, "{}", self.word),
            Share::Parts(parts) => write!(f, "{}/parts{parts}", self.word),
            Share::Square { depth, .. } => write!(f, "{}/squares{depth}", self.word),
        }
    }
}

/// The output leads `operands`. `describe` is told how many words a lane stores, and which inputs lie crosswise.
pub(super) fn launch<S: Spec>(
    planner: &mut Planner<'_>,
    operands: Vec<Operand>,
    effort: Effort,
    describe: impl Fn(&mut LaunchBuilder, Lanes, u32, &[&'static str]) -> S,
) -> Result<()> {
    let words = Words::new(follow_memory(operands));
    let Variant { word, share } = planner.choose(variants(planner, &words, effort))?;
    let (last, side) = (words.operands[0].axes.len() - 1, word.0 as usize);
    let rests = match share {
        Share::One => [Some(words), None],
        Share::Parts(parts) => {
            let [whole, rest] = words.cut(0, parts * if last == 0 { side } else { 1 });
            if let Some(whole) = whole {
                let len = whole.operands[0].axes[0].len / parts;
                let whole = whole.map(|operand| operand.split(0, len).index_along(0, &[]));
                whole.visiting(parts).launch(planner, word, |launch, lanes| {
                    describe(launch, lanes, parts as u32, &[])
                })?;
            }
            [rest, None]
        }
        Share::Square { down, depth } => {
            let crosswise = words.operands.iter().filter(|operand| lies_crosswise(operand, down));
            let crosswise: Vec<_> = crosswise.map(|operand| operand.name).collect();
            let [upper, bottom] = words.cut(down, side * depth);
            let [squares, edge] = upper.map_or([None, None], |upper| upper.cut(last, side));
            if let Some(squares) = squares {
                let squares =
                    squares.map(|operand| into_squares(operand, down, side, depth, &crosswise));
                launch_lanes(planner, squares.visiting(side), |launch, lanes| {
                    describe(launch, lanes, word.0, &crosswise)
                })?;
            }
            [bottom, edge]
        }
    };
    rests.into_iter().flatten().try_for_each(|rest| {
        rest.launch(planner, word, |launch, lanes| describe(launch, lanes, 1, &[]))
    })
}

fn variants(planner: &Planner<'_>, words: &Words, effort: Effort) -> Vec<(Variant, Verdict)> {
    let (output, mut variants) = (&words.operands[0], Vec::new());
    let streams = words.operands.iter().filter(|it| it.source.is_some() && it.inner().stride != 0);
    let one_load = streams.map(widest_word).min().unwrap_or(1);
    // A narrower store would be atomic.
    let sizes = words.variants(planner, one_load.max(4 / output.dtype.size() as u32), &[]);

    if let Some(down) = crosswise_axis(&words.operands) {
        for &(word, verdict) in sizes.iter().filter(|(word, _)| word.0 <= widest_word(output)) {
            let verdict = verdict.and(words.reach(planner, down, word.0));
            variants.extend(DEPTHS.map(|depth| {
                let tall = output.axes[down].len >= word.0 as usize * depth;
                let share = Share::Square { down, depth };
                (Variant { word, share }, verdict.and(require(tall, "there are too few rows")))
            }));
        }
    }

    // Narrow elements take more arithmetic for each byte, and a lane has no load in flight meanwhile.
    let order = match effort {
        _ if output.dtype.size() >= 4 || output.len() < LARGE_ELEMENTS => [1, 2, 4],
        Effort::None => [1, 2, 4],
        Effort::Light => [2, 4, 1],
        Effort::Heavy => [4, 2, 1],
    };
    let in_reach = |it: &Operand| planner.steps_in_window(it, it.axes[0]) >= it.axes[0].len;
    for (word, verdict) in sizes {
        variants.extend(order.map(|parts| {
            if parts == 1 {
                return (Variant { word, share: Share::One }, verdict);
            }
            let verdict = verdict
                .and(require(output.axes[0].len >= parts, "there are too few rows"))
                .and(require(words.operands.iter().all(in_reach), "the parts lie too far apart"));
            (Variant { word, share: Share::Parts(parts) }, verdict)
        }));
    }
    variants
}

fn lies_crosswise(operand: &Operand, down: usize) -> bool {
    operand.source.is_some()
        && operand.axes[down].stride == 1
        && operand.inner().stride.unsigned_abs() > 1
}

/// An outer axis along which some input has its neighbours, where reading along the rows would not coalesce.
fn crosswise_axis(operands: &[Operand]) -> Option<usize> {
    let mut outer = 0..operands[0].axes.len() - 1;
    outer.rfind(|&axis| operands[1..].iter().any(|input| lies_crosswise(input, axis)))
}

/// From `[.., down, .., along]` to `[.., bands, squares along, squares deep, word]`, with the lines across.
fn into_squares(
    operand: Operand,
    down: usize,
    side: usize,
    depth: usize,
    crosswise: &[&str],
) -> Operand {
    let last = operand.axes.len() - 1;
    let banded = operand
        .move_axis(down, last - 1)
        .split(last, side)
        .split(last - 1, side)
        .index_along(last, &[]);
    let mut squares = banded.split(last - 1, depth).move_axis(last, last + 1);
    if crosswise.contains(&squares.name) {
        std::mem::swap(&mut squares.across, &mut squares.axes[last + 2]);
    }
    squares
}
