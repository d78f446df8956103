//! Typical devices, for planning and compiling shaders with no GPU at hand.

use lanefold_core::{Error, Result};

use super::{Caps, SubgroupSizes};

const KIB: u32 = 1 << 10;
const MIB: u64 = 1 << 20;

const BASELINE: Caps = Caps {
    subgroups: None,
    browser: false,
    f16: false,
    exact_f16_pack: false,
    exact_bf16_pack: false,
    fast_math: true,
    capped_loops: false,
    matrix_tile: None,
    immediate_bytes: 0,
    workgroup_lanes: 256,
    workgroup_bytes: 16 * KIB,
    grid_axis: 65_535,
    bindings: 8,
    binding_bytes: 128 * MIB,
    binding_alignment: 256,
    buffer_bytes: 256 * MIB,
};

const NATIVE: Caps = Caps {
    f16: true,
    exact_f16_pack: true,
    exact_bf16_pack: true,
    fast_math: false,
    immediate_bytes: 128,
    workgroup_lanes: 1024,
    workgroup_bytes: 32 * KIB,
    bindings: 16,
    binding_bytes: 2048 * MIB - 4,
    binding_alignment: 32,
    buffer_bytes: 2048 * MIB - 1,
    ..BASELINE
};

const NVIDIA: Caps = Caps {
    subgroups: SubgroupSizes::new(32, 32),
    matrix_tile: Some(16),
    immediate_bytes: 256,
    workgroup_bytes: 48 * KIB,
    buffer_bytes: 4096 * MIB - 1,
    ..NATIVE
};

/// Any GPU as Metal reports it.
const METAL: Caps = Caps {
    subgroups: SubgroupSizes::new(4, 64),
    fast_math: true,
    matrix_tile: Some(8),
    immediate_bytes: 4096,
    binding_bytes: 4096 * MIB - 4,
    buffer_bytes: 4096 * MIB,
    ..NATIVE
};

const ADRENO: Caps = Caps {
    subgroups: SubgroupSizes::new(64, 128),
    exact_f16_pack: false,
    exact_bf16_pack: false,
    binding_bytes: 128 * MIB,
    binding_alignment: 64,
    ..NATIVE
};

const PRESETS: &[(&str, Caps)] = &[
    ("nvidia", NVIDIA),
    ("amd", Caps { subgroups: SubgroupSizes::new(32, 64), workgroup_bytes: 64 * KIB, ..NATIVE }),
    ("intel", Caps { subgroups: SubgroupSizes::new(8, 32), binding_alignment: 64, ..NATIVE }),
    ("apple", Caps { subgroups: SubgroupSizes::new(32, 32), ..METAL }),
    ("metal", METAL),
    ("adreno", ADRENO),
    (
        "lavapipe",
        Caps {
            subgroups: SubgroupSizes::new(8, 8),
            capped_loops: true,
            binding_bytes: 128 * MIB,
            ..NATIVE
        },
    ),
    (
        "browser",
        Caps { subgroups: SubgroupSizes::new(4, 128), browser: true, f16: true, ..BASELINE },
    ),
    ("baseline", BASELINE),
];

impl Caps {
    /// What every WebGPU device can do.
    pub const fn baseline() -> Self {
        BASELINE
    }

    /// Each preset, with its name.
    pub fn presets() -> impl Iterator<Item = (&'static str, Self)> {
        PRESETS.iter().cloned()
    }

    /// The preset called `name`.
    pub fn preset(name: &str) -> Result<Self> {
        let found = Self::presets().find(|&(known, _)| known == name).map(|(_, caps)| caps);
        found.ok_or_else(|| Error::unknown("preset", name, PRESETS.iter().map(|(name, _)| name)))
    }
}
