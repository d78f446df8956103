//! What `lanefold tune` times unless it is told otherwise.

/// N x K of the linear layers of MiniLM, and of BERT and ModernBERT at their base size.
const ENCODER_LAYERS: &[&str] =
    &["384x384", "1536x384", "384x1536", "768x768", "2304x768", "3072x768", "768x3072", "768x1152"];

/// The same of Llama 3.2 1B, and of Llama 3 8B and Mistral 7B.
const DECODER_LAYERS: &[&str] = &[
    "2048x2048",
    "512x2048",
    "8192x2048",
    "2048x8192",
    "4096x4096",
    "1024x4096",
    "14336x4096",
    "4096x14336",
];

/// The attention of those models, and two square products.
const OTHERS: &[&str] = &[
    "attention/8x12x512x32/f16",
    "attention/8x12x512x64/f16",
    "attention/8x12x512x64/f16/window=64",
    "attention/1x32x512x64/f16/kv_heads=8/causal/cache=4096",
    "attention/1x32x512x128/f16/kv_heads=8/causal/cache=4096",
    "attention/1x32x1x64/f16/kv_heads=8/cache=4096",
    "attention/1x32x1x128/f16/kv_heads=8/cache=4096",
    "attention/1x32x1x128/f16/kv_heads=8/cache=32768",
    "matmul/4096x4096x4096/f16",
    "matmul/4096x4096x4096/f32",
];

/// One of each kind, for a software adapter, on which the whole set would take hours to compile.
pub(super) const FEW: &[&str] = &[
    "matmul/4096x768x768/f16",
    "matmul/1x4096x4096/f32/weight=q4_0",
    "attention/8x12x512x64/f16",
    "attention/1x32x1x64/f16/kv_heads=8/cache=4096",
];

pub(super) fn built_in() -> Vec<String> {
    let mut names: Vec<_> = OTHERS.iter().map(|&name| name.to_owned()).collect();
    for layer in ENCODER_LAYERS {
        names.extend(["f16", "f32"].map(|dtype| format!("matmul/4096x{layer}/{dtype}")));
    }
    for layer in DECODER_LAYERS {
        for weight in ["f16", "q8_0", "q4_0", "q4_k"] {
            names.extend([1, 512].map(|rows| format!("matmul/{rows}x{layer}/f32/weight={weight}")));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::bench::Shape;

    #[test]
    fn every_shape_is_valid_and_has_a_class_of_its_own() -> anyhow::Result<()> {
        let (names, mut keys) = (built_in(), HashSet::new());
        for name in &names {
            let shape: Shape = name.parse()?;
            assert!(keys.insert(shape.workload()?.call().tuning_key().unwrap()), "{name}");
            shape.shrunk(256)?.workload()?;
        }
        assert!(FEW.iter().all(|few| names.iter().any(|name| name == few)));
        Ok(())
    }
}
