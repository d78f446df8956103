use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Bytes, Cursor, MAX_ARRAY_LEN, Parsed};
use crate::checkpoint::printable;
use crate::{Error, Result};
use sealed::{Convert, Item};

/// The keys and values of a GGUF. A value is decoded only when it is asked for.
pub struct Metadata {
    path: PathBuf,
    file: Bytes,
    /// Where each value is, with its type before it.
    entries: BTreeMap<String, Range<usize>>,
}

/// What [`Metadata`] gives: a `bool`, a number, a `String`, or a `Vec` of one of those.
///
/// An integer converts to any type that holds it, and to a float.
pub trait MetadataValue: Convert {}

const STRING: u32 = 8;
const ARRAY: u32 = 9;

impl Metadata {
    pub(super) fn parse(
        path: &Path,
        file: &Bytes,
        cursor: &mut Cursor<'_>,
        keys: usize,
    ) -> Parsed<Self> {
        let mut entries = BTreeMap::new();
        for _ in 0..keys {
            let key = cursor.name()?;
            let start = cursor.position();
            skip(cursor).map_err(|problem| format!("{problem} (in `{}`)", printable(key)))?;
            if entries.insert(key.to_owned(), start..cursor.position()).is_some() {
                return Err(format!("has the key `{}` twice", printable(key)));
            }
        }
        Ok(Self { path: path.into(), file: file.clone(), entries })
    }

    /// The keys, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The value of `key`, if it has one. A value of another type is an error.
    pub fn get<T: MetadataValue>(&self, key: &str) -> Result<Option<T>> {
        let Some(place) = self.entries.get(key) else { return Ok(None) };
        let mut cursor = Cursor::new(&self.file, place.start);
        // `parse` has been over these bytes, so only the type can be wrong.
        let value = items(&mut cursor)
            .ok()
            .and_then(|(is_array, items)| T::convert(is_array, items.map_while(Result::ok)));
        let problem = || format!("the value of `{key}` is not {}", T::describe());
        value.map(Some).ok_or_else(|| Error::file(&self.path, problem()))
    }

    /// The value of `key`, which must have one.
    pub fn require<T: MetadataValue>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::file(&self.path, format!("the key `{key}` is missing")))
    }

    /// The bytes that the value of `key` takes in the file.
    pub(crate) fn stored_len(&self, key: &str) -> usize {
        self.entries.get(key).map_or(0, Range::len)
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.keys()).finish()
    }
}

/// Whether the next value is an array, and the type and number of its items. Any other value is one item.
fn heading(cursor: &mut Cursor<'_>) -> Parsed<(bool, u32, usize)> {
    match cursor.u32()? {
        ARRAY => Ok((true, cursor.u32()?, cursor.count("items in an array", 1, MAX_ARRAY_LEN)?)),
        kind => Ok((false, kind, 1)),
    }
}

fn items<'a>(cursor: &mut Cursor<'a>) -> Parsed<(bool, impl Iterator<Item = Parsed<Item<'a>>>)> {
    let (is_array, kind, len) = heading(cursor)?;
    Ok((is_array, (0..len).map(move |_| item(cursor, kind))))
}

fn skip(cursor: &mut Cursor<'_>) -> Parsed<()> {
    let ((_, kind, len), start) = (heading(cursor)?, cursor.position());
    if kind == STRING || len == 0 {
        return (0..len).try_for_each(|_| cursor.string().map(drop));
    }
    // The rest are as wide as the first.
    item(cursor, kind)?;
    cursor.take((len - 1) * (cursor.position() - start)).map(drop)
}

fn item<'a>(cursor: &mut Cursor<'a>, kind: u32) -> Parsed<Item<'a>> {
    Ok(match kind {
        0 => Item::Integer(u8::from_le_bytes(cursor.array()?).into()),
        1 => Item::Integer(i8::from_le_bytes(cursor.array()?).into()),
        2 => Item::Integer(u16::from_le_bytes(cursor.array()?).into()),
        3 => Item::Integer(i16::from_le_bytes(cursor.array()?).into()),
        4 => Item::Integer(cursor.u32()?.into()),
        5 => Item::Integer(i32::from_le_bytes(cursor.array()?).into()),
        6 => Item::Float(f32::from_le_bytes(cursor.array()?).into()),
        7 => Item::Bool(cursor.array()? != [0]),
        STRING => Item::String(cursor.string()?),
        ARRAY => return Err("has an array of arrays, which is not supported".into()),
        10 => Item::Integer(cursor.u64()?.into()),
        11 => Item::Integer(i64::from_le_bytes(cursor.array()?).into()),
        12 => Item::Float(f64::from_le_bytes(cursor.array()?)),
        _ => return Err(format!("has a value of the unknown type {kind}")),
    })
}

mod sealed {
    use std::iter;

    pub enum Item<'a> {
        Integer(i128),
        Float(f64),
        Bool(bool),
        String(&'a [u8]),
    }

    pub trait Convert: Sized {
        fn describe() -> String;
        fn convert<'a>(is_array: bool, items: impl Iterator<Item = Item<'a>>) -> Option<Self>;
    }

    macro_rules! scalars {
        ($($type:ty),+: $description:literal, $convert:expr) => {$(
            impl super::MetadataValue for $type {}

            impl Convert for $type {
                fn describe() -> String {
                    $description.into()
                }

                fn convert<'a>(
                    is_array: bool,
                    mut items: impl Iterator<Item = Item<'a>>,
                ) -> Option<Self> {
                    items.next().filter(|_| !is_array).and_then($convert)
                }
            }
        )+};
    }

    scalars!(u32, u64, usize, i32, i64: "an integer in range", |item| match item {
        Item::Integer(value) => value.try_into().ok(),
        _ => None,
    });
    scalars!(f32, f64: "a number", |item| match item {
        Item::Integer(value) => Some(value as Self),
        Item::Float(value) => Some(value as Self),
        _ => None,
    });
    scalars!(bool: "a bool", |item| match item {
        Item::Bool(value) => Some(value),
        _ => None,
    });
    scalars!(String: "a UTF-8 string", |item| match item {
        Item::String(bytes) => str::from_utf8(bytes).ok().map(Into::into),
        _ => None,
    });

    impl<T: super::MetadataValue> super::MetadataValue for Vec<T> {}

    impl<T: Convert> Convert for Vec<T> {
        fn describe() -> String {
            format!("an array with each item {}", T::describe())
        }

        fn convert<'a>(is_array: bool, items: impl Iterator<Item = Item<'a>>) -> Option<Self> {
            is_array.then(|| items.map(|item| T::convert(false, iter::once(item))).collect())?
        }
    }
}
