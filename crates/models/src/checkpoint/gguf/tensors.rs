//! The table of tensors that ends a header.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lanefold::{DType, Quant};

use super::{Bytes, Cursor, MAX_RANK, Parsed};
use crate::checkpoint::printable;
use crate::checkpoint::stored::{Encoding, Index, Stored, about};

const SUPPORTED: &[(u32, Encoding)] = &[
    (0, Encoding::Dense(DType::F32)),
    (1, Encoding::Dense(DType::F16)),
    (30, Encoding::Dense(DType::BF16)),
    (8, Encoding::Quantised(Quant::Q8_0)),
    (2, Encoding::Quantised(Quant::Q4_0)),
    (6, Encoding::Quantised(Quant::Q5_0)),
    (12, Encoding::Quantised(Quant::Q4_K)),
    (14, Encoding::Quantised(Quant::Q6_K)),
];

/// Those that a download is likely to have, so that the error can name them.
const UNSUPPORTED: &[(u32, &str)] = &[
    (3, "q4_1"),
    (7, "q5_1"),
    (10, "q2_k"),
    (11, "q3_k"),
    (13, "q5_k"),
    (16, "iq2_xxs"),
    (17, "iq2_xs"),
    (18, "iq3_xxs"),
    (19, "iq1_s"),
    (20, "iq4_nl"),
    (21, "iq3_s"),
    (22, "iq2_s"),
    (23, "iq4_xs"),
    (29, "iq1_m"),
    (39, "mxfp4"),
];

struct Entry<'a> {
    name: &'a str,
    shape: Vec<usize>,
    encoding: Encoding,
    /// From the start of the data.
    bytes: Range<u64>,
}

pub(super) fn parse(
    path: &Path,
    file: &Bytes,
    cursor: &mut Cursor<'_>,
    count: usize,
    alignment: u64,
) -> Parsed<Index> {
    let mut entries = (0..count).map(|_| entry(cursor)).collect::<Parsed<Vec<_>>>()?;
    entries.sort_by_key(|entry| (entry.bytes.start, entry.bytes.end));
    let data = (cursor.position() as u64).next_multiple_of(alignment);

    let (shared, mut tensors, mut taken) = (Arc::<Path>::from(path), BTreeMap::new(), 0);
    for Entry { name, shape, encoding, bytes } in entries {
        let end = data.saturating_add(bytes.end);
        if end > file.len() as u64 {
            let problem = format!("ends at byte {end}, and the file has {}", file.len());
            return Err(format!("is truncated or corrupt: {}", about(name, problem)));
        } else if !bytes.start.is_multiple_of(alignment) {
            let problem = format!("has offset {}, expected a multiple of {alignment}", bytes.start);
            return Err(about(name, problem));
        } else if bytes.start < taken {
            // Else a small file could fill the device with copies of its bytes.
            return Err(about(name, "overlaps another"));
        }
        taken = bytes.end;
        let (path, range) = (Arc::clone(&shared), (data + bytes.start) as usize..end as usize);
        let stored = Stored { path, file: file.clone(), range, shape, encoding: Ok(encoding) };
        if tensors.insert(name.into(), stored).is_some() {
            return Err(format!("has two tensors called `{}`", printable(name)));
        }
    }
    Ok(Index { path: path.into(), tensors })
}

fn entry<'a>(cursor: &mut Cursor<'a>) -> Parsed<Entry<'a>> {
    let (name, rank) = (cursor.name()?, cursor.u32()?);
    if rank > MAX_RANK {
        return Err(about(name, format!("has {rank} axes, above the limit of {MAX_RANK}")));
    }
    // The file has the innermost axis first.
    let mut axes = (0..rank).map(|_| cursor.u64()).collect::<Parsed<Vec<_>>>()?;
    axes.reverse();
    let encoding = encoding(cursor.u32()?).map_err(|problem| about(name, problem))?;
    let start = cursor.u64()?;

    let (block_len, block_bytes) = encoding.block();
    if !axes.last().unwrap_or(&1).is_multiple_of(block_len as u64) {
        let problem = format!("whose rows are no whole number of {encoding} blocks of {block_len}");
        return Err(about(name, format!("has shape {axes:?}, {problem}")));
    }
    let shape = axes.iter().map(|&len| usize::try_from(len).ok()).collect::<Option<Vec<_>>>();
    let end = (axes.iter().try_fold(1_u64, |all, &len| all.checked_mul(len)))
        .and_then(|values| (values / block_len as u64).checked_mul(block_bytes as u64))
        .and_then(|len| start.checked_add(len));
    let (shape, end) = shape.zip(end).ok_or_else(|| {
        about(name, format!("has shape {axes:?} at offset {start}, more than any file holds"))
    })?;
    Ok(Entry { name, shape, encoding, bytes: start..end })
}

fn encoding(id: u32) -> Parsed<Encoding> {
    if let Some(&(_, encoding)) = SUPPORTED.iter().find(|(known, _)| *known == id) {
        return Ok(encoding);
    }
    let known = UNSUPPORTED.iter().find(|(known, _)| *known == id);
    let name = known.map_or_else(|| id.to_string(), |(_, name)| name.to_string());
    let supported: Vec<_> = SUPPORTED.iter().map(|(_, encoding)| encoding.to_string()).collect();
    Err(format!("has type {name}, expected one of: {}", supported.join(", ")))
}
