use std::fmt;

use serde::Serialize;

use crate::planner::{Verdict, require};
use crate::{Caps, SubgroupSizes};

/// How the lanes that share a row combine their partial results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Route {
    /// One lane has the row, so there is nothing to fold.
    Lane,
    /// The lanes are one subgroup of known size: one subgroup reduction.
    Subgroup,
    /// The lanes fit the smallest possible subgroup: xor shuffles, and no barrier.
    Butterfly,
    /// Any subgroup size: each subgroup folds into a slot of workgroup memory, then one barrier.
    SubgroupWorkgroup,
    /// No subgroups: a halving tree in workgroup memory.
    Workgroup,
}

impl Route {
    /// Every route, cheapest first.
    pub const ALL: &[Self] =
        &[Self::Lane, Self::Subgroup, Self::Butterfly, Self::SubgroupWorkgroup, Self::Workgroup];

    /// The route's name, as it appears in the names of variants.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lane => "lane",
            Self::Subgroup => "subgroup",
            Self::Butterfly => "butterfly",
            Self::SubgroupWorkgroup => "subgroup-workgroup",
            Self::Workgroup => "workgroup",
        }
    }

    /// The route that a device takes for a row of `lanes` lanes, a power of two.
    pub fn preferred(caps: &Caps, lanes: u32) -> Self {
        let valid = Self::ALL.iter().find(|route| route.admit(caps, lanes).is_ok());
        valid.copied().unwrap_or(Self::Workgroup)
    }

    fn admit(self, caps: &Caps, lanes: u32) -> Verdict {
        let sizes = caps.subgroups.ok_or("there are no subgroups");
        match self {
            Self::Lane => require(lanes == 1, "a row has several lanes"),
            _ if lanes == 1 => Err("one lane has nothing to fold"),
            Self::Subgroup => {
                require(sizes?.min() == sizes?.max(), "the subgroup size is not known")?;
                require(lanes == sizes?.min(), "a row's lanes are not exactly one subgroup")
            }
            Self::Butterfly => require(lanes <= sizes?.min(), "a row may span several subgroups"),
            Self::SubgroupWorkgroup => require(lanes > sizes?.min(), "a row fits one subgroup"),
            Self::Workgroup => Ok(()),
        }
    }

    pub(crate) fn uses_subgroups(self) -> bool {
        !matches!(self, Self::Lane | Self::Workgroup)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The lanes of a workgroup, dealt into rows, for `lib/fold`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Fold {
    pub route: Route,
    /// Lanes in a row: a power of two.
    pub lanes: u32,
    /// log2 of `lanes`.
    pub levels: u32,
    /// Rows in a workgroup.
    pub rows: u32,
    /// Lanes in a workgroup.
    pub workgroup: u32,
    /// Accumulators in workgroup memory.
    pub slots: u32,
    /// Present only if the route uses subgroups.
    pub subgroups: Option<SubgroupSizes>,
}

impl Fold {
    /// Holds whole subgroups of any size, which the subgroup routes rely on.
    pub(crate) const MIN_WORKGROUP: u32 = 128;

    /// The largest accumulator: four 32-bit values.
    const SLOT_BYTES: u32 = 16;

    /// Twice the smallest workgroup, where the device allows it.
    pub(crate) fn large_workgroup(caps: &Caps) -> u32 {
        1 << caps.workgroup_lanes.min(2 * Self::MIN_WORKGROUP).ilog2()
    }

    pub(crate) fn new(caps: &Caps, route: Route, lanes: u32, workgroup: u32) -> Self {
        let subgroups = caps.subgroups.filter(|_| route.uses_subgroups());
        let workgroup = workgroup.max(lanes).max(Self::MIN_WORKGROUP);
        let slots = match (route, subgroups) {
            (Route::Workgroup, _) => workgroup,
            // NVIDIA misaligns its neighbours unless each workgroup variable is a multiple of 16 bytes.
            (Route::SubgroupWorkgroup, Some(sizes)) => {
                (workgroup / sizes.min()).next_multiple_of(4)
            }
            _ => 0,
        };
        let (levels, rows) = (lanes.ilog2(), workgroup / lanes);
        Self { route, lanes, levels, rows, workgroup, slots, subgroups }
    }

    /// Whether a kernel that folds `times` times can run.
    pub(crate) fn admit(&self, caps: &Caps, times: u32) -> Verdict {
        self.route.admit(caps, self.lanes)?;
        require(self.workgroup <= caps.workgroup_lanes, "a workgroup has too few lanes")?;
        let bytes = times * self.slots * Self::SLOT_BYTES;
        require(bytes <= caps.workgroup_bytes, "a workgroup has too little memory")
    }
}
