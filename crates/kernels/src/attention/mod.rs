//! Attention with an online softmax, so that no matrix of scores is ever stored.

mod heads;
mod merge;
mod variant;

use lanefold_core::op::{Attention, Precision};
use lanefold_core::{DType, Result};
use serde::Serialize;

use crate::planner::{
    Axis, LaunchBuilder, MAX_LAUNCH_PRODUCTS, Operand, PRODUCTS_PER_BYTE, Planner,
};
use crate::rows::{Addressing, widest_word};
use variant::{Kernel, Sizes, Variant};

/// The axes that every operand is given, before its own last one: sequences, kv heads, and heads of each.
const HEAD_AXES: usize = 3;

/// Kernels add a position, a reach and a count of keys in an i32.
const MAX_TOKENS: usize = 1 << 28;

/// Only the device knows a ragged batch's lengths. At worst a launch is this many times the usual bound.
const MAX_RAGGED_EXCESS: usize = 16;

/// For `attention/scores`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Problem {
    mask: Option<&'static str>,
    /// The register types of those that are inputs.
    lengths: Option<&'static str>,
    offsets: Option<&'static str>,
    key_offsets: Option<&'static str>,
    ending: Ending,
    addressing: Addressing,
}

/// For `attention/softmax`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Ending {
    /// The sums are over a share of the keys, and are stored as they are.
    partial: bool,
    sink: bool,
}

/// What turns a score into a logit.
#[derive(Clone, Copy)]
struct Scaling {
    scale: f32,
    /// A mask is added, so scores are scaled first.
    early: bool,
}

impl Scaling {
    fn pass(self, launch: &mut LaunchBuilder) {
        let natural_unit = if self.early { 1.0 } else { self.scale };
        launch.param("scale", self.scale);
        launch.param("natural_unit", natural_unit);
        launch.param("unit", (natural_unit * std::f32::consts::LOG2_E).min(f32::MAX));
    }
}

pub(crate) fn plan(
    planner: &mut Planner<'_>,
    op: &Attention,
    mut operands: Vec<Operand>,
) -> Result<()> {
    planner.untangle(&mut operands, |_| false)?;
    let last = operands.len() - 1;
    for index in [0, 1, 2, last].into_iter().filter(|_| op.offsets) {
        operands[index].axes.insert(0, Axis::UNIT);
    }
    let scale = op.scale(operands[0].inner().len);
    heads::replace_empty(planner, &mut operands)?;
    let (query, key) = (&operands[0], &operands[1]);
    let [batch, tokens, heads, size] = std::array::from_fn(|axis| query.axes[axis].len);
    let (keys, kv_heads, value_size) = (key.axes[1].len, key.axes[2].len, operands[2].inner().len);
    let group = heads / kv_heads;
    if (tokens * group).max(keys) > MAX_TOKENS {
        return Err(planner.unsupported(format!("it has over {MAX_TOKENS} queries or keys")));
    }
    let may_narrow = op.precision(query.dtype, key.dtype) == Precision::Fast;
    let word = widest_word(key).min(1 << (size | value_size).trailing_zeros().min(3));

    let sequences = operands.iter().find(|it| it.name == "offsets").map(|it| it.inner().len - 1);
    let reach = op.window.unwrap_or(MAX_TOKENS).min(MAX_TOKENS);
    let in_reach = |keys: usize| keys.clamp(1, 2 * reach + variant::MAX_BLOCK);
    let sizes = Sizes {
        kv_heads: batch * kv_heads,
        queries: tokens * group,
        sequences: sequences.unwrap_or(1).max(1),
        keys: in_reach(keys),
        usual_keys: in_reach(keys / sequences.unwrap_or(1).max(1)),
        size,
        value_size,
        word,
        whole_words: operands[1..3]
            .iter()
            .all(|it| it.clone().broadcast(&it.shape()).has_whole_words(word)),
        may_narrow,
    };
    let variant = planner.choose(sizes.variants(planner.caps))?;
    let early = op.mask && operands[3].dtype != DType::Bool;
    let run = Run {
        op,
        variant: &variant,
        sizes: &sizes,
        scaling: Scaling { scale, early },
        sequences,
        reach,
    };
    heads::with_heads_in_reach(planner, operands, |planner, operands| {
        let mut operands = heads::by_head(operands, word);
        if variant.splits == 1 {
            return run.launch(planner, operands);
        }
        let output = operands.pop().expect("there is an output");
        let sink =
            operands.iter().position(|it| it.name == "sink").map(|index| operands.remove(index));
        let partials = merge::Partials::new(planner, &output, variant.splits)?;
        operands.extend(partials.to_write(word));
        run.launch(planner, operands)?;
        partials.merge(planner, output, sink, run.scaling)
    })
}

struct Run<'a> {
    op: &'a Attention,
    variant: &'a Variant,
    sizes: &'a Sizes,
    scaling: Scaling,
    /// Of a ragged batch.
    sequences: Option<usize>,
    /// How far from its query a key may lie.
    reach: usize,
}

impl Run<'_> {
    /// `operands` start with the query, the key and the value.
    fn launch(&self, planner: &mut Planner<'_>, operands: Vec<Operand>) -> Result<()> {
        let Self { op, variant, sizes, .. } = *self;
        let (tokens, keys, block) =
            (operands[0].across.len, operands[1].across.len, variant.block());
        let blocks_of =
            |group: usize| (tokens * group).div_ceil(block) + self.sequences.unwrap_or(0);
        let seen = sizes.usual_keys.max(sizes.keys / MAX_RAGGED_EXCESS);
        let products = block as u64 * seen as u64 * (sizes.size + sizes.value_size) as u64;
        let max_blocks =
            (MAX_LAUNCH_PRODUCTS / products).min(planner.max_workgroups() / variant.splits as u64);
        let (max_blocks, group) = (max_blocks.max(1) as usize, operands[0].axes[2].len);
        planner.countable("queries", blocks_of(group) * block)?;

        let max_heads = (max_blocks / blocks_of(group)).max(1) * group;
        for mut piece in planner.split(operands, HEAD_AXES, max_heads as u64)? {
            let (group, kv_heads) =
                (piece[0].axes[2].len, piece[0].axes[0].len * piece[0].axes[1].len);
            if matches!(variant.kernel, Kernel::Matrix(_)) {
                planner.pin(&mut piece, &["query", "key", "value"]);
            }
            let named = |name| piece.iter().find(|operand| operand.name == name);
            let [lengths, offsets, key_offsets] = ["lengths", "offsets", "key_offsets"]
                .map(|name| named(name).map(Operand::register));
            let mask = op.mask.then_some(if self.scaling.early { "added" } else { "kept" });
            let ending = Ending { partial: variant.splits > 1, sink: named("sink").is_some() };

            let (all_blocks, at_once) = (blocks_of(group), (max_blocks / kv_heads).max(1));
            for first in (0..all_blocks).step_by(at_once) {
                let blocks = at_once.min(all_blocks - first);
                let (mut launch, addressing, _) = planner.address(piece.clone())?;
                let cache_bytes =
                    (piece[1].bytes_across() + piece[2].bytes_across()) / group as u64;
                launch.traffic =
                    cache_bytes + (kv_heads * blocks) as u64 * products / PRODUCTS_PER_BYTE;
                for (name, value) in [
                    ("group", group),
                    ("tokens", tokens),
                    ("keys", keys),
                    ("sequences", self.sequences.unwrap_or(0)),
                    ("blocks", blocks),
                    ("last_block", first + blocks - 1),
                    ("splits", variant.splits),
                ] {
                    launch.param(name, value as u32);
                }
                launch.param("earliest", -(self.reach as i32));
                launch.param("latest", if op.causal { 0 } else { self.reach as i32 });
                self.scaling.pass(&mut launch);
                if op.lengths || op.offsets {
                    launch.may_fault();
                }
                let problem = Problem { mask, lengths, offsets, key_offsets, ending, addressing };
                let workgroups = (kv_heads * blocks * variant.splits) as u32;
                variant.launch(planner, launch, problem, piece[1].dtype, workgroups)?;
            }
        }
        Ok(())
    }
}
