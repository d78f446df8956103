//! `tests/data/models/make_engram.py` makes the layer, and what PyTorch gives for it.

use anyhow::Result;
use lanefold::{DType, Device, Profile, Tensor};
use lanefold_models::checkpoint::Weights;
use lanefold_models::engram::{Engram, Hashing, Parameters, Table};

use super::data;
use crate::support::{message, read, shared};
use crate::tensor::check::{assert_near, on_every_device};

const TOKENS: usize = 14;

/// The names of each table's values and scales.
const TABLES: [(&str, Option<&str>); 5] = [
    ("table.f32", None),
    ("table.f16", None),
    ("table.bf16", None),
    ("table.fp8", Some("scales.e8m0")),
    ("table.fp8", Some("scales.f32")),
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    V41,
    Paper,
}

struct Stored(Weights);

impl Stored {
    fn on(device: &Device) -> Result<Self> {
        Ok(Self(Weights::open(data("engram.safetensors"), device)?))
    }

    fn get(&self, name: &str, dtype: DType) -> Result<Tensor> {
        Ok(self.0.tensor(name, self.0.shape(name)?, dtype)?)
    }

    fn integers(&self, name: &str) -> Result<Vec<i64>> {
        Ok(self.get(name, DType::I64)?.to_vec()?)
    }

    fn ids(&self) -> Result<Vec<u32>> {
        Ok(self.integers("ids")?.into_iter().map(|id| id as u32).collect())
    }

    fn hashing(&self) -> Result<Hashing> {
        let hashing =
            Hashing::new(3, &self.integers("multipliers")?, &self.integers("head_sizes")?);
        Ok(hashing.compression(&self.integers("compression")?).pad_id(2))
    }

    fn parameters(&self, dtype: DType) -> Result<Parameters> {
        let [key, query] = ["key_norm", "query_norm"].map(|name| self.get(name, DType::F32));
        Ok(Parameters::new(self.get("projection", dtype)?, &key?, &query?).epsilon(1e-6))
    }

    fn layer(&self, form: Form, table: Table, dtype: DType) -> Result<Engram> {
        let (mut hashing, mut parameters) = (self.hashing()?, self.parameters(dtype)?);
        if form == Form::Paper {
            hashing = hashing.eos_token_id(5);
            let (norm, conv) = (self.get("conv_norm", DType::F32)?, self.get("conv", dtype)?);
            parameters = parameters.conv(&norm, &conv).bias(&self.get("bias", dtype)?);
        }
        Ok(Engram::new(hashing, table, parameters, dtype)?)
    }

    /// The output, from calls of `step` tokens whose lookups all start before the first is added.
    fn run(&self, form: Form, table: Table, dtype: DType, step: usize) -> Result<Tensor> {
        let layer = self.layer(form, table, dtype)?;
        let mut state = layer.state(2);
        let (hidden, mask) = (self.get("hidden", dtype)?, self.get("mask", DType::Bool)?);
        let (ids, mut calls) = (self.ids()?, Vec::new());
        for start in (0..TOKENS).step_by(step) {
            let len = step.min(TOKENS - start);
            let ids = ids.chunks(TOKENS).flat_map(|text| &text[start..start + len]);
            let ids: Vec<_> = ids.copied().collect();
            calls.push((start, len, layer.look_up(&ids, &mut state)?));
        }
        for (start, len, lookup) in calls {
            let mask = Some(mask.narrow(1, start, len)?).filter(|_| form == Form::V41);
            layer.add_to(&hidden.narrow(1, start, len)?, &lookup, mask.as_ref(), &mut state)?;
        }
        Ok(hidden)
    }

    fn expected(&self, form: Form) -> Result<Tensor> {
        self.get(if form == Form::Paper { "output.paper" } else { "output.v41" }, DType::F32)
    }

    fn fp8(&self) -> Result<Table> {
        Ok(Table::mapped(&self.0, "table.fp8", Some("scales.e8m0"))?)
    }
}

#[test]
fn both_forms_give_what_pytorch_gives_in_one_call_and_token_by_token() -> Result<()> {
    on_every_device(|device| {
        let stored = Stored::on(device)?;
        for form in [Form::V41, Form::Paper] {
            for table in [stored.fp8()?, Table::load(&stored.0, "table.f32", None)?] {
                let prefill = stored.run(form, table.clone(), DType::F32, TOKENS)?;
                assert_near(1e-5, &prefill, &stored.expected(form)?)?;
                for step in [1, 5] {
                    assert_near(
                        1e-5,
                        &stored.run(form, table.clone(), DType::F32, step)?,
                        &prefill,
                    )?;
                }
            }
        }
        Ok(())
    })
}

#[test]
fn a_table_gives_the_same_bits_in_every_type_and_place() -> Result<()> {
    let stored = Stored::on(shared(Profile::Native))?;
    let output = |table| read(&stored.run(Form::V41, table, DType::F32, TOKENS)?);
    let expected = output(stored.fp8()?)?;
    for (values, scales) in TABLES {
        for open in [Table::load, Table::mapped] {
            assert_eq!(output(open(&stored.0, values, scales)?)?, expected, "{values} {scales:?}");
        }
    }
    Ok(())
}

#[test]
fn in_16_bits_it_is_as_near_as_rounding_allows() -> Result<()> {
    let stored = Stored::on(shared(Profile::Native))?;
    for (dtype, tolerance) in [(DType::F16, 1e-2), (DType::BF16, 8e-2)] {
        let output = stored.run(Form::Paper, stored.fp8()?, dtype, TOKENS)?;
        assert_near(tolerance, &output, &stored.expected(Form::Paper)?)?;
    }
    Ok(())
}

#[test]
fn a_layer_that_cannot_be_is_refused_by_name() -> Result<()> {
    let stored = Stored::on(&Device::cpu())?;
    let (table, plain) = (stored.fp8()?, stored.parameters(DType::F32)?);
    let layer =
        |hashing, parameters| message(Engram::new(hashing, table.clone(), parameters, DType::F32));
    let hashed = |multipliers: &[i64], sizes: &[i64]| {
        layer(Hashing::new(3, multipliers, sizes), plain.clone())
    };
    let mapped = |values, scales| message(Table::mapped(&stored.0, values, scales));
    let scale = stored.get("conv_norm", DType::F32)?;
    #[rustfmt::skip]
    let refusals = [
        (hashed(&[1, 3, 5], &[7, 0, 7, 7]), "head_sizes holds a head size of 0"),
        (hashed(&[1, 3, 5], &[7, 7, 7]), "head_sizes has 3, expected as many for each of 2"),
        (hashed(&[1, 3], &[7; 4]), "multipliers has 2, too few for n-grams of 3"),
        (hashed(&[1, 3, 5], &[15, 15, 15, 16]), "the table has 60 rows, fewer than the 61"),
        (hashed(&[1, 3, 5], &[i64::MAX; 4]), "the table has 60 rows"),
        (hashed(&[1, 3, 5], &[7; 2]), "projection has shape [64, 256], expected [64, 128]"),
        (layer(stored.hashing()?, plain.clone().conv(&scale, &scale)), "Engram::new: the conv's weight has shape [3, 16]"),
        (layer(stored.hashing()?, stored.parameters(DType::F32)?.conv(&scale.t()?, &scale)), "Engram::new: the conv's norm_scale has shape [16, 3], expected [3, 16]"),
        (layer(stored.hashing()?, Parameters::new(stored.get("projection", DType::F32)?.to_dtype(DType::I32)?, &scale, &scale)), "Engram::new: projection has dtype i32"),
        (layer(stored.hashing()?, plain.clone().epsilon(-1.0)), "epsilon is -1"),
        (mapped("table.fp8", None), "Table: scales are missing"),
        (mapped("table.f16", Some("scales.f32")), "Table: values are f16"),
        (mapped("table.fp8", Some("projection")), "Table: scales have shape [64, 256]"),
        (mapped("ids", None), "engram.safetensors: tensor `ids` has type i64"),
        (mapped("conv", None), "tensor `conv` has shape [48, 1, 4], expected 2 axes"),
    ];
    for (error, cause) in refusals {
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn a_call_that_is_refused_changes_nothing() -> Result<()> {
    let stored = Stored::on(&Device::cpu())?;
    let layer = stored.layer(Form::Paper, stored.fp8()?, DType::F32)?;
    let (hidden, mut state) = (stored.get("hidden", DType::F32)?, layer.state(2));
    assert!(message(layer.look_up(&[1, 2, 3], &mut state)).contains("as many for each of 2"));
    assert!(message(layer.look_up(&[1, 20], &mut state)).contains("ids holds 20, beyond"));

    let lookup = layer.look_up(&stored.ids()?, &mut state)?;
    assert_eq!(
        message(layer.add_to(&hidden.narrow(1, 0, 1)?, &lookup, None, &mut state)),
        "Engram::add_to: hidden is f32 [2, 1, 3, 16], expected f32 [2, 14, 3, 16]"
    );
    let floats = stored.get("mask", DType::Bool)?.to_dtype(DType::F32)?;
    assert!(
        message(layer.add_to(&hidden, &lookup, &floats, &mut state)).contains("mask has dtype")
    );

    layer.add_to(&hidden, &lookup, None, &mut state)?;
    assert_near(1e-5, &hidden, &stored.expected(Form::Paper)?)
}

#[test]
fn a_lookup_is_added_once_in_order_and_to_its_own_layer() -> Result<()> {
    let stored = Stored::on(&Device::cpu())?;
    let [layer, other] = [(); 2].map(|()| stored.layer(Form::Paper, stored.fp8()?, DType::F32));
    let (layer, other) = (layer?, other?);
    let (mut state, mut others) = (layer.state(1), other.state(1));
    let add = |layer: &Engram, lookup, state: &mut _| -> lanefold::Result<_> {
        let hidden = Tensor::ones(&Device::cpu(), DType::F32, &[1, 1, 3, 16])?;
        layer.add_to(&hidden, lookup, None, state)?;
        hidden.to_vec::<f32>()
    };
    let (first, second) = (layer.look_up(&[1], &mut state)?, layer.look_up(&[2], &mut state)?);
    let mut branch = state.clone();

    assert!(message(other.look_up(&[1], &mut state)).ends_with("state is another layer's"));
    assert!(message(add(&other, &first, &mut state)).ends_with("state is another layer's"));
    let out_of_turn = "lookup is not this state's next";
    assert!(message(add(&other, &first, &mut others)).contains(out_of_turn));
    assert!(message(add(&layer, &second, &mut state)).contains(out_of_turn));
    for lookup in [&first, &second] {
        assert_eq!(add(&layer, lookup, &mut state)?, add(&layer, lookup, &mut branch)?);
        assert!(message(add(&layer, lookup, &mut state)).contains(out_of_turn));
    }
    Ok(())
}

#[test]
fn a_masked_token_still_gets_the_conv_of_those_before() -> Result<()> {
    let device = shared(Profile::Native);
    let stored = Stored::on(device)?;
    let layer = stored.layer(Form::Paper, stored.fp8()?, DType::F32)?;
    let (before, mut state) = (stored.get("hidden", DType::F32)?, layer.state(2));
    let (hidden, open) = (before.copy()?, Tensor::arange(device, DType::I32, 0, TOKENS)?.lt(4)?);
    let lookup = layer.look_up(&stored.ids()?, &mut state)?;
    layer.add_to(&hidden, &lookup, &open.broadcast_to(&[2, TOKENS])?, &mut state)?;

    assert_near(1e-5, &hidden.i((.., ..4))?, &stored.expected(Form::Paper)?.i((.., ..4))?)?;
    // Four taps at a dilation of 3 reach nine tokens past the last open one.
    let changed = hidden.ne(&before)?.max([0, 2, 3])?.to_vec::<bool>()?;
    assert_eq!(changed, Vec::from_iter((0..TOKENS).map(|token| token <= 3 + 9)));
    Ok(())
}
