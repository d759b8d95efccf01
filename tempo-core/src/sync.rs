//! The real synchronisation primitives, or loom's when the models are being checked.

#[cfg(crossbeam_loom)]
pub(crate) use loom::{cell::UnsafeCell, sync::atomic, thread_local};
#[cfg(not(crossbeam_loom))]
pub(crate) use {parking_lot::Mutex, std::sync::atomic, std::thread, std::thread_local};

/// [`std::cell::UnsafeCell`] with loom's interface.
#[cfg(not(crossbeam_loom))]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(crossbeam_loom))]
impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// loom's mutex with parking_lot's interface.
#[cfg(crossbeam_loom)]
#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(crossbeam_loom)]
impl<T> Mutex<T> {
    pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().expect("a model does not panic under a lock")
    }
}

/// Parking for the models. loom's own `unpark` also wakes a thread that is waiting for a mutex.
#[cfg(crossbeam_loom)]
pub(crate) mod thread {
    use std::sync::Arc;

    use loom::sync::Notify;
    pub(crate) use loom::thread::yield_now;

    loom::thread_local!(static TOKEN: Arc<Notify> = Arc::new(Notify::new()));

    pub(crate) struct Thread(Arc<Notify>);

    impl Thread {
        pub(crate) fn unpark(&self) {
            self.0.notify();
        }
    }

    pub(crate) fn current() -> Thread {
        Thread(TOKEN.with(Arc::clone))
    }

    pub(crate) fn park() {
        current().0.wait();
    }
}
