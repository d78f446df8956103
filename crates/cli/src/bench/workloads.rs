//! The table of benchmarks.

use anyhow::Context;
use lanefold::op::{Expr, Map};
use lanefold::{DType, Op, Result};
use lanefold_core::Quant;

use super::data::Data;
use super::shape::Shape;
use super::workload::{Check, Input, Storage, Workload, bytes};
use super::{engram, images, serving};

const ROWS: usize = 16384;
const WIDTH: usize = 4096;

const BY_ROW: Check = Check::Slices(0);

/// Every benchmark, shrunk by this factor or more.
pub(super) fn all(shrink: usize) -> anyhow::Result<Vec<Workload>> {
    let (rows, mut workloads) = (ROWS.div_ceil(shrink), engram::all(shrink)?);
    for family in [maps, casts, |rows, dtype| norms(rows, WIDTH, dtype), sums, moves, ropes] {
        for &dtype in DType::FLOATS {
            workloads.extend(family(rows, dtype)?);
        }
    }
    workloads.extend(others(rows)?);
    workloads.extend(sequences(512_usize.div_ceil(shrink))?);
    workloads.extend(images::all(shrink)?);
    for name in products().into_iter().chain(serving::names()) {
        workloads.push(name.parse::<Shape>()?.shrunk(shrink)?.workload()?);
    }
    Ok(workloads)
}

/// Matmul and attention. Those bound by arithmetic come together, and so share a long warm-up.
fn products() -> Vec<String> {
    let dense = [
        "4096x4096x4096/f16",
        "8192x768x3072/f16",
        "512x2048x8192/f16",
        "4095x4095x4095/f16",
        "4096x4096x4096/f32",
        "4096x4096x4096/bf16",
        "4096x4096x4096/f16/kn",
        "4096x4096x4096/f32/kn",
        "4096x4096x4096/f16/bias/activation=gelu",
    ];
    let weighted = |rows| {
        let weights = ["f16"].into_iter().chain(Quant::ALL.iter().map(|format| format.name()));
        weights.map(move |weight| format!("matmul/{rows}x4096x14336/f32/weight={weight}"))
    };
    let prefill = [
        "4x16x2048x64/f16",
        "4x16x2048x64/f16/causal",
        "4x16x2048x64/f16/unmasked=512",
        "1x32x4096x128/f16/kv_heads=8/causal",
    ];
    let windowed = |tokens| format!("attention/4x16x{tokens}x64/f16/window=128");

    let mut names = Vec::from(dense.map(|rest| format!("matmul/{rest}")));
    names.extend(weighted(512));
    names.extend(prefill.map(|rest| format!("attention/{rest}")));
    names.extend([1024, 2048, 4096, 8192].map(windowed));
    names.extend(weighted(1));
    names.push("attention/1x32x1x128/f16/kv_heads=8/cache=32768".into());
    names
}

/// A norm or softmax, at any size.
pub(super) fn over_rows(shape: &Shape) -> anyhow::Result<Workload> {
    let named = |it: &Workload| it.name.split('/').next() == Some(&shape.what);
    let index = norms(1, 1, DType::F32)?.iter().position(named).with_context(|| {
        let others = [engram::OPS, serving::OPS].concat().join(", ");
        format!(
            "only matmul, attention, the norms, softmax, {others} and, in `bench`, whole models \
             take sizes of your own"
        )
    })?;
    let [rows, width] = shape.sizes(["rows", "width"])?;
    shape.allow(&[])?;
    Ok(norms(rows, width, shape.dtype)?.swap_remove(index))
}

/// The op with these attributes and none of its optional inputs.
fn op(name: &str, attrs: &[(&str, &str)]) -> Result<Op> {
    Op::parse(name, attrs, |_| false)
}

fn matrix(dtype: DType, rows: usize, width: usize) -> Result<Input> {
    Ok(Input::normal(dtype, &[rows, width])?.sliced_along(0))
}

/// A benchmark with its op's name, checked by rows.
fn plain(name: &str, attrs: &[(&str, &str)], inputs: &[Input]) -> Result<Workload> {
    Workload::new(name, op(name, attrs)?, inputs, BY_ROW)
}

fn maps(rows: usize, dtype: DType) -> Result<Vec<Workload>> {
    let (x, bias) = (|| matrix(dtype, rows, WIDTH), || Input::normal(dtype, &[WIDTH]));
    let biased = |name, activation: fn(Expr) -> Expr| {
        let map = Map::named(name, &["input", "bias"], activation(Expr::input(0) + Expr::input(1)));
        Workload::new(name, map.into(), &[x()?, bias()?], BY_ROW)
    };
    Ok(vec![
        plain("add", &[], &[x()?, x()?])?,
        plain("relu", &[], &[x()?])?,
        biased("bias_gelu", Expr::gelu)?,
        biased("bias_gelu_tanh", Expr::gelu_tanh)?,
    ])
}

fn casts(rows: usize, from: DType) -> Result<Vec<Workload>> {
    let cast = |to: &DType| {
        let cast = op("cast", &[("dtype", to.name())])?;
        Workload::new(&format!("cast_to_{to}"), cast, &[matrix(from, rows, WIDTH)?], BY_ROW)
    };
    DType::FLOATS.iter().filter(|to| to.size() != from.size()).map(cast).collect()
}

fn norms(rows: usize, width: usize, dtype: DType) -> Result<Vec<Workload>> {
    let (x, row) = (|| matrix(dtype, rows, width), || Input::normal(dtype, &[width]));
    let norm = |what, name, optional: &[&str]| {
        let norm = Op::parse(name, &[], |input| optional.contains(&input))?;
        let input = |name: &&str| if ["weight", "bias"].contains(name) { row() } else { x() };
        let inputs = norm.inputs().iter().map(input).collect::<Result<Vec<_>>>()?;
        Workload::new(what, norm, &inputs, BY_ROW)
    };
    Ok(vec![
        norm("rms_norm", "rms_norm", &["weight"])?,
        norm("rms_norm_residual", "rms_norm", &["residual", "weight"])?,
        norm("layer_norm", "layer_norm", &["weight", "bias"])?,
        norm("layer_norm_residual", "layer_norm", &["residual", "weight", "bias"])?,
        plain("softmax", &[], &[x()?])?,
    ])
}

fn sums(rows: usize, dtype: DType) -> Result<Vec<Workload>> {
    let (x, over) = (|| matrix(dtype, rows, WIDTH), |axis| op("sum", &[("axes", axis)]));
    Ok(vec![
        Workload::new("sum_first", over("0")?, &[x()?.sliced_along(1)], Check::Slices(0))?,
        Workload::new("sum_last", over("1")?, &[x()?], Check::Slices(0))?,
        Workload::new("sum_all", op("sum", &[])?, &[x()?], Check::Total)?,
    ])
}

fn moves(rows: usize, dtype: DType) -> Result<Vec<Workload>> {
    let x = || matrix(dtype, rows, WIDTH);
    let transposed = x()?.viewed(|layout| layout.transpose(0, 1))?;
    let copy = Workload::new("transpose", op("copy", &[])?, &[transposed], BY_ROW)?;
    let picks = Input::new(Data::Permutation(rows), DType::I64, &[rows])?;
    Ok(vec![
        // Named by the matrix as it is stored.
        Workload { name: format!("transpose/{rows}x{WIDTH}/{dtype}"), ..copy },
        Workload::new("index_select", op("index_select", &[])?, &[x()?, picks], Check::PickedRows)?,
    ])
}

fn ropes(tokens: usize, dtype: DType) -> Result<Vec<Workload>> {
    const HEAD: usize = 128;
    let x = Input::normal(dtype, &[1, tokens, WIDTH / HEAD, HEAD])?.sliced_along(1);
    let table = matrix(DType::F32, tokens, HEAD / 2)?;
    let inputs = [x, table.clone(), table];
    let rope = |what, interleaved| {
        Workload::new(what, op("rope", &[("interleaved", interleaved)])?, &inputs, Check::Slices(1))
    };
    Ok(vec![rope("rope_half_split", "false")?, rope("rope_interleaved", "true")?])
}

/// One row for each remaining family. Those that do far more than move memory get shorter rows.
fn others(rows: usize) -> Result<Vec<Workload>> {
    const SHORT: usize = 1024;
    let (long, short) = (|dtype| matrix(dtype, rows, WIDTH), || matrix(DType::F32, rows, SHORT));
    let places = Input::new(Data::Below(SHORT), DType::I64, &[rows, SHORT])?.sliced_along(0);
    let by_column = short()?.sliced_along(1);
    let row_places = Input::new(Data::Below(rows), DType::I64, &[rows])?;
    let index_add = [by_column.clone(), row_places, by_column];
    let concat = Op::parse("concat", &[("axis", "1")], |input| input == "x1")?;
    let uniform = op("uniform", &[("shape", &format!("{rows},{SHORT}"))])?;
    let half = |index| {
        matrix(DType::F16, rows, 2 * WIDTH)?.viewed(|both| both.narrow(1, index * WIDTH, WIDTH))
    };
    Ok(vec![
        plain("cumsum", &[], &[long(DType::F32)?])?,
        plain("argmax", &[("axes", "1")], &[long(DType::F32)?])?,
        Workload::new("concat", concat, &[long(DType::F16)?, long(DType::F16)?], BY_ROW)?,
        plain("swiglu", &[], &[half(0)?, Input { storage: Storage::Previous, ..half(1)? }])?,
        plain("scatter_add", &[("axis", "1")], &[short()?, places, short()?])?,
        Workload::new("index_add", op("index_add", &[])?, &index_add, Check::Slices(1))?,
        plain("argsort", &[], &[short()?])?,
        plain("topk", &[("k", "8")], &[short()?])?,
        Workload::new("uniform", uniform, &[], Check::Whole)?,
    ])
}

fn sequences(tokens: usize) -> Result<Vec<Workload>> {
    const BATCH: usize = 32;
    let x = || Input::normal(DType::F16, &[BATCH, tokens, WIDTH]).map(|x| x.sliced_along(2));
    let pool = Workload::new("pool_mean", op("pool_mean", &[])?, &[x()?], Check::Slices(1))?;

    // Lengths fall evenly from all of the tokens to half of them.
    let mut offsets = vec![0];
    for sequence in 0..BATCH {
        offsets.push(offsets[sequence] + (tokens - tokens * sequence / (2 * BATCH)) as i64);
    }
    let pack = op("pack", &[("total", &offsets[BATCH].to_string())])?;
    let inputs = [x()?, Input::new(Data::Listed(offsets), DType::I64, &[BATCH + 1])?];
    let mut pack = Workload::new("pack", pack, &inputs, Check::Slices(1))?;
    // The padding need not be read.
    pack.traffic -= bytes(&inputs[0].desc) - bytes(&pack.outputs[0]);
    Ok(vec![pool, pack])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_counts_each_byte_that_must_move_once() -> anyhow::Result<()> {
        let workloads = all(1)?;
        let traffic = |name| workloads.iter().find(|it| it.name == name).map(|it| it.traffic);
        let (matrix, row) = (16384 * 4096 * 2, 4096 * 2);
        assert_eq!(traffic("bias_gelu/16384x4096/f16"), Some(2 * matrix + row));
        assert_eq!(traffic("cast_to_f32/16384x4096/bf16"), Some(3 * matrix));
        assert_eq!(traffic("layer_norm_residual/16384x4096/f16"), Some(4 * matrix + 2 * row));
        assert_eq!(traffic("sum_all/16384x4096/f16"), Some(matrix + 2));
        assert_eq!(traffic("swiglu/16384x4096/f16"), Some(3 * matrix));
        assert_eq!(traffic("pack/32x512x4096/f16"), Some(2 * 12416 * row + 33 * 8));
        let (vectors, blocks) = ((4096 + 14336) * 4, 4096 * 14336 / 32);
        assert_eq!(traffic("matmul/1x4096x14336/f32/weight=q4_0"), Some(vectors + blocks * 18));
        assert_eq!(traffic("matmul/1x4096x14336/f32/weight=mxfp4"), Some(vectors + blocks * 17));
        let decode = "attention/1x32x1x128/f16/kv_heads=8/cache=32768";
        assert_eq!(traffic(decode), Some(2 * (32768 * 8 + 32) * 128 * 2 + 4));
        Ok(())
    }

    #[test]
    fn arithmetic_counts_only_the_keys_that_are_seen() -> anyhow::Result<()> {
        let flops = |name: &str| anyhow::Ok(name.parse::<Shape>()?.workload()?.flops);
        assert_eq!(flops("matmul/3x5x7/f16")?, 210.0);
        let pairs = [("", 100), ("/causal", 55), ("/window=2", 44), ("/causal/cache=12", 75)];
        for (options, pairs) in pairs {
            let expected = f64::from(4 * 2 * 3 * 16 * pairs);
            assert_eq!(flops(&format!("attention/2x3x10x16/f16{options}"))?, expected, "{options}");
        }
        Ok(())
    }
}
