use lanefold_core::Result;

use super::window::{binding_groups, hull, window_start};
use super::{Operand, Planner};
use crate::kernel::{Binding, Interface, Param, Port, Spec};
use crate::{BUFFER_PADDING, Kernel, Launch, MAX_PARAM_BYTES, Source, Window};

/// Bounds the multiply-adds of one launch, for display watchdogs.
pub(crate) const MAX_LAUNCH_PRODUCTS: u64 = 1 << 36;

/// Multiply-adds that take a slow GPU about as long as moving a byte, by which work in a submit is bounded.
pub(crate) const PRODUCTS_PER_BYTE: u64 = 16;

/// A value that a parameter block can hold.
pub(crate) trait Scalar {
    const WGSL: &str;
    fn to_word(self) -> u32;
}

impl Scalar for u32 {
    const WGSL: &str = "u32";
    fn to_word(self) -> u32 {
        self
    }
}

impl Scalar for i32 {
    const WGSL: &str = "i32";
    fn to_word(self) -> u32 {
        self as u32
    }
}

impl Scalar for f32 {
    const WGSL: &str = "f32";
    fn to_word(self) -> u32 {
        self.to_bits()
    }
}

/// Declares a kernel's interface and fills in one launch of it together, so that the two cannot disagree.
#[derive(Default)]
pub(crate) struct LaunchBuilder {
    interface: Interface,
    windows: Vec<Window>,
    params: Vec<u32>,
    pub traffic: u64,
}

impl LaunchBuilder {
    /// Adds `params.<name>`.
    pub(crate) fn param<T: Scalar>(&mut self, name: impl Into<String>, value: T) {
        self.interface.params.push(Param { name: name.into(), scalar: T::WGSL });
        self.params.push(value.to_word());
    }

    /// Enables f16 and cooperative matrices.
    pub(crate) fn use_matrices(&mut self) {
        self.interface.enable_matrices = true;
    }

    /// Declares `raise_fault()`, for an index that is out of range.
    pub(crate) fn may_fault(&mut self) {
        self.interface.may_fault = true;
    }
}

impl Planner<'_> {
    /// Starts a launch over `operands`.
    ///
    /// Each gets the parameter `<name>_offset`: the index in its binding of its first access.
    pub(crate) fn bind(&self, operands: &[Operand]) -> Result<LaunchBuilder> {
        let mut launch = LaunchBuilder::default();
        let bytes_of = |operand: &Operand| operand.access() * operand.dtype.size() as u32;
        for (binding, group) in binding_groups(operands).into_iter().enumerate() {
            let group = || group.iter().map(|&index| &operands[index]);
            let (first, bytes) = (group().next().expect("no group is empty"), hull(group()));
            let (source, start) =
                first.source.zip(window_start(self.caps, &bytes)).ok_or_else(|| {
                    self.unsupported(format!("{} does not fit a binding", first.label))
                })?;
            let end = bytes.end.next_multiple_of(BUFFER_PADDING);
            let writable = group().any(|operand| operand.written || operand.pinned);
            launch.windows.push(Window { source, start, end, writable });
            launch.interface.bindings.push(Binding {
                writable,
                atomic: group().any(|operand| operand.written && bytes_of(operand) < 4),
                vector: group().map(bytes_of).fold(16, u32::min).div_ceil(4),
            });

            for operand in group() {
                let Operand { name, dtype, written, raw, .. } = *operand;
                let unsigned = ["u8", "u16", "u32", "i64"][dtype.size().ilog2() as usize];
                launch.interface.ports.push(Port {
                    name,
                    dtype: if raw { unsigned } else { dtype.name() },
                    register: operand.register(),
                    binding,
                    written,
                    word: operand.access(),
                    bits: 8 * bytes_of(operand),
                    u32s: bytes_of(operand).div_ceil(4),
                    quick_pack: written && !raw && self.caps.packs_quickly(dtype),
                });
                let offset = operand.offset as u64 * dtype.size() as u64 - start;
                launch.param(format!("{name}_offset"), offset as u32 / bytes_of(operand));
                launch.traffic += operand.len() as u64 * dtype.size() as u64;
            }
        }
        for position in operands.iter().filter(|operand| operand.source.is_none()) {
            launch.param(format!("{}_offset", position.name), position.offset as u32);
        }
        Ok(launch)
    }

    /// Whether one launch can bind all of `operands`.
    pub(crate) fn has_bindings_for(&self, operands: &[Operand]) -> bool {
        binding_groups(operands).len() <= self.caps.bindings as usize
    }

    /// The most workgroups that one launch can have.
    pub(crate) fn max_workgroups(&self) -> u64 {
        u64::from(self.caps.grid_axis).saturating_pow(3)
    }

    /// Appends the launch to the plan. Its grid may have a few more than `workgroups`, which must idle.
    pub(crate) fn launch(
        &mut self,
        mut launch: LaunchBuilder,
        spec: impl Spec,
        workgroups: u32,
    ) -> Result<()> {
        if launch.interface.may_fault {
            launch.param("fault", self.fault_code);
            let (source, end) = (Source::Fault, BUFFER_PADDING);
            launch.windows.push(Window { source, start: 0, end, writable: true });
        }
        if self.caps.fast_math {
            launch.interface.fast_math = true;
            launch.param("lanefold_zero", 0_u32);
        }
        let LaunchBuilder { mut interface, windows, params, traffic } = launch;
        let (caps, param_bytes) = (self.caps, size_of_val(&params[..]));
        for (what, needed, limit) in [
            ("bindings", windows.len() as u64, caps.bindings.into()),
            ("bytes of parameters", param_bytes as u64, MAX_PARAM_BYTES as u64),
            ("workgroups", workgroups.into(), self.max_workgroups()),
        ] {
            if needed > limit {
                return Err(self.unsupported(format!("it needs {needed} {what}, above {limit}")));
            }
        }
        interface.immediates = param_bytes <= caps.immediate_bytes as usize;
        interface.enable_subgroups = caps.browser && caps.subgroups.is_some();
        let (kernel, grid) = (Kernel::new(interface, spec), fold_grid(workgroups, caps.grid_axis));
        self.plan.launches.push(Launch { kernel, windows, params, grid, traffic });
        Ok(())
    }
}

/// Spreads `workgroups` over as few axes as will hold them, as evenly as it can.
fn fold_grid(workgroups: u32, limit: u32) -> [u32; 3] {
    let z = workgroups.div_ceil(limit).div_ceil(limit).max(1);
    let y = workgroups.div_ceil(z).div_ceil(limit).max(1);
    [workgroups.div_ceil(z).div_ceil(y), y, z]
}
