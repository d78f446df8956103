use anyhow::Result;
use lanefold::{Device, GpuOptions, Tensor};
use proptest::prelude::*;

use super::check::*;
use crate::support::{gpu, private, seeded};

fn shares_storage(a: &Tensor, b: &Tensor) -> bool {
    a.as_view().buffer().is(b.as_view().buffer())
}

#[test]
fn views_share_storage_and_run_no_kernel() -> Result<()> {
    let device = private(GpuOptions::new());
    let x = counting(&device, &[2, 3, 4]);
    let before = gpu(&device).stats();
    let views: [(_, &[usize]); _] = [
        (x.reshape(&[4, 6])?, &[4, 6]),
        (x.t()?.reshape(&[2, 2, 2, 3])?, &[2, 2, 2, 3]),
        (x.flatten(1, -1)?, &[2, 12]),
        (x.flatten_all()?, &[24]),
        (x.i(1)?.contiguous()?, &[3, 4]),
        (x.transpose(0, -1)?, &[4, 3, 2]),
        (x.permute([-1, 0, 1])?, &[4, 2, 3]),
        (x.narrow(-2, 1, 1)?.squeeze(1)?, &[2, 4]),
        (x.squeeze(0)?, &[2, 3, 4]),
        (x.unsqueeze(-1)?.unsqueeze(0)?, &[1, 2, 3, 4, 1]),
        (x.broadcast_to(&[5, 2, 3, 4])?, &[5, 2, 3, 4]),
        (x.flip([0, -1])?, &[2, 3, 4]),
        (x.slice(-1, 1.., 2)?, &[2, 3, 2]),
        (x.chunk(2, 1)?.remove(1), &[2, 1, 4]),
        (x.split(&[1, 3], -1)?.remove(1), &[2, 3, 3]),
        (x.to_dtype(x.dtype())?, &[2, 3, 4]),
    ];
    for (view, shape) in &views {
        assert_eq!(view.shape(), *shape);
        assert!(shares_storage(view, &x), "{view:?}");
    }
    assert_eq!(gpu(&device).stats(), before);
    Ok(())
}

#[test]
fn reshape_copies_what_strides_cannot_say() -> Result<()> {
    on_every_device(|device| {
        let columns = counting(device, &[2, 3]).t()?;
        for copy in [columns.reshape(&[2, 3])?, columns.flatten(0, 1)?, columns.contiguous()?] {
            assert!(copy.is_contiguous() && !shares_storage(&copy, &columns));
            assert_values(Ok(copy), [0, 3, 1, 4, 2, 5])?;
        }
        assert_eq!(columns.i(..0)?.reshape(&[7, 0, 3])?.dims()?, [7, 0, 3]);
        Ok(())
    })
}

#[test]
fn the_indexer_takes_integers_ranges_and_tuples() -> Result<()> {
    let x = counting(&Device::cpu(), &[2, 3, 4]);
    let (row, from_end) = (1_usize, -1_isize);
    let picks: [(_, &[usize], &[i32]); _] = [
        (x.i((1, 2, 3)), &[], &[23]),
        (x.i((row, from_end)), &[4], &[20, 21, 22, 23]),
        (x.i((.., 0, -2..)), &[2, 2], &[2, 3, 14, 15]),
        (x.i((-2, ..=row, 1..3)), &[2, 2], &[1, 2, 5, 6]),
        (x.i((..-1, -2..=-1, 0)), &[1, 2], &[4, 8]),
        (x.i(2..), &[0, 3, 4], &[]),
    ];
    for (pick, shape, elements) in picks {
        let pick = pick?;
        assert_eq!((pick.shape(), &pick.to_vec::<i32>()?[..]), (shape, elements));
    }
    Ok(())
}

#[test]
fn chunks_have_pytorchs_lengths() -> Result<()> {
    let lengths = |len, count| -> Result<Vec<_>> {
        Ok(counting(&Device::cpu(), &[len]).chunk(count, 0)?.iter().map(Tensor::len).collect())
    };
    assert_eq!(lengths(11, 6)?, [2, 2, 2, 2, 2, 1]);
    assert_eq!(lengths(13, 6)?, [3, 3, 3, 3, 1]);
    assert_eq!(lengths(2, usize::MAX)?, [1, 1]);
    assert_eq!(lengths(0, 3)?, [0, 0, 0]);
    Ok(())
}

#[test]
fn a_tensor_tells_its_size_and_crosses_threads() -> Result<()> {
    let x = counting(&Device::cpu(), &[2, 3]);
    let size = || (x.rank(), x.len(), x.dim(-1), x.dims(), x.is_empty());
    let size = std::thread::scope(|scope| scope.spawn(size).join().unwrap());
    assert_eq!(size, (2, 6, Ok(3), Ok([2, 3]), false));
    assert!(std::thread::spawn(move || x.i(..0)).join().unwrap()?.is_empty());
    Ok(())
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_slice_keeps_what_a_vec_would(start in -9..9_isize, end in -9..9_isize, step in 1..9_usize) {
        let (elements, place) = (Vec::from_iter(0..7), |at| (if at < 0 { at + 7 } else { at }) as usize);
        let expected = elements.get(place(start)..place(end));
        let expected = expected.map(|kept| kept.iter().copied().step_by(step).collect::<Vec<i32>>());
        let slice = vector(&Device::cpu(), &elements).slice(0, start..end, step);
        prop_assert_eq!(slice.and_then(|slice| slice.to_vec()).ok(), expected);
    }
}
