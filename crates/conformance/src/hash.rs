use lanefold_core::DType::{self, I32, I64, U8};
use lanefold_core::{Desc, Op, Result};

use crate::Operand;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, identical, len, ops};

const HASH: &str = "ngram_hash";

pub(crate) const FAMILY: Family = Family {
    name: "hash",
    ops: &[ops(HASH, &[I32, I64])
        .attributes("max_ngram_size n_head_per_ngram pad_id=0 reset_on_eos=false")
        .optional_inputs("past_ids head_offsets eos_token_id segment_ids")
        .plainest(|_| "max_ngram_size=4 n_head_per_ngram=3".into())],
    input,
    allowance: identical,
    cases: CASES,
};

const EVERY_OPTION: &str = "reset_on_eos=true past_ids head_offsets eos_token_id segment_ids";

#[rustfmt::skip]
const CASES: &[Row] = &[
    (HASH, "plain", ALL, &[2, 37], "pad_id=-7", Ok),
    (HASH, "wide-pad", "i64", &[2, 5], "pad_id=-81985529216486895", Ok),
    (HASH, "bigrams", ALL, &[3, 5], "max_ngram_size=2 n_head_per_ngram=1 past_ids", Ok),
    (HASH, "long-ngrams", "i64", &[1, 9], "max_ngram_size=20 head_offsets", Ok),
    (HASH, "every-option", ALL, &[3, 41], EVERY_OPTION, Ok),
    (HASH, "eos-only-pads", "i64", &[2, 29], "pad_id=5 eos_token_id", |it| it.shape("eos_token_id", &[1])),
    (HASH, "reset-without-eos", "i32", &[2, 29], "pad_id=2 reset_on_eos=true", Ok),
    (HASH, "segments-in-bytes", "i64", &[2, 29], "pad_id=3 past_ids segment_ids", |it| it.dtype("segment_ids", U8)),
    (HASH, "any-ids", ALL, &[1, 4099], "", |it| it.fill("input_ids", Fill::Edges)),
    (HASH, "spare-multipliers", "i64", &[1, 5], "", |it| it.shape("multipliers", &[7])),
    (HASH, "one-token-in-place", ALL, &[5, 1], "past_ids", |it| it.alias("past_ids present_ids")),
    (HASH, "one-head", "i32", &[1, 1], "max_ngram_size=2 n_head_per_ngram=1", Ok),
    (HASH, "no-tokens", "i64", &[2, 0], EVERY_OPTION, Ok),
    (HASH, "no-sequences", "i64", &[0, 3], EVERY_OPTION, Ok),
    (HASH, "views", "i64", &[3, 7], EVERY_OPTION, views),
    (HASH, "large", "i64", &[1, 140_000], "max_ngram_size=3 n_head_per_ngram=1 segment_ids", Ok),
];

fn views(hash: Draft) -> Result<Draft> {
    let hash =
        hash.transpose("input_ids past_ids hash_ids", 0, 1)?.flip("segment_ids hash_ids", 1)?;
    hash.flip("multipliers vocab_sizes", 0)?.spread(ALL, 3)
}

/// Sizes of every magnitude that `dtype` holds, from 1 up.
fn sizes(dtype: DType) -> Fill {
    match dtype {
        I32 => Fill::Cycle(&[16_000_057.0, 2_147_483_647.0, 1.0, 65_537.0, 1024.0]),
        _ => Fill::Integers(|i| [16_000_057, i64::MAX, 1, (1 << 32) + 15, 1024][i as usize % 5]),
    }
}

fn input(op: &Op, name: &str, ids: &Desc) -> Result<Operand> {
    let Op::NgramHash(hash) = op else { return Ok(Operand::new(*ids)) };
    let (dtype, history) = (ids.dtype(), hash.max_ngram_size.saturating_sub(1));
    let heads = history.saturating_mul(hash.heads_per_ngram);
    // Few ids, so that the end of a sequence comes often.
    let (dtype, shape, fill) = match name {
        "input_ids" => (dtype, ids.shape().into(), Fill::Below(9)),
        "past_ids" => (dtype, vec![len(ids, 0), history], Fill::Below(9)),
        "eos_token_id" => (dtype, Vec::new(), Fill::Cycle(&[2.0])),
        "segment_ids" => {
            (I32, ids.shape().into(), Fill::Integers(|i| (i * i / 23) % 4 / 3 + i / 11))
        }
        "multipliers" => (dtype, vec![history + 1], Fill::Integers(multiplier)),
        "vocab_sizes" => (dtype, vec![heads], sizes(dtype)),
        _ => (dtype, vec![heads], Fill::Random),
    };
    Ok(Operand::contiguous(dtype, &shape)?.holding(fill))
}

/// Odd, and large enough that a product with any id wraps.
fn multiplier(index: i64) -> i64 {
    (index + 1).wrapping_mul(0x5851_f42d_4c95_7f2d) | 1
}
