use anyhow::Result;
use lanefold::{Device, Error, Tensor};

use crate::support::message;
use crate::tensor::check::counting;

#[test]
fn a_view_that_cannot_be_names_its_method() {
    let x = counting(&Device::cpu(), &[2, 3]);
    let refusals = [
        (message(x.narrow(-1, 2, 2)), "narrow", "so axis 1 does not have 2 from index 2"),
        (message(x.reshape(&[4])), "reshape", "which does not have as many elements as [4]"),
        (message(x.flatten(1, 0)), "flatten", "so axis 1 is after axis 0"),
        (message(x.permute([0, -2])), "permute", "and axis 0 is given twice"),
        (message(x.permute([1])), "permute", "but the order is [1]"),
        (message(x.broadcast_to(&[3])), "broadcast_to", "which does not broadcast to [3]"),
        (message(x.split(&[1, 1], 1)), "split", "so axis 1 does not split into [1, 1]"),
        (message(x.i(2)), "i", "so index 2 is out of range for axis 0"),
        (message(x.i((0, -4))), "i", "so index -4 is out of range for axis 1"),
        (message(x.i((.., 1..=3))), "i", "so 1..=3 is out of range for axis 1"),
        (message(x.i(..=-3)), "i", "so ..=-3 is out of range for axis 0"),
        (message(x.i((0, 0, 0))), "i", "too few axes for 3 indices"),
        (message(x.slice(0, 3.., 1)), "slice", "so 3.. is out of range for axis 0"),
        (message(x.dims::<3>()), "dims", "expected 3 axes"),
        (message(x.to_scalar::<i32>()), "to_scalar", "expected one element"),
    ];
    for (got, op, problem) in refusals {
        assert_eq!(got, format!("{op}: input has shape [2, 3], {problem}"));
    }
    assert_eq!(message(x.slice(0, .., 0)), "slice: step is 0");
    assert_eq!(message(x.chunk(0, 0)), "chunk: count is 0");
}

#[test]
fn an_axis_out_of_range_names_its_method() {
    let (x, index) = (counting(&Device::cpu(), &[2, 3]), counting(&Device::cpu(), &[2, 3]));
    let floats = x.to_dtype(lanefold::DType::F32).unwrap();
    for axis in [isize::MIN, -4, 3, isize::MAX] {
        let refusals = [
            ("dim: input", message(x.dim(axis))),
            ("narrow: input", message(x.narrow(axis, 0, 1))),
            ("transpose: input", message(x.transpose(0, axis))),
            ("permute: input", message(x.permute([axis, 0]))),
            ("flatten: input", message(x.flatten(0, axis))),
            ("flip: input", message(x.flip(axis))),
            ("squeeze: input", message(x.squeeze(axis))),
            ("unsqueeze: input", message(x.unsqueeze(axis))),
            ("slice: input", message(x.slice(axis, .., 1))),
            ("chunk: input", message(x.chunk(1, axis))),
            ("split: input", message(x.split(&[2], axis))),
            ("sum: input", message(x.sum(axis))),
            ("cumsum: input", message(x.cumsum(axis))),
            ("gather: input", message(x.gather(axis, &index))),
            ("scatter: input", message(x.scatter(axis, &index, &x))),
            ("cat: x0", message(Tensor::cat(&[&x], axis))),
            ("stack: input", message(Tensor::stack(&[&x], axis))),
            ("sort: input", message(x.sort(axis, false))),
            ("topk: input", message(x.topk(1, axis, true))),
            ("softmax: input", message(floats.softmax(axis))),
        ];
        for (culprit, got) in refusals {
            assert_eq!(got, format!("{culprit} has shape [2, 3], so axis {axis} is out of range"));
        }
    }
}

#[test]
fn extreme_sizes_and_indices_do_not_overflow() -> Result<()> {
    const MAX: usize = usize::MAX;
    let x = counting(&Device::cpu(), &[2, 3]);
    let refusals = [
        ("narrow: input", message(x.narrow(0, MAX, MAX))),
        ("split: input", message(x.split(&[MAX, 3], 0))),
        ("slice: input", message(x.slice(0, isize::MIN..=isize::MAX, MAX))),
        ("i: input", message(x.i(MAX))),
        ("i: input", message(x.i(..=MAX))),
        ("i: input", message(x.i(i64::MIN))),
        ("reshape: output cannot exist", message(x.reshape(&[MAX, MAX]))),
        ("reshape: output cannot exist", message(x.reshape(&[6, 1, 1, 1, 1, 1, 1, 1, 1]))),
        ("broadcast_to: output cannot exist", message(x.broadcast_to(&[MAX, 2, 3]))),
        (
            "unsqueeze: output cannot exist",
            message(x.reshape(&[6, 1, 1, 1, 1, 1, 1, 1])?.unsqueeze(0)),
        ),
    ];
    for (start, got) in refusals {
        assert!(got.starts_with(start), "{got}");
    }
    assert_eq!(x.slice(1, .., MAX)?.to_vec::<i32>()?, [0, 3]);
    assert!(matches!(x.i(..0)?.chunk(MAX, 0), Err(Error::OutOfMemory { .. })));
    Ok(())
}
