use lanefold_core::op::PolarScan;
use lanefold_core::{Array, Desc, Result};

const BINS: usize = PolarScan::BINS;

pub(crate) fn polar_scan(inputs: &[Array], output: &Desc) -> Result<Array> {
    let (table, codes) = (inputs[0].to_f64(), inputs[1].bytes());
    let (queries, pairs) = (inputs[0].shape()[0], inputs[0].shape()[1]);
    let radii = match inputs.get(2) {
        Some(radii) => radii.to_f64(),
        None => codes.iter().map(|code| f64::from(code >> 4) + 0.5).collect(),
    };
    let vectors = output.layout().len() / queries;
    let scores = (0..output.layout().len()).map(|at| {
        let (query, vector) = (at / vectors, at % vectors);
        let term = |pair| {
            let bin = usize::from(codes[vector * pairs + pair]) % BINS;
            radii[vector * pairs + pair] * table[(query * pairs + pair) * BINS + bin]
        };
        (0..pairs).map(term).sum::<f64>()
    });
    Array::from_values(output.dtype(), output.shape(), scores)
}
