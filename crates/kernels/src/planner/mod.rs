//! What every op's planner shares: choosing a variant, untangling aliases, windowing and launching.

mod alias;
mod detour;
mod launch;
mod operand;
mod registers;
mod scratch;
mod window;

pub(crate) use launch::{LaunchBuilder, MAX_LAUNCH_PRODUCTS, PRODUCTS_PER_BYTE};
pub(crate) use operand::{Axis, Operand, follow_memory, merge_axes};
pub(crate) use registers::{key_dtype, register, widened};
pub(crate) use window::{WINDOW_ALIGNMENT, largest_window};

use std::fmt::Display;

use lanefold_core::{Error, Result};

use crate::{Caps, Plan, Variant};

/// Whether a variant can run, and if not, why.
pub(crate) type Verdict = Result<(), &'static str>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Whether the device has workgroups of so many lanes and bytes of memory.
pub(crate) fn require_workgroup(caps: &Caps, lanes: usize, bytes: usize) -> Verdict {
    require(lanes <= caps.workgroup_lanes as usize, "a workgroup has too few lanes")
        .and(require(bytes <= caps.workgroup_bytes as usize, "a workgroup has too little memory"))
}

/// Which variant to plan.
pub(crate) enum Pick<'a> {
    First,
    Named(&'a str),
    /// The first, noting down all of them.
    Survey(&'a mut Vec<Variant>),
}

/// A plan in the making.
pub(crate) struct Planner<'a> {
    pub caps: &'a Caps,
    /// What `raise_fault` stores.
    pub fault_code: u32,
    op: &'static str,
    pick: Pick<'a>,
    plan: Plan,
    /// Scratch that no later launch needs the contents of.
    spare: Vec<usize>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(op: &'static str, caps: &'a Caps, pick: Pick<'a>) -> Result<Self> {
        caps.check()?;
        Ok(Self { caps, fault_code: 0, op, pick, plan: Plan::default(), spare: Vec::new() })
    }

    /// Picks from `candidates`, which are listed best first.
    ///
    /// Only a plan's first choice outside [`Planner::preparing`] has a name and can be forced.
    pub(crate) fn choose<V: Display>(&mut self, candidates: Vec<(V, Verdict)>) -> Result<V> {
        let mut pick = std::mem::replace(&mut self.pick, Pick::First);
        if let Pick::Survey(variants) = &mut pick {
            variants.extend(candidates.iter().map(|(variant, verdict)| Variant {
                name: variant.to_string(),
                rejection: verdict.err(),
            }));
        }
        let last_objection = candidates.last().and_then(|(_, verdict)| verdict.err());
        let found = candidates.into_iter().find(|(variant, verdict)| match pick {
            Pick::Named(name) => variant.to_string() == name,
            Pick::First | Pick::Survey(_) => verdict.is_ok(),
        });
        match (found, pick) {
            (Some((variant, Ok(()))), _) => {
                if self.plan.variant.is_empty() {
                    self.plan.variant = variant.to_string();
                }
                Ok(variant)
            }
            (Some((variant, Err(why))), _) => Err(self.unsupported(format!("{variant}: {why}"))),
            (None, Pick::Named(name)) => Err(self.no_variant(name)),
            (None, _) => Err(self.unsupported(last_objection.unwrap_or("it has no variants"))),
        }
    }

    /// Fails if a variant was asked for by name, and the op had no choice to make.
    pub(crate) fn check_picked(&self) -> Result<()> {
        match self.pick {
            Pick::Named(name) => Err(self.no_variant(name)),
            Pick::First | Pick::Survey(_) => Ok(()),
        }
    }

    fn no_variant(&self, name: &str) -> Error {
        self.unsupported(format!("no variant is called {name}"))
    }

    /// Plans a `pass` that comes before the main kernel, and so must not take the choice that has a name.
    pub(crate) fn preparing(&mut self, pass: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (pick, variant) =
            (std::mem::replace(&mut self.pick, Pick::First), self.plan.variant.clone());
        pass(self)?;
        (self.pick, self.plan.variant) = (pick, variant);
        Ok(())
    }

    /// `count` as kernels hold it. The last two u32s are kept to stand for no index.
    pub(crate) fn countable(&self, what: &str, count: usize) -> Result<u32> {
        let fits = u32::try_from(count).ok().filter(|&count| count < u32::MAX);
        fits.ok_or_else(|| self.unsupported(format!("{count} {what} are too many to index")))
    }

    pub(crate) fn unsupported(&self, reason: impl Display) -> Error {
        Error::unsupported(self.op, reason)
    }

    pub(crate) fn finish(self) -> Plan {
        self.plan
    }
}
