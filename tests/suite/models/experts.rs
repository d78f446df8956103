//! `tests/data/models/make_experts.py` makes the checkpoint, and what transformers gives for it.

use std::fs;

use anyhow::Result;
use lanefold::op::Precision;
use lanefold::safetensors::Reader;
use lanefold::{DType, Device, Profile, Tensor};
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::experts::ExpertBlock;

use super::data;
use crate::support::{message, shared};
use crate::tensor::check::{assert_near, on_every_device};

fn block(device: &Device, layer: usize, dtype: DType) -> Result<ExpertBlock> {
    let checkpoint = Checkpoint::open(data("experts"))?;
    Ok(ExpertBlock::load(&checkpoint, &checkpoint.weights(device)?, layer, dtype)?)
}

fn stored(device: &Device, name: &str) -> Result<Tensor> {
    Ok(Reader::open(data("experts/expected.safetensors"))?.load(name, device)?)
}

#[test]
fn a_prompt_and_a_lone_token_get_what_transformers_gives() -> Result<()> {
    on_every_device(|device| {
        for layer in [0, 1] {
            let block = block(device, layer, DType::F32)?.precision(Precision::Exact);
            let expected = stored(device, &format!("output.{layer}"))?;
            let (prompt, tokens) = (stored(device, "hidden")?, stored(device, "hidden")?);
            block.add_to(&prompt)?;
            assert_near(1e-5, &prompt, &expected)?;
            block.add_to(&tokens.i((1, 5))?)?;
            assert_near(1e-5, &tokens.i((1, 5))?, &expected.i((1, 5))?)?;
        }
        Ok(())
    })
}

#[test]
fn a_recorded_block_routes_each_token_anew() -> Result<()> {
    let device = shared(Profile::Native);
    let block = block(device, 0, DType::F32)?.precision(Precision::Exact);
    let (hidden, expected) = (stored(device, "hidden")?, stored(device, "output.0")?);
    let token = hidden.i((0, 0))?.zeros_like()?;
    let recording = device.record();
    block.add_to(&recording.track(&token)?)?;
    let program = recording.finish()?;
    for position in 0..4 {
        token.assign(&hidden.i((0, position))?)?;
        program.replay()?;
        assert_near(1e-5, &token, &expected.i((0, position))?)?;
    }
    Ok(())
}

#[test]
fn in_f16_it_is_as_near_as_rounding_allows() -> Result<()> {
    let device = shared(Profile::Native);
    let hidden = stored(device, "hidden")?.to_dtype(DType::F16)?;
    block(device, 0, DType::F16)?.add_to(&hidden)?;
    assert_near(1e-2, &hidden, &stored(device, "output.0")?)
}

#[test]
fn a_config_or_a_hidden_state_that_does_not_suit_is_named() -> Result<()> {
    let (device, weights) = (Device::cpu(), fs::read(data("experts/model.safetensors"))?);
    let config = fs::read_to_string(data("experts/config.json"))?;
    for (from, to, problem) in [
        ("tok\": 4", "tok\": 7", "num_experts_per_tok is 7, expected 1 to 6"),
        ("gpt_oss", "llama", "llama"),
        ("size\": 32", "size\": 64", "gate_up_proj_blocks"),
    ] {
        let files = [
            ("config.json".to_owned(), config.replace(from, to).into_bytes()),
            ("model.safetensors".to_owned(), weights.clone()),
        ];
        let checkpoint = Checkpoint::from_files("tiny", files);
        let loaded = ExpertBlock::load(&checkpoint, &checkpoint.weights(&device)?, 0, DType::F32);
        let error = message(loaded);
        assert!(error.starts_with("tiny") && error.contains(problem), "{error}");
    }
    assert_eq!(
        message(block(&device, 0, DType::F16)?.add_to(&stored(&device, "hidden")?)),
        "ExpertBlock::add_to: hidden is f32 [2, 12, 64], expected f16 [.., 64]"
    );
    Ok(())
}
