//! Work on every core. Compiling a kernel takes far longer than running it, and uses only one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Result, anyhow};

/// What `run` gives for each item, in order.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], run: impl Fn(&T) -> U + Sync) -> Result<Vec<U>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.map_while(|index| Some((index, run(items.get(index)?)))).collect::<Vec<_>>()
    };
    let joined = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join()).collect::<Result<Vec<_>, _>>()
    });
    let mut results: Vec<_> =
        joined.map_err(|_| anyhow!("a worker crashed"))?.into_iter().flatten().collect();
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
