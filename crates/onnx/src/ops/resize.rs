//! Resize. The usual forms are one op. Any other is a gather and a weighted sum for each axis, by tables.

use lanefold::op::ResizeKind;
use lanefold::{DType, Result, Tensor};

use super::{Entry, along, axis_of, channels_first, channels_last, invalid, lengths};
use crate::inputs::Inputs;
use crate::kernel::{Kernel, one};
use crate::site::{Claim, Site, require};

pub(super) const OPS: &[Entry] = &[("Resize", 10, resize), ("Upsample", 7, resize)];

/// Bounds the tables that the host builds.
const MAX_LEN: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Up where the axis shrinks, and otherwise down, as before opset 11.
    ByScale,
}

/// Picks one scale for all the axes from those that the sizes ask for.
type Policy = fn(f64, f64) -> f64;

struct Resize {
    mode: Mode,
    coordinates: Coordinates,
    rounding: Rounding,
    policy: Option<Policy>,
    cubic_a: f64,
    antialias: bool,
    exclude_outside: bool,
    outside_value: f32,
    axes: Option<Vec<i64>>,
    scales: Option<Vec<f32>>,
    /// Which input holds the scales.
    scales_at: usize,
}

/// One axis that changes.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f64,
    /// The part that is cropped to, as shares of the axis.
    region: [f64; 2],
}

fn resize(site: &Site<'_>) -> Claim<Kernel> {
    use Coordinates::*;
    let is_old = site.node.version < 11;
    let coordinates = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PytorchHalfPixel),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_crop_and_resize", Crop),
    ];
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Down),
        ("ceil", Rounding::Up),
    ];
    let policies = [
        ("stretch", None),
        ("not_larger", Some(f64::min as Policy)),
        ("not_smaller", Some(f64::max)),
    ];
    let resize = Resize {
        mode: site.choice(
            "mode",
            &[("nearest", Mode::Nearest), ("linear", Mode::Linear), ("cubic", Mode::Cubic)],
        )?,
        coordinates: if is_old {
            Asymmetric
        } else {
            site.choice("coordinate_transformation_mode", &coordinates)?
        },
        rounding: if is_old { Rounding::ByScale } else { site.choice("nearest_mode", &roundings)? },
        policy: site.choice("keep_aspect_ratio_policy", &policies)?,
        cubic_a: site.float("cubic_coeff_a").unwrap_or(-0.75).into(),
        antialias: site.flag("antialias", false),
        exclude_outside: site.flag("exclude_outside", false),
        outside_value: site.float("extrapolation_value").unwrap_or(0.0),
        axes: site.ints("axes"),
        scales: site.floats("scales"),
        scales_at: if is_old { 1 } else { 2 },
    };
    let only_moves = resize.mode == Mode::Nearest && resize.coordinates != Crop;
    require(only_moves || site.dtype(0)?.is_float(), "it would blend integers")?;
    Ok(one(move |inputs| resize.run(inputs)))
}

impl Resize {
    fn run(&self, inputs: &Inputs<'_>) -> Result<Tensor> {
        let x = inputs.get(0)?;
        let mut stretches = self.stretches(inputs, x.shape())?;
        stretches.retain(|it| it.from != it.to || it.scale != 1.0 || it.region != [0.0, 1.0]);
        if let Some(kind) = self.usual_kind(&stretches).filter(|_| matches!(x.rank(), 3 | 4)) {
            let mut shape = x.shape().to_vec();
            stretches.iter().for_each(|it| shape[it.axis] = it.to);
            return channels_first(&channels_last(&x)?.resize(&shape[2..], kind)?);
        }
        let mut resized = x.clone();
        for stretch in &stretches {
            resized = self.resample(inputs, &resized, stretch)?;
        }
        for stretch in stretches.iter().filter(|_| self.coordinates == Coordinates::Crop) {
            let inside = (0..stretch.to)
                .map(|at| (0.0..=stretch.from as f64 - 1.0).contains(&self.source(stretch, at)));
            let inside = along(
                &inputs.table(&[stretch.to], &Vec::from_iter(inside))?,
                stretch.axis,
                x.rank(),
            )?;
            resized = inside.where_cond(resized, self.outside_value)?;
        }
        resized.to_dtype(x.dtype())
    }

    fn stretches(&self, inputs: &Inputs<'_>, shape: &[usize]) -> Result<Vec<Stretch>> {
        let axes = self.axes.clone().unwrap_or_else(|| (0..shape.len() as i64).collect());
        let axes =
            axes.into_iter().map(|axis| axis_of(axis, shape.len())).collect::<Result<Vec<_>>>()?;
        let numbers = |index| match inputs.shape(index) {
            Ok(shape) if !shape.contains(&0) => inputs.read(index).map(|it| it.to_f64()),
            _ => Ok(Vec::new()),
        };
        let scales = self.scales.as_ref().map_or_else(
            || numbers(self.scales_at),
            |it| Ok(it.iter().map(|&it| it.into()).collect()),
        )?;
        let sizes = if scales.is_empty() { lengths(&inputs.ints(3)?)? } else { Vec::new() };
        let regions = if self.coordinates == Coordinates::Crop { numbers(1)? } else { Vec::new() };
        if scales.len() + sizes.len() != axes.len() || ![0, 2 * axes.len()].contains(&regions.len())
        {
            return invalid(format!("its scales, sizes or region do not suit {} axes", axes.len()));
        }

        let asked = |index: usize| sizes[index] as f64 / shape[axes[index]] as f64;
        let common = self.policy.and_then(|policy| (0..sizes.len()).map(asked).reduce(policy));
        let stretch = |(index, &axis): (usize, &usize)| {
            let from = shape[axis];
            let (scale, to) = match (scales.get(index), common) {
                // In f32, as the host infers the shape.
                (Some(&scale), _) => (scale, (scale as f32 * from as f32) as usize),
                (_, Some(scale)) => (scale, (scale * from as f64).round() as usize),
                _ => (if from == sizes[index] { 1.0 } else { asked(index) }, sizes[index]),
            };
            if to > MAX_LEN || !scale.is_finite() || scale <= 0.0 && to > 0 {
                return invalid(format!("axis {axis} cannot go from {from} to {to}"));
            }
            let region = if regions.is_empty() {
                [0.0, 1.0]
            } else {
                [regions[index], regions[axes.len() + index]]
            };
            Ok(Stretch { axis, from, to, scale, region })
        };
        axes.iter().enumerate().map(stretch).collect()
    }

    fn usual_kind(&self, stretches: &[Stretch]) -> Option<ResizeKind> {
        use Coordinates::*;
        let is_plain =
            |it: &Stretch| it.axis >= 2 && it.to > 1 && it.scale == it.to as f64 / it.from as f64;
        let grows = stretches.iter().all(|it| it.scale >= 1.0);
        let floors = self.rounding == Rounding::Down || self.rounding == Rounding::ByScale && grows;
        let kind = match (self.mode, self.coordinates) {
            (Mode::Nearest, Asymmetric) if floors => ResizeKind::Nearest,
            (Mode::Linear, HalfPixel | PytorchHalfPixel) => ResizeKind::Bilinear,
            (Mode::Linear, AlignCorners) => ResizeKind::BilinearCorners,
            _ => return None,
        };
        (!self.antialias && !stretches.is_empty() && stretches.iter().all(is_plain)).then_some(kind)
    }

    /// Where an output lies in the input.
    fn source(&self, stretch: &Stretch, at: usize) -> f64 {
        let (&Stretch { scale, region: [start, end], .. }, at) = (stretch, at as f64);
        let (from, to) = (stretch.from as f64, stretch.to as f64);
        let centred = (at + 0.5) / scale - 0.5;
        match self.coordinates {
            Coordinates::AlignCorners | Coordinates::PytorchHalfPixel if to == 1.0 => 0.0,
            Coordinates::Crop if to == 1.0 => (start + end) / 2.0 * (from - 1.0),
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centred,
            Coordinates::HalfPixelSymmetric => centred + (from - to / scale) / 2.0,
            Coordinates::AlignCorners => at * (from - 1.0) / (to - 1.0),
            Coordinates::Asymmetric => at / scale,
            Coordinates::Crop => {
                start * (from - 1.0) + at * (end - start) * (from - 1.0) / (to - 1.0)
            }
        }
    }

    /// The weight of an input this far from the source.
    fn filter(&self, distance: f64) -> f64 {
        let (a, d) = (self.cubic_a, distance.abs());
        match self.mode {
            Mode::Cubic if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Mode::Cubic if d < 2.0 => a * (d - 1.0) * (d - 2.0) * (d - 2.0),
            Mode::Cubic => 0.0,
            _ => (1.0 - d).max(0.0),
        }
    }

    fn resample(&self, inputs: &Inputs<'_>, x: &Tensor, stretch: &Stretch) -> Result<Tensor> {
        let (axis, last) = (stretch.axis as isize, stretch.from as f64 - 1.0);
        let sources = (0..stretch.to).map(|at| self.source(stretch, at));
        let held = |place: f64| place.min(last).max(0.0) as u32;
        if self.mode == Mode::Nearest || stretch.to == 0 {
            // A scale is an f32, which must not tip a place that is meant to be whole or halfway.
            let settled = |place: f64| {
                let half = (2.0 * place).round() / 2.0;
                if (place - half).abs() <= 1e-7 * (half.abs() + 0.5) { half } else { place }
            };
            let places = sources.map(settled).map(|place| match self.rounding {
                Rounding::HalfDown => (place - 0.5).ceil(),
                Rounding::HalfUp => (place + 0.5).floor(),
                Rounding::ByScale if stretch.scale < 1.0 => place.ceil(),
                Rounding::Down | Rounding::ByScale => place.floor(),
                Rounding::Up => place.ceil(),
            });
            return x.index_select(
                axis,
                &inputs.table(&[stretch.to], &Vec::from_iter(places.map(held)))?,
            );
        }

        let squeeze = if self.antialias { stretch.scale.min(1.0) } else { 1.0 };
        let radius = (if self.mode == Mode::Cubic { 2.0 } else { 1.0 } / squeeze).ceil() as usize;
        let (mut places, mut weights) = (Vec::new(), Vec::new());
        for source in sources {
            let taps = (0..2 * radius).map(|tap| source.floor() + 1.0 - radius as f64 + tap as f64);
            let counts = |place: f64| !self.exclude_outside || (0.0..=last).contains(&place);
            let weight = |place: f64| {
                if counts(place) { self.filter((place - source) * squeeze) } else { 0.0 }
            };
            let total =
                Some(taps.clone().map(weight).sum::<f64>()).filter(|&it| it != 0.0).unwrap_or(1.0);
            places.extend(taps.clone().map(held));
            weights.extend(taps.map(|place| (weight(place) / total) as f32));
        }
        let mut shape = vec![1; x.rank() - stretch.axis + 1];
        (shape[0], shape[1]) = (stretch.to, 2 * radius);
        let taken = x.index_select(axis, &inputs.table(&shape[..2], &places)?)?;
        let terms = Tensor::fuse([&taken, &inputs.table(&shape, &weights)?], |[x, weight]| {
            weight.clone().eq(0).select(0, x.cast(DType::F32) * weight)
        });
        terms?.sum(axis + 1)
    }
}
