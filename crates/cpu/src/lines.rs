//! Reading and rearranging arrays, for the ops to share.

use lanefold_core::{Array, Desc, Layout, Op, Result, Scalar};

/// The elements of `array` that a view of its layout shows.
pub(crate) fn view(array: &Array, change: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Array> {
    let desc = Desc::new(array.dtype(), change(array.desc().layout())?);
    let span = desc.byte_span();
    Array::gather(&desc, &array.bytes()[span.start as usize..span.end as usize])
}

/// The element at an index that the op's shape rule has put in range.
pub(crate) fn at(array: &Array, index: usize) -> Scalar {
    array.get(index).expect("the shape rule keeps it in range")
}

/// Rewrites each line along `axis`, to a line of `like`'s length and dtype. `like` is not empty.
///
/// `rewrite` also gets the number of the line, counted with `axis` swapped to the end.
pub(crate) fn map_lines(
    array: &Array,
    axis: usize,
    like: &Desc,
    mut rewrite: impl FnMut(usize, &[Scalar]) -> Vec<Scalar>,
) -> Result<Array> {
    let last = array.shape().len() - 1;
    let values: Vec<_> = view(array, |layout| layout.transpose(axis, last))?.values().collect();
    let lines = values
        .chunks(array.shape()[axis])
        .enumerate()
        .flat_map(|(number, line)| rewrite(number, line));
    let swapped =
        Array::from_values(like.dtype(), like.layout().transpose(axis, last)?.shape(), lines)?;
    view(&swapped, |layout| layout.transpose(axis, last))
}

/// The values of `index`, each of which must be below `len`.
pub(crate) fn indices(op: impl Into<Op>, index: &Array, len: usize) -> Result<Vec<usize>> {
    let checked =
        index.values().map(|value| usize::try_from(value.to_i64()).ok().filter(|&at| at < len));
    checked.collect::<Option<_>>().ok_or_else(|| op.into().out_of_range())
}
