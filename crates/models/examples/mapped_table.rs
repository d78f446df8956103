//! Times an Engram layer of DeepSeek-V4.1's sizes on a table that stays in its file, and shows the heap's peak.
//!
//! ```sh
//! cargo run --release -p lanefold-models --example mapped_table -- FOLDER 16
//! ```
//!
//! It writes a table of that many GB to a temporary file in the folder.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use lanefold::{DType, Device, Tensor};
use lanefold_models::checkpoint::Weights;
use lanefold_models::engram::{Engram, Hashing, Parameters, Table};
use peak_alloc::PeakAlloc;
use serde_json::json;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const STREAMS: usize = 4;
const WIDTH: usize = 5120;
const NGRAMS: usize = 4;
const HEADS: usize = 24;
const VOCABULARY: u32 = 129_280;

/// FP8 values in a row, and their scales.
const ROW: usize = 256;
const BLOCKS: usize = ROW / 32;

/// The tokens of a call, and how many calls are timed.
const RUNS: [(usize, usize); 2] = [(4096, 16), (1, 512)];

fn main() -> Result<()> {
    let [_, folder, size] = &env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: mapped_table FOLDER GB");
    };
    let size: f64 = size.parse().with_context(|| format!("`{size}` is no number of GB"))?;
    ensure!((1e-3..=1e4).contains(&size), "the size must be from 0.001 to 10,000 GB");
    let head_rows = (size * 1e9 / (HEADS * (ROW + BLOCKS)) as f64).ceil() as usize;
    let device = Device::gpu()?;
    let file =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot use {folder}"))?;
    write_table(file.as_file(), HEADS * head_rows).context("cannot write the table")?;
    println!("{device}, with a table of {:.1} GB", file.as_file().metadata()?.len() as f64 / 1e9);

    let table = Table::mapped(&Weights::open(&file, &device)?, "values", Some("scales"))?;
    let mut rng = fastrand::Rng::with_seed(1);
    let multipliers = [(); NGRAMS].map(|()| rng.i64(..) | 1);
    let hashing = Hashing::new(NGRAMS, &multipliers, &[head_rows as i64; HEADS]);
    let normal = |shape: &[usize], seed| Tensor::normal(&device, DType::BF16, shape, seed);
    let (projection, scale) =
        (normal(&[(STREAMS + 1) * WIDTH, HEADS * ROW], 1)?, normal(&[STREAMS, WIDTH], 2)?);
    let parameters = Parameters::new(projection, &scale, &scale).epsilon(1e-20);
    let layer = Engram::new(hashing, table, parameters, DType::BF16)?;

    for (tokens, calls) in RUNS {
        let (hidden, mut state) = (normal(&[1, tokens, STREAMS, WIDTH], 3)?, layer.state(1));
        let mut call = || {
            let ids: Vec<_> = (0..tokens).map(|_| rng.u32(..VOCABULARY)).collect();
            let started = Instant::now();
            let lookup = layer.look_up(&ids, &mut state)?;
            let blocked = started.elapsed();
            layer.add_to(&hidden, &lookup, None, &mut state)?;
            device.sync().wait().map(|()| [blocked, started.elapsed()])
        };
        let times = (0..calls).map(|_| call()).collect::<Result<Vec<_>, _>>()?;
        let [blocked, whole] = [0, 1].map(|part| median(times.iter().map(|it| it[part]).collect()));
        println!(
            "{tokens} tokens: {whole:.2?} a call, of which `look_up` blocks for {blocked:.2?}"
        );
    }
    println!("the heap's peak: {:.0} MB", HEAP.peak_usage() as f64 / 1e6);
    Ok(())
}

fn write_table(file: &fs::File, rows: usize) -> Result<()> {
    let (values, scales) = (rows * ROW, rows * BLOCKS);
    let header = json!({
        "values": { "dtype": "F8_E4M3", "shape": [rows, ROW], "data_offsets": [0, values] },
        "scales": { "dtype": "F8_E8M0", "shape": [rows, BLOCKS], "data_offsets": [values, values + scales] },
    });
    let (header, mut writer) = (header.to_string(), BufWriter::new(file));
    writer.write_all(&(header.len() as u64).to_le_bytes())?;
    writer.write_all(header.as_bytes())?;
    // Codes below 2 in size, and scales about 2⁻⁶.
    for (len, mask, set) in [(values, 0xbf, 0), (scales, 3, 120)] {
        let tile: Vec<_> = (0..1 << 22).map(|_| fastrand::u8(..) & mask | set).collect();
        for start in (0..len).step_by(tile.len()) {
            writer.write_all(&tile[..tile.len().min(len - start)])?;
        }
    }
    Ok(writer.flush()?)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
