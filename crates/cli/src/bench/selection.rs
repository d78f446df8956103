//! Which benchmarks a command line asks for.

use anyhow::{Result, bail};

use super::models::{self, ModelRun};
use super::{Shape, Workload, workloads};

#[derive(Default)]
pub(super) struct Selection {
    pub kernels: Vec<Workload>,
    pub models: Vec<ModelRun>,
}

impl Selection {
    pub(super) fn of_shapes(shapes: &[Shape]) -> Result<Self> {
        let mut selection = Self::default();
        for shape in shapes {
            match models::TASKS.contains(&&*shape.what) {
                true => selection.models.push(ModelRun::new(shape)?),
                false => selection.kernels.push(shape.workload()?),
            }
        }
        Ok(selection)
    }

    /// The built-in ones that a filter matches, by their full or their shrunken names.
    pub(super) fn of_filters(filters: &[String], shrink: usize) -> Result<Self> {
        let mut unmatched: Vec<_> = filters.iter().collect();
        let mut is_wanted = |names: [&str; 2]| {
            let matches = |filter: &String| names.iter().any(|name| name.contains(filter));
            unmatched.retain(|filter| !matches(filter));
            filters.is_empty() || filters.iter().any(matches)
        };
        let mut selection = Self::default();
        for (full, shrunk) in workloads::all(1)?.iter().zip(workloads::all(shrink)?) {
            if is_wanted([&full.name, &shrunk.name]) {
                selection.kernels.push(shrunk);
            }
        }
        for full in models::names() {
            let shrunk = full.parse::<Shape>()?.shrunk(shrink)?;
            if is_wanted([&full, &shrunk.to_string()]) {
                selection.models.push(ModelRun::new(&shrunk)?);
            }
        }
        if let Some(filter) = unmatched.first() {
            bail!("no benchmark has `{filter}` in its name, which has the form what/shape/dtype");
        }
        Ok(selection)
    }

    pub(super) fn followed_by(mut self, other: Self) -> Self {
        self.kernels.extend(other.kernels);
        self.models.extend(other.models);
        self
    }
}
