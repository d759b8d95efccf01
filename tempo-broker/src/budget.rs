//! Accounts of memory, and the leases that draw on them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// An amount of memory. Leases are never refused: their holders stop asking once it is used up.
pub(crate) struct Budget {
    used: AtomicUsize,
    limit: AtomicUsize,
    /// The budget that this is a part of.
    whole: Option<Arc<Budget>>,
}

/// A part of a [`Budget`], given back when dropped.
pub(crate) struct Lease {
    budget: Arc<Budget>,
    bytes: usize,
}

struct Leased {
    buffer: Vec<u8>,
    _lease: Lease,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), limit: limit.into(), whole: None })
    }

    /// A budget whose leases also count against this one.
    pub fn part(self: &Arc<Self>, limit: usize) -> Arc<Self> {
        Arc::new(Self {
            used: AtomicUsize::new(0),
            limit: limit.into(),
            whole: Some(Arc::clone(self)),
        })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    pub fn is_exhausted(&self) -> bool {
        self.used() >= self.limit()
    }

    pub fn lease(self: &Arc<Self>, bytes: usize) -> Lease {
        let mut lease = Lease { budget: Arc::clone(self), bytes: 0 };
        lease.resize(bytes);
        lease
    }

    /// Makes `buffer` shareable. All of it counts, once, for as long as any slice of it lives.
    pub fn hold(self: &Arc<Self>, buffer: Vec<u8>) -> Bytes {
        Bytes::from_owner(Leased { _lease: self.lease(buffer.capacity()), buffer })
    }
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            for budget in std::iter::successors(Some(&self.budget), |budget| budget.whole.as_ref())
            {
                budget.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            }
            self.bytes = bytes;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}
