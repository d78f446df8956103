use std::any::type_name;
use std::str::FromStr;

use crate::{Error, Result};

/// Attributes given as text. It notes which ones the op asks for, and refuses the rest.
pub(super) struct Attrs<'a> {
    op: &'static str,
    given: &'a [(&'a str, &'a str)],
    known: Vec<&'static str>,
}

impl<'a> Attrs<'a> {
    pub(super) fn new(op: &'static str, given: &'a [(&'a str, &'a str)]) -> Self {
        Self { op, given, known: Vec::new() }
    }

    pub(super) fn get<T: FromStr>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let mut values = self.given.iter().filter(|&&(given, _)| given == name);
        let Some((_, text)) = values.next() else { return Ok(None) };
        if values.next().is_some() {
            return Err(Error::argument(self.op, name, "is given twice"));
        }
        text.trim().parse().map(Some).map_err(|_| {
            let problem = format!("is `{text}`, which is not a valid {}", type_name::<T>());
            Error::argument(self.op, name, problem)
        })
    }

    pub(super) fn finish(self) -> Result<()> {
        let Some((name, _)) = self.given.iter().find(|(name, _)| !self.known.contains(name)) else {
            return Ok(());
        };
        let problem = format!("is an unknown attribute; the op has: {}", self.known.join(", "));
        Err(Error::argument(self.op, format!("`{name}`"), problem))
    }
}
