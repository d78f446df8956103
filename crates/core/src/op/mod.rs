//! Ops as plain data, each with its name, operands, attributes and shape rule.
//!
//! Back ends, the command line and the conformance suite all read this one description.

mod attention;
mod attrs;
mod causal;
mod conv;
mod custom;
mod engram;
mod epilogue;
mod experts;
mod float;
mod hash;
mod index;
mod join;
mod map;
mod matmul;
mod norm;
mod precision;
mod quant;
mod random;
mod reduce;
mod rope;
mod rule;
mod sample;
mod search;
mod sequence;
mod softmax;
mod sort;

use std::borrow::Cow;

use crate::{BackendId, Desc, Error, Result, View};
use attrs::Attrs;
pub use precision::Precision;
use rule::{Epsilon, MAX_NUMBERED_INPUTS, Operand, Rule, numbered_inputs, present};

/// The names of an op's inputs or outputs, in order.
pub type Names = Cow<'static, [&'static str]>;

/// Each row is a family: its ops, and then the other types that it exports.
macro_rules! families {
    ($($family:ident: $($op:ident),* $([$($other:ident),*])?;)*) => {
        $(pub use $family::{$($op,)* $($($other),*)?};)*

        const FAMILIES: &[&[(&str, Parser)]] = &[$($family::PARSERS),*];

        /// One operation with its attributes. Operands are passed beside it, in the order of its names.
        ///
        /// A negative axis counts back from the last; [`Layout::axis`](crate::Layout::axis) resolves one.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[doc = concat!("See [`", stringify!($op), "`].")] $op($op),)*)*
        }

        impl Op {
            fn rule(&self) -> &dyn Rule {
                match self { $($(Self::$op(op) => op,)*)* }
            }
        }

        $($(impl From<$op> for Op {
            fn from(op: $op) -> Self {
                Self::$op(op)
            }
        })*)*
    };
}

families! {
    map: Map [Binary, Expr, Node, Step, Unary];
    reduce: Reduce, Cumsum [Reduction];
    index: Gather, Scatter [ScatterKind];
    join: Concat, Pad;
    sort: Sort;
    random: Random [Distribution];
    sample: Sample;
    norm: Norm [NormKind];
    softmax: Softmax;
    rope: Rope, RopeAppend [Pairing];
    sequence: SequencePool, Ragged;
    matmul: Matmul;
    quant: Dequantize;
    attention: Attention;
    experts: ExpertMatmul, Accumulate;
    search: PolarScan;
    engram: EngramGate, EngramGateBackward [GateZero];
    hash: NgramHash;
    causal: CausalConv;
    conv: Conv, Pooling, Resize [PoolingKind, ResizeKind, ResizeAxis, Slide, Window];
    custom: Custom [ShapeRule];
}

const OUT_OF_RANGE: &str = "holds a value that is out of range";

type Parser = fn(&mut Attrs<'_>) -> Result<Op>;

impl Op {
    /// Every name that [`Op::parse`] accepts.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FAMILIES.iter().copied().flatten().map(|&(name, _)| name)
    }

    /// Builds the op called `name` from attributes given as text. Those left out take their defaults.
    ///
    /// The op takes each optional input whose name `has_input` accepts. A value has at most 1 MiB of text.
    pub fn parse(
        name: &str,
        attrs: &[(&str, &str)],
        has_input: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let found = FAMILIES.iter().copied().flatten().find(|&&(known, _)| known == name);
        let &(name, parse) = found.ok_or_else(|| Error::unknown("op", name, Self::names()))?;
        let mut attrs = Attrs::new(name, attrs, &has_input);
        let op = parse(&mut attrs)?;
        attrs.finish().map(|()| op)
    }

    /// The error for an index, position or offset of this op that points outside its tensor.
    pub fn out_of_range(&self) -> Error {
        let inputs = self.inputs();
        let has = |name: &&str| inputs.contains(name);
        let (operand, problem) = match ["index", "positions", "offsets"].into_iter().find(has) {
            _ if has(&"lengths") => {
                ("lengths", "holds a value that is negative, or more than the cache holds")
            }
            _ if has(&"vocab_sizes") => ("vocab_sizes", "holds a head size of zero or less"),
            _ if has(&"key_offsets") => ("offsets or key_offsets", OUT_OF_RANGE),
            operand => (operand.unwrap_or("an input"), OUT_OF_RANGE),
        };
        Error::IndexOutOfRange { op: self.name(), name: operand, problem }
    }

    /// The op's name, such as `engram_gate`.
    pub fn name(&self) -> &'static str {
        self.rule().name()
    }

    /// The names of the inputs, in order.
    pub fn inputs(&self) -> Names {
        self.rule().inputs()
    }

    /// The names of the outputs, in order.
    pub fn outputs(&self) -> Names {
        self.rule().outputs()
    }

    /// Checks `inputs` against the op's rule, and gives the contiguous outputs that they make.
    pub fn infer(&self, inputs: &[Desc]) -> Result<Vec<Desc>> {
        self.rule().infer(&self.operands("inputs", &self.inputs(), inputs)?)
    }

    /// Checks a whole call. Outputs may have any layout that does not overlap itself.
    pub fn check(&self, inputs: &[Desc], outputs: &[Desc]) -> Result<()> {
        let inferred = self.infer(inputs)?;
        let outputs = self.operands("outputs", &self.outputs(), outputs)?;
        for (output, inferred) in outputs.iter().zip(&inferred) {
            output.expect_dtype(&[inferred.dtype()])?;
            output.expect_shape(inferred.shape(), None)?;
            if output.layout().may_overlap_itself() {
                return Err(output.error(format!("overlaps itself: {:?}", output.layout())));
            }
        }
        Ok(())
    }

    /// The names of the inputs and then of the outputs.
    #[doc(hidden)]
    pub fn operand_names(&self) -> Vec<&'static str> {
        [self.inputs(), self.outputs()].concat()
    }

    /// [`Op::check`] for views, which must also lie in `owner`'s buffers, with no two outputs overlapping.
    pub fn check_views(&self, owner: BackendId, inputs: &[View], outputs: &[View]) -> Result<()> {
        let descs = |views: &[View]| views.iter().map(|view| *view.desc()).collect::<Vec<_>>();
        self.check(&descs(inputs), &descs(outputs))?;
        let names = self.operand_names();
        let fail = |index: usize, problem| Err(Error::argument(self.name(), names[index], problem));
        if let Some(index) =
            inputs.iter().chain(outputs).position(|view| view.buffer().owner() != owner)
        {
            return fail(index, "is on another device");
        }
        let clashes = |index: &usize| {
            outputs[..*index].iter().any(|other| other.may_overlap(&outputs[*index]))
        };
        (0..outputs.len())
            .find(clashes)
            .map_or(Ok(()), |index| fail(inputs.len() + index, "overlaps another output"))
    }

    fn operands<'a>(
        &self,
        role: &str,
        names: &[&'static str],
        descs: &'a [Desc],
    ) -> Result<Vec<Operand<'a>>> {
        let op = self.name();
        if descs.len() != names.len() {
            let (got, expected) = (descs.len(), names.len());
            let problem = format!("takes {expected} {role} ({}), but got {got}", names.join(", "));
            return Err(Error::argument(op, "it", problem));
        }
        Ok(names.iter().zip(descs).map(|(&name, desc)| Operand { op, name, desc }).collect())
    }
}
