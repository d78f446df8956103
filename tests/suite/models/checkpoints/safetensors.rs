use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use lanefold::safetensors::{RowWriter, load, save};
use lanefold::{DType, Device, Profile, Tensor};
use lanefold_models::checkpoint::{Checkpoint, OpenOptions, Stage, Weights};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use super::{assert_refused, floats};
use crate::support::shared;

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

fn counting(dtype: DType, start: i32, shape: &[usize]) -> Result<Tensor> {
    let end = start + shape.iter().product::<usize>() as i32;
    Ok(Tensor::arange(&Device::cpu(), dtype, start, end)?.reshape(shape)?)
}

/// `a` and `b` in one shard, and `c` and `ids` in another. The floats count from 0 to 17, in rows of 3.
fn sharded() -> Result<TempDir> {
    let folder = tempdir()?;
    let (a, b) = (counting(DType::F16, 0, &[1, 3])?, counting(DType::BF16, 3, &[3, 3])?);
    let (c, ids) = (counting(DType::F32, 12, &[2, 3])?, counting(DType::I64, 7, &[2])?);
    save(folder.path().join("1.safetensors"), [("a", &a), ("b", &b)])?;
    save(folder.path().join("2.safetensors"), [("c", &c), ("ids", &ids)])?;
    let [one, two] = ["1.safetensors", "2.safetensors"];
    let index = json!({ "weight_map": { "a": one, "b": one, "c": two, "ids": two } });
    fs::write(folder.path().join(INDEX), index.to_string())?;
    fs::write(folder.path().join("config.json"), "\u{feff}{\"model_type\": \"toy\"}")?;
    Ok(folder)
}

fn weights(folder: &Path) -> lanefold::Result<Weights> {
    Checkpoint::open(folder)?.weights(shared(Profile::Native))
}

#[test]
fn shards_of_any_floats_join_into_any_float() -> Result<()> {
    let folder = sharded()?;
    assert_eq!(Checkpoint::open(&folder)?.architecture(&["other", "toy"])?, "toy");
    let (weights, parts) = (weights(folder.path())?, [("a", 1), ("b", 3), ("c", 2)]);
    assert_eq!(Vec::from_iter(weights.names()), ["a", "b", "c", "ids"]);
    for &dtype in DType::FLOATS {
        let joined = weights.joined_tensor(&parts, &[3], dtype)?;
        assert_eq!((joined.dtype(), joined.shape()), (dtype, &[6, 3][..]));
        assert_eq!(floats(&joined)?, Vec::from_iter((0..18).map(|it| it as f32)));
    }
    assert_eq!(weights.joined_matrices(&parts, 3, DType::F16)?.len(), 1);
    assert_eq!(weights.values("a", &[1, 3])?, [0.0, 1.0, 2.0]);
    assert_eq!(weights.tensor("ids", &[2], DType::I64)?.to_vec::<i64>()?, [7, 8]);
    Ok(())
}

#[test]
fn a_large_tensor_streams_in_pieces_and_reports_them() -> Result<()> {
    let (folder, shape) = (sharded()?, [2100, 1001]);
    let values = Vec::from_iter((0..shape[0] * shape[1]).map(|it| (it % 2039) as f32));
    let large = Tensor::from_slice(&Device::cpu(), &shape, &values)?;
    save(folder.path().join(SINGLE), [("large", &large), ("unused", &large.i(0)?)])?;

    for dtype in [DType::F32, DType::F16] {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&reports);
        let options = OpenOptions::new().progress(move |it| {
            log.lock().unwrap().push((it.stage, it.done, it.total));
        });
        let weights = options.open(&folder)?.weights(shared(Profile::Native))?;
        assert!(floats(&weights.tensor("large", &shape, dtype)?)? == values);
        drop(weights);
        let (bytes, total) = (4 * 2100 * 1001, 4 * 2101 * 1001);
        let expected = [8 << 20, bytes, total].map(|done| (Stage::Load, done, total));
        assert_eq!(*reports.lock().unwrap(), expected);
    }
    Ok(())
}

#[test]
fn a_tensor_that_is_not_as_expected_is_named_with_its_shard() -> Result<()> {
    let folder = sharded()?;
    let weights = weights(folder.path())?;
    let load = |name, shape| weights.tensor(name, shape, DType::F32);
    assert_refused(load("d", &[1]), INDEX, "tensor `d` is missing");
    assert_refused(load("c", &[3, 2]), "2.safetensors", "`c` has shape [2, 3], expected [3, 2]");
    assert_refused(load("ids", &[2]), "2.safetensors", "`ids` has type i64, expected a float");

    let header = br#"{"w":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}"#;
    let file = [&(header.len() as u64).to_le_bytes()[..], header, &[0; 2]].concat();
    let weights = Checkpoint::from_files("m", [(SINGLE, file)]).weights(&Device::cpu())?;
    assert_refused(weights.tensor("w", &[2], DType::F32), SINGLE, "`w` has type F8_E4M3");
    Ok(())
}

#[test]
fn a_damaged_folder_is_refused() -> Result<()> {
    let shard = fs::read(sharded()?.path().join("2.safetensors"))?;
    let index = |shard| json!({ "weight_map": { "a": shard } }).to_string().into_bytes();
    let [first, second] = ["1.safetensors", "2.safetensors"];
    for (changed, bytes, blamed, cause) in [
        (second, Some(shard[..shard.len() - 1].into()), second, "is truncated"),
        (second, Some(shard[..20].into()), second, "is truncated"),
        (second, Some(Vec::new()), second, "is truncated"),
        (second, Some(b"version https://git-lfs.github.com/spec/v1".into()), second, "Git LFS"),
        (second, None, second, "is missing, though"),
        (first, Some(shard.clone()), first, "tensor `a` is missing"),
        (INDEX, None, "", "has neither model.safetensors nor"),
        (INDEX, Some(b"{".into()), INDEX, "is not valid JSON"),
        (INDEX, Some(index("../1.safetensors")), "", "which is not inside it"),
        (INDEX, Some(index("/1.safetensors")), "", "which is not inside it"),
        ("config.json", None, "", "has no config.json"),
    ] {
        let folder = sharded()?;
        let path = folder.path().join(changed);
        bytes.map_or_else(|| fs::remove_file(&path), |bytes: Vec<u8>| fs::write(&path, bytes))?;
        assert_refused(weights(folder.path()), blamed, cause);
    }

    let folder = sharded()?;
    let unknown = Checkpoint::open(&folder)?.architecture(&["llama"]);
    assert_refused(unknown, "config.json", "unknown architecture `toy`; expected one of: llama");
    assert_refused(Checkpoint::open(folder.path().join(first)), first, "name its folder");
    assert_refused(Checkpoint::open(folder.path().join("typo")), "typo", "is no file or folder");
    Ok(())
}

#[test]
fn rows_appear_as_a_file_only_when_finished() -> Result<()> {
    let (folder, name) = (tempdir()?, "a \"näme\" 🌊");
    let path = folder.path().join("rows.safetensors");
    let mut writer = RowWriter::create(&path, name, 2)?;
    writer.append(&[1.0, 2.0, 3.0, 4.0])?;
    assert!(writer.append(&[9.0]).is_err());
    writer.append(&[5.0, 6.0])?;
    assert!(!path.exists());
    writer.finish()?;
    let rows = &load(&path, &Device::cpu())?[name];
    assert_eq!((rows.shape(), floats(rows)?), (&[3, 2][..], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    assert_eq!(fs::read_dir(&folder)?.count(), 1);
    Ok(())
}
