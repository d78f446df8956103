use anyhow::{Result, ensure};
use lanefold::op::Sample;
use lanefold_models::decoder::{Decoder, Session};

use super::scattered_tokens;
use crate::bench::Timer;

/// The check compares the logits of at most this many tokens, as each has a whole vocabulary's.
const CHECKED_TOKENS: usize = 16;

/// How far below the best logit a drawn token's may be, as a share of the way down to their mean.
/// Rounding can swap a near tie, and a token drawn from wrong logits is most of the way down.
const NEAR_TIE: f32 = 0.02;

/// The time to read a prompt of `prompt` tokens into an empty cache, and to draw `drawn` more.
pub(super) fn seconds(
    model: &Decoder,
    prompt: usize,
    drawn: usize,
    timer: &mut Timer,
) -> Result<f64> {
    let (len, context) = (prompt + drawn, model.config().context_len());
    ensure!(len <= context, "{len} tokens are beyond the model's context of {context}");
    let (prompt, mut session) = (scattered_tokens(0, prompt, model.vocab_size()), model.session());

    // One token at a time and all at once take different kernels, so each checks the other.
    let mut text = prompt[..1].to_vec();
    text.extend(generate(&mut session, &text, len - 1)?);
    check_greedy(&mut session, &text)?;

    Ok(timer.of_whole_runs(|| generate(&mut session, &prompt, drawn).map(drop))?)
}

fn generate(session: &mut Session, prompt: &[u32], count: usize) -> lanefold::Result<Vec<u32>> {
    session.clear();
    session.generate(prompt, Sample::new().with_temperature(0.0), count, &[])?.collect()
}

/// Checks that the last tokens of `text` are the likeliest, when it is read as one prompt.
fn check_greedy(session: &mut Session, text: &[u32]) -> Result<()> {
    let count = CHECKED_TOKENS.min(text.len() - 1);
    session.clear();
    let logits = session.logits(&text[..text.len() - 1], count)?.to_vec::<f32>()?;
    for (row, &token) in logits.chunks(logits.len() / count).zip(&text[text.len() - count..]) {
        let best = row.iter().copied().fold(f32::MIN, f32::max);
        let (mean, drawn) = (row.iter().sum::<f32>() / row.len() as f32, row[token as usize]);
        ensure!(
            best - drawn < NEAR_TIE * (best - mean),
            "the result is wrong: decoding drew a token whose logit is {drawn}, where the best is {best}"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use lanefold::{DType, Device};

    use super::*;

    #[test]
    fn the_check_takes_a_greedy_text_and_refuses_another_models() -> Result<()> {
        let config = r#"{"model_type": "llama", "vocab_size": 256, "hidden_size": 16,
            "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}"#;
        let model = |seed| Decoder::generated(config, &Device::cpu(), DType::F32, None, seed);
        let (mut ours, mut other) = (model(1)?.session(), model(100)?.session());
        let text = [vec![3], generate(&mut ours, &[3], 4)?].concat();
        check_greedy(&mut ours, &text)?;
        assert!(check_greedy(&mut other, &text).is_err());
        Ok(())
    }
}
