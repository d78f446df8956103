use lanefold_core::op::{Conv, Pooling, PoolingKind, Resize, ResizeKind, Slide};
use lanefold_core::{Array, DType, Desc, Result};

use crate::lines::at;
use crate::matmul::finish;

pub(crate) fn conv(op: &Conv, inputs: &[Array], output: &Desc) -> Result<Array> {
    let (input, weight) = (&inputs[0], &inputs[1]);
    let [down, along] = both(op.slides(&weight.shape()[1..weight.shape().len() - 1])?);
    let ([_, height, width, channels], filters) = (planar(input.shape()), weight.shape()[0]);
    let (own, input, weight) = (channels / op.groups, input.to_f64(), weight.to_f64());
    let source = |slide: Slide, len, i: usize, tap: usize| {
        let place = match op.is_transposed() {
            true => (i + slide.before)
                .checked_sub(tap * slide.dilation)
                .filter(|place| place.is_multiple_of(slide.stride))
                .map(|place| place / slide.stride),
            false => (i * slide.stride + tap * slide.dilation).checked_sub(slide.before),
        };
        place.filter(|&place| place < len)
    };
    let sums = places(output).map(|[image, y, x, filter]| {
        let (first_channel, mut sum) = (filter / (filters / op.groups) * own, 0.0);
        for (tap, (i, j)) in taps(down, along).enumerate() {
            if let Some((y, x)) = source(down, height, y, i).zip(source(along, width, x, j)) {
                let pixel = &input[((image * height + y) * width + x) * channels + first_channel..];
                let weights = &weight[(filter * down.taps * along.taps + tap) * own..][..own];
                sum += pixel.iter().zip(weights).map(|(x, w)| x * w).sum::<f64>();
            }
        }
        sum
    });
    let sums = Array::from_values(DType::F32, output.shape(), sums)?;
    finish(sums, op.epilogue(), &inputs[2..], output)
}

pub(crate) fn pool(op: &Pooling, input: &Array, output: &Desc) -> Result<Array> {
    let [down, along] = both(op.slides(input.shape().len() - 2)?);
    let ([_, height, width, channels], input) = (planar(input.shape()), input.to_f64());
    let pooled = places(output).map(|[image, y, x, channel]| {
        let (mut values, mut padded) = (Vec::new(), 0);
        for (i, j) in taps(down, along) {
            let (y, x) =
                (y * down.stride + i * down.dilation, x * along.stride + j * along.dilation);
            let ends = [down.before + height + down.after, along.before + width + along.after];
            padded += u64::from(y < ends[0] && x < ends[1]);
            let (y, x) = (y.wrapping_sub(down.before), x.wrapping_sub(along.before));
            if y < height && x < width {
                values.push(input[((image * height + y) * width + x) * channels + channel]);
            }
        }
        match op.kind {
            PoolingKind::Max if values.iter().any(|value| value.is_nan()) => f64::NAN,
            PoolingKind::Max => values.into_iter().fold(f64::NEG_INFINITY, f64::max),
            PoolingKind::Average => values.iter().sum::<f64>() / padded as f64,
            _ => values.iter().sum::<f64>() / values.len() as f64,
        }
    });
    Array::from_values(output.dtype(), output.shape(), pooled)
}

pub(crate) fn resize(op: &Resize, input: &Array, output: &Desc) -> Result<Array> {
    let (from, to) = (planar(input.shape()), planar(output.shape()));
    // The two neighbours of an output along an axis, each with its weight.
    let neighbours = |axis: usize, i| {
        let sampling = op.axis(from[axis], to[axis]);
        let (low, past) = sampling.locate(i);
        let share = past as f64 / sampling.unit as f64;
        [(low, 1.0 - share), (low + 1, share)]
            .map(|(place, weight)| (place.clamp(0, from[axis] as i64 - 1) as usize, weight))
    };
    let resized = places(output).map(|[image, y, x, channel]| {
        let value = |y, x| at(input, ((image * from[1] + y) * from[2] + x) * from[3] + channel);
        let (rows, columns) = (neighbours(1, y), neighbours(2, x));
        if op.kind == ResizeKind::Nearest {
            return value(rows[0].0, columns[0].0);
        }
        // A neighbour of no weight is not read, so an infinity there does nothing.
        let corners = rows.iter().flat_map(|row| columns.map(|it| (row.0, it.0, row.1 * it.1)));
        let terms =
            corners.filter(|it| it.2 > 0.0).map(|(y, x, weight)| value(y, x).to_f64() * weight);
        terms.sum::<f64>().into()
    });
    Array::from_values(output.dtype(), output.shape(), resized)
}

/// One dimension is two, with a height of 1.
fn planar(shape: &[usize]) -> [usize; 4] {
    let last = shape.len() - 1;
    [shape[0], if last == 3 { shape[1] } else { 1 }, shape[last - 1], shape[last]]
}

fn both(slides: Vec<Slide>) -> [Slide; 2] {
    [if slides.len() == 2 { slides[0] } else { Slide::STILL }, slides[slides.len() - 1]]
}

fn taps(down: Slide, along: Slide) -> impl Iterator<Item = (usize, usize)> {
    (0..down.taps).flat_map(move |i| (0..along.taps).map(move |j| (i, j)))
}

/// The image, row, column and channel of each element.
fn places(output: &Desc) -> impl Iterator<Item = [usize; 4]> {
    let [_, height, width, channels] = planar(output.shape());
    (0..output.layout().len()).map(move |at| {
        let pixel = at / channels;
        [pixel / width / height, pixel / width % height, pixel % width, at % channels]
    })
}
