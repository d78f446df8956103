//! The classes of calls that share a tuned variant. Users' files hold these texts, so keep them stable.

use lanefold_core::op::{Attention, Matmul, Precision};
use lanefold_core::{Desc, Op};

use crate::Call;
use crate::matmul::MAX_VECTOR_ROWS;

/// The widest load. An operand whose lines start elsewhere takes narrower ones.
const ALIGNMENT: usize = 16;

impl Call {
    /// The class of calls for which one variant should be fastest, if the call is valid and can be tuned.
    ///
    /// Sizes that a model fixes are exact. Those that change from call to call are rounded up to a
    /// power of two.
    #[doc(hidden)]
    pub fn tuning_key(&self) -> Option<String> {
        let descs: Vec<_> = self.operands.iter().map(|&(desc, _)| desc).collect();
        let (op, (inputs, outputs)) = (&self.op, descs.split_at(self.input_count));
        op.check(inputs, outputs).ok()?;
        // The inputs that matter, and the other words.
        let (counted, words) = match op {
            // A norm and an epilogue cost little beside the product, so they are left out.
            Op::Matmul(op) => (
                op.factors() - usize::from(op.rms_norm().is_some()),
                matmul(op, inputs, &outputs[0]),
            ),
            Op::Attention(op) => (3, attention(op, inputs)),
            Op::Norm(_) => (inputs.len(), rows(&inputs[0])?),
            Op::EngramGate(op) => {
                let forms = [("residual", op.residual), ("normed", op.normed)].into_iter();
                let forms = forms.filter(|form| form.1).map(|form| form.0.to_owned());
                (3, forms.chain(rows(&inputs[0])?).collect())
            }
            Op::Softmax(op)
                if inputs[0].layout().axis(op.axis).ok()? + 1 == inputs[0].shape().len() =>
            {
                (inputs.len(), [sight(op.causal, op.window), rows(&inputs[0])?].concat())
            }
            _ => return None,
        };
        let (names, mut key) = (op.inputs(), vec![op.name().to_owned()]);
        key.extend(names.iter().zip(&inputs[..counted]).map(|(name, desc)| operand(name, desc)));
        key.push(operand("output", &outputs[0]));
        key.extend(words);
        Some(key.join(" "))
    }
}

fn matmul(op: &Matmul, inputs: &[Desc], output: &Desc) -> Vec<String> {
    let (input, other) = (&inputs[0], &inputs[1]);
    let (mut batch, mut m) = (leading(output, 2), last(output, 1));
    let is_one_matrix = |desc: &Desc| {
        matches!(desc.layout().reshape(&[leading(desc, 1), last(desc, 0)]), Ok(Some(_)))
    };
    // The planner takes such a batch as more rows.
    if leading(other, 2) == 1 && is_one_matrix(input) && is_one_matrix(output) {
        (batch, m) = (1, batch.saturating_mul(m));
    }
    let mut words = Vec::from_iter(op.format.map(|format| format.to_string()));
    // The kernels for so few rows round nothing at either precision.
    words.extend(
        (m > MAX_VECTOR_ROWS).then(|| precision(op.precision(input.dtype(), other.dtype()))),
    );
    words.extend([class("batch", batch), class("m", m)]);
    words.extend([format!("n={}", last(output, 0)), format!("k={}", last(input, 0))]);
    words
}

fn attention(op: &Attention, inputs: &[Desc]) -> Vec<String> {
    let (query, key, value) = (&inputs[0], &inputs[1], &inputs[2]);
    let batch = match inputs.last().filter(|_| op.offsets) {
        Some(offsets) => last(offsets, 0) - 1,
        None => leading(query, 3),
    };
    // A lone query stands at the last key, so `causal` hides nothing from it.
    let mut words = sight(op.causal && last(query, 2) > 1, op.window);
    words.extend(Op::from(*op).inputs()[3..].iter().map(|&name| name.to_owned()));
    words.extend([
        precision(op.precision(query.dtype(), key.dtype())),
        class("batch", batch),
        class("queries", last(query, 2)),
        class("keys", last(key, 2)),
        format!("heads={}/{}", last(query, 1), last(key, 1)),
        format!("size={}/{}", last(query, 0), last(value, 0)),
    ]);
    words
}

fn rows(input: &Desc) -> Option<Vec<String>> {
    let width = input.shape().last()?;
    Some(vec![class("rows", leading(input, 1)), format!("width={width}")])
}

fn sight(causal: bool, window: Option<usize>) -> Vec<String> {
    let window = window.map(|half| format!("window={half}"));
    causal.then(|| "causal".into()).into_iter().chain(window).collect()
}

fn precision(precision: Precision) -> String {
    if precision == Precision::Exact { "exact" } else { "fast" }.into()
}

/// Its dtype, which of its last two axes is dense, and whether every line starts aligned.
fn operand(name: &str, desc: &Desc) -> String {
    let (layout, dtype) = (desc.layout(), desc.dtype());
    let order = match layout.strides() {
        [] | [.., 1] => "rows",
        [.., 1, _] => "columns",
        _ => "strided",
    };
    let steps =
        layout.shape().iter().zip(layout.strides()).filter(|&(&len, &step)| len > 1 && step != 1);
    let mut starts = steps.map(|(_, step)| step.unsigned_abs()).chain([layout.offset()]);
    let aligned = starts.all(|start| start.is_multiple_of(ALIGNMENT / dtype.size()));
    format!("{name}={dtype}:{order}{}", if aligned { "" } else { ":unaligned" })
}

fn class(name: &str, size: usize) -> String {
    format!("{name}<={}", size.checked_next_power_of_two().unwrap_or(size))
}

/// The length of the axis this far before the last.
fn last(desc: &Desc, back: usize) -> usize {
    desc.shape()[desc.shape().len() - 1 - back]
}

/// The product of all but the last `axes` axes.
fn leading(desc: &Desc, axes: usize) -> usize {
    desc.shape().iter().rev().skip(axes).fold(1, |product, &len| product.saturating_mul(len))
}

#[cfg(test)]
mod tests {
    use lanefold_core::DType::{self, F16, F32, I32, U8};
    use lanefold_core::Quant;

    use super::*;

    fn desc(dtype: DType, shape: &[usize]) -> Desc {
        Desc::contiguous(dtype, shape).unwrap()
    }

    fn key(op: impl Into<Op>, inputs: &[Desc]) -> Option<String> {
        let op = op.into();
        Call::new(&op, inputs, &op.infer(inputs).unwrap()).tuning_key()
    }

    fn linear(input: &[usize], n: usize) -> Option<String> {
        let weight = desc(F16, &[n, input[input.len() - 1]]).layout().transpose(0, 1).unwrap();
        key(Matmul::new(), &[desc(F16, input), Desc::new(F16, weight)])
    }

    #[test]
    fn keys_keep_their_text() {
        assert_eq!(
            linear(&[300, 64], 35).unwrap(),
            "matmul input=f16:rows other=f16:columns output=f16:rows:unaligned fast batch<=1 m<=512 n=35 k=64"
        );
        let quantised = [desc(F32, &[1, 256]), desc(U8, &[8, 144])];
        assert_eq!(
            key(Matmul::new().with_format(Quant::Q4_K), &quantised).unwrap(),
            "matmul input=f32:rows other=u8:rows output=f32:rows q4_k batch<=1 m<=1 n=8 k=256"
        );
        let mut cached = Attention::new().with_causal().with_window(128);
        cached.lengths = true;
        let cache = desc(F16, &[3, 1000, 2, 64]);
        assert_eq!(
            key(cached, &[desc(F16, &[3, 5, 8, 64]), cache, cache, desc(I32, &[3])]).unwrap(),
            "attention query=f16:rows key=f16:rows value=f16:rows output=f16:rows causal window=128 \
             lengths fast batch<=4 queries<=8 keys<=1024 heads=8/2 size=64/64"
        );
    }

    #[test]
    fn changing_sizes_share_a_class_and_a_models_own_do_not() {
        let base = linear(&[512, 64], 32);
        assert_eq!(base, linear(&[257, 64], 32));
        assert_eq!(base, linear(&[4, 100, 64], 32));
        for other in [linear(&[513, 64], 32), linear(&[512, 56], 32), linear(&[512, 64], 24)] {
            assert_ne!(base, other);
        }
        assert_ne!(base, key(Matmul::new(), &[desc(F16, &[512, 64]), desc(F16, &[64, 32])]));
    }

    #[test]
    fn a_batch_that_shares_its_weights_is_planned_as_more_rows() -> lanefold_core::Result<()> {
        let (caps, op) = (crate::Caps::preset("nvidia")?, Op::from(Matmul::new()));
        let variant = |input: &[usize], other: &[usize]| {
            let inputs = [desc(F16, input), desc(F16, other)];
            Call::new(&op, &inputs, &op.infer(&inputs)?)
                .plan(&caps)
                .map(|it| it.variant().to_owned())
        };
        let rows = variant(&[64, 256], &[256, 512])?;
        assert_eq!(variant(&[64, 1, 256], &[256, 512])?, rows);
        assert_eq!(variant(&[4, 8, 2, 256], &[1, 256, 512])?, rows);
        assert_ne!(variant(&[64, 1, 256], &[64, 256, 512])?, rows);
        Ok(())
    }

    #[test]
    fn invalid_calls_and_other_ops_have_no_key() {
        let vector = desc(F32, &[4]);
        assert_eq!(Call::new(&Matmul::new().into(), &[vector], &[]).tuning_key(), None);
        assert_eq!(key(Op::parse("relu", &[], |_| false).unwrap(), &[vector]), None);
        let softmax = |axis| key(lanefold_core::op::Softmax::new(axis), &[desc(F32, &[4, 4])]);
        assert!(softmax(0).is_none() && softmax(-1).is_some());
    }
}
