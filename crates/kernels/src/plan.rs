use crate::{Fault, Kernel};

/// Kernels load and copy 16 bytes at a time, so each buffer must be padded to a multiple of this.
pub const BUFFER_PADDING: u64 = 16;

/// No kernel's parameter block is larger.
pub const MAX_PARAM_BYTES: usize = 512;

/// The launches that carry out one call, in order, and the scratch buffers that they need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub(crate) variant: String,
    pub(crate) scratch: Vec<u64>,
    pub(crate) launches: Vec<Launch>,
    pub(crate) fault: Option<Fault>,
}

impl Plan {
    /// The name of the variant that was planned, which is empty if there was no choice to make.
    pub fn variant(&self) -> &str {
        &self.variant
    }

    /// The size in bytes of each [`Source::Scratch`] buffer.
    pub fn scratch(&self) -> &[u64] {
        &self.scratch
    }

    /// The dispatches. A call with empty outputs has none.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// What the launches may report, if any of them binds [`Source::Fault`].
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }
}

/// One dispatch of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub(crate) kernel: Kernel,
    pub(crate) windows: Vec<Window>,
    pub(crate) params: Vec<u32>,
    pub(crate) grid: [u32; 3],
    pub(crate) traffic: u64,
}

impl Launch {
    /// What to run.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The storage bindings of group 0, numbered from 0.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// The parameter block, which goes where [`Kernel::takes_immediates`] says.
    pub fn params(&self) -> &[u32] {
        &self.params
    }

    /// Workgroups along each axis.
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// Bytes that the lanes load and store, with heavy arithmetic counted as more: the measure by which work in a submit is bounded.
    #[doc(hidden)]
    pub fn traffic(&self) -> u64 {
        self.traffic
    }
}

/// The part of a buffer that one binding shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Which buffer.
    pub source: Source,
    /// The binding's offset in bytes. It is 0 wherever that will do, so that bind groups repeat.
    pub start: u64,
    /// The binding must reach this byte of the buffer, and may reach further.
    pub end: u64,
    /// Whether the binding is `read_write`.
    pub writable: bool,
}

/// A buffer, as a plan names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The buffer of this operand, counting inputs and then outputs.
    Operand(usize),
    /// This entry of [`Plan::scratch`].
    Scratch(usize),
    /// A small buffer that starts as zeros and outlives the call. See [`Fault`].
    Fault,
}
