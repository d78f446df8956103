use std::collections::HashSet;

use lanefold_core::{Layout, Result};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{message, seeded};

fn positions(layout: Result<Layout>) -> Vec<usize> {
    layout.unwrap().positions().collect()
}

#[test]
fn views_move_positions_as_numpy_does() -> Result<()> {
    let matrix = Layout::contiguous(&[2, 3])?;
    assert_eq!(positions(matrix.transpose(0, 1)), [0, 3, 1, 4, 2, 5]);
    assert_eq!(positions(matrix.flip(1)), [2, 1, 0, 5, 4, 3]);
    assert_eq!(positions(matrix.flip(1)?.narrow(1, 1, 2)), [1, 0, 4, 3]);
    assert!(positions(matrix.flip(1)?.narrow(1, 3, 0)).is_empty());
    assert_eq!(
        positions(matrix.narrow(1, 2, 1)?.broadcast_to(&[2, 2, 2])),
        [2, 2, 5, 5, 2, 2, 5, 5]
    );
    assert_eq!(positions(matrix.narrow(0, 1, 1)?.reshape(&[3, 1]).map(Option::unwrap)), [3, 4, 5]);
    assert_eq!(positions(Layout::contiguous(&[])), [0]);
    Ok(())
}

#[test]
fn impossible_views_say_why() -> Result<()> {
    let matrix = Layout::contiguous(&[2, 3])?;
    assert_eq!(message(matrix.flip(2)), "axis 2 is out of range for shape [2, 3]");
    assert!(message(matrix.narrow(1, usize::MAX, 2)).starts_with("cannot take 2 from index"));
    assert_eq!(message(matrix.broadcast_to(&[2, 4])), "shape [2, 3] does not broadcast to [2, 4]");
    assert_eq!(matrix.transpose(0, 1)?.reshape(&[6])?, None);
    assert!(message(Layout::new(&[2], &[-1], 0)).ends_with("before the start of its buffer"));
    assert!(message(Layout::new(&[3], &[isize::MAX], usize::MAX)).ends_with("too far to address"));
    Ok(())
}

#[test]
fn steps_permutations_and_squeezes_move_positions_as_numpy_does() -> Result<()> {
    let (row, cube) = (Layout::new(&[5], &[2], 1)?, Layout::contiguous(&[2, 2, 2])?);
    assert_eq!(positions(row.step_by(0, 2)), [1, 5, 9]);
    assert_eq!(positions(row.flip(0)?.step_by(0, 3)), [9, 3]);
    assert_eq!(positions(row.step_by(0, usize::MAX)), [1]);
    assert_eq!(row.narrow(0, 2, 0)?.step_by(0, 2)?.shape(), [0]);
    assert_eq!(positions(cube.permute(&[2, 0, 1])), [0, 2, 4, 6, 1, 3, 5, 7]);
    assert_eq!(cube.narrow(1, 1, 1)?.squeeze(1)?, Layout::new(&[2, 2], &[4, 1], 2)?);
    assert_eq!(row.unsqueeze(1)?.squeeze(1)?, row);
    Ok(())
}

#[test]
fn impossible_steps_permutations_and_squeezes_say_why() -> Result<()> {
    let matrix = Layout::contiguous(&[2, 3])?;
    assert_eq!(message(matrix.step_by(0, 0)), "a slice cannot have a step of 0");
    assert_eq!(message(matrix.squeeze(1)), "cannot squeeze axis 1 of shape [2, 3]");
    assert_eq!(message(matrix.reshape(&[5])), "cannot reshape [2, 3] to [5]: the sizes differ");
    for order in [&[0][..], &[1, 1], &[0, 2], &[1, 0, 2]] {
        assert!(message(matrix.permute(order)).ends_with("each axis of shape [2, 3] once"));
    }
    assert_eq!((matrix.axis(-2)?, matrix.axis(1)?), (0, 1));
    for axis in [isize::MIN, -3, 2, isize::MAX] {
        assert!(message(matrix.axis(axis)).ends_with("is out of range for shape [2, 3]"));
    }
    Ok(())
}

/// Layouts whose axes often step as one, as they do in the views of real tensors.
fn mergeable_layouts() -> impl Strategy<Value = Layout> {
    let gaps = prop_oneof![6 => Just(1), 1 => Just(2), 1 => Just(-1), 1 => Just(0)];
    vec((1..7_usize, gaps), 0..4).prop_map(|axes| {
        let (mut shape, mut strides, mut stride) = (Vec::new(), Vec::new(), 1);
        for (len, gap) in axes {
            shape.insert(0, len);
            strides.insert(0, stride * gap);
            stride *= len as isize * if gap == 0 { 1 } else { gap };
        }
        Layout::new(&shape, &strides, 5000).unwrap()
    })
}

/// A shape of `len` elements, with each of `wanted` as an axis where it divides what is left.
fn factors(mut len: usize, wanted: &[usize]) -> Vec<usize> {
    let mut shape = Vec::new();
    for &factor in wanted {
        if len.is_multiple_of(factor) {
            shape.push(factor);
            len /= factor;
        }
    }
    shape.push(len);
    shape
}

/// The layout of `shape` that has these positions, if one does. Only one set of strides could.
fn layout_with(shape: &[usize], wanted: &[usize]) -> Option<Layout> {
    let dense = Layout::contiguous(shape).unwrap();
    let stride = |&step: &isize| wanted[step as usize] as isize - wanted[0] as isize;
    let strides: Vec<_> = dense.strides().iter().map(stride).collect();
    let layout = Layout::new(shape, &strides, wanted[0]).ok()?;
    layout.positions().eq(wanted.iter().copied()).then_some(layout)
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn span_and_overlap_agree_with_the_positions(axes in vec((0..4_usize, -9..10_isize), 0..5)) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let layout = Layout::new(&shape, &strides, 200)?;
        let positions: Vec<_> = layout.positions().collect();
        let (first, last) = (positions.iter().min(), positions.iter().max());
        prop_assert_eq!(layout.span(), first.map_or(0, |&it| it)..last.map_or(0, |it| it + 1));
        prop_assert_eq!(layout.is_contiguous(), positions.windows(2).all(|pair| pair[1] == pair[0] + 1));
        let distinct = positions.iter().collect::<HashSet<_>>().len();
        prop_assert!(layout.may_overlap_itself() || distinct == positions.len());
    }

    #[test]
    fn reshape_is_a_view_exactly_when_strides_can_keep_the_positions(
        layout in mergeable_layouts(),
        wanted in vec(1..7_usize, 0..5),
    ) {
        let shape = factors(layout.len(), &wanted);
        prop_assert_eq!(layout.reshape(&shape)?, layout_with(&shape, &positions(Ok(layout))));
    }
}
