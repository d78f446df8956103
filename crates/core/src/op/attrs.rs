use crate::{DType, Error, Result, Scalar};

/// The most text in one value. The longest real ones list a few dozen numbers.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// Attributes given as text. It notes which ones the op asks for, and refuses the rest.
pub(super) struct Attrs<'a> {
    pub op: &'static str,
    given: &'a [(&'a str, &'a str)],
    has_input: &'a dyn Fn(&str) -> bool,
    known: Vec<&'static str>,
}

/// A type that an attribute can have.
pub(super) trait Attr: Sized {
    const EXPECTED: &str;
    fn read(text: &str) -> Option<Self>;
}

macro_rules! from_str {
    ($($type:ty: $expected:literal),*) => {$(
        impl Attr for $type {
            const EXPECTED: &str = $expected;
            fn read(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

from_str!(f32: "a number", Scalar: "a number", DType: "a dtype", isize: "an integer");
from_str!(usize: "a count", i64: "an integer", u64: "an integer that is not negative");

impl Attr for bool {
    const EXPECTED: &str = "true or false";
    fn read(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }
}

impl<T: Attr> Attr for Vec<T> {
    const EXPECTED: &str = "a list of integers, such as 2,3";
    fn read(text: &str) -> Option<Self> {
        let items = text.trim_start_matches('[').trim_end_matches(']').split_terminator([',', 'x']);
        items.map(|item| T::read(item.trim())).collect()
    }
}

impl<'a> Attrs<'a> {
    pub(super) fn new(
        op: &'static str,
        given: &'a [(&'a str, &'a str)],
        has_input: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        Self { op, given, has_input, known: Vec::new() }
    }

    /// Whether an optional input is on offer.
    pub(super) fn has_input(&self, name: &str) -> bool {
        (self.has_input)(name)
    }

    pub(super) fn get<T: Attr>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let mut values = self.given.iter().filter(|&&(given, _)| given == name);
        let Some((_, text)) = values.next() else { return Ok(None) };
        if values.next().is_some() {
            return Err(Error::argument(self.op, name, "is given twice"));
        }
        if text.len() > MAX_VALUE_BYTES {
            let problem = format!("is above the limit of {MAX_VALUE_BYTES} bytes");
            return Err(Error::argument(self.op, name, problem));
        }
        let invalid =
            || Error::argument(self.op, name, format!("is `{text}`, expected {}", T::EXPECTED));
        T::read(text.trim()).map(Some).ok_or_else(invalid)
    }

    pub(super) fn or<T: Attr>(&mut self, name: &'static str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub(super) fn required<T: Attr>(&mut self, name: &'static str) -> Result<T> {
        let problem = format!("is a required attribute: {}", T::EXPECTED);
        self.get(name)?.ok_or_else(|| Error::argument(self.op, name, problem))
    }

    pub(super) fn finish(self) -> Result<()> {
        let Some((name, _)) = self.given.iter().find(|(name, _)| !self.known.contains(name)) else {
            return Ok(());
        };
        let known = if self.known.is_empty() { "none".into() } else { self.known.join(", ") };
        let problem = format!("is an unknown attribute; the op has: {known}");
        Err(Error::argument(self.op, format!("`{name}`"), problem))
    }
}
