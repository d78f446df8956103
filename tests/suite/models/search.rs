use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use lanefold::{DType, Device, Profile, Tensor};
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::encoder::Embedder;
use lanefold_models::search::{Compression, Index, IndexOptions};

use crate::support::{message, random, shared};
use crate::tensor::check::*;

const K: usize = 10;

/// The cosine of each query with each vector, on the host.
fn cosines(queries: &Tensor, vectors: &Tensor) -> Result<Vec<Vec<f64>>> {
    let unit = |tensor: &Tensor| {
        let rows = values(Ok(tensor.clone()))?;
        let scaled = rows.chunks(tensor.shape()[1]).map(|row| {
            let length = row.iter().map(|x| x * x).sum::<f64>().sqrt();
            row.iter().map(|x| x / length).collect::<Vec<_>>()
        });
        anyhow::Ok(scaled.collect::<Vec<_>>())
    };
    let (queries, vectors) = (unit(queries)?, unit(vectors)?);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    Ok(queries.iter().map(|query| vectors.iter().map(|it| dot(query, it)).collect()).collect())
}

/// The share of the true `K` nearest that a search finds. What it says of each must be true, and in order.
fn recall(index: &Index, queries: &Tensor, truth: &[Vec<f64>], tolerance: f64) -> Result<f64> {
    let (similarities, ids) = index.search(queries, K)?;
    assert_eq!(ids.shape(), [truth.len(), K]);
    let (similarities, ids) = (similarities.to_vec::<f32>()?, ids.to_vec::<i64>()?);
    let mut found = 0;
    for ((similarities, ids), truth) in similarities.chunks(K).zip(ids.chunks(K)).zip(truth) {
        assert!(similarities.is_sorted_by(|a, b| a >= b), "{similarities:?}");
        for (at, (&similarity, &id)) in similarities.iter().zip(ids).enumerate() {
            let exact = truth[id as usize];
            assert!((f64::from(similarity) - exact).abs() < tolerance, "{similarity} for {exact}");
            assert!(!ids[..at].contains(&id), "{ids:?}");
            found += usize::from(truth.iter().filter(|&&other| other > exact).count() < K);
        }
    }
    Ok(found as f64 / ids.len() as f64)
}

#[test]
fn a_search_finds_the_nearest_however_they_were_added() -> Result<()> {
    // Each splits a tile, outgrows a segment's room, or passes its end.
    let batches = [1, 200, 0, 55, 700, 544];
    let compact = IndexOptions::new().buffer_bytes(512 * 50 * 4);
    let precise = IndexOptions::new().compression(Compression::Precise).dtype(DType::F16).seed(9);
    for (profile, options, tolerance) in
        [(Profile::Native, compact, 1e-5), (Profile::Baseline, precise, 1e-3)]
    {
        let device = shared(profile);
        let vectors = random(device, DType::F32, &[1500, 50], 1);
        let queries = random(device, DType::F16, &[6, 50], 2);
        let mut index = options.create(device, 50)?;
        vectors.split(&batches, 0)?.iter().try_for_each(|batch| index.add(batch))?;
        assert_eq!((index.len(), index.width()), (1500, 50));
        assert_eq!(recall(&index, &queries, &cosines(&queries, &vectors)?, tolerance)?, 1.0);
    }
    Ok(())
}

#[test]
fn a_mean_that_the_vectors_share_costs_no_recall() -> Result<()> {
    let device = shared(Profile::Native);
    let mean = (random(device, DType::F32, &[50], 3) * 5)?;
    let vectors = (random(device, DType::F32, &[1500, 50], 1) + &mean)?;
    let queries = (random(device, DType::F32, &[6, 50], 2) + &mean)?;
    let mut index = Index::new(device, 50)?;
    vectors.split(&[1, 2, 900, 597], 0)?.iter().try_for_each(|batch| index.add(batch))?;
    let recall = recall(&index, &queries, &cosines(&queries, &vectors)?, 1e-5)?;
    assert!(recall >= 0.95, "{recall}");
    Ok(())
}

#[test]
fn a_search_can_be_recorded_and_an_addition_cannot() -> Result<()> {
    let device = Device::cpu();
    let (vectors, mut index) = (random(&device, DType::F32, &[5, 8], 1), Index::new(&device, 8)?);
    let recording = device.record();
    let tracked = recording.track(&vectors)?;
    assert!(message(index.add(&tracked)).contains("tracked") && index.is_empty());
    index.add(&vectors)?;
    let (_, ids) = index.search(&tracked, 1)?;
    recording.finish()?.replay()?;
    assert_values(Ok(ids), 0..5)
}

#[test]
fn an_index_above_the_binding_limit_is_searched_whole() -> Result<()> {
    let device = shared(Profile::Tiny);
    let vectors = random(device, DType::F32, &[20_000, 32], 1);
    let mut index = IndexOptions::new().compression(Compression::Precise).create(device, 32)?;
    index.add(&vectors)?;
    let queries = vectors.slice(0, 999.., 1000)?;
    assert_values(index.search(&queries, 1).map(|found| found.1), (999..20_000).step_by(1000))
}

#[test]
fn queries_beyond_one_batch_are_all_answered() -> Result<()> {
    let device = shared(Profile::Native);
    let vectors = random(device, DType::F32, &[300, 512], 1);
    let mut index = Index::new(device, 512)?;
    index.add(&vectors)?;
    assert_values(index.search(&vectors, 1).map(|found| found.1), 0..300)
}

#[test]
fn few_vectors_and_those_with_no_direction_are_ordinary() -> Result<()> {
    for device in [&Device::cpu(), shared(Profile::Native)] {
        let (mut index, query) = (Index::new(device, 2)?, matrix(device, &[[3.0_f32, 4.0]]));
        assert_eq!(index.search(&query, 5)?.1.shape(), [1, 0]);
        let vectors = [NAN, 1.0, 0.0, 0.0, -2e25, 0.0, INF, 1.0, 0.0, 1e-25];
        index.add(&upload(device, DType::F32, &[5, 2], vectors))?;
        let (similarities, ids) = index.search(&query, 9)?;
        assert_close(Ok(similarities), [0.8, 0.0, 0.0, 0.0, -0.6])?;
        assert_values(ids.slice(1, .., 4), [4, 2])?;
        assert_eq!(index.search(&query.i(0..0)?, 2)?.1.shape(), [0, 2]);
    }
    Ok(())
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let (device, options) = (Device::cpu(), IndexOptions::new);
    let mut index = Index::new(&device, 4)?;
    let errors = [
        message(Index::new(&device, 0)),
        message(options().dtype(DType::U8).create(&device, 4)),
        message(options().shortlist(0).create(&device, 4)),
        message(options().buffer_bytes(100).create(&device, 4)),
        message(index.add(&random(&device, DType::F32, &[2, 3], 0))),
        message(index.add(&counting(&device, &[2, 4]))),
        message(index.search(&random(shared(Profile::Native), DType::F32, &[1, 4], 0), 1)),
    ];
    let expected = [
        "Index::new: dimensions is 0, expected 1 to 8192",
        "Index::new: dtype is u8, expected a float",
        "Index::new: shortlist is 0, expected 1 or more",
        "Index::new: buffer_bytes is 100, expected 2048 or more",
        "Index::add: vectors have shape [2, 3], expected [count, 4]",
        "Index::add: vectors have dtype i32, expected a float",
        "Index::search: queries are on another device",
    ];
    assert_eq!(errors, expected);
    Ok(())
}

/// Every distinct line of prose in the Markdown and the comments under `folder`.
fn prose(folder: &Path, lines: &mut BTreeSet<String>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let marker = match path.extension().and_then(|extension| extension.to_str()) {
            Some("md") => "",
            Some("rs") => "//",
            _ if path.is_dir() => {
                prose(&path, lines)?;
                continue;
            }
            _ => continue,
        };
        let text = fs::read_to_string(&path)?;
        let marked = text.lines().filter_map(|line| line.trim().strip_prefix(marker));
        let bare = marked.map(|line| line.trim_start_matches(['/', '!', ' ']));
        lines.extend(bare.filter(|line| line.split(' ').count() >= 6).map(String::from));
    }
    Ok(())
}

#[test]
#[ignore = "downloads a model: run `cargo xtask test --models`"]
fn recall_on_real_embeddings_is_at_least_95_percent() -> Result<()> {
    let (root, mut lines) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), BTreeSet::new());
    ["docs", "crates"].iter().try_for_each(|folder| prose(&root.join(folder), &mut lines))?;
    let (device, lines) = (shared(Profile::Native), Vec::from_iter(lines));
    assert!(lines.len() >= 2000, "only {} lines", lines.len());
    let embedder = Embedder::load(&Checkpoint::open(super::MINILM)?, device)?;
    let (width, embeddings) = (embedder.width(), embedder.embed(&lines).wait()?);

    // One line in twenty is a query, and is not in the index.
    let whole = lines.len() / 20;
    let all = Tensor::from_slice(
        device,
        &[whole, 20, width],
        &embeddings.values()[..whole * 20 * width],
    )?;
    let (queries, vectors) = (all.i((.., 0))?, all.i((.., 1..))?.flatten(0, 1)?);
    let truth = cosines(&queries, &vectors)?;
    for compression in [Compression::Compact, Compression::Precise] {
        let measure = |shortlist| {
            let options = IndexOptions::new().compression(compression).shortlist(shortlist);
            let mut index = options.create(device, width)?;
            index.add(&vectors)?;
            recall(&index, &queries, &truth, 1e-5)
        };
        let (by_codes, reranked) = (measure(1)?, measure(10)?);
        println!("{compression:?}, {} vectors: {by_codes:.3}, and {reranked:.3}", whole * 19);
        assert!(reranked >= 0.95);
    }
    Ok(())
}
