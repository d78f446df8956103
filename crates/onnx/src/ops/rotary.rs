use lanefold::op::Pairing;
use lanefold::{Result, Tensor};

use super::create::positions;
use super::{Entry, invalid, lengths};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, one};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[
    ("RotaryEmbedding", 23, |site| rotary(site, standard_tables)),
    ("com.microsoft.RotaryEmbedding", 1, |site| {
        site.at_most_inputs(4).and(site.only("is_packed_batching", 0))?;
        require(site.float("scale").is_none_or(|it| it == 1.0), "it has a scale")?;
        rotary(site, contrib_tables)
    }),
];

/// The cosines, the sines and each token's row of them, given the number of tokens.
type Tables = fn(&Inputs<'_>, usize) -> Result<[Tensor; 3]>;

fn standard_tables(inputs: &Inputs<'_>, _: usize) -> Result<[Tensor; 3]> {
    let (cos, sin) = (inputs.get(1)?, inputs.get(2)?);
    if let Some(rows) = inputs.optional(3)? {
        return Ok([cos, sin, rows]);
    }
    let [batch, tokens, _] = cos.dims()?;
    Ok([
        cos.flatten(0, 1)?,
        sin.flatten(0, 1)?,
        positions(inputs, batch * tokens)?.reshape(&[batch, tokens])?,
    ])
}

fn contrib_tables(inputs: &Inputs<'_>, tokens: usize) -> Result<[Tensor; 3]> {
    let mut rows = inputs.get(1)?;
    if rows.rank() < 2 {
        rows = (positions(inputs, tokens)? + rows.reshape(&[])?)?;
    }
    Ok([inputs.get(2)?, inputs.get(3)?, rows])
}

fn rotary(site: &Site<'_>, tables: Tables) -> Claim<Kernel> {
    site.float_dtype()?;
    let pairing =
        if site.flag("interleaved", false) { Pairing::Interleaved } else { Pairing::HalfSplit };
    let counts =
        lengths(&["num_heads", "rotary_embedding_dim"].map(|name| site.int(name).unwrap_or(0)))?;
    let (heads, turning) = (counts[0], counts[1]);
    Ok(one(move |inputs| {
        let x = inputs.get(0)?;
        let [cos, sin, rows] = tables(inputs, x.dim(-2)?)?;
        let by_token = match *x.shape() {
            [batch, tokens, width] => {
                let size = width.checked_div(heads).unwrap_or(2 * cos.dim(-1)?).max(1);
                x.reshape(&[batch, tokens, width / size, size])?
            }
            [_, _, _, _] => x.transpose(1, 2)?,
            ref shape => {
                return invalid(format!("its input has shape {shape:?}, expected 3 or 4 axes"));
            }
        };
        let pairs = if turning > 0 { turning } else { by_token.dim(3)? } / 2;
        // ONNX Runtime's providers do not agree on what a wider table means.
        if cos.dim(-1)? != pairs {
            return invalid(format!(
                "its tables have shape {:?}, expected a width of {pairs}",
                cos.shape()
            ));
        }
        let turned = by_token.rope(&cos, &sin, &rows, pairing)?;
        if x.rank() == 3 { turned.reshape(x.shape()) } else { turned.transpose(1, 2) }
    }))
}
