//! Only a kernel can see that an index is out of range. It leaves a code, which each later read brings back.

use lanefold_core::{Error, Result};
use lanefold_kernels::{BUFFER_PADDING, Fault};
use parking_lot::Mutex;

use crate::memory::{Block, Lease};

pub(crate) const CODE_BYTES: u64 = size_of::<u32>() as u64;

pub(crate) struct Faults {
    code: Lease,
    /// What the plans run so far might report. Until there is one, a read need not look.
    possible: Mutex<Vec<Fault>>,
}

impl Faults {
    pub(crate) const BYTES: u64 = BUFFER_PADDING;

    /// `code` must be new, and so hold zeros.
    pub(crate) fn new(code: Lease) -> Self {
        Self { code, possible: Mutex::default() }
    }

    pub(crate) fn block(&self) -> &Block {
        &self.code.block
    }

    pub(crate) fn expect(&self, fault: &Fault) {
        let mut possible = self.possible.lock();
        if possible.iter().all(|known| known.code != fault.code) {
            possible.push(fault.clone());
        }
    }

    pub(crate) fn any_possible(&self) -> bool {
        !self.possible.lock().is_empty()
    }

    /// Turns a code that was read back into its error.
    pub(crate) fn check(&self, code: u32) -> Result<()> {
        match self.possible.lock().iter().find(|fault| fault.code == code) {
            Some(fault) => Err(fault.error.clone()),
            None if code == 0 => Ok(()),
            None => Err(Error::Device(format!("a kernel reported the unknown fault {code}"))),
        }
    }
}
