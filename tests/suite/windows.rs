//! Tensors above the binding limit, in layouts that make a window hard to find.

use lanefold::op::Attention;
use lanefold::{DType, Op, Profile};
use lanefold_conformance::{Case, Entry, Operand, entries, example};
use lanefold_core::{Desc, Layout};
use lanefold_kernels::{Call, Caps};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::{assert_passes, call_of, seeded, shared};

fn floats(shape: &[usize]) -> lanefold::Result<Operand> {
    Desc::contiguous(DType::F32, shape).map(Operand::new)
}

/// Stores the axes in the order of their `keys`.
fn shuffled(layout: &Layout, keys: &[u8]) -> lanefold::Result<Layout> {
    let mut order: Vec<_> = (0..layout.rank()).collect();
    order.sort_by_key(|&axis| keys[axis]);
    let (mut strides, mut stride) = (vec![0; layout.rank()], 1);
    for axis in order {
        strides[axis] = stride;
        stride *= layout.shape()[axis] as isize;
    }
    Layout::new(layout.shape(), &strides, 0)
}

/// A call whose first input has over a million elements, which `tiny` cannot bind at once.
fn large_case(entry: Entry) -> impl Strategy<Value = Case> {
    let ranks = match (entry.family(), entry.name()) {
        (_, "unpack") => 2..=2,
        ("sequence", _) => 3..=3,
        _ => 2..=4,
    };
    let lens = vec(select(&[2, 3, 4, 8, 33][..]), ranks);
    let keys = vec(vec(any::<u8>(), 4), 8);
    let parts = (lens, any::<[Index; 2]>(), select(entry.dtypes()), keys);
    parts.prop_filter_map(
        "the op's rule refuses it",
        move |(mut shape, [long, axis], dtype, keys)| {
            let axis = axis.index(shape.len());
            // The line of a norm, a softmax or a sort must itself fit a binding.
            let whole_lines = ["norm", "softmax", "sort"].contains(&entry.family());
            let line = if entry.family() == "norm" { shape.len() - 1 } else { axis };
            let long = long.index(shape.len());
            if whole_lines && long == line {
                return None;
            }
            shape[long] *= 1_100_000 / shape.iter().product::<usize>() + 1;
            let along = entry.attributes().filter(|(name, _)| ["axis", "axes"].contains(name));
            let options: Vec<_> = along.map(|(name, _)| format!("{name}={axis}")).collect();
            let options: Vec<_> = options.iter().map(String::as_str).collect();
            let plain = example(&entry.op(&options, &shape, dtype).ok()?, &shape, dtype).ok()?;

            let operands = plain.inputs().iter().chain(plain.outputs()).zip(&keys);
            let operands =
                operands.map(|(operand, keys)| operand.laid_out(|it| shuffled(it, keys)));
            let mut inputs = operands.collect::<Result<Vec<_>, _>>().ok()?;
            let outputs = inputs.split_off(plain.inputs().len());
            Case::new(plain.name().into(), plain.op().clone(), inputs, outputs).ok()
        },
    )
}

fn any_large_case() -> impl Strategy<Value = Case> {
    let families = ["reduce", "index", "join", "sort", "norm", "softmax", "sequence"];
    let wanted =
        |it: &Entry| families.contains(&it.family()) || ["copy", "where"].contains(&it.name());
    proptest::strategy::Union::new(entries().filter(wanted).map(large_case))
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_order_of_axes_is_refused(case in any_large_case()) {
        let plan = call_of(&case).plan(&Profile::Tiny.lower(Caps::baseline()));
        prop_assert!(plan.is_ok(), "{}", plan.unwrap_err());
    }
}

#[test]
fn lines_that_span_more_than_a_binding_are_right() -> anyhow::Result<()> {
    let calls: [(&str, &[&str], [usize; 2]); _] = [
        ("copy", &[], [100_000, 4]),
        ("copy", &[], [32, 10_000]),
        ("softmax", &[], [600, 600]),
        ("topk", &["k=2"], [600, 600]),
        ("layer_norm", &["residual"], [600, 600]),
    ];
    for (name, options, shape) in calls {
        let op = Entry::named(name)?.op(options, &shape, DType::F32)?;
        let plain = example(&op, &shape, DType::F32)?;
        let (mut inputs, mut outputs) = (plain.inputs().to_vec(), plain.outputs().to_vec());
        inputs[0] = inputs[0].laid_out(|layout| shuffled(layout, &[0, 1]))?;
        if let [output, sum] = &mut outputs[..]
            && name == "layer_norm"
        {
            *output = output.sharing(0);
            *sum = sum.laid_out(|layout| layout.at_offset(layout.len()))?.sharing(0);
        }
        assert_passes(
            &Case::new(name.into(), op, inputs, outputs)?,
            shared(Profile::Tiny).backend(),
        );
    }
    Ok(())
}

#[test]
fn large_products_are_planned_in_little_scratch() -> anyhow::Result<()> {
    let mut baseline = Caps::baseline();
    baseline.buffer_bytes = 1 << 30;
    let nvidia = Caps::preset("nvidia")?;
    let plain = |dtype, shape: &[usize]| Desc::contiguous(dtype, shape).unwrap();
    let (half, single) =
        (|shape: &[usize]| plain(DType::F16, shape), |shape: &[usize]| plain(DType::F32, shape));
    let turned = Desc::new(DType::F32, Layout::contiguous(&[4, 12])?.transpose(0, 1)?);
    let (long, cache) = (half(&[1, 131_072, 32, 128]), half(&[1, 131_072, 8, 128]));
    let rows = [3 << 20, 64];
    let calls: [(_, _, &[_], Vec<_>, u64); _] = [
        (&baseline, "matmul", &[], vec![half(&[1024, 4096]), half(&[4096, 32_000])], 160),
        (&baseline, "matmul", &[], vec![turned, single(&[4, 3_000_000])], 1),
        (
            &baseline,
            "dequantize",
            &[("format", "q8_0")],
            vec![plain(DType::U8, &[34 * 1_250_000])],
            0,
        ),
        (&baseline, "attention", &[], vec![half(&[1, 1, 32, 128]), cache, cache], 520),
        (
            &baseline,
            "scatter_add",
            &[("axis", "1")],
            vec![single(&rows), plain(DType::I32, &rows), single(&rows)],
            256,
        ),
        (&nvidia, "attention", &[("causal", "true")], vec![long, cache, cache], 0),
    ];
    for (caps, name, attrs, inputs, mebibytes) in calls {
        let op = Op::parse(name, attrs, |_| false)?;
        let plan = Call::new(&op, &inputs, &op.infer(&inputs)?).plan(caps)?;
        assert!(
            plan.scratch().iter().sum::<u64>() <= mebibytes << 20,
            "{name}: {:?}",
            plan.scratch()
        );
    }
    Ok(())
}

#[test]
fn heads_that_interleave_over_more_than_a_binding_are_right() -> anyhow::Result<()> {
    // Few keys for many queries, and then the reverse, keep the work small.
    for (tokens, keys) in [(2100, 3), (1, 2100)] {
        let operand = |len| floats(&[1, len, 8, 16]);
        let inputs = vec![operand(tokens)?, operand(keys)?, operand(keys)?];
        let case =
            Case::new("attention".into(), Attention::new().into(), inputs, vec![operand(tokens)?])?;
        assert_passes(&case, shared(Profile::Tiny).backend());
    }
    Ok(())
}

#[test]
fn attention_with_empty_inputs_is_as_on_the_cpu() -> anyhow::Result<()> {
    let operand = |len, size| floats(&[2, len, 2, size]);
    for (keys, size) in [(5, 0), (0, 8), (0, 0)] {
        let mask = floats(&[3, keys])?;
        let inputs = vec![operand(3, size)?, operand(keys, size)?, operand(keys, 4)?, mask];
        let op = Op::parse("attention", &[], |name| name == "mask")?;
        let case = Case::new("attention".into(), op, inputs, vec![operand(3, 4)?])?;
        assert_passes(&case, shared(Profile::Native).backend());
    }
    Ok(())
}
