use anyhow::{Result, ensure};
use lanefold::{DType, Device};
use lanefold_models::encoder::{Encoder, Pooling};

use super::{SEED, scattered_tokens};
use crate::bench::Timer;

/// The least cosine with the embedding in f32. It allows for bf16, the coarsest dtype.
const MIN_COSINE: f32 = 0.999;

/// The time to embed one batch.
pub(super) fn seconds(
    config: &str,
    device: &Device,
    dtype: DType,
    [texts, tokens]: [usize; 2],
    timer: &mut Timer,
) -> Result<f64> {
    let model = Encoder::generated(config, device, dtype, SEED)?;
    let text = |index| scattered_tokens(index * tokens, tokens, model.vocab_size());
    let texts: Vec<_> = (0..texts).map(text).collect();

    let exact = Encoder::generated(config, device, DType::F32, SEED)?;
    check_ends(&exact, &texts, &embed(&model, &texts)?)?;
    Ok(timer.of_whole_runs(|| embed(&model, &texts).map(drop))?)
}

fn embed(model: &Encoder, texts: &[Vec<u32>]) -> lanefold::Result<Vec<f32>> {
    model.embed(texts, Pooling::Mean)?.to_vec()
}

/// Checks the embeddings of the first and the last text against those that `exact` gives each alone.
fn check_ends(exact: &Encoder, texts: &[Vec<u32>], embeddings: &[f32]) -> Result<()> {
    for index in [0, texts.len() - 1] {
        let alone = embed(exact, &texts[index..=index])?;
        let pairs = alone.iter().zip(&embeddings[index * exact.width()..]);
        let cosine: f32 = pairs.map(|(expected, got)| expected * got).sum();
        ensure!(
            cosine >= MIN_COSINE,
            "the result is wrong: text {index} has a cosine of {cosine} with its embedding in f32"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_refuses_embeddings_of_other_texts() -> Result<()> {
        let config = r#"{"model_type": "bert", "vocab_size": 64, "hidden_size": 16,
            "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}"#;
        let model = Encoder::generated(config, &Device::cpu(), DType::F32, SEED)?;
        let texts = [vec![1, 2, 3], vec![4, 5, 6]];
        check_ends(&model, &texts, &embed(&model, &texts)?)?;
        let repeated = embed(&model, &[vec![1, 2, 3], vec![1, 2, 3]])?;
        assert!(check_ends(&model, &texts, &repeated).is_err());
        Ok(())
    }
}
