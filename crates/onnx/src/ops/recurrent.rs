//! RNN, GRU and LSTM with their usual activations: one matmul for all the inputs, and then a few ops a step.

use lanefold::{Result, Tensor};

use super::{Entry, invalid};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, many};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[
    ("RNN", 7, |site| recurrent(site, Cell::Plain, &["Tanh"])),
    ("GRU", 7, |site| {
        let resets_last = site.flag("linear_before_reset", false);
        recurrent(site, Cell::Gru { resets_last }, &["Sigmoid", "Tanh"])
    }),
    ("LSTM", 7, |site| {
        site.only("input_forget", 0)?;
        require(site.input(7).is_none(), "it has peepholes")?;
        recurrent(site, Cell::Lstm, &["Sigmoid", "Tanh", "Tanh"])
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru { resets_last: bool },
    Lstm,
}

fn recurrent(site: &Site<'_>, cell: Cell, usual: &[&str]) -> Claim<Kernel> {
    site.float_dtype()?;
    site.ignore(&["hidden_size"]);
    require(site.input(4).is_none(), "its sequences have lengths of their own")?;
    let activations = site.strings("activations").unwrap_or_default();
    require(
        activations.chunks(usual.len()).all(|it| it == usual),
        "its activations are not the usual ones",
    )?;
    let choices =
        [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (directions, batch_first) =
        (site.choice("direction", &choices)?, site.flag("layout", false));
    Ok(many(2 + usize::from(cell == Cell::Lstm), move |inputs| {
        let turn = |it: Tensor| if batch_first { it.transpose(0, 1) } else { Ok(it) };
        let mut passes = Vec::new();
        for (direction, &backwards) in directions.iter().enumerate() {
            passes.push(pass(inputs, cell, direction as isize, backwards, turn)?);
        }
        let stacked = |output: usize, axis| {
            Tensor::stack(&Vec::from_iter(passes.iter().map(|it| &it[output])), axis)
        };
        let all = if batch_first { stacked(0, 1)?.permute([2, 0, 1, 3]) } else { stacked(0, 1) };
        [all]
            .into_iter()
            .chain((1..passes[0].len()).map(|state| turn(stacked(state, 0)?)))
            .collect()
    }))
}

/// Every hidden state, and then the last of each kind of state.
fn pass(
    inputs: &Inputs<'_>,
    cell: Cell,
    direction: isize,
    backwards: bool,
    turn: impl Fn(Tensor) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let (x, weight, recurrence) =
        (turn(inputs.get(0)?)?, inputs.get(1)?.i(direction)?, inputs.get(2)?.i(direction)?);
    let ([steps, batch, _], [rows, width]) = (x.dims()?, recurrence.dims()?);
    let gates = match cell {
        Cell::Plain => 1,
        Cell::Gru { .. } => 3,
        Cell::Lstm => 4,
    };
    if steps == 0 || width == 0 || rows != gates * width {
        return invalid(format!(
            "it has {steps} steps, and a recurrence of {rows} by {width} for {gates} gates"
        ));
    }
    let zeros = |shape: &[usize]| Tensor::zeros(&inputs.device(), x.dtype(), shape);
    let biases = inputs
        .optional(3)?
        .map_or_else(|| zeros(&[2 * rows]), |it| it.i(direction))?
        .split(&[rows, rows], 0)?;
    let initial = |index| {
        inputs.optional(index)?.map_or_else(|| zeros(&[batch, width]), |it| turn(it)?.i(direction))
    };
    let mut states =
        (5..6 + usize::from(cell == Cell::Lstm)).map(initial).collect::<Result<Vec<_>>>()?;

    let (driven, mut hidden) = (x.linear(&weight, &biases[0])?, Vec::new());
    for step in 0..steps {
        let driven = driven.i(if backwards { steps - 1 - step } else { step })?;
        states = advance(cell, &driven, &states, &recurrence, &biases[1])?;
        hidden.push(states[0].clone());
    }
    let all = Tensor::stack(&hidden, 0)?;
    Ok([vec![if backwards { all.flip(0)? } else { all }], states].concat())
}

/// `driven` is what the input adds to every gate.
fn advance(
    cell: Cell,
    driven: &Tensor,
    states: &[Tensor],
    weight: &Tensor,
    bias: &Tensor,
) -> Result<Vec<Tensor>> {
    let hidden = &states[0];
    match cell {
        Cell::Plain => Ok(vec![
            hidden
                .linear_builder(weight, bias)
                .fuse([driven], |own, [driven]| (own + driven).tanh())
                .run()?,
        ]),
        Cell::Lstm => {
            let gates = hidden
                .linear_builder(weight, bias)
                .fuse([driven], |own, [driven]| own + driven)
                .run()?
                .chunk(4, 1)?;
            let memory = Tensor::fuse(
                [&gates[0], &gates[2], &gates[3], &states[1]],
                |[input, forget, new, old]| forget.sigmoid() * old + input.sigmoid() * new.tanh(),
            )?;
            Ok(vec![
                Tensor::fuse([&gates[1], &memory], |[output, memory]| {
                    output.sigmoid() * memory.tanh()
                })?,
                memory,
            ])
        }
        Cell::Gru { resets_last } => {
            let lens = [2 * hidden.dim(1)?, hidden.dim(1)?];
            let (driven, weight, bias) =
                (driven.split(&lens, 1)?, weight.split(&lens, 0)?, bias.split(&lens, 0)?);
            let gates = hidden
                .linear_builder(&weight[0], &bias[0])
                .fuse([&driven[0]], |own, [driven]| (own + driven).sigmoid());
            let gates = gates.run()?.chunk(2, 1)?;
            let seen = if resets_last { hidden.clone() } else { (hidden * &gates[1])? };
            let operands = [&driven[1], &gates[0], &gates[1], hidden];
            let next = seen.linear_builder(&weight[1], &bias[1]).fuse(
                operands,
                |own, [driven, keep, reset, old]| {
                    let new = (driven + if resets_last { reset * own } else { own }).tanh();
                    &new + keep * (old - &new)
                },
            );
            Ok(vec![next.run()?])
        }
    }
}
