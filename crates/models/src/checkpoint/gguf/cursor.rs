use super::{MAX_HEADER_BYTES, MAX_NAME_BYTES, Parsed};

/// Reads little-endian values from a header, and never past the file's end.
pub(super) struct Cursor<'a> {
    file: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(file: &'a [u8], at: usize) -> Self {
        Self { file, at }
    }

    pub(super) fn position(&self) -> usize {
        self.at
    }

    pub(super) fn take(&mut self, len: usize) -> Parsed<&'a [u8]> {
        let bytes = self.file[self.at..].get(..len).ok_or_else(|| {
            format!("is truncated: it ends inside its header, after {} bytes", self.file.len())
        })?;
        self.at += len;
        if self.at > MAX_HEADER_BYTES {
            return Err(format!("has a header above the limit of {MAX_HEADER_BYTES} bytes"));
        }
        Ok(bytes)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    pub(super) fn u32(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A number of `things`, which the rest of the file has room for if each takes `least_bytes`.
    pub(super) fn count(
        &mut self,
        things: &str,
        least_bytes: usize,
        limit: usize,
    ) -> Parsed<usize> {
        let count = self.u64()?;
        let room = (self.file.len() - self.at) / least_bytes;
        match usize::try_from(count) {
            Ok(count) if count <= room.min(limit) => Ok(count),
            Ok(count) if count <= room => {
                Err(format!("has {count} {things}, above the limit of {limit}"))
            }
            _ => Err(format!(
                "is truncated or corrupt: its header claims {count} {things}, more than its {} bytes hold",
                self.file.len()
            )),
        }
    }

    pub(super) fn string(&mut self) -> Parsed<&'a [u8]> {
        let len = self.count("bytes in a string", 1, MAX_HEADER_BYTES)?;
        self.take(len)
    }

    pub(super) fn name(&mut self) -> Parsed<&'a str> {
        let len = self.count("bytes in a name", 1, MAX_NAME_BYTES)?;
        let start = self.at;
        str::from_utf8(self.take(len)?)
            .map_err(|_| format!("has a name that is not UTF-8, at byte {start}"))
    }
}
