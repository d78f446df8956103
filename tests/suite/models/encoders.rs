//! BERT and ModernBERT against transformers.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use lanefold::safetensors::{load, save};
use lanefold::{DType, Device, GpuOptions, Profile, Tensor};
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::encoder::{Embedder, EmbedderOptions, Encoder, Pooling};
use serde_json::{Value, from_value, json};

use super::checkpoints::assert_refused;
use super::{MINILM, MODERNBERT, data, reference};
use crate::support::{gpu, message, private, shared};

const WIDTH: usize = 32;

/// A tiny model's files, to change at will, and what transformers gives for it.
#[derive(Clone)]
struct Tiny {
    files: BTreeMap<&'static str, Vec<u8>>,
    texts: Vec<String>,
    tokens: Vec<Vec<u32>>,
    states: Vec<Vec<f64>>,
}

impl Tiny {
    fn new(name: &str) -> Result<Self> {
        let read = |file| fs::read(data(name).join(file)).unwrap();
        let cases: Vec<Value> = serde_json::from_slice(&read("expected.json"))?;
        let column = |key: &str| cases.iter().map(|case| case[key].clone()).collect();
        Ok(Self {
            files: ["config.json", "tokenizer.json", "model.safetensors"]
                .map(|it| (it, read(it)))
                .into(),
            texts: from_value(column("text"))?,
            tokens: from_value(column("tokens"))?,
            states: from_value(column("states"))?,
        })
    }

    /// Sets these keys of a JSON file, or writes a list as the whole of it.
    fn with(&self, file: &'static str, mut contents: Value) -> Self {
        if let Some((old, new)) = self.files.get(file).zip(contents.as_object()) {
            let mut keys: serde_json::Map<_, _> = serde_json::from_slice(old).unwrap();
            keys.extend(new.clone());
            contents = keys.into();
        }
        let mut changed = self.clone();
        changed.files.insert(file, contents.to_string().into());
        changed
    }

    fn with_tensors(
        &self,
        change: impl Fn(String, Tensor) -> Result<(String, Tensor)>,
    ) -> Result<Self> {
        let (mut changed, file) = (self.clone(), tempfile::NamedTempFile::new()?.into_temp_path());
        fs::write(&file, &self.files["model.safetensors"])?;
        let tensors = load(&file, &Device::cpu())?.into_iter().map(|(name, it)| change(name, it));
        save(&file, &tensors.collect::<Result<BTreeMap<_, _>>>()?)?;
        changed.files.insert("model.safetensors", fs::read(&file)?);
        Ok(changed)
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint::from_files("tiny", self.files.clone())
    }

    fn embedder(&self) -> lanefold::Result<Embedder> {
        Embedder::load(&self.checkpoint(), &Device::cpu())
    }

    #[track_caller]
    fn assert_states(&self, device: &Device, dtype: DType) -> Result<()> {
        let states =
            Encoder::load(&self.checkpoint(), device, dtype)?.hidden_states(&self.tokens)?;
        // The states reach 4, where f16's step is 1 / 256.
        let tolerance = if dtype == DType::F32 { 2e-5 } else { 2e-2 };
        assert_close(&states.read().wait()?.to_f64(), &self.states.concat(), tolerance);
        Ok(())
    }

    #[track_caller]
    fn assert_pools(&self, embedder: &Embedder, pooling: Pooling) -> Result<()> {
        let pool = |states: &Vec<f64>| {
            let tokens = if pooling == Pooling::Cls { &states[..WIDTH] } else { states };
            unit((0..WIDTH).map(|column| tokens[column..].iter().step_by(WIDTH).sum()).collect())
        };
        let expected: Vec<_> = self.states.iter().flat_map(pool).collect();
        assert_close(embedder.embed(&self.texts).wait()?.values(), &expected, 1e-5);
        Ok(())
    }
}

fn unit(vector: Vec<f64>) -> Vec<f64> {
    let length = vector.iter().map(|it| it * it).sum::<f64>().sqrt();
    vector.into_iter().map(|it| it / length).collect()
}

#[track_caller]
fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let actual = actual.into();
        assert!((actual - expected).abs() <= tolerance, "{index}: {actual}, expected {expected}");
    }
}

#[test]
fn tiny_models_match_transformers() -> Result<()> {
    for tiny in [Tiny::new("bert")?, Tiny::new("modernbert")?] {
        tiny.assert_states(&Device::cpu(), DType::F32)?;
        tiny.assert_states(shared(Profile::Native), DType::F32)?;
        tiny.assert_states(shared(Profile::Native), DType::F16)?;
        tiny.assert_states(shared(Profile::Baseline), DType::F16)?;
        for pooling in [Pooling::Mean, Pooling::Cls] {
            let options = EmbedderOptions::new().pooling(pooling);
            tiny.assert_pools(
                &options.load(&tiny.checkpoint(), shared(Profile::Native))?,
                pooling,
            )?;
        }
    }
    Ok(())
}

#[test]
fn older_and_newer_spellings_are_the_same_model() -> Result<()> {
    let older = Tiny::new("bert")?.with_tensors(|name, tensor| {
        let name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
        Ok((format!("bert.{name}"), tensor))
    })?;
    older.assert_states(&Device::cpu(), DType::F32)?;

    let [full, sliding] = ["full_attention", "sliding_attention"];
    let config = json!({
        "layer_types": [full, sliding, sliding, full],
        "rope_parameters": { full: { "rope_theta": 900 }, sliding: { "rope_theta": 50, "rope_type": "default" } },
        "global_attn_every_n_layers": 1, "global_rope_theta": 1, "local_rope_theta": 1,
    });
    let newer = Tiny::new("modernbert")?.with("config.json", config);
    let bare = newer.with_tensors(|name, tensor| Ok((name.replace("model.", ""), tensor)))?;
    bare.assert_states(&Device::cpu(), DType::F32)
}

#[test]
fn a_residual_stream_beyond_f16_is_no_overflow() -> Result<()> {
    let with_bias = |bias: f32| {
        Tiny::new("modernbert")?.with_tensors(|name, tensor| {
            let tensor = tensor.to_dtype(DType::F32)?;
            if name.ends_with("1.mlp.Wo.bias") {
                tensor.i(3)?.assign(bias)?;
            }
            Ok((name, tensor))
        })
    };
    let embed = |tiny: &Tiny, dtype| {
        let options = EmbedderOptions::new().dtype(dtype);
        options.load(&tiny.checkpoint(), shared(Profile::Native))?.embed(&tiny.texts).wait()
    };
    let large = with_bias(2e5)?;
    let expected: Vec<_> =
        embed(&large, DType::F32)?.values().iter().map(|&it| it.into()).collect();
    assert_close(embed(&large, DType::F16)?.values(), &expected, 1e-3);
    assert!(message(embed(&with_bias(1e7)?, DType::F16)).contains("overflow"));
    Ok(())
}

#[test]
fn sentence_transformers_files_set_the_pooling_and_the_limit() -> Result<()> {
    let plain = Tiny::new("bert")?;
    assert_eq!((plain.embedder()?.pooling(), plain.embedder()?.max_tokens()), (Pooling::Mean, 48));
    let module = |kind| json!({ "path": "1_Pooling", "type": format!("sentence_transformers.models.{kind}") });
    let tiny =
        plain.with("modules.json", json!(["Transformer", "Pooling", "Normalize"].map(module)));
    let pooled = |config| tiny.with("1_Pooling/config.json", config);
    let first =
        pooled(json!({ "pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false }));
    tiny.assert_pools(&first.embedder()?, Pooling::Cls)?;
    assert_eq!(pooled(json!({ "pooling_mode": "cls" })).embedder()?.pooling(), Pooling::Cls);

    let last = pooled(json!({ "pooling_mode_lasttoken": true }));
    assert_refused(last.embedder(), "config.json", "pools by `lasttoken`");
    let overridden = EmbedderOptions::new().pooling(Pooling::Mean);
    tiny.assert_pools(&overridden.load(&last.checkpoint(), &Device::cpu())?, Pooling::Mean)?;
    let dense = plain.with("modules.json", json!([module("Dense")]));
    assert_refused(dense.embedder(), "modules.json", "has a `Dense` module");

    let limited =
        |limit| first.with("sentence_bert_config.json", json!({ "max_seq_length": limit }));
    let embeddings = limited(4).embedder()?.embed(&["the cat", "the cat is high"]).wait()?;
    assert_eq!(embeddings.truncated(), [1]);
    assert_eq!(embeddings.values()[..WIDTH], embeddings.values()[WIDTH..]);
    assert_eq!(limited(512).embedder()?.max_tokens(), 48);
    assert_refused(limited(2).embedder(), "tiny", "leaves none for a text");
    let newer = first.with("tokenizer_config.json", json!({ "model_max_length": 9 }));
    assert_eq!(newer.embedder()?.max_tokens(), 9);
    Ok(())
}

#[test]
fn many_batches_come_back_in_the_order_of_the_texts() -> Result<()> {
    let mut tiny = Tiny::new("bert")?;
    let embedder = Embedder::load(&tiny.checkpoint(), shared(Profile::Native))?;
    assert_eq!(embedder.embed(&[""; 0]).wait()?.rows().len(), 0);
    // 18,450 tokens, which is more than a batch.
    tiny.texts = tiny.texts.iter().cycle().take(1800).cloned().collect();
    tiny.states = tiny.states.iter().cycle().take(1800).cloned().collect();
    tiny.assert_pools(&embedder, Pooling::Mean)
}

#[test]
fn new_lengths_compile_no_new_kernels() -> Result<()> {
    let device = private(GpuOptions::new());
    for name in ["bert", "modernbert"] {
        let config =
            Tiny::new(name)?.with("config.json", json!({ "max_position_embeddings": 128 }));
        let config = str::from_utf8(&config.files["config.json"])?;
        let encoder = Encoder::generated(config, &device, DType::F16, 1)?;
        let compiled_after = |lengths: &[usize]| -> Result<_> {
            for &len in lengths {
                let batch = [vec![5; len], vec![6; len / 2], vec![7; 3]];
                let values = encoder.embed(&batch, Pooling::Mean)?.to_vec::<f32>()?;
                assert!(values.iter().all(|value| value.is_finite()));
            }
            Ok(gpu(&device).stats().pipelines.misses)
        };
        // A kernel may depend on how a length is aligned, so the first lengths are of every kind.
        assert_eq!(compiled_after(&[96, 97, 98, 100])?, compiled_after(&Vec::from_iter(101..117))?);
    }
    Ok(())
}

#[test]
fn what_an_encoder_cannot_run_is_refused() -> Result<()> {
    let (bert, modern) = (Tiny::new("bert")?, Tiny::new("modernbert")?);
    let (config, weights) = ("config.json", "model.safetensors");
    for (tiny, change, file, cause) in [
        (&bert, json!({ "model_type": "mpnet" }), config, "unknown architecture `mpnet`"),
        (&bert, json!({ "hidden_act": "mish" }), config, "unknown variant `mish`"),
        (&bert, json!({ "position_embedding_type": "relative_key" }), config, "`relative_key`"),
        (&bert, json!({ "is_decoder": true }), config, "is_decoder"),
        (&bert, json!({ "num_attention_heads": 0 }), config, "num_attention_heads is 0"),
        (&bert, json!({ "num_attention_heads": 5 }), config, "5 heads do not divide"),
        (
            &bert,
            json!({ "num_hidden_layers": 3 }),
            weights,
            "layer.2.attention.self.query.weight` is missing",
        ),
        (
            &bert,
            json!({ "intermediate_size": 41 }),
            weights,
            "has shape [40, 32], expected [41, 32]",
        ),
        (
            &modern,
            json!({ "layer_types": ["full_attention"] }),
            config,
            "has 1 entries, for 4 layers",
        ),
        (&modern, json!({ "global_attn_every_n_layers": 0 }), config, "expected a positive number"),
        (&modern, json!({ "rope_scaling": { "rope_type": "yarn" } }), config, "`yarn`"),
        (&modern, json!({ "max_position_embeddings": 1 << 30 }), config, "expected from 1 to"),
    ] {
        assert_refused(tiny.with(config, change).embedder(), file, cause);
    }

    let encoder = Encoder::load(&bert.checkpoint(), &Device::cpu(), DType::F32)?;
    for (batch, cause) in [
        (vec![], "batch has no sequences"),
        (vec![vec![1], vec![]], "sequence 1 has 0 tokens, expected from 1 to 48"),
        (vec![vec![1; 49]], "sequence 0 has 49 tokens, expected from 1 to 48"),
        (vec![vec![62]], "sequence 0 has token 62, outside a vocabulary of 62"),
    ] {
        assert_eq!(message(encoder.embed(&batch, Pooling::Mean)), format!("encoder: {cause}"));
    }
    Ok(())
}

fn assert_reproduces(id: &str) -> Result<()> {
    let (checkpoint, cases) = (Checkpoint::open(id)?, reference(id));
    let texts: Vec<_> = cases.iter().map(|case| case["text"].as_str().unwrap()).collect();
    for (dtype, least) in [(DType::F32, 0.99999), (DType::F16, 0.9999)] {
        let embedder =
            EmbedderOptions::new().dtype(dtype).load(&checkpoint, shared(Profile::Native))?;
        for (row, case) in embedder.embed(&texts).wait()?.rows().zip(&cases) {
            let actual = unit(row.iter().map(|&it| it.into()).collect());
            let expected = unit(from_value(case["embedding"].clone())?);
            assert_eq!(actual.len(), expected.len());
            let cosine: f64 = actual.iter().zip(expected).map(|(a, b)| a * b).sum();
            println!("{id} in {dtype}: cosine {cosine:.9}");
            assert!(cosine >= least, "{}", case["text"]);
        }
    }
    Ok(())
}

#[test]
#[ignore = "downloads a model: run `cargo xtask test --models`"]
fn minilm_matches_transformers() -> Result<()> {
    assert_reproduces(MINILM)
}

#[test]
#[ignore = "downloads a model: run `cargo xtask test --models`"]
fn modernbert_matches_transformers() -> Result<()> {
    assert_reproduces(MODERNBERT)
}
