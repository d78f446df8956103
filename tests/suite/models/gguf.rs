//! Writes GGUF files, right or wrong.

pub(super) const F32: u32 = 0;
pub(super) const F16: u32 = 1;
pub(super) const Q8_0: u32 = 8;

/// A metadata value: the number of its type, and its bytes.
pub(super) trait Field {
    const TYPE: u32;
    fn encode(&self) -> Vec<u8>;
}

macro_rules! numbers {
    ($($type:ty = $id:literal),+) => {$(
        impl Field for $type {
            const TYPE: u32 = $id;
            fn encode(&self) -> Vec<u8> {
                self.to_le_bytes().into()
            }
        }
    )+};
}

numbers!(u8 = 0, i8 = 1, u16 = 2, i16 = 3, u32 = 4, i32 = 5, f32 = 6, u64 = 10, i64 = 11, f64 = 12);

impl Field for bool {
    const TYPE: u32 = 7;
    fn encode(&self) -> Vec<u8> {
        vec![u8::from(*self)]
    }
}

impl Field for &str {
    const TYPE: u32 = 8;
    fn encode(&self) -> Vec<u8> {
        [&(self.len() as u64).encode(), self.as_bytes()].concat()
    }
}

impl<T: Field> Field for Vec<T> {
    const TYPE: u32 = 9;
    fn encode(&self) -> Vec<u8> {
        let items = self.iter().flat_map(T::encode).collect();
        [T::TYPE.encode(), (self.len() as u64).encode(), items].concat()
    }
}

#[derive(Clone, Default)]
pub(super) struct Gguf {
    keys: Vec<(String, Vec<u8>)>,
    tensors: Vec<Vec<u8>>,
    data: Vec<u8>,
}

impl Gguf {
    /// Sets a key, in place of any earlier value.
    pub(super) fn key<T: Field>(self, key: &str, value: T) -> Self {
        let mut file = self.without(key);
        file.keys.push((key.into(), [key.encode(), T::TYPE.encode(), value.encode()].concat()));
        file
    }

    pub(super) fn without(mut self, key: &str) -> Self {
        self.keys.retain(|(other, _)| other != key);
        self
    }

    /// Appends a tensor, whose shape is row-major.
    pub(super) fn tensor(mut self, name: &str, kind: u32, shape: &[u64], bytes: &[u8]) -> Self {
        let offset = self.data.len().next_multiple_of(32);
        self.data.resize(offset, 0);
        self.data.extend(bytes);
        self.entry(name, kind, shape, offset as u64)
    }

    /// Lists a tensor, and adds no data.
    pub(super) fn entry(mut self, name: &str, kind: u32, shape: &[u64], offset: u64) -> Self {
        let (rank, axes) = (shape.len() as u32, shape.iter().rev().flat_map(u64::encode).collect());
        self.tensors
            .push([name.encode(), rank.encode(), axes, kind.encode(), offset.encode()].concat());
        self
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        let [tensors, keys] = [self.tensors.len(), self.keys.len()].map(|it| (it as u64).encode());
        let mut file = [b"GGUF".into(), 3_u32.encode(), tensors, keys].concat();
        file.extend(self.keys.iter().map(|(_, entry)| entry).chain(&self.tensors).flatten());
        if !self.tensors.is_empty() {
            file.resize(file.len().next_multiple_of(32), 0);
        }
        file.extend(&self.data);
        file
    }
}
