//! Where the Jinja of transformers differs from minijinja's.

use std::io;

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::{Formatter, PrettyFormatter};

const MAX_INDENT: usize = 64;

/// Jinja reads every line end as LF. A `generation` block only marks what to train on, so it is always shown.
pub(super) fn translate(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let blocks = source.split_inclusive("{%").map(|block| {
        let tag = block.split_once("%}").map_or("", |(tag, _)| tag);
        match tag.trim_matches(|it: char| it.is_whitespace() || matches!(it, '-' | '+')) {
            name @ "generation" => block.replacen(name, "if true", 1),
            name @ "endgeneration" => block.replacen(name, "endif", 1),
            _ => block.into(),
        }
    });
    blocks.collect()
}

/// As Python's `json.dumps` writes it, with nothing escaped for HTML or for ASCII.
pub(super) fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    options.assert_all_used()?;
    let mut text = Vec::new();
    let written = match indent.map(|spaces| " ".repeat(spaces.min(MAX_INDENT))) {
        Some(indent) => {
            let formatter = PrettyFormatter::with_indent(indent.as_bytes());
            value.serialize(&mut Serializer::with_formatter(&mut text, formatter))
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut text, Spaced)),
    };
    written.map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// One line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
