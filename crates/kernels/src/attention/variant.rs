//! The kernels of attention, and which suits a call.

use std::fmt;

use lanefold_core::{DType, Result};
use serde::Serialize;

use super::Problem;
use crate::kernel::Spec;
use crate::matrices::Matrices;
use crate::planner::{LaunchBuilder, Planner, Verdict, largest_window, require};
use crate::rows::Fold;
use crate::{Caps, Route};

/// No workgroup takes more queries.
pub(super) const MAX_BLOCK: usize = 512;

/// Up to this many queries for each kv head, reading the cache takes longer than the arithmetic.
const DECODED_QUERIES: usize = 8;

/// The queries of a workgroup, where larger blocks would be too few to fill a large GPU.
const SMALL_BLOCK: usize = 64;

/// Workgroups to aim for by splitting the keys, best first: when decoding, and otherwise.
const DECODE_WORKGROUPS: &[usize] = &[512, 1024, 2048];
const PREFILL_WORKGROUPS: &[usize] = &[256];

/// The fewest keys that are worth a partial result, and the most that capped loops allow.
const SPLIT_KEYS: [usize; 2] = [128, 1 << 16];

/// The fewest for a prompt, whose many queries make partial results large.
const PROMPT_SPLIT_KEYS: usize = 512;

/// Queries in a lane's registers and values of each, best first. With subgroups, a fold is cheap.
const PREFILL_SLICES: &[[u32; 2]] = &[[4, 16], [2, 32], [4, 8], [2, 16]];
const PREFILL_SLICES_WITHOUT_SUBGROUPS: &[[u32; 2]] = &[[2, 32], [4, 16], [2, 16]];

/// Subgroups, the queries of each, and the keys in a step, best first.
const MATRIX_SHAPES: &[[u32; 3]] =
    &[[4, 32, 16], [4, 16, 32], [4, 32, 32], [8, 16, 32], [4, 16, 16], [4, 8, 16]];

/// A subgroup's queries times the head size, above which its fragments would not fit its registers.
const MAX_HELD: u32 = 16 * 256;
const COMFORTABLY_HELD: u32 = 32 * 80;

pub(super) struct Sizes {
    /// In the whole batch.
    pub kv_heads: usize,
    /// For each kv head, in all its sequences.
    pub queries: usize,
    pub sequences: usize,
    /// The most that one workgroup's queries can see.
    pub keys: usize,
    /// The same if a ragged batch's sequences were of one length.
    pub usual_keys: usize,
    pub size: usize,
    pub value_size: usize,
    pub word: u32,
    /// Keys and values are aligned to words.
    pub whole_words: bool,
    pub may_narrow: bool,
}

/// How the lanes of a fold share a head, for `attention/softmax`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Slices {
    pub lanes: u32,
    word: u32,
    words: u32,
    /// Words that each lane holds.
    turns: u32,
    /// log2 of the folds that have the same queries.
    levels: u32,
}

impl Slices {
    pub(super) fn new(size: usize, word: u32, lanes: u32, levels: u32) -> Self {
        let words = size as u32 / word;
        Self { lanes, word, words, turns: words.div_ceil(lanes), levels }
    }

    /// Of workgroup memory, to merge the ways.
    pub(super) fn bytes(&self) -> u32 {
        if self.levels == 0 {
            0
        } else {
            (self.lanes << self.levels) * 4 * (2 + self.turns * self.word)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Lanes {
    queries: u32,
    key: Slices,
    value: Slices,
    fold: Fold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Matrix {
    matrices: Matrices,
    /// Fragments of queries in a subgroup.
    down: u32,
    /// Keys at a time.
    step: u32,
    word: u32,
    key: Head,
    value: Head,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Head {
    words: u32,
    fragments: u32,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct LanesKernel {
    problem: Problem,
    #[serde(flatten)]
    lanes: Lanes,
}

impl Spec for LanesKernel {
    const TEMPLATE: &str = "attention/lanes";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct MatrixKernel {
    problem: Problem,
    /// Of the keys and values.
    is_f16: bool,
    #[serde(flatten)]
    matrix: Matrix,
}

impl Spec for MatrixKernel {
    const TEMPLATE: &str = "attention/matrix";
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kernel {
    Lanes(Lanes),
    Matrix(Matrix),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variant {
    pub kernel: Kernel,
    /// Shares of the keys, which different workgroups take.
    pub splits: usize,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kernel {
            Kernel::Lanes(Lanes { queries, value, .. }) => {
                let kind = if value.levels > 0 { "decode" } else { "prefill" };
                write!(f, "{kind}/queries{queries}/lanes{}", value.lanes)?;
            }
            Kernel::Matrix(Matrix { matrices, down, step, .. }) => {
                write!(f, "matrix/{}x{step}/queries{}", self.block(), down * matrices.side)?;
            }
        }
        write!(f, "/split{}", self.splits)
    }
}

impl Variant {
    /// The queries of one workgroup.
    pub(super) fn block(&self) -> usize {
        let queries = match self.kernel {
            Kernel::Lanes(Lanes { queries, value, fold, .. }) => {
                queries * (fold.rows >> value.levels)
            }
            Kernel::Matrix(Matrix { matrices, down, .. }) => matrices.parts * down * matrices.side,
        };
        queries as usize
    }

    pub(super) fn launch(
        &self,
        planner: &mut Planner<'_>,
        mut launch: LaunchBuilder,
        problem: Problem,
        cache: DType,
        workgroups: u32,
    ) -> Result<()> {
        match self.kernel {
            Kernel::Lanes(lanes) => {
                planner.launch(launch, LanesKernel { problem, lanes }, workgroups)
            }
            Kernel::Matrix(matrix) => {
                launch.use_matrices();
                planner.launch(
                    launch,
                    MatrixKernel { problem, is_f16: cache == DType::F16, matrix },
                    workgroups,
                )
            }
        }
    }
}

impl Sizes {
    pub(super) fn variants(&self, caps: &Caps) -> Vec<(Variant, Verdict)> {
        let queries = self.queries.div_ceil(self.sequences);
        let held = queries.next_power_of_two().min(DECODED_QUERIES) as u32;
        let decode_slices = [[held.min(4), 8], [held, 8], [held.min(4), 16], [1, 8]];
        let mut decoding =
            decode_slices.map(|slice| (self.lanes(caps, slice, true), DECODE_WORKGROUPS));

        let mut matrices: Vec<_> =
            MATRIX_SHAPES.iter().filter_map(|&shape| self.matrix(caps, shape)).collect();
        matrices.sort_by_key(|&(kernel, _, crowded)| {
            (
                crowded,
                self.blocks(kernel).saturating_mul(self.kv_heads) < PREFILL_WORKGROUPS[0]
                    && Variant { kernel, splits: 1 }.block() > SMALL_BLOCK,
            )
        });
        let matrices = matrices.into_iter().map(|(kernel, verdict, _)| (kernel, verdict));
        let slices = if caps.subgroups.is_some() {
            PREFILL_SLICES
        } else {
            PREFILL_SLICES_WITHOUT_SUBGROUPS
        };
        let prefilling = matrices.chain(slices.iter().map(|&slice| self.lanes(caps, slice, false)));

        let mut kernels: Vec<_> = prefilling.map(|kernel| (kernel, PREFILL_WORKGROUPS)).collect();
        if queries <= DECODED_QUERIES {
            // A short cache leaves most of the GPU idle, so each query may as well read it alone.
            let alone = self
                .kv_heads
                .saturating_mul(self.queries)
                .saturating_mul(self.keys.div_ceil(SPLIT_KEYS[0]));
            decoding.rotate_right(usize::from(alone <= DECODE_WORKGROUPS[1]));
            kernels.splice(..0, decoding);
        } else if queries <= 8 * DECODED_QUERIES {
            kernels.push(decoding[1]);
        }
        let mut variants: Vec<(Variant, Verdict)> = Vec::new();
        for ((kernel, verdict), targets) in kernels {
            for &workgroups in targets {
                let variant = self.split(caps, kernel, workgroups);
                if variants.iter().all(|(other, _)| *other != variant) {
                    variants.push((variant, verdict));
                }
            }
        }
        variants
    }

    /// For each kv head.
    fn blocks(&self, kernel: Kernel) -> usize {
        self.queries.div_ceil(Variant { kernel, splits: 1 }.block()).max(self.sequences)
    }

    fn split(&self, caps: &Caps, kernel: Kernel, workgroups: usize) -> Variant {
        let (blocks, [fewest, most]) = (self.blocks(kernel), SPLIT_KEYS);
        let is_prompt = self.queries > self.sequences * MAX_BLOCK;
        let fewest = if is_prompt { PROMPT_SPLIT_KEYS } else { fewest };
        let needed = if caps.capped_loops { self.keys.div_ceil(most) } else { 1 };
        let in_a_binding = (largest_window(caps) / 8) as usize / self.queries / self.value_size;
        let wanted =
            (workgroups / (self.kv_heads * blocks)).min(self.usual_keys / fewest).min(in_a_binding);
        Variant { kernel, splits: (1 << wanted.max(1).ilog2()).max(needed) }
    }

    fn lanes(&self, caps: &Caps, [queries, values]: [u32; 2], decodes: bool) -> (Kernel, Verdict) {
        let wanted = self.size.max(self.value_size).div_ceil(values as usize).next_power_of_two();
        let lanes = wanted.min(Fold::MIN_WORKGROUP as usize) as u32;
        let fold = Fold::new(caps, Route::preferred(caps, lanes), lanes, 0);
        let levels = if decodes { fold.rows.ilog2() } else { 0 };
        let [key, value] =
            [self.size, self.value_size].map(|size| Slices::new(size, self.word, lanes, levels));
        let bytes = 16 * (queries * fold.slots + 2) + value.bytes();
        let verdict =
            require(wanted == lanes as usize, "a head is too large for a workgroup's registers")
                .and(require(bytes <= caps.workgroup_bytes, "a workgroup has too little memory"));
        (Kernel::Lanes(Lanes { queries, key, value, fold }), verdict)
    }

    /// With whether its registers or its workgroup memory would leave few workgroups resident.
    fn matrix(
        &self,
        caps: &Caps,
        [parts, queries, step]: [u32; 3],
    ) -> Option<(Kernel, Verdict, bool)> {
        let matrices = Matrices::new(caps, parts).filter(|it| it.side <= queries)?;
        let (side, word, block) = (matrices.side, self.word, parts * queries);
        let size = u32::try_from(self.size.max(self.value_size)).ok()?;
        let head = |size: usize| Head {
            words: size as u32 / word,
            fragments: (size as u32).div_ceil(side),
        };
        let (key, value) = (head(self.size), head(self.value_size));
        let held = queries.saturating_mul(size);
        let tiles = 2 * step * ((key.fragments + value.fragments).min(MAX_HELD) * side + 16);
        let bytes = block * (4 * (step + 4) + 2 * (step + 8)) + tiles + 48;
        let verdict = require(self.may_narrow, "the precision is exact")
            .and(require(word >= 4 && self.whole_words, "heads are not aligned fours of values"))
            .and(require(held <= MAX_HELD, "a head is too large for a subgroup's registers"))
            .and(require(block <= matrices.workgroup, "a subgroup has too few lanes"))
            .and(require(
                matrices.workgroup <= caps.workgroup_lanes,
                "a workgroup has too few lanes",
            ))
            .and(require(bytes <= caps.workgroup_bytes, "a workgroup has too little memory"));
        let crowded = held > COMFORTABLY_HELD || bytes > 192 * matrices.workgroup;
        let matrix = Matrix { matrices, down: queries / side, step, word, key, value };
        Some((Kernel::Matrix(matrix), verdict, crowded))
    }
}
