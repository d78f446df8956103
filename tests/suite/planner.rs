//! The planner needs no device, so these tests reach sizes and hardware that no test machine has.

use std::collections::HashSet;

use anyhow::Result;
use lanefold::{DType, Device, Profile};
use lanefold_conformance::{Entry, cases, example};
use lanefold_kernels::{Call, Caps, MAX_PARAM_BYTES, Plan, SubgroupSizes};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{call_of, gate_case, message, seeded};

/// The parts of a variant's name.
struct Tiling<'a> {
    word: usize,
    lanes: u32,
    rows: u32,
    route: &'a str,
}

fn tiling(variant: &str) -> Tiling<'_> {
    let parts: Vec<_> = variant.split('/').collect();
    let number =
        |index: usize| parts[index].trim_start_matches(char::is_alphabetic).parse::<u32>().unwrap();
    Tiling { word: number(0) as usize, lanes: number(1), rows: number(2), route: parts[3] }
}

fn assert_within_limits(plan: &Plan, caps: &Caps) {
    for launch in plan.launches() {
        assert!(launch.grid().iter().all(|len| (1..=caps.grid_axis).contains(len)));
        assert!(launch.windows().len() <= caps.bindings as usize);
        let room = if launch.kernel().takes_immediates() {
            caps.immediate_bytes as usize
        } else {
            MAX_PARAM_BYTES
        };
        assert!(size_of_val(launch.params()) <= room);
        for window in launch.windows() {
            assert!(window.start.is_multiple_of(caps.binding_alignment.into()));
            assert!(window.start < window.end && window.end - window.start <= caps.binding_bytes);
        }
    }
}

fn assert_fits(plan: &Plan, caps: &Caps, shape: [usize; 4], dtype: DType) {
    let Tiling { word, lanes, rows, route } = tiling(plan.variant());
    assert!(shape[3].is_multiple_of(word) && word * dtype.size() <= 16);
    assert!(lanes.is_power_of_two() && lanes * rows <= caps.workgroup_lanes);
    match (route, caps.subgroups) {
        ("lane", _) => assert_eq!(lanes, 1),
        ("workgroup", _) => assert!(16 * lanes * rows <= caps.workgroup_bytes),
        ("butterfly", Some(sizes)) => assert!(lanes <= sizes.min()),
        ("subgroup", Some(sizes)) => assert!(lanes == sizes.min() && lanes == sizes.max()),
        ("subgroup-workgroup", Some(sizes)) => assert!(lanes > sizes.min()),
        _ => panic!("{route} cannot run with {:?}", caps.subgroups),
    }
    assert!(caps.subgroups.is_none_or(|sizes| (lanes * rows).is_multiple_of(sizes.max())));

    assert_within_limits(plan, caps);
    let (mut seats, mut traffic) = (0, 0);
    for launch in plan.launches() {
        seats += launch.grid().iter().map(|&len| len as usize).product::<usize>() * rows as usize;
        traffic += launch.traffic() as usize;
    }
    assert!(seats >= shape[..3].iter().product());
    assert_eq!(
        traffic,
        6 * shape.iter().product::<usize>() * dtype.size(),
        "each row is launched once"
    );
}

fn assert_every_variant_fits(caps: &Caps, shape: [usize; 4], dtype: DType) -> lanefold::Result<()> {
    let call = call_of(&gate_case(shape, dtype));
    let variants = call.variants(caps)?;
    assert_eq!(variants.iter().map(|it| &it.name).collect::<HashSet<_>>().len(), variants.len());
    let first = variants.iter().find(|it| it.rejection.is_none()).expect("some variant is valid");
    assert_eq!(call.plan(caps)?.variant(), first.name);
    for variant in &variants {
        let plan = call.plan_variant(caps, &variant.name);
        match variant.rejection {
            None => assert_fits(&plan?, caps, shape, dtype),
            Some(reason) => assert!(message(plan).ends_with(reason)),
        }
    }
    Ok(())
}

fn shape() -> impl Strategy<Value = [usize; 4]> {
    let width =
        prop_oneof![1..70_usize, (1..1000_usize).prop_map(|words| 8 * words), 1..100_000_usize];
    let elements = (0..25_u32).prop_flat_map(|log| 1_usize << log..2_usize << log);
    (1..4_usize, elements, 1..6_usize, width).prop_map(|(batch, elements, streams, width)| {
        [batch, elements.div_ceil(batch * streams * width), streams, width]
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn plans_fit_any_subgroup_sizes(shape in shape(), dtype in select(DType::FLOATS), a in 2..8_u32, b in 2..8_u32) {
        let mut caps = Caps::preset("amd")?;
        caps.subgroups = SubgroupSizes::new(1 << a.min(b), 1 << a.max(b));
        prop_assert!(caps.subgroups.is_some());
        assert_every_variant_fits(&caps, shape, dtype)?;
    }

    #[test]
    fn plans_fit_every_preset(shape in shape(), dtype in select(DType::FLOATS), profile in select(Profile::ALL)) {
        for (_, caps) in Caps::presets() {
            let caps = profile.lower(caps);
            assert_fits(&call_of(&gate_case(shape, dtype)).plan(&caps)?, &caps, shape, dtype);
        }
    }

    #[test]
    fn every_preset_with_subgroups_uses_them(shape in shape(), dtype in select(DType::FLOATS)) {
        for (name, caps) in Caps::presets().filter(|(_, caps)| caps.subgroups.is_some()) {
            let plan = call_of(&gate_case(shape, dtype)).plan(&caps)?;
            prop_assert_ne!(tiling(plan.variant()).route, "workgroup", "{}", name);
        }
    }
}

#[test]
fn metal_gets_subgroups_and_8x8_matrices_whether_or_not_it_knows_their_size() -> Result<()> {
    let calls: [(&str, &[usize], [&str; 2]); _] = [
        ("matmul", &[1024, 1024], ["matrix/"; 2]),
        ("attention", &[1, 512, 8, 64], ["matrix/"; 2]),
        ("engram_gate", &[1, 4096, 4, 5120], ["/subgroup-workgroup/"; 2]),
        ("rms_norm", &[65_536, 128], ["/butterfly/", "/subgroup-workgroup/"]),
    ];
    for (name, shape, routes) in calls {
        let op = Entry::named(name)?.op(&[], shape, DType::F16)?;
        let call = call_of(&example(&op, shape, DType::F16)?);
        for (preset, route) in ["apple", "metal"].into_iter().zip(routes) {
            let plan = call.plan(&Caps::preset(preset)?)?;
            assert!(plan.variant().contains(route), "{name} on {preset} is {}", plan.variant());
            let wgsl = plan.launches()[0].kernel().wgsl()?;
            assert_eq!(wgsl.contains("coop_mat8x8"), route == "matrix/");
        }
    }
    Ok(())
}

#[test]
fn tensors_far_above_a_binding_or_a_grid_are_split() -> Result<()> {
    let mut one_group = Caps::baseline();
    one_group.grid_axis = 2;
    for (caps, shape) in [
        (Caps::preset("nvidia")?, [1, 1 << 19, 4, 5120]),
        (Caps::preset("apple")?, [3, 1 << 30, 1, 1]),
        (Caps::baseline(), [7, 4099, 4, 7168]),
        (one_group, [1, 1001, 3, 64]),
    ] {
        let plan = call_of(&gate_case(shape, DType::F16)).plan(&caps)?;
        assert!(plan.launches().len() > 1);
        assert_fits(&plan, &caps, shape, DType::F16);
    }
    Ok(())
}

#[test]
fn a_growing_sequence_stops_needing_new_kernels() -> Result<()> {
    let (caps, mut kernels) = (Caps::preset("nvidia")?, HashSet::new());
    for tokens in 1..=2048 {
        let plan = call_of(&gate_case([1, tokens, 4, 5120], DType::BF16)).plan(&caps)?;
        kernels.insert(plan.launches()[0].kernel().clone());
    }
    assert!(kernels.len() <= 3, "{kernels:#?}");
    Ok(())
}

#[test]
fn few_rows_get_more_lanes_and_short_rows_share_a_workgroup() -> Result<()> {
    let caps = Caps::preset("nvidia")?;
    let variant =
        |shape| call_of(&gate_case(shape, DType::F16)).plan(&caps).unwrap().variant().to_owned();
    assert_eq!(variant([1, 4096, 4, 1024]), "word8/lanes32/rows4/subgroup/held");
    assert_eq!(variant([1, 1, 4, 1024]), "word8/lanes128/rows1/subgroup-workgroup/held");
    assert_eq!(variant([1, 4096, 4, 64]), "word8/lanes8/rows16/butterfly/held");
    assert_eq!(variant([1, 4096, 4, 8]), "word8/lanes1/rows128/lane/held");
    assert_eq!(variant([1, 4096, 4, 4095]), "word1/lanes256/rows1/subgroup-workgroup/rewalked");
    Ok(())
}

#[test]
fn a_row_that_cannot_fit_is_a_clear_error() {
    let plan = |caps, width| message(call_of(&gate_case([1, 2, 1, width], DType::F32)).plan(&caps));
    assert_eq!(
        plan(Profile::Tiny.lower(Caps::baseline()), 300_000),
        "engram_gate is not supported here: one row of key needs a binding of 1200000 bytes, and the limit is 1048576"
    );
    assert!(
        plan(Caps::baseline(), 1 << 40).ends_with("a row is too wide for one workgroup to walk")
    );
}

#[test]
fn every_conformance_case_fits_every_preset() -> Result<()> {
    let cpu = Device::cpu();
    for case in cases()? {
        let (inputs, outputs) = case.views(cpu.backend())?;
        let call = Call::on_views(case.op(), &inputs, &outputs);
        for (_, caps) in Caps::presets() {
            assert_within_limits(&call.plan(&caps)?, &caps);
        }
    }
    Ok(())
}

#[test]
fn general_ops_on_tensors_far_above_a_binding_are_split() -> Result<()> {
    let mut caps = Caps::baseline();
    caps.buffer_bytes = 1 << 34;
    let calls: [(&str, &[&str]); _] = [
        ("gelu", &[]),
        ("add", &[]),
        ("sum", &[]),
        ("sum", &["axes=0"]),
        ("argmax", &["axes=0"]),
        ("mean", &["axes=1"]),
        ("cumsum", &["axis=0"]),
        ("cumsum", &["axis=1"]),
        ("layer_norm", &["residual"]),
        ("softmax", &[]),
        ("topk", &["k=3"]),
        ("index_select", &[]),
    ];
    let shape = [100_003, 4100];
    for (name, options) in calls {
        let op = Entry::named(name)?.op(options, &shape, DType::F16)?;
        let plan = call_of(&example(&op, &shape, DType::F16)?).plan(&caps)?;
        assert!(plan.launches().len() > 1, "{name}");
        assert_within_limits(&plan, &caps);
    }
    Ok(())
}

#[test]
fn sampling_experts_and_a_scan_fit_any_device_at_full_size() -> Result<()> {
    let desc = lanefold_core::Desc::contiguous;
    let (f32s, bytes) = (|shape| desc(DType::F32, shape), |shape| desc(DType::U8, shape));
    let experts = |tokens| {
        let (blocks, scales) = (bytes(&[128, 5760, 1440])?, bytes(&[128, 5760, 90])?);
        let (input, index) = (desc(DType::F32, &[tokens, 2880])?, desc(DType::I64, &[4, tokens])?);
        anyhow::Ok(vec![input, blocks, scales, index])
    };
    let terms = vec![f32s(&[8192, 2880])?, f32s(&[4, 8192, 2880])?, f32s(&[8192, 4])?];
    // The last is the most launches that a large GPU may take.
    let calls: [(&str, &[_], _, _); _] = [
        ("sample", &[("temperature", "0")], vec![f32s(&[1, 128_256])?], 2),
        ("sample", &[("top_p", "0.9")], vec![f32s(&[1, 262_144])?], 2),
        ("sample", &[("top_p", "0.9"), ("top_k", "40")], vec![f32s(&[1, 128_256])?], 3),
        ("topk", &[("k", "100")], vec![f32s(&[1 << 20])?], 4),
        ("expert_matmul", &[("format", "mxfp4")], experts(1)?, 1),
        ("expert_matmul", &[("format", "mxfp4")], experts(512)?, 5),
        ("expert_matmul", &[("format", "mxfp4")], experts(8192)?, 20),
        ("accumulate", &[], terms, 1),
        ("polar_scan", &[], vec![f32s(&[4, 384, 16])?, bytes(&[1 << 20, 24, 16])?], 1),
    ];
    for (name, attrs, inputs, most) in calls {
        let op = lanefold::Op::parse(name, attrs, |_| false)?;
        let call = Call::new(&op, &inputs, &op.infer(&inputs)?);
        for (preset, caps) in Caps::presets() {
            let plan = call.plan(&caps)?;
            assert_within_limits(&plan, &caps);
            let launches = plan.launches().len();
            assert!(preset != "nvidia" || launches <= most, "{name} {attrs:?} takes {launches}");
        }
    }
    Ok(())
}

#[test]
fn a_variant_is_of_the_ops_own_kernel_and_not_of_a_pass_before_it() -> Result<()> {
    let caps = Caps::preset("nvidia")?;
    for (name, shape, own) in
        [("cumsum", [4, 100_000], "reduce/scan_rows"), ("index_add", [64, 64], "index/scatter")]
    {
        let op = Entry::named(name)?.op(&[], &shape, DType::F32)?;
        let call = call_of(&example(&op, &shape, DType::F32)?);
        let (usual, variants) = (call.plan(&caps)?, call.variants(&caps)?);
        let other = variants.iter().rfind(|it| it.rejection.is_none()).unwrap();
        let forced = call.plan_variant(&caps, &other.name)?;
        let pairs = usual.launches().iter().zip(forced.launches()).filter(|(a, b)| a != b);
        assert_eq!(Vec::from_iter(pairs.map(|(launch, _)| launch.kernel().name())), [own]);
    }
    Ok(())
}

#[test]
fn an_unknown_variant_is_refused_even_where_there_is_no_choice() -> Result<()> {
    let op = Entry::named("dequantize")?.op(&[], &[4, 64], DType::F32)?;
    let (call, caps) = (call_of(&example(&op, &[4, 64], DType::F32)?), Caps::baseline());
    assert_eq!(call.variants(&caps)?, []);
    assert!(message(call.plan_variant(&caps, "any")).contains("no variant is called any"));
    Ok(())
}
