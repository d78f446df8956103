use lanefold_core::op::{Expr, Map};
use lanefold_core::{Array, DType, Result};
use serde::Serialize;

use crate::kernel::Spec;
use crate::matrices::Matrices;
use crate::planner::{Operand, Pick, Planner};
use crate::rows::{Addressing, Fold, Rows, Tiling, Walk};
use crate::{Call, Caps, Plan, Route, Source};

/// A small test of something that drivers advertise and sometimes get wrong.
#[derive(Debug)]
#[non_exhaustive]
pub struct Probe {
    /// Reads operand 0 and writes operand 1.
    pub plan: Plan,
    /// What operand 0 must hold.
    pub input: Array,
    /// What a sound driver leaves in operand 1, bit for bit.
    pub expected: Array,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ProbeFold {
    fold: Fold,
    addressing: Addressing,
}

impl Spec for ProbeFold {
    const TEMPLATE: &str = "runtime/probe_fold";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ProbePack {}

impl Spec for ProbePack {
    const TEMPLATE: &str = "runtime/probe_pack";
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ProbeMatrix {
    matrices: Matrices,
}

impl Spec for ProbeMatrix {
    const TEMPLATE: &str = "runtime/probe_matrix";
}

impl Probe {
    /// Multiplies a fragment by itself and by its transpose, if the device has cooperative matrices.
    pub fn matrices(caps: &Caps) -> Result<Option<Self>> {
        let Some(matrices) = Matrices::new(caps, 4) else { return Ok(None) };
        let side = matrices.side as usize;
        let at = |row: usize, column: usize| ((row * side + column) * 37 % 101) as f64 - 50.0;
        let places = || (0..side * side).map(|index| (index / side, index % side));
        let sum = |(i, j)| (0..side).map(|k| at(i, k) * (at(k, j) + at(j, k))).sum::<f64>();
        let input = Array::from_values(DType::F16, &[side, side], places().map(|(i, j)| at(i, j)))?;
        let expected = Array::from_values(DType::F32, &[side, side], places().map(sum))?;

        let mut planner = Planner::new("self-check", caps, Pick::First)?;
        let mut launch = planner.bind(&operands(&input, &expected).map(|it| it.in_words(4)))?;
        launch.use_matrices();
        planner.launch(launch, ProbeMatrix { matrices }, 1)?;
        Ok(Some(Self { plan: planner.finish(), input, expected }))
    }

    /// One probe for each subgroup route that a device with `caps` can take.
    pub fn subgroups(caps: &Caps) -> Result<Vec<Self>> {
        let Some(sizes) = caps.subgroups else { return Ok(Vec::new()) };
        caps.check()?;
        let routes = [
            (Route::Butterfly, sizes.min()),
            (Route::Subgroup, sizes.min()),
            (Route::SubgroupWorkgroup, Fold::large_workgroup(caps)),
        ];
        let folds = routes.map(|(route, lanes)| Fold::new(caps, route, lanes, 0)).into_iter();
        folds
            .filter(|fold| fold.admit(caps, 2).is_ok())
            .map(|fold| Self::fold(caps, fold))
            .collect()
    }

    /// Every lane must learn its row's sum, and the first lane that holds the row's maximum.
    fn fold(caps: &Caps, fold: Fold) -> Result<Self> {
        // The odd row leaves the last workgroup part empty.
        let shape @ [rows, lanes] = [2 * fold.rows as usize + 1, fold.lanes as usize];
        let values: Vec<_> = (0..rows * lanes).map(|index| (index * 37 % 101) as f64).collect();
        let answers = values.chunks(lanes).flat_map(|row| {
            let argmax = (0..lanes).fold(0, |best, at| if row[at] > row[best] { at } else { best });
            std::iter::repeat_n(row.iter().sum::<f64>() * lanes as f64 + argmax as f64, lanes)
        });
        let expected = Array::from_values(DType::F32, &shape, answers)?;
        let input = Array::from_values(DType::F32, &shape, values)?;

        let mut planner = Planner::new("self-check", caps, Pick::First)?;
        let tiling = Tiling { word: 1, fold, walk: Walk::new(lanes as u64, fold.lanes, false) };
        let rows = Rows::new(operands(&input, &expected).into());
        rows.launch(&mut planner, &tiling, |_, addressing| ProbeFold { fold, addressing })?;
        Ok(Self { plan: planner.finish(), input, expected })
    }

    /// Takes exponentials that are not finite, for `caps` that claim to have no [fast math](Caps::fast_math).
    pub fn non_finite(caps: &Caps) -> Result<Self> {
        let cases = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1e30];
        let input = Array::from_values(DType::F32, &[4], cases)?;
        let expected = Array::from_values(DType::F32, &[4], [2.0, 1.0, 0.0, 0.0])?;
        let x = Expr::input(0);
        let op = Map::new(x.clone().exp().isnan().select(2.0, x.sigmoid()), 1)?.into();
        let plan = Call::new(&op, &[*input.desc()], &[*expected.desc()]).plan(caps)?;
        Ok(Self { plan, input, expected })
    }

    /// Narrows hard cases to f16 or bf16, for `caps` that claim to [pack it quickly](Caps::packs_quickly).
    pub fn pack(caps: &Caps, dtype: DType) -> Result<Self> {
        let ulp = 0.5_f64.powi(dtype.precision() as i32 - 1);
        let near_one = [0.5, 0.51, 0.75, 1.5].map(|ulps| 1.0 + ulps * ulp);
        let mut magnitudes = [&near_one[..], &[0.0, f32::MAX.into(), f64::INFINITY]].concat();
        if dtype == DType::F16 {
            let subnormal = [0.5, 0.75, 1.0, 1.5, 2.5, 1023.5].map(|steps| steps * 2_f64.powi(-24));
            magnitudes.extend(subnormal.into_iter().chain([65_519.0, 65_520.0, 70_000.0]));
        } else {
            let tiny = near_one.into_iter().chain([0.75]);
            magnitudes.extend(tiny.map(|x| x * f64::from(f32::MIN_POSITIVE)));
        }
        let values: Vec<_> = magnitudes.into_iter().flat_map(|x| [x, -x]).collect();
        let pairs = values.len() / 2;
        let input = Array::from_values(DType::F32, &[pairs, 2], values.iter().copied())?;
        // The quick way to bf16 would truncate a subnormal, so it needs a device that flushes them.
        let flushed = |x: f64| if (x as f32).is_subnormal() { 0_f64.copysign(x) } else { x };
        let expected = Array::from_values(dtype, &[pairs, 2], values.into_iter().map(flushed))?;

        let mut planner = Planner::new("self-check", caps, Pick::First)?;
        let mut launch =
            planner.bind(&operands(&input, &expected).map(|operand| operand.in_words(2)))?;
        launch.param("words", pairs as u32);
        planner.launch(launch, ProbePack {}, 1)?;
        Ok(Self { plan: planner.finish(), input, expected })
    }
}

fn operands(input: &Array, output: &Array) -> [Operand; 2] {
    let output = Operand::new("output", output.desc(), Source::Operand(1));
    [Operand::new("input", input.desc(), Source::Operand(0)), output.written_as("output")]
}
