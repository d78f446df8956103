use lanefold::op::EngramGate;
use lanefold::{DType, Op, Result};
use lanefold_conformance::Case;

/// One benchmark: an op's plainest call at one size.
#[derive(Clone)]
pub(super) struct Workload {
    pub op: Op,
    /// Of the first input.
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// An axis of `shape` whose indices are independent, along which the work is sampled or shrunk.
    pub axis: usize,
    pub measure: Measure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    /// Time on the device, against the least traffic that the op could have.
    Bandwidth,
    /// Time on the host to check, allocate, record and submit.
    HostTime,
}

pub(super) fn all() -> Vec<Workload> {
    const STREAMS: usize = 4;
    let gate = |tokens, width, dtype, measure| {
        let (op, shape) = (EngramGate::new().into(), vec![1, tokens, STREAMS, width]);
        Workload { op, shape, dtype, axis: 1, measure }
    };
    let mut workloads = Vec::new();
    for width in [4096, 5120] {
        workloads.extend(
            DType::FLOATS.iter().map(|&dtype| gate(4096, width, dtype, Measure::Bandwidth)),
        );
    }
    // A gigabyte of traffic at each width. The odd one takes scalar words and atomic stores.
    for width in [64, 256, 1024, 2560, 7168, 4095] {
        for &dtype in DType::FLOATS {
            let tokens = 1_000_000_000_usize.div_ceil((3 * STREAMS + 1) * width * dtype.size());
            workloads.push(gate(tokens, width, dtype, Measure::Bandwidth));
        }
    }
    workloads.push(gate(1, 64, DType::F16, Measure::HostTime));
    workloads
}

impl Workload {
    pub(super) fn name(&self) -> String {
        let shape: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        let suffix = if self.measure == Measure::HostTime { "/host" } else { "" };
        format!("{}/{}/{}{suffix}", self.op.name(), shape.join("x"), self.dtype)
    }

    pub(super) fn len(&self) -> usize {
        self.shape[self.axis]
    }

    pub(super) fn with_len(&self, len: usize) -> Self {
        let mut resized = self.clone();
        resized.shape[self.axis] = len;
        resized
    }

    pub(super) fn shrunk(&self, factor: usize) -> Self {
        self.with_len(self.len().div_ceil(factor))
    }

    pub(super) fn case(&self) -> Result<Case> {
        lanefold_conformance::example(&self.op, &self.shape, self.dtype)
    }
}
