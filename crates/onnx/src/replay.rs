//! A run whose input shapes come again is recorded, and from then on replayed with no work for each node.

use std::num::NonZeroUsize;

use lanefold::{Device, Program, Result, Tensor};
use lru::LruCache;
use parking_lot::Mutex;

/// Each holds the memory of a whole run.
const MAX_PROGRAMS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

const MAX_CANDIDATES: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// Fewer steps take the host less time than a replay's copies do.
const MIN_STEPS: usize = 8;

/// A replay copies its inputs and outputs. A GPU copies about this much while the host takes one step.
const BYTES_PER_STEP: usize = 1 << 20;

type Shapes = Vec<Vec<usize>>;

pub(crate) struct Replays {
    steps: usize,
    caches: Mutex<Caches>,
}

struct Caches {
    /// Shapes that have run once, and could be replayed.
    candidates: LruCache<Shapes, ()>,
    recorded: LruCache<Shapes, Recorded>,
}

struct Recorded {
    program: Program,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Replays {
    pub(crate) fn new(steps: usize) -> Self {
        let (candidates, recorded) = (LruCache::new(MAX_CANDIDATES), LruCache::new(MAX_PROGRAMS));
        Self { steps, caches: Mutex::new(Caches { candidates, recorded }) }
    }

    /// `evaluate` gives the outputs, and whether it read any value from the device.
    pub(crate) fn run(
        &self,
        device: &Device,
        inputs: &[Tensor],
        evaluate: impl Fn(&Device, &[Tensor]) -> Result<(Vec<Tensor>, bool)>,
        store: &mut dyn FnMut(usize, Tensor) -> Result<()>,
    ) -> Result<()> {
        let shapes: Shapes = inputs.iter().map(|input| input.shape().into()).collect();
        let mut caches = self.caches.lock();
        if caches.candidates.pop(&shapes).is_some() {
            let recording = device.record();
            let own = inputs.iter().map(|input| recording.track(&input.empty_like()?));
            let inputs = own.collect::<Result<Vec<_>>>()?;
            let (outputs, _) = evaluate(recording.device(), &inputs)?;
            caches
                .recorded
                .put(shapes.clone(), Recorded { program: recording.finish()?, inputs, outputs });
        }
        // Under the lock, as every replay uses the same tensors.
        if let Some(recorded) = caches.recorded.get(&shapes) {
            recorded.inputs.iter().zip(inputs).try_for_each(|(own, input)| own.assign(input))?;
            recorded.program.replay()?;
            return recorded
                .outputs
                .iter()
                .cloned()
                .enumerate()
                .try_for_each(|(at, it)| store(at, it));
        }
        drop(caches);

        let (outputs, has_read) = evaluate(device, inputs)?;
        let bytes: usize =
            inputs.iter().chain(&outputs).map(|it| it.len() * it.dtype().size()).sum();
        if !has_read && self.steps >= MIN_STEPS && bytes <= self.steps * BYTES_PER_STEP {
            self.caches.lock().candidates.put(shapes, ());
        }
        outputs.into_iter().enumerate().try_for_each(|(at, output)| store(at, output))
    }
}
