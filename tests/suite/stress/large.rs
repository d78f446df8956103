//! Calls too large for the CPU reference, made of a small one repeated. The soak shares this file.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use lanefold::{Array, DType, Desc, Device, Tensor};
use lanefold_conformance::{Entry, Expected, Operand, example};

/// An op, its options, and the shape of its first input, in which the axis that grows has [`PERIOD`].
pub(crate) type Call = (&'static str, &'static str, &'static [usize]);

/// No window and no 32-bit overflow is a multiple of it.
const PERIOD: usize = 7;

const PIECE_BYTES: usize = 64 << 20;

pub(crate) const CALLS: &[Call] = &[
    ("add", "", &[7, 1024]),
    ("sum", "axes=1", &[7, 1024]),
    ("cumsum", "", &[7, 1024]),
    ("gather", "axis=1", &[7, 1024]),
    ("scatter_add", "axis=1", &[7, 64]),
    ("concat", "axis=1", &[7, 1024]),
    ("argsort", "", &[7, 64]),
    ("topk", "k=4", &[7, 1024]),
    ("sample", "temperature=0", &[7, 1024]),
    ("layer_norm", "weight residual", &[7, 1024]),
    ("softmax", "", &[7, 1024]),
    ("rope", "", &[7, 4, 4, 64]),
    ("pool_mean", "mask", &[7, 16, 64]),
    ("matmul", "bias", &[7, 128]),
    ("dequantize", "format=q4_0", &[7, 1024]),
    ("attention", "causal=true", &[7, 8, 4, 32]),
    ("accumulate", "", &[7, 256]),
    ("polar_scan", "", &[1, 7, 64]),
    ("engram_gate", "", &[7, 2, 4, 128]),
    ("ngram_hash", "", &[7, 64]),
    ("causal_conv", "", &[7, 16, 64]),
    ("conv", "", &[7, 8, 8, 16]),
    ("max_pool", "", &[7, 8, 8, 16]),
];

/// Repeats the call until its largest operand has `bytes`, and checks every repeat against the CPU.
pub(crate) fn is_right(
    device: &Device,
    &(name, options, shape): &Call,
    bytes: usize,
) -> Result<()> {
    let entry = Entry::named(name)?;
    let (dtype, options) = (entry.dtypes()[0], Vec::from_iter(options.split_whitespace()));
    let op = entry.op(&options, shape, dtype)?;
    let repeated = |times: usize| {
        let grown = shape.iter().map(|&len| if len == PERIOD { len * times } else { len });
        let case = example(&op, &Vec::from_iter(grown), dtype)?;
        anyhow::Ok(Vec::from_iter(case.inputs().iter().chain(case.outputs()).copied()))
    };
    let size = |operand: &Operand| operand.desc().byte_span().end as usize;
    let small = repeated(1)?;
    let growth =
        small.iter().zip(&repeated(2)?).map(|(once, twice)| size(twice) - size(once)).max();
    let times = bytes.div_ceil(growth.context("it has no operands")?);

    let (large, count) = (repeated(times)?, op.inputs().len());
    let data = small[..count].iter().zip(1..).map(|(input, seed)| input.data(seed));
    let data = data.collect::<Result<Vec<_>, _>>()?;
    let inputs = data.iter().zip(&large).map(|(data, input)| tiled(device, data, input.desc()));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let outputs = Tensor::apply(&op, &Vec::from_iter(&inputs)).context(name)?;

    // Rounding may differ between windows, so each distinct repeat is checked.
    let (expected, mut seen) = (Expected::new(&op, &data)?, HashSet::new());
    let step = (PIECE_BYTES / small[count..].iter().map(size).sum::<usize>()).max(1);
    for first in (0..times).step_by(step) {
        let repeats = first..times.min(first + step);
        let mut pieces = Vec::new();
        for (output, len) in outputs.iter().zip(small[count..].iter().map(size)) {
            let range = (repeats.start * len) as u64..(repeats.end * len) as u64;
            pieces.push((device.backend().read(output.as_view().buffer(), range).wait()?, len));
        }
        let parts =
            |repeat: usize| pieces.iter().map(move |(bytes, len)| &bytes[repeat * len..][..*len]);
        for repeat in (0..repeats.len()).filter(|&repeat| repeat == 0 || parts(repeat).ne(parts(0)))
        {
            if seen.insert(Vec::from_iter(parts(repeat).map(Vec::from))) {
                let descs = small[count..].iter().map(Operand::desc);
                let arrays =
                    descs.zip(parts(repeat)).map(|(desc, bytes)| Array::gather(desc, bytes));
                let compared = expected.compare(&arrays.collect::<Result<Vec<_>, _>>()?);
                compared
                    .with_context(|| format!("{name}, in repeat {} of {times}", first + repeat))?;
            }
        }
    }
    Ok(())
}

/// Ops that read across every window: a sum of all, a search of all, and rows picked from anywhere.
pub(crate) fn whole_axes_are_right(device: &Device, bytes: usize) -> Result<()> {
    const WIDTH: usize = 1024;
    let rows = bytes / (4 * WIDTH);
    let numbers = Tensor::arange(device, DType::I32, 0, rows as i64)?;
    let table = numbers.unsqueeze(1)?.broadcast_to(&[rows, WIDTH])?.contiguous()?;

    let total = (rows * (rows - 1) / 2) as i64;
    ensure!(table.sum(0)?.to_vec::<i64>()? == [total; WIDTH], "the sums of columns are wrong");
    ensure!(table.sum_all()?.to_scalar::<i64>()? == total * WIDTH as i64, "the sum is wrong");
    ensure!(
        table.argmax_all()?.to_scalar::<i64>()? == ((rows - 1) * WIDTH) as i64,
        "argmax is wrong"
    );
    let picks = [rows - 1, 0, rows / 2, rows * 3 / 4].map(|row| row as i32);
    let picked = table.index_select(0, &Tensor::from_slice(device, &[4], &picks)?)?;
    ensure!(
        picked.to_vec::<i32>()? == picks.map(|row| [row; WIDTH]).concat(),
        "the picked rows are wrong"
    );
    Ok(())
}

/// Products with weights of `bytes`, as one matrix and as experts. Every sum is a whole number that f16 holds.
pub(crate) fn weights_are_right(device: &Device, bytes: usize) -> Result<()> {
    const DEPTH: usize = 256;
    const EXPERTS: usize = 12;
    let width = bytes / (2 * DEPTH * EXPERTS);
    let cycle = |len: usize, period: usize| {
        let numbers = Tensor::arange(device, DType::I32, 0, len as i64)?;
        numbers.rem(period as i64)?.to_dtype(DType::F16)
    };
    let weights = (cycle(EXPERTS * width, PERIOD)?.unsqueeze(1)? + cycle(DEPTH, 2)?)?;
    // Line `i` of the input is `i % 3` at the even places, and 1 at the odd ones.
    let sums = |line: usize, lines_of_weights: Range<usize>| {
        lines_of_weights.map(move |at| (DEPTH / 2 * ((line % 3 + 1) * (at % PERIOD) + 1)) as f32)
    };
    // The first takes the matrix-vector kernel, and the second tiles.
    for lines in [1, 9] {
        let odd = cycle(DEPTH, 2)?.eq(1)?;
        let input = odd.where_cond(1, &cycle(lines, 3)?.unsqueeze(1)?)?;
        let product = input.linear(&weights, None)?.to_dtype(DType::F32)?.to_vec::<f32>()?;
        let expected = (0..lines).flat_map(|line| sums(line, 0..EXPERTS * width));
        ensure!(expected.eq(product), "the product of {lines} lines is wrong");

        let picks = Vec::from_iter((0..lines).map(|line| (11 + 5 * line) % EXPERTS));
        let index = Vec::from_iter(picks.iter().map(|&expert| expert as i32));
        let index = Tensor::from_slice(device, &[lines], &index)?;
        let experts = weights.reshape(&[EXPERTS, width, DEPTH])?;
        let product = input.expert_linear(&experts, None, &index, None)?;
        let expected = (picks.iter().enumerate())
            .flat_map(|(line, expert)| sums(line, expert * width..(expert + 1) * width));
        let product = product.to_dtype(DType::F32)?.to_vec::<f32>()?;
        ensure!(expected.eq(product), "the experts' product of {lines} lines is wrong");
    }
    Ok(())
}

/// Random bits do not repeat. So the start must be the CPU's, and no later block may lack its own values.
pub(crate) fn random_is_right(device: &Device, bytes: usize) -> Result<()> {
    const BLOCK: usize = 4096;
    let blocks = Tensor::uniform(device, DType::F32, &[bytes / (4 * BLOCK), BLOCK], 5)?;
    let first = Tensor::uniform(&Device::cpu(), DType::F32, &[BLOCK], 5)?.to_vec::<f32>()?;
    ensure!(blocks.i(0)?.to_vec::<f32>()? == first, "the first values are not the CPU's");
    let means = blocks.mean(1)?.to_vec::<f32>()?;
    ensure!(means.iter().all(|mean| (mean - 0.5).abs() < 0.04), "a block is not uniform");
    let starts = blocks.i((.., ..4))?.to_vec::<f32>()?;
    let distinct: HashSet<Vec<_>> =
        starts.chunks(4).map(|it| it.iter().map(|x| x.to_bits()).collect()).collect();
    ensure!(distinct.len() == means.len(), "a block repeats another");
    Ok(())
}

/// Repeats `data` along the axis where `desc` is longer, if there is one.
fn tiled(device: &Device, data: &Array, desc: &Desc) -> Result<Tensor> {
    let tensor = Tensor::empty(device, desc.dtype(), desc.shape())?;
    let is_grown = data.shape() != desc.shape();
    let alike = data.shape().iter().zip(desc.shape()).take_while(|(small, large)| small == large);
    let runs: usize = alike.filter(|_| is_grown).map(|(len, _)| len).product();
    let run_bytes = desc.byte_span().end as usize / runs;
    for (run, period) in data.bytes().chunks(data.bytes().len() / runs).enumerate() {
        let piece = period.repeat(run_bytes.min(PIECE_BYTES).div_ceil(period.len()));
        for offset in (0..run_bytes).step_by(piece.len()) {
            let bytes = &piece[..piece.len().min(run_bytes - offset)];
            device.backend().write(
                tensor.as_view().buffer(),
                (run * run_bytes + offset) as u64,
                bytes,
            )?;
        }
    }
    Ok(tensor)
}
