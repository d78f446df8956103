use lanefold_core::op::Softmax;
use lanefold_core::{Array, DType, Result, Scalar};

use crate::lines::{at, map_lines, view};

pub(crate) fn softmax(op: &Softmax, inputs: &[Array]) -> Result<Array> {
    let (input, shape) = (&inputs[0], inputs[0].shape());
    let (axis, last) = (input.desc().layout().axis(op.axis)?, shape.len() - 1);
    let along_lines = |mask| view(mask, |layout| layout.broadcast_to(shape)?.transpose(axis, last));
    let mask = inputs.get(1).map(along_lines).transpose()?;
    let (queries, keys) = (shape[last.saturating_sub(1)], shape[axis]);

    map_lines(input, axis, input.desc(), |line, values| {
        let logit = |(key, value): (usize, &Scalar)| {
            let ahead = (key + queries) as i64 - (line % queries + keys) as i64;
            let too_far = op.window.is_some_and(|half| ahead.unsigned_abs() > half as u64);
            let scaled = value.to_f64() * f64::from(op.scale());
            match mask.as_ref().map(|mask| (mask.dtype(), at(mask, line * keys + key).to_f64())) {
                _ if op.causal && ahead > 0 || too_far => f64::NEG_INFINITY,
                Some((DType::Bool, 0.0)) => f64::NEG_INFINITY,
                Some((DType::Bool, _)) | None => scaled,
                Some((_, bias)) => scaled + bias,
            }
        };
        let logits: Vec<_> = values.iter().enumerate().map(logit).collect();
        let peak = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = logits.iter().map(|logit| (logit - peak).exp()).sum();
        let finish = |logit: &f64| {
            if op.log { logit - peak - total.ln() } else { (logit - peak).exp() / total }
        };
        logits.iter().map(finish).map(Scalar::Float).collect()
    })
}
