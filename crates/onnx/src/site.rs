//! A node as its op's lowering sees it.

use std::cell::RefCell;
use std::fmt::Display;

use lanefold::{Array, DType, Scalar};

use crate::{Attribute, Edge, Graph, Node};

/// Why a node is left to the host.
#[derive(Debug)]
pub(crate) struct Declined(pub String);

pub(crate) type Claim<T> = Result<T, Declined>;

pub(crate) fn decline<T>(reason: impl Display) -> Claim<T> {
    Err(Declined(reason.to_string()))
}

pub(crate) fn require(holds: bool, otherwise: &str) -> Claim<()> {
    if holds { Ok(()) } else { decline(otherwise) }
}

impl From<lanefold::Error> for Declined {
    fn from(error: lanefold::Error) -> Self {
        Self(error.to_string())
    }
}

/// It notes which attributes are read. One that is not, or has another type, declines the node.
pub(crate) struct Site<'a> {
    graph: &'a Graph,
    pub node: &'a Node,
    understood: RefCell<Vec<&'static str>>,
}

macro_rules! readers {
    ($($method:ident: $variant:ident -> $type:ty),*) => {$(
        pub(crate) fn $method(&self, name: &'static str) -> Option<$type> {
            let Some(Attribute::$variant(value)) = self.node.attributes.get(name) else { return None };
            self.ignore(&[name]);
            Some(value.to_owned())
        }
    )*};
}

impl<'a> Site<'a> {
    pub(crate) fn new(graph: &'a Graph, node: &'a Node) -> Self {
        Self { graph, node, understood: RefCell::default() }
    }

    readers!(int: Int -> i64, ints: Ints -> Vec<i64>, float: Float -> f32, floats: Floats -> Vec<f32>);
    readers!(string: String -> String, strings: Strings -> Vec<String>, tensor: Tensor -> Box<Array>);

    pub(crate) fn flag(&self, name: &'static str, default: bool) -> bool {
        self.int(name).map_or(default, |value| value != 0)
    }

    pub(crate) fn axis(&self, default: isize) -> isize {
        self.int("axis").map_or(default, |axis| axis as isize)
    }

    /// An attribute that must be there, and above zero.
    pub(crate) fn count(&self, name: &'static str) -> Claim<usize> {
        let count = self.int(name).and_then(|it| usize::try_from(it).ok()).filter(|&it| it > 0);
        count.map_or_else(|| decline(format!("`{name}` is not above 0")), Ok)
    }

    pub(crate) fn counts(&self, name: &'static str) -> Claim<Option<Vec<usize>>> {
        let counts =
            |ints: Vec<i64>| ints.into_iter().map(usize::try_from).collect::<Result<_, _>>();
        self.ints(name)
            .map(counts)
            .transpose()
            .or_else(|_| decline(format!("`{name}` is negative")))
    }

    /// What a string attribute stands for. The first choice is the default.
    pub(crate) fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Claim<T> {
        let Some(text) = self.string(name) else { return Ok(choices[0].1) };
        let found = choices.iter().find(|choice| choice.0 == text);
        found.map_or_else(|| decline(format!("`{name}` is {text}")), |choice| Ok(choice.1))
    }

    /// Declines any value but the `usual`.
    pub(crate) fn only(&self, name: &'static str, usual: i64) -> Claim<()> {
        match self.int(name) {
            Some(value) if value != usual => decline(format!("`{name}` is {value}")),
            _ => Ok(()),
        }
    }

    /// For attributes that cannot change the result.
    pub(crate) fn ignore(&self, names: &[&'static str]) {
        self.understood.borrow_mut().extend(names);
    }

    pub(crate) fn check_attributes(&self) -> Claim<()> {
        let understood = self.understood.borrow();
        let unknown = self.node.attributes.keys().find(|name| !understood.contains(&name.as_str()));
        unknown.map_or(Ok(()), |name| decline(format!("its attribute `{name}` is not supported")))
    }

    pub(crate) fn input(&self, index: usize) -> Option<&'a Edge> {
        self.node.input(index).map(|id| &self.graph.edges[id])
    }

    pub(crate) fn has_output(&self, index: usize) -> bool {
        self.node.outputs.get(index).is_some_and(Option::is_some)
    }

    /// A later release of the host may give a contrib op more inputs, with no new version.
    pub(crate) fn at_most_inputs(&self, count: usize) -> Claim<()> {
        let extra = (count..self.node.inputs.len()).find(|&index| self.input(index).is_some());
        extra.map_or(Ok(()), |index| decline(format!("its input {index} is not supported")))
    }

    pub(crate) fn dtype(&self, index: usize) -> Claim<DType> {
        let dtype = self.input(index).and_then(|edge| edge.dtype);
        dtype.map_or_else(|| decline(format!("it has no input {index}")), Ok)
    }

    pub(crate) fn output_dtype(&self) -> Claim<DType> {
        let dtype = self.node.writes().next().and_then(|id| self.graph.edges[id].dtype);
        dtype.map_or_else(|| decline("it has no output"), Ok)
    }

    /// The dtype of the first input, which must be a float.
    pub(crate) fn float_dtype(&self) -> Claim<DType> {
        let dtype = self.dtype(0)?;
        if dtype.is_float() {
            Ok(dtype)
        } else {
            decline(format!("it is of {dtype}, and not a float"))
        }
    }

    pub(crate) fn rank(&self, index: usize) -> Option<usize> {
        self.input(index)?.rank
    }

    pub(crate) fn scalar(&self, index: usize) -> Option<Scalar> {
        self.input(index)?.scalar()
    }
}
