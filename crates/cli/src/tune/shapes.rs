//! What `lanefold tune` times unless it is told otherwise.

/// N x K of the products of MiniLM, and of BERT and ModernBERT at their base size. Q, K and V are one.
const ENCODER_LAYERS: &[&str] = &[
    "1152x384", "384x384", "1536x384", "384x1536", "2304x768", "768x768", "3072x768", "768x3072",
    "1152x768", "768x1152",
];

/// Their attention, over a full batch of the longest texts.
const ENCODER_ATTENTION: &[(&str, &str)] =
    &[("64x12x256x32", ""), ("32x12x512x64", ""), ("32x12x512x64", "/window=64")];

/// The same of Llama 3.2 1B, and of Llama 3 8B, in which gate and up are one too.
const DECODER_LAYERS: &[&str] = &[
    "3072x2048",
    "2048x2048",
    "16384x2048",
    "2048x8192",
    "6144x4096",
    "4096x4096",
    "28672x4096",
    "4096x14336",
];

/// The products that give their logits, which only ever have one row.
const DECODER_HEADS: &[&str] = &["128256x2048", "128256x4096"];

/// One of each kind, for a software adapter, on which the whole set would take hours to compile.
pub(super) const FEW: &[&str] = &[
    "matmul/16384x768x768/f16",
    "matmul/1x4096x4096/f32/weight=q4_0",
    "attention/32x12x512x64/f16/ragged",
    "attention/1x32x1x64/f32/kv=f16/kv_heads=8/causal/cache=4096",
];

pub(super) fn built_in() -> Vec<String> {
    let mut names = Vec::new();
    for dtype in ["f16", "f32"] {
        names.push(format!("matmul/4096x4096x4096/{dtype}"));
        names.extend(ENCODER_LAYERS.iter().map(|layer| format!("matmul/16384x{layer}/{dtype}")));
        for (sizes, window) in ENCODER_ATTENTION {
            names.push(format!("attention/{sizes}/{dtype}/ragged{window}"));
        }
        for (tokens, cache) in [(512, 2048), (1, 2048), (1, 4096), (1, 32768)] {
            let options = format!("kv={dtype}/kv_heads=8/causal/cache={cache}");
            names.extend(
                [64, 128].map(|size| format!("attention/1x32x{tokens}x{size}/f32/{options}")),
            );
        }
    }
    for weight in ["f16", "q8_0", "q4_0", "q4_k"] {
        let product = |rows, layer| format!("matmul/{rows}x{layer}/f32/weight={weight}");
        names.extend(DECODER_LAYERS.iter().chain(DECODER_HEADS).map(|layer| product(1, layer)));
        names.extend(DECODER_LAYERS.iter().map(|layer| product(512, layer)));
    }
    names
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::ops::Range;
    use std::sync::Mutex;

    use lanefold::op::Sample;
    use lanefold::{Backend, DType, Device, Op, Quant, Readback, Result};
    use lanefold_core::{BackendId, Buffer, Desc, View};
    use lanefold_kernels::Call;
    use lanefold_models::decoder::Decoder;
    use lanefold_models::encoder::{Encoder, Pooling};

    use super::*;
    use crate::bench::{Shape, catalogue};

    /// Computes nothing, and notes the keys of the products.
    struct Listener(BackendId, Mutex<HashSet<String>>);

    impl Backend for Listener {
        fn name(&self) -> String {
            "listener".into()
        }

        fn alloc(&self, bytes: u64) -> Result<Buffer> {
            Ok(Buffer::new(self.0, bytes, ()))
        }

        fn write(&self, _: &Buffer, _: u64, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn read(&self, _: &Buffer, range: Range<u64>) -> Readback {
            Readback::ready(Ok(vec![0; range.count()]))
        }

        fn supports(&self, _: &Op, _: &[Desc], _: &[Desc]) -> Result<()> {
            Ok(())
        }

        fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
            if matches!(op, Op::Matmul(_) | Op::Attention(_)) {
                self.1.lock().unwrap().extend(Call::on_views(op, inputs, outputs).tuning_key());
            }
            Ok(())
        }

        fn sync(&self) -> Readback<()> {
            Readback::ready(Ok(()))
        }
    }

    #[test]
    fn they_are_the_calls_that_the_models_make() -> anyhow::Result<()> {
        let device = Device::new(Listener(BackendId::unique(), Mutex::default()));
        for format in [None, Some(Quant::Q4_K)] {
            let config = catalogue::llama().to_string();
            let model = Decoder::generated(&config, &device, DType::F16, format, 1)?;
            drop(model.session().generate(&[1; 512], Sample::new(), 1024, &[])?);
        }
        for dtype in [DType::F16, DType::F32] {
            for (config, tokens) in [(catalogue::minilm(), 256), (catalogue::modernbert(), 512)] {
                let model = Encoder::generated(&config.to_string(), &device, dtype, 1)?;
                model.embed(&vec![vec![1; tokens]; 16384 / tokens], Pooling::Mean)?;
            }
        }
        let mut keys = device.downcast::<Listener>().unwrap().1.lock().unwrap().clone();
        assert!(keys.len() > 30, "{keys:?}");
        for name in built_in() {
            keys.remove(&name.parse::<Shape>()?.workload()?.call().tuning_key().unwrap());
        }
        assert_eq!(keys, HashSet::new());
        Ok(())
    }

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
