use lanefold::op::EngramGate;
use lanefold::{Buffer, DType, Device, Tensor};
use lanefold_conformance::Expected;
use wasm_bindgen::prelude::*;

use crate::{Result, Session, gpu};

const STREAMS: usize = 4;
const WIDTH: usize = 5120;

/// The Engram gate at DeepSeek-V4.1's width in bf16, and a copy that moves as many bytes.
#[wasm_bindgen]
pub struct Gate {
    device: Device,
    inputs: [Tensor; 5],
    copy: [Buffer; 2],
}

#[wasm_bindgen]
impl Gate {
    /// Random inputs of this many tokens.
    #[wasm_bindgen(constructor)]
    pub fn new(session: &Session, tokens: usize) -> Result<Gate> {
        let device = session.device.clone();
        let random = |shape: &[usize], seed| Tensor::normal(&device, DType::BF16, shape, seed);
        let (rows, scales) = ([1, tokens, STREAMS, WIDTH], [STREAMS, WIDTH]);
        let inputs = [
            random(&rows, 1)?,
            random(&rows, 2)?,
            random(&[1, tokens, WIDTH], 3)?,
            random(&scales, 4)?,
            random(&scales, 5)?,
        ];
        // The output is as large as the key.
        let operands = inputs.iter().chain(&inputs[..1]);
        let bytes: u64 = operands.map(|it| it.as_view().desc().byte_span().end).sum();
        let copy = [device.backend().alloc(bytes / 2)?, device.backend().alloc(bytes / 2)?];
        Ok(Self { device, inputs, copy })
    }

    /// Bytes read and written by one call, of either.
    pub fn traffic(&self) -> f64 {
        2.0 * self.copy[0].len() as f64
    }

    /// The worst row's relative error against the CPU. Fails if that is more than the op allows.
    pub async fn error(&self) -> Result<f64> {
        let mut arrays = Vec::new();
        for input in &self.inputs {
            arrays.push(input.read().await?);
        }
        let output = self.call()?.read().await?;
        Ok(Expected::new(&EngramGate::new().into(), &arrays)?.compare(&[output])?)
    }

    /// Completes when this many gates have run.
    pub async fn gate(&self, calls: u32) -> Result<()> {
        (0..calls).try_for_each(|_| self.call().map(drop))?;
        Ok(self.device.sync().await?)
    }

    /// Completes when this many copies have run.
    pub async fn copy(&self, calls: u32) -> Result<()> {
        let gpu = gpu(&self.device)?;
        (0..calls).try_for_each(|_| gpu.copy(&self.copy[0], &self.copy[1]))?;
        Ok(self.device.sync().await?)
    }

    fn call(&self) -> lanefold::Result<Tensor> {
        let [key, query, value, key_scale, query_scale] = &self.inputs;
        key.engram_gate(query, value, key_scale, query_scale, EngramGate::new())
    }
}
