//! Tensors above the binding limit, in layouts that make a window hard to find.

use lanefold::{DType, Profile};
use lanefold_conformance::{Case, Entry, entries, example};
use lanefold_core::Layout;
use lanefold_kernels::Caps;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::{assert_passes, call_of, seeded, shared};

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
