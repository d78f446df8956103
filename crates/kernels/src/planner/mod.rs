//! What every op's planner shares: choosing a variant, untangling aliases, windowing and launching.

mod alias;
mod launch;
mod window;

pub(crate) use launch::LaunchBuilder;
pub(crate) use window::{WINDOW_ALIGNMENT, largest_window};

use std::fmt::Display;

use lanefold_core::{Desc, Error, Layout, Result};

use crate::{Caps, Plan, Source, Variant};

/// A tensor that a launch reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub name: &'static str,
    pub desc: Desc,
    pub source: Source,
    pub written: bool,
}

impl Operand {
    pub(crate) fn layout(&self) -> &Layout {
        self.desc.layout()
    }

    pub(crate) fn with_layout(self, layout: Layout) -> Self {
        Self { desc: Desc::new(self.desc.dtype(), layout), ..self }
    }
}

/// Whether a variant can run, and if not, why.
pub(crate) type Verdict = Result<(), &'static str>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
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
    op: &'static str,
    pick: Pick<'a>,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(op: &'static str, caps: &'a Caps, pick: Pick<'a>) -> Result<Self> {
        caps.check()?;
        Ok(Self { caps, op, pick, plan: Plan::default() })
    }

    /// Picks from `candidates`, which are listed best first.
    pub(crate) fn choose<V: Display>(&mut self, candidates: Vec<(V, Verdict)>) -> Result<V> {
        if let Pick::Survey(variants) = &mut self.pick {
            variants.extend(candidates.iter().map(|(variant, verdict)| Variant {
                name: variant.to_string(),
                rejection: verdict.err(),
            }));
        }
        let last_objection = candidates.last().and_then(|(_, verdict)| verdict.err());
        let found = candidates.into_iter().find(|(variant, verdict)| match self.pick {
            Pick::Named(name) => variant.to_string() == name,
            Pick::First | Pick::Survey(_) => verdict.is_ok(),
        });
        match (found, &self.pick) {
            (Some((variant, Ok(()))), _) => {
                self.plan.variant = variant.to_string();
                Ok(variant)
            }
            (Some((variant, Err(why))), _) => Err(self.unsupported(format!("{variant}: {why}"))),
            (None, Pick::Named(name)) => {
                Err(self.unsupported(format!("no variant is called {name}")))
            }
            (None, _) => Err(self.unsupported(last_objection.unwrap_or("it has no variants"))),
        }
    }

    pub(crate) fn scratch(&mut self, bytes: u64) -> Source {
        self.plan.scratch.push(bytes);
        Source::Scratch(self.plan.scratch.len() - 1)
    }

    pub(crate) fn unsupported(&self, reason: impl Display) -> Error {
        Error::unsupported(self.op, reason)
    }

    pub(crate) fn finish(self) -> Plan {
        self.plan
    }
}
