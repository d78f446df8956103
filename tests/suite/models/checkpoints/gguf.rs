use anyhow::Result;
use lanefold::{DType, Device, Profile, QTensor, Quant, Tensor, bf16, f16};
use lanefold_models::checkpoint::{Checkpoint, Matrix};
use proptest::prelude::*;

use super::{assert_refused, floats};
use crate::models::gguf::{F16, F32, Gguf, Q8_0};
use crate::support::{seeded, shared};

const FILE: &str = "toy.gguf";

fn open(bytes: Vec<u8>) -> lanefold::Result<Checkpoint> {
    Checkpoint::from_gguf(FILE, bytes)
}

/// A block of Q8_0 whose values are all `value`.
fn block(value: i8) -> Vec<u8> {
    [&f16::ONE.to_le_bytes()[..], &[value as u8; 32]].concat()
}

fn toy() -> Gguf {
    Gguf::default()
        .key("general.architecture", "toy")
        .key("small", 7_u8)
        .key("negative", -2_i16)
        .key("large", 1_u64 << 40)
        .key("half", 0.5_f32)
        .key("flag", true)
        .key("words", vec!["a", "", "é"])
        .key("numbers", vec![1_i32, -1])
        .tensor("q", Q8_0, &[1, 32], &block(1))
        .tensor("k", Q8_0, &[2, 32], &[block(2), block(-3)].concat())
        .tensor("v", F16, &[1, 32], &f16::from_f32(4.0).to_le_bytes().repeat(32))
        .tensor("w", 30, &[1, 32], &bf16::from_f32(5.0).to_le_bytes().repeat(32))
        .tensor("norm", F32, &[1], &6_f32.to_le_bytes())
}

#[test]
fn metadata_is_typed() -> Result<()> {
    let checkpoint = open(toy().bytes())?;
    let metadata = checkpoint.gguf().unwrap();
    assert_eq!(checkpoint.architecture(&["toy"])?, "toy");
    assert_eq!((metadata.get("small")?, metadata.get("small")?), (Some(7_usize), Some(7.0_f32)));
    assert_eq!((metadata.get("negative")?, metadata.get("large")?), (Some(-2), Some(1_u64 << 40)));
    assert_eq!((metadata.get("half")?, metadata.get("flag")?), (Some(0.5_f64), Some(true)));
    assert_eq!(metadata.require::<Vec<String>>("words")?, ["a", "", "é"]);
    assert_eq!(metadata.require::<Vec<i64>>("numbers")?, [1, -1]);
    assert_eq!(metadata.get::<bool>("absent")?, None);

    assert_refused(metadata.require::<bool>("absent"), FILE, "the key `absent` is missing");
    for key in ["negative", "large", "half", "flag", "words", "numbers"] {
        assert_refused(metadata.get::<u32>(key), FILE, &format!("`{key}` is not an integer"));
    }
    assert_refused(metadata.get::<Vec<u32>>("numbers"), FILE, "is not an array with each item");
    assert_refused(metadata.get::<Vec<u32>>("small"), FILE, "is not an array");
    Ok(())
}

#[test]
fn neighbours_that_are_stored_alike_share_a_matrix() -> Result<()> {
    let (folder, device) = (tempfile::tempdir()?, shared(Profile::Native));
    let mut version_two = toy().bytes();
    version_two[4] = 2;
    std::fs::write(folder.path().join(FILE), version_two)?;
    let weights = Checkpoint::open(folder.path().join(FILE))?.weights(device)?;
    let (parts, x) =
        ([("q", 1), ("k", 2), ("v", 1), ("w", 1)], Tensor::ones(device, DType::F32, &[32])?);

    let joined = weights.joined_matrices(&parts, 32, DType::F16)?;
    assert!(matches!(joined[..], [Matrix::Quantized(_), Matrix::Dense(_)]));
    assert_eq!(floats(&x.linear(&joined[0], None)?)?, [32.0, 64.0, -96.0]);
    assert_eq!(floats(&x.linear(&joined[1], None)?)?, [128.0, 160.0]);
    let dense = weights.joined_tensor(&parts, &[32], DType::F16)?;
    assert_eq!(floats(&dense)?, [1.0, 2.0, -3.0, 4.0, 5.0].map(|it| [it; 32]).concat());
    assert_eq!((weights.dtype("q")?, weights.dtype("w")?), (None, Some(DType::BF16)));
    assert_eq!(weights.values("norm", &[1])?, [6.0]);
    Ok(())
}

#[test]
fn each_type_number_means_its_format() -> Result<()> {
    use Quant::{Q4_0, Q4_K, Q5_0, Q6_K};
    for (kind, format) in [(2, Q4_0), (6, Q5_0), (Q8_0, Quant::Q8_0), (12, Q4_K), (14, Q6_K)] {
        let len = 2 * 256 / format.block_len() * format.block_bytes();
        let (bytes, cpu) = (Vec::from_iter((0..len).map(|it| (it % 59) as u8)), Device::cpu());
        let weights =
            open(Gguf::default().tensor("w", kind, &[2, 256], &bytes).bytes())?.weights(&cpu)?;
        let Matrix::Quantized(weight) = weights.matrix("w", [2, 256], DType::F32)? else {
            panic!()
        };
        assert_eq!((weight.format(), weight.data().to_vec::<u8>()?), (format, bytes.clone()));
        let expected =
            QTensor::from_bytes(&cpu, format, &[2, 256], &bytes)?.dequantize(DType::F32)?;
        assert_eq!(floats(&weights.tensor("w", &[2, 256], DType::F32)?)?, floats(&expected)?);
    }
    Ok(())
}

#[test]
fn a_header_that_cannot_be_right_is_refused() {
    let patched = |file: Gguf, at: usize, new: &[u8]| {
        let mut bytes = file.bytes();
        bytes[at..][..new.len()].copy_from_slice(new);
        bytes
    };
    // After the 24 bytes of the preamble come the key's length, the key and the value's type.
    let (huge, list) = (u64::MAX.to_le_bytes(), || Gguf::default().key("k", vec!["a"]));
    let with = |name, kind, shape, offset| toy().entry(name, kind, shape, offset).bytes();
    for (bytes, cause) in [
        (patched(toy(), 0, b"GGML"), "is not a GGUF file"),
        (patched(toy(), 4, &[1]), "has GGUF version 1, expected 2 or 3"),
        (patched(toy(), 4, &3_u32.to_be_bytes()), "big-endian"),
        (patched(toy(), 8, &huge), "claims 18446744073709551615 tensors, more than its"),
        (patched(toy(), 16, &[0, 1]), "claims 256 metadata keys"),
        (patched(list(), 24, &huge), "bytes in a name"),
        (patched(list(), 32, &[0xff]), "has a name that is not UTF-8"),
        (patched(list(), 33, &[13]), "unknown type 13 (in `k`)"),
        (patched(list(), 37, &[9]), "array of arrays"),
        (patched(list(), 41, &huge), "items in an array"),
        (patched(list(), 49, &huge), "bytes in a string"),
        (patched(Gguf::default().key("a", true).key("b", true), 32, b"b"), "the key `b` twice"),
        (toy().key(&"k".repeat(1025), true).bytes(), "above the limit of 1024"),
        (toy().key("general.alignment", 0_u32).bytes(), "expected a power of two"),
        (toy().key("general.alignment", 1_u64 << 63).bytes(), "is truncated or corrupt"),
        (toy().key("split.count", 3_u16).bytes(), "is one of 3 parts"),
        (with("x", 13, &[256], 0), "tensor `x` has type q5_k, expected one of: f32"),
        (with("x", 999, &[1], 0), "tensor `x` has type 999"),
        (with("x", F32, &[1; 5], 0), "has 5 axes"),
        (with("x", Q8_0, &[32, 1], 0), "no whole number of q8_0 blocks"),
        (with("x", F32, &[1 << 32, 1 << 32], 0), "more than any file holds"),
        (with("x", F32, &[1], u64::MAX), "more than any file holds"),
        (with("x", F32, &[1], 1 << 40), "is truncated or corrupt: tensor `x` ends at byte"),
        (with("x", F32, &[1], 36), "expected a multiple of 32"),
        (with("x", F32, &[1], 32), "tensor `x` overlaps another"),
        (toy().tensor("q", F32, &[1], &[0; 4]).bytes(), "has two tensors called `q`"),
    ] {
        assert_refused(open(bytes), FILE, cause);
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = toy().bytes();
    for len in 0..whole.len() {
        let cause = if len < 4 { "is not a GGUF file" } else { "is truncated" };
        assert_refused(open(whole[..len].into()), FILE, cause);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_file_is_refused_or_else_loads(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = toy().bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        match open(bytes) {
            Err(error) => prop_assert!(error.to_string().starts_with(FILE)),
            Ok(checkpoint) => {
                let weights = checkpoint.weights(&Device::cpu())?;
                for name in weights.names() {
                    let shape = weights.shape(name)?;
                    let tensor = weights.tensor(name, shape, DType::F32)?;
                    prop_assert_eq!(tensor.shape(), shape);
                }
            }
        }
    }
}
