use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use lanefold::{Backend, Device, Op, Readback, Tensor};
use lanefold_core::{Buffer, Desc, View};

use super::check::*;

#[test]
fn numbers_share_a_notation_and_a_width() -> Result<()> {
    let cpu = &Device::cpu();
    let printed = [
        (floats(cpu, &[1.0, -20.0, 0.0]), "tensor([  1., -20.,   0.], dtype=f32)"),
        (floats(cpu, &[0.5, NAN, -INF]), "tensor([0.5000,    nan,   -inf], dtype=f32)"),
        (floats(cpu, &[1e-5, 250.0]), "tensor([1.0000e-05, 2.5000e+02], dtype=f32)"),
        (vector(cpu, &[true, false]), "tensor([ true, false], dtype=bool)"),
        (Tensor::scalar(cpu, i64::MAX)?, "tensor(9223372036854775807, dtype=i64)"),
        (counting(cpu, &[2, 0]), "tensor([], dtype=i32, shape=[2, 0])"),
    ];
    for (tensor, text) in printed {
        assert_eq!(tensor.to_string(), text);
    }
    assert_eq!(format!("{:.1}", floats(cpu, &[0.26])), "tensor([0.3], dtype=f32)");
    Ok(())
}

#[test]
fn axes_nest_and_long_rows_wrap() {
    let cube = "\
tensor([[[0, 1],
         [2, 3]],

        [[4, 5],
         [6, 7]]], dtype=i32)";
    assert_eq!(counting(&Device::cpu(), &[2, 2, 2]).to_string(), cube);
    let row = "\
tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,
        18, 19], dtype=i32)";
    assert_eq!(counting(&Device::cpu(), &[20]).to_string(), row);
}

#[test]
fn a_large_tensor_shows_the_ends_of_its_axes() -> Result<()> {
    let expected = "\
tensor([[   0,  100,  200, ..., 9700, 9800, 9900],
        [   1,  101,  201, ..., 9701, 9801, 9901],
        [   2,  102,  202, ..., 9702, 9802, 9902],
        ...,
        [  97,  197,  297, ..., 9797, 9897, 9997],
        [  98,  198,  298, ..., 9798, 9898, 9998],
        [  99,  199,  299, ..., 9799, 9899, 9999]], dtype=i32, shape=[100, 100])";
    on_every_device(|device| {
        assert_eq!(counting(device, &[100, 100]).t()?.to_string(), expected);
        let vast = Tensor::scalar(device, 7)?.broadcast_to(&[1 << 50])?.to_string();
        assert!(vast.starts_with("tensor([7, 7, 7, ..., 7, 7, 7], dtype=i32"), "{vast}");
        Ok(())
    })
}

/// The CPU, counting the bytes that are read back.
struct Metered(Device, AtomicU64);

impl Backend for Metered {
    fn name(&self) -> String {
        "metered".into()
    }

    fn alloc(&self, bytes: u64) -> lanefold::Result<Buffer> {
        self.0.backend().alloc(bytes)
    }

    fn write(&self, dst: &Buffer, offset: u64, data: &[u8]) -> lanefold::Result<()> {
        self.0.backend().write(dst, offset, data)
    }

    fn read(&self, src: &Buffer, range: Range<u64>) -> Readback {
        self.1.fetch_add(range.end - range.start, Ordering::Relaxed);
        self.0.backend().read(src, range)
    }

    fn supports(&self, op: &Op, inputs: &[Desc], outputs: &[Desc]) -> lanefold::Result<()> {
        self.0.backend().supports(op, inputs, outputs)
    }

    fn run(&self, op: &Op, inputs: &[View], outputs: &[View]) -> lanefold::Result<()> {
        self.0.backend().run(op, inputs, outputs)
    }

    fn sync(&self) -> Readback<()> {
        self.0.sync()
    }
}

#[test]
fn only_what_is_shown_is_read_back() -> Result<()> {
    let device = Device::new(Metered(Device::cpu(), AtomicU64::new(0)));
    let x = counting(&device, &[100, 2, 100]);
    for (tensor, shown) in [(x.clone(), 6 * 2 * 6), (x.i((.., 0, 0))?, 100)] {
        assert!(tensor.to_string().contains("19800"));
        assert_eq!(device.downcast::<Metered>().unwrap().1.swap(0, Ordering::Relaxed), 4 * shown);
    }
    Ok(())
}
