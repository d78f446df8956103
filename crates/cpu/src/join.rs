use lanefold_core::op::{Concat, Pad};
use lanefold_core::{Array, Desc, Layout, Result, Scalar};

fn filled(output: &Desc, value: Scalar) -> Result<Vec<u8>> {
    let values = std::iter::repeat_n(value, output.layout().len());
    Ok(Array::from_values(output.dtype(), output.shape(), values)?.bytes().into())
}

fn place(part: &Array, layout: Layout, bytes: &mut [u8]) -> Result<()> {
    let desc = Desc::new(part.dtype(), layout);
    let span = desc.byte_span();
    part.scatter(&desc, &mut bytes[span.start as usize..span.end as usize])
}

pub(crate) fn concat(op: &Concat, inputs: &[Array], output: &Desc) -> Result<Array> {
    let (axis, mut bytes, mut start) =
        (output.layout().axis(op.axis)?, filled(output, Scalar::Int(0))?, 0);
    for input in inputs {
        place(input, output.layout().narrow(axis, start, input.shape()[axis])?, &mut bytes)?;
        start += input.shape()[axis];
    }
    Array::new(output.dtype(), output.shape(), bytes)
}

pub(crate) fn pad(op: &Pad, input: &Array, output: &Desc) -> Result<Array> {
    let (mut inside, mut bytes) = (*output.layout(), filled(output, op.value)?);
    for (axis, &(before, _)) in op.widths.iter().enumerate() {
        inside = inside.narrow(axis, before, input.shape()[axis])?;
    }
    place(input, inside, &mut bytes)?;
    Array::new(output.dtype(), output.shape(), bytes)
}
