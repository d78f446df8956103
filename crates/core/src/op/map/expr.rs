use std::f64::consts::FRAC_2_PI;
use std::ops;

use crate::{DType, Scalar};

/// A pointwise formula over numbered inputs, which a [`Map`](super::Map) computes in one pass.
///
/// Build it with operators and methods. A plain number takes the dtype of what it is combined with; other
/// dtypes must match, or be cast. Floats stay in f32 until a cast or the store. A part that is used twice
/// is computed once, so clone freely: `x.clone().sigmoid() * x`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Expr {
    /// Each node follows its arguments, and the last is the result.
    pub(super) nodes: Vec<Node>,
}

/// One step of a formula. Its arguments are indices of earlier steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Node {
    /// The element of this input.
    Input(usize),
    /// A number. Kernels take it as a parameter, so changing it compiles nothing.
    Constant(Scalar),
    /// The element's row-major index in the output, as a u32.
    Position,
    /// A function of one step.
    Unary(Unary, usize),
    /// A function of two steps of one dtype.
    Binary(Binary, usize, usize),
    /// The second step where the first is true, else the third.
    Select(usize, usize, usize),
    /// A conversion, by the rules of [`Scalar::cast`].
    Cast(DType, usize),
}

impl Node {
    /// The same node, with each argument renumbered.
    #[doc(hidden)]
    pub fn map_arguments(self, mut renumber: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Input(_) | Self::Constant(_) | Self::Position => self,
            Self::Unary(op, x) => Self::Unary(op, renumber(x)),
            Self::Binary(op, a, b) => Self::Binary(op, renumber(a), renumber(b)),
            Self::Select(test, a, b) => Self::Select(renumber(test), renumber(a), renumber(b)),
            Self::Cast(dtype, x) => Self::Cast(dtype, renumber(x)),
        }
    }

    /// The indices of its arguments.
    pub fn arguments(self) -> Vec<usize> {
        let mut arguments = Vec::new();
        self.map_arguments(|argument| {
            arguments.push(argument);
            argument
        });
        arguments
    }
}

const NUMBERS: &[DType] = DType::ALL.split_at(7).0;
const BITS: &[DType] = DType::ALL.split_at(3).1;
const INTEGERS: &[DType] = NUMBERS.split_at(3).1;
const FLOATS: &[DType] = DType::FLOATS;
const ALL: &[DType] = DType::ALL;

macro_rules! functions {
    ($(#[$doc:meta])* $kind:ident { $($variant:ident $name:literal $dtypes:ident $about:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $kind {
            $(#[doc = $about] $variant,)*
        }

        impl $kind {
            /// The function's name, in lower case.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The dtypes that it takes.
            pub fn dtypes(self) -> &'static [DType] {
                match self { $(Self::$variant => $dtypes,)* }
            }
        }
    };
}

functions! {
    /// The primitive functions of one argument.
    Unary {
        Neg "neg" NUMBERS "-x. Integers wrap.",
        Abs "abs" NUMBERS "|x|. Integers wrap.",
        Sign "sign" NUMBERS "-1, 0 or 1, and 0 for NaN.",
        Recip "recip" FLOATS "1 / x.",
        Sqrt "sqrt" FLOATS "The square root.",
        Rsqrt "rsqrt" FLOATS "1 / sqrt(x).",
        Exp "exp" FLOATS "eˣ.",
        Expm1 "expm1" FLOATS "eˣ - 1, accurate near 0.",
        Log "log" FLOATS "The natural logarithm.",
        Log1p "log1p" FLOATS "log(1 + x), accurate near 0.",
        Sin "sin" FLOATS "The sine, accurate at any magnitude.",
        Cos "cos" FLOATS "The cosine, accurate at any magnitude.",
        Tanh "tanh" FLOATS "The hyperbolic tangent.",
        Erf "erf" FLOATS "The error function.",
        Erfc "erfc" FLOATS "1 - erf(x), accurate in the tail.",
        NormalCdf "normal_cdf" FLOATS "The standard normal distribution's Φ(x), accurate in the tail.",
        Ceil "ceil" FLOATS "Rounds up.",
        Floor "floor" FLOATS "Rounds down.",
        Round "round" FLOATS "Rounds to nearest, with ties to even.",
        Sigmoid "sigmoid" FLOATS "1 / (1 + e⁻ˣ).",
        IsNan "isnan" FLOATS "Whether x is NaN.",
        IsInf "isinf" FLOATS "Whether x is infinite.",
        Not "not" BITS "Flips every bit, or a bool.",
    }
}

functions! {
    /// The primitive functions of two arguments.
    Binary {
        Add "add" NUMBERS "a + b. Integers wrap.",
        Sub "sub" NUMBERS "a - b. Integers wrap.",
        Mul "mul" NUMBERS "a · b. Integers wrap.",
        Div "div" NUMBERS "a / b. Integers truncate, and give 0 when b is 0.",
        Rem "rem" NUMBERS "The remainder, with the sign of b. Integers give a when b is 0.",
        Pow "pow" NUMBERS "aᵇ. Integers wrap, and truncate when b is negative.",
        Min "minimum" ALL "The lesser, or NaN if either is.",
        Max "maximum" ALL "The greater, or NaN if either is.",
        Eq "eq" ALL "a = b.",
        Ne "ne" ALL "a ≠ b.",
        Lt "lt" ALL "a < b.",
        Le "le" ALL "a ≤ b.",
        And "and" BITS "Bitwise and.",
        Or "or" BITS "Bitwise or.",
        Xor "xor" BITS "Bitwise exclusive or.",
        Shl "shl" INTEGERS "Shifts left. A count out of range shifts every bit out.",
        Shr "shr" INTEGERS "Shifts right, keeping a sign. A count out of range shifts every bit out.",
    }
}

macro_rules! unary_methods {
    ($($method:ident: $variant:ident),*) => {$(
        #[doc = concat!("See [`Unary::", stringify!($variant), "`].")]
        pub fn $method(self) -> Self {
            self.unary(Unary::$variant)
        }
    )*};
}

macro_rules! binary_methods {
    ($($method:ident: $variant:ident),*) => {$(
        #[doc = concat!("See [`Binary::", stringify!($variant), "`].")]
        pub fn $method(self, other: impl Into<Self>) -> Self {
            self.binary(Binary::$variant, other.into())
        }
    )*};
}

impl Expr {
    /// The input with this number.
    pub fn input(index: usize) -> Self {
        Self { nodes: vec![Node::Input(index)] }
    }

    /// See [`Node::Position`].
    pub fn position() -> Self {
        Self { nodes: vec![Node::Position] }
    }

    /// Converts to `dtype`, by the rules of [`Scalar::cast`].
    pub fn cast(self, dtype: DType) -> Self {
        let root = self.root();
        self.then(Node::Cast(dtype, root))
    }

    /// `if_true` where this is true, else `if_false`.
    pub fn select(mut self, if_true: impl Into<Self>, if_false: impl Into<Self>) -> Self {
        let node =
            Node::Select(self.root(), self.absorb(if_true.into()), self.absorb(if_false.into()));
        self.then(node)
    }

    unary_methods!(abs: Abs, sign: Sign, recip: Recip, sqrt: Sqrt, rsqrt: Rsqrt, exp: Exp, expm1: Expm1);
    unary_methods!(log: Log, log1p: Log1p, sin: Sin, cos: Cos, tanh: Tanh, erf: Erf, erfc: Erfc);
    unary_methods!(ceil: Ceil, floor: Floor, round: Round, sigmoid: Sigmoid, isnan: IsNan, isinf: IsInf);
    unary_methods!(normal_cdf: NormalCdf);
    binary_methods!(pow: Pow, minimum: Min, maximum: Max, eq: Eq, ne: Ne, lt: Lt, le: Le);

    /// a > b.
    pub fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// a ≥ b.
    pub fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// x².
    pub fn sqr(self) -> Self {
        &self * &self
    }

    /// x · scale + shift.
    pub fn affine(self, scale: impl Into<Self>, shift: impl Into<Self>) -> Self {
        self * scale + shift
    }

    /// Limits x to a range. NaN stays NaN.
    pub fn clamp(self, min: impl Into<Self>, max: impl Into<Self>) -> Self {
        self.maximum(min).minimum(max)
    }

    /// max(x, 0). NaN stays NaN.
    pub fn relu(self) -> Self {
        self.maximum(0)
    }

    /// x where it is positive, else alpha · (eˣ - 1).
    pub fn elu(self, alpha: impl Into<Self>) -> Self {
        self.clone().gt(0).select(&self, self.clone().expm1() * alpha)
    }

    /// x · sigmoid(x).
    pub fn silu(self) -> Self {
        self.clone().sigmoid() * self
    }

    /// GELU, by the error function.
    pub fn gelu(self) -> Self {
        self.clone().normal_cdf() * self
    }

    /// GELU's tanh approximation.
    pub fn gelu_tanh(self) -> Self {
        // (1 + tanh(u)) / 2 is sigmoid(2u), which neither cancels nor overflows.
        let slope = 2.0 * FRAC_2_PI.sqrt();
        (self.clone().sqr().affine(slope * 0.044715, slope) * &self).sigmoid() * self
    }

    fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    fn then(mut self, node: Node) -> Self {
        self.nodes.push(node);
        self
    }

    fn unary(self, op: Unary) -> Self {
        let root = self.root();
        self.then(Node::Unary(op, root))
    }

    fn binary(mut self, op: Binary, other: Self) -> Self {
        let node = Node::Binary(op, self.root(), self.absorb(other));
        self.then(node)
    }

    /// Adds the nodes of `other` that are not here yet, and gives the index of its result.
    fn absorb(&mut self, other: Self) -> usize {
        let mut places = Vec::with_capacity(other.nodes.len());
        for node in other.nodes {
            let node = node.map_arguments(|argument| places[argument]);
            places.push(self.nodes.iter().position(|&known| known == node).unwrap_or_else(|| {
                self.nodes.push(node);
                self.root()
            }));
        }
        places[places.len() - 1]
    }
}

impl<T: Into<Scalar>> From<T> for Expr {
    fn from(value: T) -> Self {
        Self { nodes: vec![Node::Constant(value.into())] }
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $variant:ident),*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$variant, other.into())
            }
        }

        impl<T: Into<Expr>> ops::$trait<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.clone().binary(Binary::$variant, other.into())
            }
        }

        impl ops::$trait<&Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: &Expr) -> Expr {
                Expr::from(self).binary(Binary::$variant, other.clone())
            }
        }

        impl ops::$trait<Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                Expr::from(self).binary(Binary::$variant, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

macro_rules! prefix_operators {
    ($($trait:ident $method:ident),*) => {$(
        impl ops::$trait for Expr {
            type Output = Expr;
            fn $method(self) -> Expr {
                self.unary(Unary::$trait)
            }
        }

        impl ops::$trait for &Expr {
            type Output = Expr;
            fn $method(self) -> Expr {
                self.clone().unary(Unary::$trait)
            }
        }
    )*};
}

prefix_operators!(Neg neg, Not not);
