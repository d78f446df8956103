//! Random calls of every op, in random layouts, against the CPU reference.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use lanefold::{DType, Device, Op, Profile, Quant};
use lanefold_conformance::{Case, Entry, Operand, Outcome, entries, example};
use lanefold_core::Layout;
use lanefold_kernels::Call;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::strategy::{Union, ValueTree};
use proptest::test_runner::TestRunner;
use proptest::{collection, option};

use crate::support::{gpu, outcome, seeded, seeded_by, shared};

/// The inputs whose values must stay in range, and so cannot be repeated or written over.
const INDICES: &[&str] =
    &["index", "positions", "lengths", "offsets", "key_offsets", "vocab_sizes"];

/// How to lay one operand out. Axes count modulo its rank.
#[derive(Clone, Debug)]
struct Twist {
    swap: (usize, usize),
    flip: Option<usize>,
    broadcast: Option<usize>,
    /// Elements left out after each row, as it is stored.
    padding: usize,
    step: usize,
    offset: usize,
}

prop_compose! {
    fn twist()(
        swap in (0..4_usize, 0..4_usize),
        flip in option::weighted(0.4, 0..4_usize),
        broadcast in option::weighted(0.2, 0..4_usize),
        padding in select(&[0, 0, 1, 2, 8, 16][..]),
        step in select(&[1, 1, 1, 1, 2, 3][..]),
        offset in select(&[0, 0, 1, 2, 8, 16, 300][..]),
    ) -> Twist {
        Twist { swap, flip, broadcast, padding, step, offset }
    }
}

impl Twist {
    fn apply(&self, plain: &Layout, may_repeat: bool) -> lanefold::Result<Layout> {
        let rank = plain.rank();
        if rank == 0 || plain.is_empty() {
            return plain.at_offset(self.offset);
        }
        let (a, b, last) = (self.swap.0 % rank, self.swap.1 % rank, rank - 1);
        let mut stored = plain.transpose(a, b)?.shape().to_vec();
        let row = stored[last] * self.step;
        stored[last] = row + self.padding;
        let mut layout = Layout::contiguous(&stored)?.at_offset(self.offset)?;
        layout = layout.narrow(last, 0, row)?.step_by(last, self.step)?.transpose(a, b)?;
        if let Some(axis) = self.flip {
            layout = layout.flip(axis % rank)?;
        }
        match self.broadcast.filter(|_| may_repeat) {
            Some(axis) => layout.narrow(axis % rank, 0, 1)?.broadcast_to(plain.shape()),
            None => Ok(layout),
        }
    }
}

/// Short axes, one of which may be long. A few shapes are empty.
fn shape(entry: &Entry) -> impl Strategy<Value = Vec<usize>> + use<> {
    let ranks = match (entry.family(), entry.name()) {
        ("rope" | "engram" | "attention", _) => 4..=4,
        ("matmul", _) => 2..=4,
        (_, "expert_matmul") => 2..=3,
        ("hash", _) | (_, "unpack") => 2..=2,
        ("sequence" | "causal", _) => 3..=3,
        ("conv", _) => 3..=4,
        ("map" | "reduce" | "random", _) => 0..=5,
        _ => 1..=4,
    };
    let long = prop_oneof![
        1 => Just(0),
        8 => 1..40_usize,
        8 => (1..80_usize).prop_map(|words| 8 * words),
        4 => 1..3000_usize,
    ];
    if matches!(entry.family(), "matmul" | "attention") || entry.name() == "expert_matmul" {
        return product_shape(entry, ranks).boxed();
    }
    if entry.family() == "conv" {
        let channels = select(&[1, 2, 3, 4, 6, 8, 16, 24][..]);
        let shapes = (collection::vec(1..10_usize, ranks.start() - 1..*ranks.end()), channels);
        return shapes.prop_map(|(leading, channels)| [leading, vec![channels]].concat()).boxed();
    }
    let axes = collection::vec(1..6_usize, ranks);
    (axes, long, option::of(any::<Index>()))
        .prop_map(|(mut shape, long, place)| {
            if let Some(last) = shape.len().checked_sub(1) {
                shape[place.map_or(last, |place| place.index(last + 1))] = long;
            }
            shape
        })
        .boxed()
}

/// Rows or tokens on either side of a tile, and a last axis that is often a whole number of blocks.
fn product_shape(
    entry: &Entry,
    ranks: RangeInclusive<usize>,
) -> impl Strategy<Value = Vec<usize>> + use<> {
    let (rows_from_last, last) = match entry.name() {
        "attention" => (2, prop_oneof![1..40_usize, select(&[16, 32, 64, 80, 128][..])]),
        _ => (1, prop_oneof![0..140_usize, select(&[32, 96, 256, 256, 512][..])]),
    };
    let rows = prop_oneof![0..10_usize, 10..140_usize];
    (collection::vec(1..4_usize, ranks), rows, last).prop_map(move |(mut shape, rows, last)| {
        let end = shape.len() - 1;
        (shape[end - rows_from_last], shape[end]) = (rows, last);
        shape
    })
}

/// The plainest product is square, and the plainest attention has a key for each query. This gives a matmul
/// `count` columns, and an attention `count` keys, perhaps with one head for all.
fn oblong(plain: Case, count: usize, one_head: bool) -> lanefold::Result<Case> {
    let (op, mut inputs) = (plain.op(), plain.inputs().to_vec());
    let names = op.inputs();
    let (is_quantised, is_ragged) =
        (matches!(op, Op::Matmul(it) if it.format.is_some()), names.contains(&"offsets"));
    for (input, &name) in inputs.iter_mut().zip(names.iter()) {
        let mut shape = input.desc().shape().to_vec();
        let cut = match (op.name(), name) {
            ("matmul", "other" | "scales") if is_quantised => Some(0),
            ("matmul", "other" | "bias" | "residual") => Some(shape.len() - 1),
            // Lengths and offsets are drawn to fit the plainest keys.
            ("attention", "key" | "value" | "mask")
                if !is_ragged && !names.contains(&"lengths") =>
            {
                Some(1)
            }
            _ => None,
        };
        if let Some(axis) = cut {
            shape[axis] = count;
        }
        if one_head && op.name() == "attention" && matches!(name, "key" | "value") {
            let heads = shape.len() - 2;
            shape[heads] = 1;
        }
        *input = input.laid_out(|_| Layout::contiguous(&shape))?;
    }
    let outputs = op.infer(&Vec::from_iter(inputs.iter().map(|input| *input.desc())))?;
    Case::new(
        plain.name().into(),
        op.clone(),
        inputs,
        outputs.into_iter().map(Operand::new).collect(),
    )
}

/// Values of an attribute, as text, or `None` to leave it as the plainest call has it.
fn attribute(op: &str, name: &str, shape: &[usize]) -> Option<BoxedStrategy<String>> {
    fn text<T: ToString>(values: impl Strategy<Value = T> + 'static) -> BoxedStrategy<String> {
        values.prop_map(|value| value.to_string()).boxed()
    }
    fn list(values: impl Strategy<Value = Vec<usize>> + 'static) -> BoxedStrategy<String> {
        values.prop_map(|values| format!("{values:?}")).boxed()
    }
    let (rank, longest) = (shape.len(), shape.iter().copied().max().unwrap_or(1));
    let spatial =
        |values: Range<usize>| list(collection::vec(values, 1..=rank.saturating_sub(2).max(1)));
    Some(match name {
        "stride" => spatial(1..4),
        "dilation" if op != "causal_conv" => spatial(1..3),
        "padding" | "padding_after" | "output_padding" => spatial(0..3),
        "size" => spatial(if op.starts_with("resize") { 0..20 } else { 1..4 }),
        "groups" => text(select(vec![2, shape[rank - 1]])),
        "ceil" | "count_padding" | "align_corners" => text(any::<bool>()),
        "axis" => text(-(rank as isize)..rank.max(1) as isize),
        "axes" => list(subsequence((0..rank).collect::<Vec<_>>(), 0..=rank)),
        "before" | "after" => list(collection::vec(0..4_usize, rank)),
        "keepdim" | "descending" | "largest" | "causal" | "interleaved" | "residual"
        | "reset_on_eos" => text(any::<bool>()),
        "zero" => text(Just("copysign")),
        "max_ngram_size" => text(2..6),
        "n_head_per_ngram" | "dilation" => text(1..6),
        "pad_id" => text(-2..9),
        "k" | "top_k" | "tokens" | "total" => text(0..=longest),
        "alpha" | "scale" | "shift" | "value" | "window" | "temperature" => text(0..4),
        "top_p" => text(select(&[0.0, 0.313, 0.917][..])),
        "format" => text(select(Quant::ALL)),
        "precision" => text(select(&["fast", "exact"][..])),
        "activation" if op == "causal_conv" => text(Just("silu")),
        "activation" => text(select(&["relu", "gelu", "gelu_tanh", "silu"][..])),
        "seed" => text(any::<u64>()),
        "dtype" if op == "cast" => text(select(DType::ALL)),
        _ => return None,
    })
}

/// The plainest operands for some attributes and optional inputs of the op.
fn plain_case(entry: Entry) -> impl Strategy<Value = Case> {
    let calls = (shape(&entry), select(entry.dtypes())).prop_flat_map(move |(shape, dtype)| {
        let attributes = entry.attributes().filter_map(|(name, _)| {
            let values = attribute(entry.name(), name, &shape)?;
            Some(values.prop_map(move |value| format!("{name}={value}")).boxed())
        });
        let inputs = entry.optional_inputs().map(|name| Just(name.to_string()).boxed());
        let options: Vec<_> = attributes.chain(inputs).map(option::of).collect();
        (Just(shape), Just(dtype), options)
    });
    let calls = (calls, 0..140_usize, any::<bool>());
    calls.prop_filter_map(
        "the op's rule refuses it",
        move |((shape, dtype, options), count, one_head)| {
            let options: Vec<_> = options.iter().flatten().map(String::as_str).collect();
            let plain = example(&entry.op(&options, &shape, dtype).ok()?, &shape, dtype).ok()?;
            oblong(plain, count, one_head).ok()
        },
    )
}

/// Lays each operand out anew, and moves some into the buffer of the first output.
fn twisted_case(plain: Case) -> impl Strategy<Value = Case> {
    let each = (option::weighted(0.4, twist()), prop::bool::weighted(0.25));
    let twists = collection::vec(each, plain.op().operand_names().len());
    (twists, select(DType::INDICES)).prop_map(move |(twists, index_dtype)| {
        let (names, first_output) = (plain.op().operand_names(), plain.inputs().len());
        let multiplies =
            matches!(plain.op(), Op::Matmul(_) | Op::Dequantize(_) | Op::ExpertMatmul(_));
        let twisted =
            |(at, (&operand, (twist, shares))): (usize, (&Operand, (Option<Twist>, _)))| {
                let mut operand = operand;
                let is_index = INDICES.contains(&names[at]);
                let is_data = at < first_output && !is_index;
                // A byte can hold an index that is drawn at random, but not every cumulative length.
                let too_narrow = names[at].ends_with("offsets") && index_dtype == DType::U8;
                // A hash's sizes have the dtype of its ids.
                if is_index && !too_narrow && names[at] != "vocab_sizes" {
                    operand = operand.with_dtype(index_dtype);
                }
                if let Some(twist) = twist {
                    // One byte repeated along a row would not make valid blocks.
                    let may_repeat =
                        is_data && !(multiplies && operand.desc().dtype() == DType::U8);
                    operand = operand.laid_out(|layout| twist.apply(layout, may_repeat)).unwrap();
                }
                // Inputs that overlap must have one dtype, or each would read the other's bytes.
                let may_share =
                    is_data && operand.desc().dtype() == plain.outputs()[0].desc().dtype();
                if at == first_output || shares && may_share { operand.sharing(0) } else { operand }
            };
        let operands = plain.inputs().iter().chain(plain.outputs());
        let mut inputs: Vec<_> = operands.zip(twists).enumerate().map(twisted).collect();
        let outputs = inputs.split_off(first_output);
        Case::new(plain.name().into(), plain.op().clone(), inputs, outputs).unwrap()
    })
}

fn case_of(family: &str) -> impl Strategy<Value = Case> + use<> {
    let ops = entries().filter(|entry| entry.family() == family).map(plain_case);
    Union::new(ops).prop_flat_map(twisted_case)
}

/// Each family is as likely as the next, however many ops it has.
fn any_case() -> impl Strategy<Value = Case> {
    let families: BTreeSet<_> = entries().map(|entry| entry.family()).collect();
    Union::new(families.into_iter().map(case_of))
}

/// Runs the planner's choice, and then any valid variant that `forced` picks.
fn agrees(case: &Case, profile: Profile, forced: Option<Index>) -> Result<(), TestCaseError> {
    let (trial, gpu) = (case.prepare()?, gpu(shared(profile)));
    let outcome = pollster::block_on(trial.run(gpu));
    prop_assert!(matches!(outcome, Outcome::Passed(_)), "{} {outcome}", case.name());

    let (inputs, outputs) = case.views(gpu)?;
    let mut valid = Call::on_views(case.op(), &inputs, &outputs).variants(gpu.caps())?;
    valid.retain(|variant| variant.rejection.is_none());
    if let Some(pick) = forced.filter(|_| !valid.is_empty()) {
        let name = &pick.get(&valid).name;
        let run =
            trial.run_with(gpu, |op, inputs, outputs| gpu.run_variant(name, op, inputs, outputs));
        let outcome = pollster::block_on(run);
        prop_assert!(matches!(outcome, Outcome::Passed(_)), "{} as {name} {outcome}", case.name());
    }
    Ok(())
}

/// Each profile has a seed of its own, so that between them they try more calls.
fn any_call_agrees(profile: Profile) {
    let calls = (any_case(), option::weighted(0.3, any::<Index>()));
    let mut runner = TestRunner::new(seeded_by(profile as u64, 60));
    if let Err(failure) = runner.run(&calls, |(case, forced)| agrees(&case, profile, forced)) {
        panic!("{failure}");
    }
}

#[test]
fn under_native() {
    any_call_agrees(Profile::Native);
}

#[test]
fn under_baseline() {
    any_call_agrees(Profile::Baseline);
}

#[test]
fn under_no_subgroups() {
    any_call_agrees(Profile::NoSubgroups);
}

#[test]
fn under_no_matrix() {
    any_call_agrees(Profile::NoMatrix);
}

#[test]
fn under_tiny() {
    any_call_agrees(Profile::Tiny);
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_variant_of_the_gate_agrees_in_any_layout(
        case in case_of("engram"),
        profile in select(Profile::ALL),
        forced in any::<Index>(),
    ) {
        agrees(&case, profile, Some(forced))?;
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_variant_of_a_product_agrees_in_any_layout(
        case in prop_oneof![case_of("matmul"), case_of("attention"), case_of("conv")],
        profile in select(Profile::ALL),
        forced in any::<Index>(),
    ) {
        agrees(&case, profile, Some(forced))?;
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_variant_of_a_selection_or_a_routed_op_agrees_in_any_layout(
        case in Union::new(["sort", "sample", "experts", "search"].map(case_of)),
        profile in select(Profile::ALL),
        forced in any::<Index>(),
    ) {
        agrees(&case, profile, Some(forced))?;
    }
}

/// Calls that break an op's rule are drawn again, which must not leave any op out.
#[test]
fn every_op_is_drawn_in_calls_that_the_cpu_passes() {
    let (mut runner, cpu) = (TestRunner::new(seeded(1)), Device::cpu());
    for entry in entries() {
        let calls = plain_case(entry).prop_flat_map(twisted_case);
        for _ in 0..10 {
            let case = calls.new_tree(&mut runner).unwrap().current();
            assert_eq!(outcome(&case, cpu.backend()), Outcome::Passed(0.0), "{case:?}");
        }
    }
}
