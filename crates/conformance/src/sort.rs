use lanefold_core::{DType, Result};

use crate::allowance::Allowance;
use crate::draft::{ALL, Draft};
use crate::fill::Fill;
use crate::table::{Family, Row, len, like_the_first, ops};

pub(crate) const FAMILY: Family = Family {
    name: "sort",
    ops: &[
        ops("argsort", DType::ALL).attributes("axis=-1 descending=false"),
        ops("topk", DType::ALL)
            .attributes("k axis=-1 largest=true")
            .plainest(|first| format!("k={}", len(first, -1).min(8))),
    ],
    input: like_the_first,
    allowance: |_, _, _| Ok(Allowance::Equal),
    cases: CASES,
};

#[rustfmt::skip]
const CASES: &[Row] = &[
    ("argsort", "edges", ALL, &[25, 201], "", edges),
    ("argsort", "edges-descending", "f32 i64 u8", &[25, 201], "descending=true", edges),
    ("topk", "edges", ALL, &[25, 201], "k=31", edges),
    ("topk", "edges-smallest", "f16 i64 u32", &[25, 201], "k=199 largest=false", edges),

    ("argsort topk", "rows-1", "f32", &[5, 1], "", Ok),
    ("argsort", "rows-9", "f32", &[3, 9], "", ties),
    ("argsort", "rows-1024", "f32", &[2, 1024], "descending=true", ties),
    ("argsort", "rows-2049-reversed", "f32", &[2049], "", |it| it.fill("input", Fill::Integers(|i| 2048 - i))),
    ("argsort", "rows-5000", "i64", &[3, 5000], "", Ok),
    ("argsort", "rows-50000", "f32", &[50_000], "", Ok),
    ("argsort", "rows-50000-ties", "bf16", &[2, 50_000], "descending=true", |it| it.fill("input", Fill::Spiked)),
    ("argsort topk", "many-short-rows", "f16", &[9001, 3], "", ties),
    ("topk", "1-of-50000", "f32", &[2, 50_000], "k=1", ties),
    ("topk", "50-of-50000", "f32 f16", &[2, 50_000], "k=50", Ok),
    ("topk", "routes-100-of-9000", "f32", &[2, 9000], "k=100", ties),
    ("topk", "routes-4-of-128", "f16", &[7, 128], "k=4", Ok),
    ("topk", "100-of-200000", "f32", &[200_000], "k=100 largest=false", Ok),
    ("topk", "short-last-chunk", "u32", &[3, 4099], "k=128", Ok),
    // The best all fall to a few lanes, which fills the shortlist.
    ("topk", "crowded-lanes", "i32", &[8192], "k=128", |it| it.fill("input", Fill::Integers(|i| -(i % 256)))),
    ("topk", "3000-of-5000", "i32", &[2, 5000], "k=3000 largest=false", ties),
    ("topk", "none", "f32", &[3, 5], "k=0", Ok),
    ("argsort", "empty", "f32", &[3, 0], "", Ok),

    ("argsort topk", "leading", "f32", &[70, 9], "axis=0", ties),
    ("argsort", "rank-8", "f32", &[2, 3, 2, 2, 5, 2, 2, 3], "axis=4", |it| it.transpose("input", 0, 7)),
    ("argsort", "broadcast", "f32", &[3, 40], "descending=true", |it| it.broadcast("input", 1)),
    ("topk", "views", "bf16 u8", &[5, 33], "k=7", |it| ties(it)?.flip("input", 1)?.spread("values", 3)?.transpose("indices", 0, 1)?.offset(ALL, 1)),
    ("argsort", "in-place", "i64", &[2, 3000], "", |it| it.alias(ALL)),
    ("topk", "overlap", "f32", &[2, 3000], "k=3000", |it| it.alias("input values")),
    ("topk", "one-buffer", "f16", &[3, 9], "k=3", |it| it.end_to_end("values input indices")),

    ("argsort topk", "large", "f32", &[521, 515], "", Ok),
];

fn edges(sort: Draft) -> Result<Draft> {
    sort.fill("input", Fill::Edges)
}

fn ties(sort: Draft) -> Result<Draft> {
    sort.fill("input", Fill::Small)
}
