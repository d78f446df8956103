//! The decoder against transformers. `tests/data/models/make_llama.py` makes the tiny models.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use lanefold::op::Sample;
use lanefold::safetensors::{Reader, load, save};
use lanefold::{DType, Device, GpuOptions, Profile, Quant, Tensor};
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::decoder::{Decoder, Session};
use lanefold_models::tokenizer::{Message, Tokenizer};
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{SMOLLM2, data, reference, smollm2_gguf};
use crate::support::{gpu, message, private, shared};

/// How far a logit may stray, by dtype. They are about 1.5 in size.
const TOLERANCES: [(DType, f32); 2] = [(DType::F32, 2e-4), (DType::F16, 3e-2)];

/// Each file, and the name of its stored logits.
const MODELS: [(&str, &str); 3] =
    [("llama", "tied"), ("llama/f16.gguf", "tied"), ("llama/mixed.gguf", "mixed")];

fn greedy() -> Sample {
    Sample::new().with_temperature(0.0)
}

fn stored<T: lanefold::Element>(name: &str) -> Result<Vec<T>> {
    Ok(Reader::open(data("llama/logits.safetensors"))?.load(name, &Device::cpu())?.to_vec()?)
}

fn tiny(file: &str, device: &Device, dtype: DType) -> Result<Decoder> {
    Ok(Decoder::load(&Checkpoint::open(data(file))?, device, dtype)?)
}

fn generate(session: &mut Session, prompt: &[u32], sample: Sample, len: usize) -> Result<Vec<u32>> {
    Ok(session.generate(prompt, sample, len, &[])?.collect::<Result<_, _>>()?)
}

/// The tiny folder, with these keys of its config changed, and perhaps other weights.
fn altered(changes: Value, weights: Option<Vec<u8>>) -> Result<Checkpoint> {
    let mut config: Value = serde_json::from_slice(&fs::read(data("llama/config.json"))?)?;
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let weights = weights.map_or_else(|| fs::read(data("llama/model.safetensors")), Ok)?;
    let files = [("config.json", config.to_string().into()), ("model.safetensors", weights)];
    Ok(Checkpoint::from_files("tiny", files))
}

#[track_caller]
fn assert_near(got: &Tensor, expected: &[f32], tolerance: f32) {
    let values = got.to_vec::<f32>().unwrap();
    assert_eq!(values.len(), expected.len());
    for (index, (value, expected)) in values.iter().zip(expected).enumerate() {
        assert!(
            (value - expected).abs() <= tolerance,
            "{index} of {got:?}: {value}, not {expected}"
        );
    }
}

/// At once, and then a token at a time; and if `whole`, after a prompt of two chunks.
fn assert_matches(decoder: &Decoder, name: &str, tolerance: f32, whole: bool) -> Result<()> {
    let (tokens, first) = (stored::<u32>("tokens")?, stored(&format!("{name}.first"))?);
    let (mut session, kept) = (decoder.session(), first.len() / decoder.vocab_size());
    assert_near(&session.logits(&tokens[..kept], kept)?, &first, tolerance);
    session.clear();
    for (len, expected) in (1..).zip(first.chunks(decoder.vocab_size())) {
        assert_near(&session.logits(&tokens[..len], 1)?, expected, tolerance);
    }
    if whole {
        let last = stored(&format!("{name}.last"))?;
        assert_near(&session.logits(&tokens, kept)?, &last, tolerance);
        for count in [kept, 1] {
            session.clear();
            let expected = &last[last.len() - count * decoder.vocab_size()..];
            assert_near(&session.logits(&tokens, count)?, expected, tolerance);
        }
    }
    Ok(())
}

#[test]
fn logits_on_the_cpu_are_those_of_transformers() -> Result<()> {
    for (file, name) in MODELS {
        for (dtype, tolerance) in TOLERANCES {
            let whole = dtype == DType::F32;
            assert_matches(&tiny(file, &Device::cpu(), dtype)?, name, tolerance, whole)?;
        }
    }
    Ok(())
}

/// Each of these compiles a model's worth of kernels, so they are a sample.
#[test]
fn logits_on_a_gpu_are_those_of_transformers() -> Result<()> {
    let ([folder, gguf, mixed], [f32, f16]) = (MODELS, TOLERANCES);
    for ((file, name), (dtype, tolerance), profile, whole) in [
        (folder, f32, Profile::Native, true),
        (gguf, f16, Profile::Native, false),
        (mixed, f32, Profile::Baseline, false),
    ] {
        assert_matches(&tiny(file, shared(profile), dtype)?, name, tolerance, whole)?;
    }
    Ok(())
}

#[test]
fn rope_parameters_are_read_as_transformers_5_writes_them() -> Result<()> {
    let rope = json!({
        "rope_type": "llama3", "rope_theta": 500, "factor": 8, "low_freq_factor": 1,
        "high_freq_factor": 4, "original_max_position_embeddings": 64,
    });
    let changes = json!({ "rope_theta": null, "rope_scaling": null, "rope_parameters": rope });
    let (dtype, tolerance) = TOLERANCES[0];
    let decoder = Decoder::load(&altered(changes, None)?, &Device::cpu(), dtype)?;
    assert_matches(&decoder, "tied", tolerance, false)
}

/// Scaling all that is added to the residual stream changes no logit, as every reader normalises it.
#[test]
fn a_residual_stream_beyond_the_range_of_f16_is_safe() -> Result<()> {
    const GAIN: f64 = 8192.0;
    let (reader, cpu) = (Reader::open(data("llama/model.safetensors"))?, Device::cpu());
    let mut weights =
        vec![("lm_head.weight".to_owned(), reader.load("model.embed_tokens.weight", &cpu)?)];
    for name in reader.names() {
        let adds = ["embed_tokens", "o_proj", "down_proj"].iter().any(|it| name.contains(it));
        let weight = (reader.load(&name, &cpu)? * if adds { GAIN } else { 1.0 })?;
        weights.push((name, weight));
    }
    let folder = tempdir()?;
    let path = folder.path().join("scaled.safetensors");
    save(&path, weights.iter().map(|(name, tensor)| (name, tensor)))?;

    let changes = json!({ "tie_word_embeddings": false, "rms_norm_eps": 1e-3 * GAIN * GAIN });
    let (checkpoint, (dtype, tolerance)) =
        (altered(changes, Some(fs::read(path)?))?, TOLERANCES[1]);
    let decoder = Decoder::load(&checkpoint, shared(Profile::Native), dtype)?;
    assert_matches(&decoder, "tied", tolerance, false)
}

#[test]
fn replayed_steps_draw_what_the_logits_would() -> Result<()> {
    let prompt = &stored::<u32>("tokens")?[..12];
    let warm = Sample::new().with_temperature(0.9).with_top_k(40).with_top_p(0.9).with_seed(5);
    for (file, device) in [
        ("llama", &Device::cpu()),
        ("llama", shared(Profile::Native)),
        ("llama/mixed.gguf", shared(Profile::Baseline)),
    ] {
        let decoder = tiny(file, device, DType::F32)?;
        let (mut session, mut plain) = (decoder.session(), decoder.session());
        for sample in [greedy(), warm, warm.with_seed(6)] {
            let mut expected = prompt.to_vec();
            for _ in 0..10 {
                let position = Tensor::scalar(device, expected.len() as u32)?;
                let token = plain.logits(&expected, 1)?.sample(sample, &position)?;
                expected.push(token.to_scalar::<i64>()? as u32);
            }
            assert_eq!(generate(&mut session, prompt, sample, 10)?, expected[12..], "on {device}");
            assert_eq!(session.tokens(), &expected[..21]);
        }
    }
    Ok(())
}

#[test]
fn a_session_goes_on_from_wherever_a_generation_stopped() -> Result<()> {
    let decoder = tiny("llama", shared(Profile::Native), DType::F32)?;
    let (prompt, mut session) = (&stored::<u32>("tokens")?[..12], decoder.session());
    let whole = [prompt, &generate(&mut decoder.session(), prompt, greedy(), 100)?].concat();

    let mut ended = session.generate(prompt, greedy(), 20, &whole[14..15])?;
    assert_eq!(ended.by_ref().collect::<Result<Vec<_>, _>>()?, whole[12..14]);
    assert!(ended.has_met_end() && ended.next().is_none());
    assert_eq!(session.tokens(), &whole[..14]);

    assert_eq!(session.generate(&whole[..16], greedy(), 30, &[])?.take(5).count(), 5);
    // This one outgrows the cache.
    assert_eq!(generate(&mut session, &whole[..21], greedy(), 91)?, whole[21..]);
    for len in [0, 1] {
        assert_eq!(generate(&mut session, prompt, greedy(), len)?, whole[12..12 + len]);
    }
    Ok(())
}

#[test]
fn a_long_generation_compiles_and_allocates_nothing_until_its_cache_grows() -> Result<()> {
    let device = private(GpuOptions::new());
    let config = json!({
        "model_type": "llama", "vocab_size": 64, "hidden_size": 16, "intermediate_size": 16,
        "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1,
        "max_position_embeddings": 2320,
    });
    let decoder = Decoder::generated(&config.to_string(), &device, DType::F32, None, 1)?;
    let (mut session, mut tokens) = (decoder.session(), vec![3]);
    let mut generation = session.generate(&tokens, Sample::new(), usize::MAX, &[])?;
    let mut take =
        |count| generation.by_ref().take(count).try_for_each(|it| it.map(|it| tokens.push(it)));
    take(10)?;
    let mut expected = gpu(&device).stats();
    take(2038)?;
    let after = gpu(&device).stats();
    let each = (after.dispatches - expected.dispatches) / 2038;
    // Two of them check that the drawn logit is finite.
    assert!(each <= 15, "{each} dispatches a step");
    expected.dispatches += 2038 * each;
    expected.submits += 2038;
    assert_eq!(after, expected);

    // The cache grows on the way, with steps in flight.
    take(usize::MAX)?;
    assert_eq!(tokens.len(), 2320, "it stops at the end of the context");
    assert_eq!(
        generate(&mut decoder.session(), &tokens[..2300], Sample::new(), 99)?,
        tokens[2300..]
    );
    Ok(())
}

#[test]
fn generated_weights_give_logits_of_a_usual_size() -> Result<()> {
    let config = json!({
        "model_type": "llama", "vocab_size": 50, "hidden_size": 256, "intermediate_size": 256,
        "num_hidden_layers": 1, "num_attention_heads": 4,
    });
    let formats = Quant::ALL.iter().filter(|format| !format.has_scales());
    for format in formats.copied().map(Some).chain([None]) {
        let decoder =
            Decoder::generated(&config.to_string(), &Device::cpu(), DType::F16, format, 1)?;
        let logits = decoder.session().logits(&[1, 2], 2)?;
        let size = logits.sqr()?.mean_all()?.to_scalar::<f32>()?.sqrt();
        assert!((0.2..20.0).contains(&size), "{format:?} gives logits of {size}");
    }
    Ok(())
}

#[test]
fn a_config_that_would_be_computed_wrongly_is_refused() -> Result<()> {
    for (changes, expected) in [
        (json!({ "model_type": "gemma" }), "config.json: unknown architecture `gemma`"),
        (json!({ "hidden_act": "gelu" }), "config.json: unknown hidden_act `gelu`"),
        (json!({ "attention_bias": true }), "biases are not supported"),
        (json!({ "rope_scaling": { "type": "yarn" } }), "unknown rope scaling `yarn`"),
        (json!({ "rope_scaling": { "rope_type": "llama3" } }), "the rope's factor is missing"),
        (json!({ "rope_theta": 0 }), "the rope's base is 0, expected a positive number"),
        (json!({ "head_dim": 7 }), "the rope cannot turn 7 elements of a head of 7"),
        (json!({ "num_attention_heads": 0 }), "the number of heads is 0"),
        (json!({ "num_key_value_heads": 3 }), "3 key-value heads do not divide 4 heads"),
        (json!({ "num_hidden_layers": u64::MAX }), "the number of layers is 18446744073709551615"),
        (json!({ "rms_norm_eps": -1 }), "the norms' epsilon is -1"),
        (json!({ "num_hidden_layers": 3 }), "model.layers.2.input_layernorm.weight"),
        (json!({ "tie_word_embeddings": false }), "lm_head.weight"),
        (json!({ "intermediate_size": 65 }), "model.layers.0.mlp.gate_proj.weight"),
    ] {
        let error = message(Decoder::load(&altered(changes, None)?, &Device::cpu(), DType::F32));
        assert!(error.starts_with("tiny") && error.contains(expected), "{error}");
    }
    Ok(())
}

/// The tiny folder, with its tensors changed.
fn with_tensors(
    change: impl FnOnce(&mut BTreeMap<String, Tensor>) -> Result<()>,
) -> Result<Checkpoint> {
    let (mut tensors, folder) =
        (load(data("llama/model.safetensors"), &Device::cpu())?, tempdir()?);
    change(&mut tensors)?;
    save(folder.path().join("changed"), &tensors)?;
    altered(json!({}), Some(fs::read(folder.path().join("changed"))?))
}

#[test]
fn a_stored_output_matrix_is_used_though_the_config_says_tied() -> Result<()> {
    let negated = with_tensors(|tensors| {
        let output = (&tensors["model.embed_tokens.weight"] * -1)?;
        tensors.insert("lm_head.weight".into(), output);
        Ok(())
    })?;
    let logits = |decoder: Decoder| decoder.session().logits(&[1, 2], 1);
    let tied = logits(tiny("llama", &Device::cpu(), DType::F32)?)?;
    let own = logits(Decoder::load(&negated, &Device::cpu(), DType::F32)?)?;
    assert_near(&own, &(tied * -1)?.to_vec::<f32>()?, 0.0);
    Ok(())
}

#[test]
fn logits_that_are_not_finite_end_a_generation_with_an_error() -> Result<()> {
    let loud = with_tensors(|tensors| {
        let norm = tensors.get_mut("model.layers.0.input_layernorm.weight").unwrap();
        *norm = (norm.to_dtype(DType::F32)? * 1e6)?;
        Ok(())
    })?;
    let device = shared(Profile::Native);
    let session = |dtype| Decoder::load(&loud, device, dtype).map(|it| it.session());
    assert_eq!(generate(&mut session(DType::F32)?, &[1, 2], greedy(), 3)?.len(), 3);
    for sample in [greedy(), Sample::new().with_top_k(5).with_top_p(0.5)] {
        let error = generate(&mut session(DType::F16)?, &[1, 2], sample, 3).unwrap_err();
        assert!(error.to_string().contains("passed the range of f16"), "{error}");
    }
    Ok(())
}

#[test]
fn bad_tokens_are_refused_and_leave_the_session_usable() -> Result<()> {
    let mut session = tiny("llama", &Device::cpu(), DType::F32)?.session();
    let expected = generate(&mut session, &[1, 2], greedy(), 3)?;
    for (error, cause) in [
        (message(session.generate(&[], greedy(), 1, &[])), "the prompt has no tokens"),
        (message(session.generate(&[1; 4200], greedy(), 1, &[])), "no room in the model's context"),
        (message(session.generate(&[1], greedy().with_top_p(2.0), 1, &[])), "top_p is 2"),
        (message(session.prefill(&[1; 4201])), "4201 tokens are beyond the model's context"),
        (message(session.logits(&[1, 259], 1)), "token 259 is beyond the model's vocabulary"),
        (message(session.logits(&[1], 2)), "logits: count is 2"),
    ] {
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(generate(&mut session, &[1, 2], greedy(), 3)?, expected);
    Ok(())
}

#[test]
#[ignore = "downloads a model: run `cargo xtask test --models`"]
fn smollm2_gives_the_greedy_tokens_of_transformers() -> Result<()> {
    for checkpoint in [Checkpoint::open(SMOLLM2)?, Checkpoint::open(smollm2_gguf("f16"))?] {
        let tokenizer = Tokenizer::load(&checkpoint)?;
        let mut session =
            Decoder::load(&checkpoint, shared(Profile::Native), DType::F32)?.session();
        for case in reference(SMOLLM2) {
            let text = case["prompt"].as_str().unwrap();
            let prompt = match case["chat"] == true {
                true => tokenizer.chat(&[Message::user(text)])?,
                false => tokenizer.encode(text)?,
            };
            let len = case["tokens"].as_array().unwrap().len();
            let tokens = generate(&mut session, &prompt, greedy(), len)?;
            assert_eq!(json!(tokens), case["tokens"], "{checkpoint:?}");
            assert_eq!(tokenizer.decode(&tokens)?, case["text"]);
        }
    }
    Ok(())
}

const PASSAGE: &str = "The tide rises and falls twice a day, because the Moon pulls harder on the side of \
the Earth that faces it than on the far side. Harbour masters print the times in a table, and sailors read \
it before they leave. At low water a boat may sit on the mud for hours, so a careful skipper plans to \
arrive a little before the top of the tide. The Sun has a smaller effect of its own. When the Sun and the \
Moon are in line, their pulls add up, and the water climbs higher up the beach than at any other time of \
the month.\n\ndef mean(values):\n    return sum(values) / len(values)\n\nThe function above adds up a list \
of numbers and divides by their count. It fails on an empty list, so check the length first.";

#[test]
#[ignore = "downloads a model: run `cargo xtask test --models`"]
fn smollm2_stays_near_f32_in_f16_and_when_quantised() -> Result<()> {
    let original = Checkpoint::open(SMOLLM2)?;
    let tokens = Tokenizer::load(&original)?.encode(PASSAGE)?;
    let log_probabilities = |checkpoint: &Checkpoint, dtype| {
        let decoder = Decoder::load(checkpoint, shared(Profile::Native), dtype)?;
        decoder.session().logits(&tokens, tokens.len())?.log_softmax(-1)
    };
    let exact = log_probabilities(&original, DType::F32)?;
    for (checkpoint, limit) in [
        (original.clone(), 1e-4),
        (Checkpoint::open(smollm2_gguf("q8_0"))?, 0.01),
        (Checkpoint::open(smollm2_gguf("q4_k_m"))?, 0.15),
    ] {
        let rounded = log_probabilities(&checkpoint, DType::F16)?;
        let terms = Tensor::fuse([&exact, &rounded], |[p, q]| p.clone().exp() * (p - q))?;
        let divergence = terms.sum(-1)?.mean_all()?.to_scalar::<f32>()?;
        println!(
            "{checkpoint:?}: mean KL divergence {divergence:.2e} over {} tokens",
            tokens.len()
        );
        assert!(divergence.abs() <= limit, "{checkpoint:?} diverges by {divergence}");
    }
    Ok(())
}
