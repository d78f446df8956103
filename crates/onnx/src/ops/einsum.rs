//! Einsum, as one matmul for each operand after the first.

use lanefold::{DType, Desc, Layout, Result, Tensor, View};

use super::{Entry, invalid, product};
use crate::kernel::{Kernel, one};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[("Einsum", 12, einsum)];

/// A letter, or for an axis of the ellipsis, its place counting back from the ellipsis's end.
type Label = u8;

/// A tensor with a different label for each axis.
struct Labelled(Tensor, Vec<Label>);

fn einsum(site: &Site<'_>) -> Claim<Kernel> {
    let dtype = site.float_dtype()?;
    let equation = site.string("equation").unwrap_or_default().replace(' ', "").replace("...", "*");
    let (left, right) =
        equation.split_once("->").map_or((&*equation, None), |it| (it.0, Some(it.1.to_owned())));
    let terms = Vec::from_iter(left.split(',').map(String::from));
    let is_term =
        |term: &String| term.replacen('*', "", 1).bytes().all(|it| it.is_ascii_alphabetic());
    require(
        terms.len() == site.node.inputs.len() && terms.iter().chain(&right).all(is_term),
        "its equation is malformed",
    )?;
    Ok(one(move |inputs| {
        let mut operands = Vec::new();
        for (term, tensor) in terms.iter().zip(inputs.all()?) {
            let unnamed = (tensor.rank() + 1).saturating_sub(term.len());
            operands.push(diagonal(&tensor, &labels(term, unnamed))?);
        }
        let unnamed =
            operands.iter().flat_map(|it| &it.1).filter(|it| !it.is_ascii_alphabetic()).max();
        let output = labels(
            &right.clone().unwrap_or_else(|| implied(&terms)),
            unnamed.map_or(0, |&it| usize::from(it) + 1),
        );

        // Only one matmul alone has no intermediate that could overflow 16 bits.
        let is_lone =
            |label: &Label| operands.iter().filter(|it| it.1.contains(label)).count() == 1;
        let sums_early =
            operands.iter().flat_map(|it| &it.1).any(|it| is_lone(it) && !output.contains(it));
        if operands.len() > 2 || sums_early {
            for operand in &mut operands {
                operand.0 = operand.0.to_dtype(DType::F32)?;
            }
        }
        let mut result = operands.remove(0);
        while !operands.is_empty() {
            let next = operands.remove(0);
            let needed =
                Vec::from_iter(operands.iter().flat_map(|it| &it.1).chain(&output).copied());
            result = contract(result, next, &needed)?;
        }
        result.keeping(&output)?.arranged(&output)?.to_dtype(dtype)
    }))
}

fn labels(term: &str, unnamed: usize) -> Vec<Label> {
    term.bytes()
        .flat_map(|it| if it == b'*' { (0..unnamed as u8).rev().collect() } else { vec![it] })
        .collect()
}

/// The ellipsis, and then the letters that come just once, in order.
fn implied(terms: &[String]) -> String {
    let all = terms.concat();
    let lone = ('A'..='z').filter(|&letter| all.matches(letter).count() == 1);
    ['*'].into_iter().chain(lone).collect()
}

/// One axis for all those with the same label.
fn diagonal(tensor: &Tensor, labels: &[Label]) -> Result<Labelled> {
    let layout = tensor.as_view().desc().layout();
    let (mut own, mut shape, mut strides) = (Vec::new(), Vec::new(), Vec::new());
    let mut agrees = labels.len() == tensor.rank();
    for ((label, &len), &stride) in labels.iter().zip(layout.shape()).zip(layout.strides()) {
        if let Some(axis) = own.iter().position(|known| known == label) {
            agrees &= shape[axis] == len;
            strides[axis] += stride;
        } else {
            own.push(*label);
            shape.push(len);
            strides.push(stride);
        }
    }
    if !agrees {
        return invalid(format!(
            "an operand of shape {:?} does not suit the equation",
            tensor.shape()
        ));
    }
    let desc = Desc::new(tensor.dtype(), Layout::new(&shape, &strides, layout.offset())?);
    Ok(Labelled(
        Tensor::from_view(tensor.device(), View::new(tensor.as_view().buffer().clone(), desc)?),
        own,
    ))
}

impl Labelled {
    /// Sums over every other axis.
    fn keeping(self, wanted: &[Label]) -> Result<Self> {
        let axes =
            Vec::from_iter((0..).zip(&self.1).filter(|it| !wanted.contains(it.1)).map(|it| it.0));
        let kept = self.1.iter().copied().filter(|it| wanted.contains(it)).collect();
        Ok(Self(if axes.is_empty() { self.0 } else { self.0.sum(&axes)? }, kept))
    }

    fn arranged(&self, order: &[Label]) -> Result<Tensor> {
        let axes = order
            .iter()
            .map(|label| self.1.iter().position(|it| it == label).map(|it| it as isize));
        match axes.collect::<Option<Vec<_>>>() {
            Some(axes) => self.0.permute(&axes),
            None => invalid("the output has a label that no operand has"),
        }
    }

    fn len_of(&self, label: Label) -> usize {
        self.1.iter().position(|&it| it == label).map_or(1, |axis| self.0.shape()[axis])
    }
}

fn contract(a: Labelled, b: Labelled, needed: &[Label]) -> Result<Labelled> {
    let (for_a, for_b) = ([needed, &b.1].concat(), [needed, &a.1].concat());
    let (a, b) = (a.keeping(&for_a)?, b.keeping(&for_b)?);
    let (shared, rows): (Vec<_>, Vec<_>) = a.1.iter().partition(|it| b.1.contains(it));
    let (batch, inner): (Vec<_>, Vec<_>) = shared.into_iter().partition(|it| needed.contains(it));
    let columns = Vec::from_iter(b.1.iter().copied().filter(|it| !a.1.contains(it)));

    let len = |&label: &Label| if a.len_of(label) == 1 { b.len_of(label) } else { a.len_of(label) };
    let lens = |labels: &[Label]| Vec::from_iter(labels.iter().map(len));
    let matrices = |operand: &Labelled, parts: [&[Label]; 3]| {
        let whole = operand.arranged(&parts.concat())?.broadcast_to(&lens(&parts.concat()))?;
        whole.reshape(&parts.map(|part| product(&lens(part))))
    };
    let sums = matrices(&a, [&batch, &rows, &inner])?
        .matmul(&matrices(&b, [&batch, &inner, &columns])?)?;
    let labels = [batch, rows, columns].concat();
    Ok(Labelled(sums.reshape(&lens(&labels))?, labels))
}
