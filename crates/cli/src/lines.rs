//! The texts of a file, one a line, read as they are needed.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};

/// No model reads a thousandth of this, and an input with no line ends must not fill memory.
const MAX_LINE_BYTES: usize = 64 << 20;

pub(crate) struct Text {
    pub origin: &'static str,
    pub number: usize,
    /// How many bytes of the file have been read with it.
    pub end: u64,
    pub text: String,
}

impl Text {
    pub(crate) fn place(&self) -> String {
        format!("{} {}", self.origin, self.number)
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// Yields each line that is not blank.
pub(crate) struct Lines {
    name: String,
    reader: BufReader<Box<dyn Read>>,
    /// How two bytes make a unit, if the text is UTF-16.
    utf16: Option<fn([u8; 2]) -> u16>,
    number: usize,
    bytes: u64,
}

impl Lines {
    pub(crate) fn new(name: String, source: impl Read + 'static) -> Self {
        Self { name, reader: BufReader::new(Box::new(source)), utf16: None, number: 0, bytes: 0 }
    }

    fn read_utf16_mark(&mut self) -> Result<()> {
        // Neither byte is ever in UTF-8.
        if let Some(0xfe | 0xff) = self.reader.fill_buf()?.first() {
            let mut mark = Vec::new();
            self.bytes += self.reader.by_ref().take(2).read_to_end(&mut mark)? as u64;
            self.utf16 = Some(match mark[..] {
                [0xff, 0xfe] => u16::from_le_bytes,
                [0xfe, 0xff] => u16::from_be_bytes,
                _ => bail!("it is not valid UTF-8"),
            });
        }
        Ok(())
    }

    fn next_text(&mut self) -> Result<Option<String>> {
        loop {
            self.number += 1;
            if self.number == 1 {
                self.read_utf16_mark()?;
            }
            let line = match self.utf16 {
                Some(unit) => self.utf16_line(unit)?,
                None => self.utf8_line()?,
            };
            if line.is_empty() {
                return Ok(None);
            }
            ensure!(!line.contains('\0'), "{NUL}");
            // Files that were joined have a byte-order mark on a later line too.
            let text = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            // A stray CR among lines that end in LF is part of its text.
            ensure!(
                line.ends_with('\n') || self.number > 1 || !text.contains('\r'),
                "lines end in CR alone, and must end in LF or CRLF"
            );
            if !text.trim().is_empty() {
                return Ok(Some(text.into()));
            }
        }
    }

    fn utf8_line(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)?;
        ensure!(!bytes.contains(&0), "{NUL}");
        check_length(bytes.len())?;
        self.bytes += bytes.len() as u64;
        String::from_utf8(bytes).ok().context("it is not valid UTF-8")
    }

    fn utf16_line(&mut self, unit: fn([u8; 2]) -> u16) -> Result<String> {
        let (mut bytes, mut units) = (self.reader.by_ref().bytes(), Vec::new());
        while units.last() != Some(&b'\n'.into()) {
            let Some(first) = bytes.next().transpose()? else { break };
            let Some(second) = bytes.next().transpose()? else {
                bail!("it ends in the middle of a UTF-16 character")
            };
            units.push(unit([first, second]));
            check_length(2 * units.len())?;
        }
        self.bytes += 2 * units.len() as u64;
        String::from_utf16(&units).ok().context("it is not valid UTF-16")
    }
}

const NUL: &str =
    "it has a NUL character, so the input is binary, or UTF-16 with no byte-order mark";

fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_LINE_BYTES, "it is longer than {} MiB", MAX_LINE_BYTES >> 20);
    Ok(())
}

impl Iterator for Lines {
    type Item = Result<Text>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = self.next_text().with_context(|| format!("{}: line {}", self.name, self.number));
        Some(text.transpose()?.map(|text| Text {
            origin: "line",
            number: self.number,
            end: self.bytes,
            text,
        }))
    }
}
