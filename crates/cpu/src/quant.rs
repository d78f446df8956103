use lanefold_core::op::Dequantize;
use lanefold_core::{Array, Desc, Error, Quant, Result};

use crate::lines::indices;

/// Value `at` of a block, given the block's byte in `scales` if it has one.
type Reference = fn(block: &[u8], at: usize, scale: u8) -> f32;

pub(crate) fn dequantize(op: &Dequantize, inputs: &[Array], output: &Desc) -> Result<Array> {
    let width = output.shape()[output.shape().len() - 1];
    let rows = match inputs.last().filter(|_| op.index) {
        Some(index) => indices(*op, index, inputs[0].shape()[0])?,
        None => (0..output.layout().len() / width).collect(),
    };
    let value = values(op.format, inputs)?;
    let places = rows.into_iter().flat_map(|row| row * width..(row + 1) * width);
    Array::from_values(output.dtype(), output.shape(), places.map(value))
}

/// The value at each row-major place of the data that leads `inputs`, which any scales follow.
pub(crate) fn values(format: Quant, inputs: &[Array]) -> Result<impl Fn(usize) -> f32> {
    let reference: Reference = match format {
        Quant::Q8_0 => q8_0,
        Quant::Q4_0 => q4_0,
        Quant::Q5_0 => q5_0,
        Quant::Q4_K => q4_k,
        Quant::Q6_K => q6_k,
        Quant::Mxfp4 => mxfp4,
        Quant::Mxfp8 => mxfp8,
        _ => {
            return Err(Error::unsupported(
                "dequantize",
                format!("the CPU back end lacks {format}"),
            ));
        }
    };
    Ok(move |place: usize| {
        let (block, bytes) = (place / format.block_len(), format.block_bytes());
        let scale = if format.has_scales() { inputs[1].bytes()[block] } else { 0 };
        reference(&inputs[0].bytes()[block * bytes..][..bytes], place % format.block_len(), scale)
    })
}

fn half(bytes: &[u8]) -> f32 {
    half::f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()
}

/// Nibble `at` of bytes that hold all their low nibbles first, and then all their high ones.
fn nibble(bytes: &[u8], at: usize) -> u8 {
    bytes[at % bytes.len()] >> (at / bytes.len() * 4) & 15
}

fn q8_0(block: &[u8], at: usize, _: u8) -> f32 {
    half(block) * f32::from(block[2 + at] as i8)
}

fn q4_0(block: &[u8], at: usize, _: u8) -> f32 {
    half(block) * (f32::from(nibble(&block[2..], at)) - 8.0)
}

fn q5_0(block: &[u8], at: usize, _: u8) -> f32 {
    let fifth_bit = block[2 + at / 8] >> (at % 8) & 1;
    half(block) * (f32::from(nibble(&block[6..], at) | fifth_bit << 4) - 16.0)
}

/// Each 32 values have a scale and a minimum of 6 bits, which are packed in 12 bytes.
fn q4_k(block: &[u8], at: usize, _: u8) -> f32 {
    let (packed, group) = (&block[4..16], at / 32);
    let [scale, minimum] = [0, 1].map(|which| match group {
        0..4 => packed[4 * which + group] & 63,
        _ => packed[4 + group] >> (4 * which) & 15 | packed[4 * which + group - 4] >> 6 << 4,
    });
    let code = nibble(&block[16 + at / 64 * 32..][..32], at % 64);
    half(block) * f32::from(scale) * f32::from(code) - half(&block[2..]) * f32::from(minimum)
}

/// Each half of the block has 64 bytes of low nibbles and 32 of upper bits. Each 16 values have a scale.
fn q6_k(block: &[u8], at: usize, _: u8) -> f32 {
    let (side, within) = (at / 128, at % 128);
    let upper = block[128 + 32 * side + within % 32] >> (within / 32 * 2) & 3;
    let code = nibble(&block[64 * side..][..64], within) | upper << 4;
    half(&block[208..]) * f32::from(block[192 + at / 16] as i8) * (f32::from(code) - 32.0)
}

fn mxfp4(block: &[u8], at: usize, scale: u8) -> f32 {
    let code = block[at / 2] >> (at % 2 * 4) & 15;
    let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code & 7)];
    (if code < 8 { size } else { -size } * 2_f64.powi(i32::from(scale) - 127)) as f32
}

/// E4M3 has no infinity. Its greatest code is NaN, as is the greatest scale.
fn mxfp8(block: &[u8], at: usize, scale: u8) -> f32 {
    let (exponent, mantissa) = (block[at] >> 3 & 15, f64::from(block[at] & 7) / 8.0);
    let size = match exponent {
        _ if block[at] & 0x7f == 0x7f || scale == 0xff => f64::NAN,
        0 => mantissa / 64.0,
        _ => (1.0 + mantissa) * 2_f64.powi(i32::from(exponent) - 7),
    };
    (if block[at] < 0x80 { size } else { -size } * 2_f64.powi(i32::from(scale) - 127)) as f32
}
