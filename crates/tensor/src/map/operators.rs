use std::ops;

use super::{Operand, binary};
use crate::{Result, Tensor};

// Rust lets no crate but its own put an operator between two foreign types, so one side is always a
// tensor. There is one type on the left for each kind of literal, so that inference settles it.
macro_rules! operators {
    ($($trait:ident $method:ident $op:literal,)*) => {$(
        operators!(@impl $trait $method $op [T: Operand] Tensor, T);
        operators!(@impl $trait $method $op [T: Operand] &Tensor, T);
        operators!(@left $trait $method $op Result<Tensor>, f64, i64);
    )*};
    (@left $trait:ident $method:ident $op:literal $($left:ty),*) => {$(
        operators!(@impl $trait $method $op [] $left, Tensor);
        operators!(@impl $trait $method $op [] $left, &Tensor);
    )*};
    (@impl $trait:ident $method:ident $op:literal [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> ops::$trait<$right> for $left {
            type Output = Result<Tensor>;
            fn $method(self, other: $right) -> Result<Tensor> {
                binary($op, self, other, ops::$trait::$method)
            }
        }
    };
}

operators! {
    Add add "add",
    Sub sub "sub",
    Mul mul "mul",
    Div div "div",
    Rem rem "rem",
    BitAnd bitand "and",
    BitOr bitor "or",
    BitXor bitxor "xor",
    Shl shl "shl",
    Shr shr "shr",
}

macro_rules! prefixes {
    ($($trait:ident $method:ident $type:ty),*) => {$(
        impl ops::$trait for $type {
            type Output = Result<Tensor>;
            fn $method(self) -> Result<Tensor> {
                self.unary(stringify!($method), ops::$trait::$method)
            }
        }
    )*};
}

prefixes!(Neg neg Tensor, Neg neg &Tensor, Not not Tensor, Not not &Tensor);
