use std::fmt;
use std::str::FromStr;

use lanefold_core::{Error, Result};

use super::Caps;

/// A way to use less of a device than it offers, so that one GPU can stand in for many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Profile {
    /// Everything that the device has.
    #[default]
    Native,
    /// WebGPU's minimum: no subgroups, f16, immediates or matrices, and its default limits.
    ///
    /// Only the limit on a buffer's size is left alone, as it decides what fits and not how it runs.
    Baseline,
    /// No subgroups, and so no cooperative matrices.
    NoSubgroups,
    /// No cooperative matrices.
    NoMatrix,
    /// 1 MiB bindings and 64 workgroups an axis, so that small inputs are windowed and their grids folded.
    ///
    /// It also rounds to 16 bits in integer arithmetic, as a device that fails that part of the self-check does.
    Tiny,
}

impl Profile {
    /// Every profile.
    pub const ALL: &[Self] =
        &[Self::Native, Self::Baseline, Self::NoSubgroups, Self::NoMatrix, Self::Tiny];

    /// The name that [`FromStr`] reads back.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Baseline => "baseline",
            Self::NoSubgroups => "no-subgroups",
            Self::NoMatrix => "no-matrix",
            Self::Tiny => "tiny",
        }
    }

    /// Takes away from `caps` what this profile lacks. It never adds anything.
    pub fn lower(self, caps: Caps) -> Caps {
        let floor = Caps::baseline();
        match self {
            Self::Native => caps,
            Self::Baseline => Caps {
                browser: caps.browser,
                capped_loops: caps.capped_loops,
                // The self-check finds these. They are not features of WebGPU, so the baseline keeps them.
                exact_f16_pack: caps.exact_f16_pack,
                exact_bf16_pack: caps.exact_bf16_pack,
                workgroup_lanes: caps.workgroup_lanes.min(floor.workgroup_lanes),
                workgroup_bytes: caps.workgroup_bytes.min(floor.workgroup_bytes),
                grid_axis: caps.grid_axis.min(floor.grid_axis),
                bindings: caps.bindings.min(floor.bindings),
                binding_bytes: caps.binding_bytes.min(floor.binding_bytes),
                buffer_bytes: caps.buffer_bytes,
                ..floor
            },
            Self::NoSubgroups => Caps { subgroups: None, matrix_tile: None, ..caps },
            Self::NoMatrix => Caps { matrix_tile: None, ..caps },
            Self::Tiny => Caps {
                binding_bytes: caps.binding_bytes.min(1 << 20),
                grid_axis: caps.grid_axis.min(64),
                exact_f16_pack: false,
                exact_bf16_pack: false,
                ..caps
            },
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|profile| profile.name() == name);
        found.copied().ok_or_else(|| Error::unknown("profile", name, Self::ALL))
    }
}
