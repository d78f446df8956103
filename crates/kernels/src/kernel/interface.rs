use serde::Serialize;

/// A kernel's bindings and parameters, from which `lib/interface` writes the declarations.
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Interface {
    pub bindings: Vec<Binding>,
    pub ports: Vec<Port>,
    pub params: Vec<Param>,
    pub may_fault: bool,
    pub immediates: bool,
    pub fast_math: bool,
    pub enable_subgroups: bool,
    pub enable_matrices: bool,
}

/// A storage binding: an array of raw bits, which several operands may share.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Binding {
    pub writable: bool,
    /// Some store covers only part of a `u32`, whose other bits may be another lane's.
    pub atomic: bool,
    /// `u32`s in each entry of the array: 1, 2 or 4.
    pub vector: u32,
}

/// How a kernel reaches one operand: a word of neighbouring elements at a time.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Port {
    pub name: &'static str,
    pub dtype: &'static str,
    /// The WGSL type of an element.
    pub register: &'static str,
    pub binding: usize,
    pub written: bool,
    /// Elements in a word.
    pub word: u32,
    /// Bits in a word.
    pub bits: u32,
    /// `u32`s that a word takes in registers.
    pub u32s: u32,
    /// Stores to a 16-bit float need not round in integer arithmetic.
    pub quick_pack: bool,
}

/// A field of the parameter block.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Param {
    pub name: String,
    pub scalar: &'static str,
}
