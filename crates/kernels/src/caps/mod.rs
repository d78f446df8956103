mod presets;
mod profile;

pub use profile::Profile;

use lanefold_core::{DType, Error, Result};
use serde::Serialize;

/// What a device can do: all that the planner knows of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Caps {
    /// The sizes that a subgroup may have, if there are subgroup operations.
    pub subgroups: Option<SubgroupSizes>,
    /// Whether shaders go to a browser, which needs the `enable subgroups;` that naga rejects.
    pub browser: bool,
    /// Whether shaders may use the `f16` type.
    pub f16: bool,
    /// Whether `pack2x16float` rounds to nearest even and overflows to infinity. WGSL promises neither.
    pub exact_f16_pack: bool,
    /// Whether `fma` is fused and flushes subnormal arguments, which the quick way to round to bf16 needs.
    pub exact_bf16_pack: bool,
    /// Whether the compiler may assume that no float is infinite or NaN, as WGSL allows and Metal's does.
    /// Without it, `exp` must keep a NaN and overflow to infinity, whose reciprocal must be zero.
    pub fast_math: bool,
    /// Whether a lane's loops silently end after 65,535 trips, as llvmpipe's do.
    pub capped_loops: bool,
    /// The side of the largest cooperative matrix with f16 operands and f32 sums.
    pub matrix_tile: Option<u32>,
    /// Bytes of parameters that can go by immediates.
    pub immediate_bytes: u32,
    /// The most lanes in a workgroup.
    pub workgroup_lanes: u32,
    /// The most workgroup memory.
    pub workgroup_bytes: u32,
    /// The most workgroups along one axis of a grid.
    pub grid_axis: u32,
    /// The most storage bindings in a kernel.
    pub bindings: u32,
    /// The largest storage binding.
    pub binding_bytes: u64,
    /// What a binding's offset must be a multiple of.
    pub binding_alignment: u32,
    /// The largest buffer.
    pub buffer_bytes: u64,
}

/// The range of a device's subgroup size. The driver picks one for each kernel, and does not say which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct SubgroupSizes {
    min: u32,
    max: u32,
}

impl SubgroupSizes {
    /// `None` unless both are powers of two, in order, within WebGPU's 4 to 128.
    pub const fn new(min: u32, max: u32) -> Option<Self> {
        let in_order = 4 <= min && min <= max && max <= 128;
        if in_order && min.is_power_of_two() && max.is_power_of_two() {
            Some(Self { min, max })
        } else {
            None
        }
    }

    /// The smallest possible size.
    pub fn min(self) -> u32 {
        self.min
    }

    /// The largest possible size.
    pub fn max(self) -> u32 {
        self.max
    }
}

impl Caps {
    /// Whether a store can round to `dtype` without integer arithmetic.
    #[doc(hidden)]
    pub fn packs_quickly(&self, dtype: DType) -> bool {
        dtype == DType::F16 && self.exact_f16_pack || dtype == DType::BF16 && self.exact_bf16_pack
    }

    /// Refuses limits too low for any plan, so that the planner need not guard against them.
    pub(crate) fn check(&self) -> Result<()> {
        let alignment = self.binding_alignment;
        let needs = [
            (self.workgroup_lanes >= 128, "128 lanes in a workgroup"),
            (self.grid_axis >= 1, "room for a workgroup in a grid"),
            (self.binding_bytes >= 4096, "bindings of 4096 bytes"),
            (
                alignment.is_power_of_two() && alignment <= 256,
                "a binding alignment that divides 256",
            ),
        ];
        match needs.iter().find(|(met, _)| !met) {
            Some((_, need)) => Err(Error::Device(format!("Lanefold needs a device with {need}"))),
            None => Ok(()),
        }
    }
}
