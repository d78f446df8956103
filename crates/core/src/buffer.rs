use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Desc, Error, Result};

/// Tells one back end from all others, so that it can refuse their buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BackendId(u64);

impl BackendId {
    /// An id that no other back end in this process has.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A handle to a back end's memory. Clones share the memory, and the last one frees it.
#[derive(Clone)]
pub struct Buffer {
    owner: BackendId,
    len: u64,
    payload: Arc<dyn Any + Send + Sync>,
}

impl Buffer {
    /// Wraps whatever a back end uses to hold `len` bytes.
    pub fn new(owner: BackendId, len: u64, payload: impl Any + Send + Sync) -> Self {
        Self { owner, len, payload: Arc::new(payload) }
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the size is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The back end that allocated this buffer.
    pub fn owner(&self) -> BackendId {
        self.owner
    }

    /// What was passed to [`Buffer::new`], or an error if the buffer is not `owner`'s.
    pub fn payload<T: Any>(&self, owner: BackendId) -> Result<&T> {
        let payload = self.payload.downcast_ref().filter(|_| self.owner == owner);
        payload.ok_or_else(|| Error::Invalid("the buffer belongs to another device".into()))
    }

    /// Whether both handles name the same memory.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.payload, &other.payload)
    }

    /// How many handles name this memory, counting this one and those in views.
    #[doc(hidden)]
    pub fn handles(&self) -> usize {
        Arc::strong_count(&self.payload)
    }

    /// Fails unless `range` lies within the buffer.
    pub fn check_range(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len {
            return Ok(());
        }
        Err(Error::Invalid(format!("bytes {range:?} lie outside a buffer of {}", self.len)))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes of {:?})", self.len, self.owner)
    }
}

/// A tensor inside a buffer. Every element is in bounds, by construction.
#[derive(Clone, Debug)]
pub struct View {
    buffer: Buffer,
    desc: Desc,
}

impl View {
    /// Fails if an element of `desc` would lie outside `buffer`.
    pub fn new(buffer: Buffer, desc: Desc) -> Result<Self> {
        buffer.check_range(&desc.byte_span())?;
        Ok(Self { buffer, desc })
    }

    /// The memory, which other views may share.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Whether the two might share an element. It errs towards yes for views that interleave.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.desc.byte_span(), other.desc.byte_span());
        self.buffer.is(&other.buffer) && ours.start < theirs.end && theirs.start < ours.end
    }

    /// The dtype and layout.
    pub fn desc(&self) -> &Desc {
        &self.desc
    }
}
