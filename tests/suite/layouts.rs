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
}
