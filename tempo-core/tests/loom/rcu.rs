//! Read-copy-update.

use std::sync::Arc;

use tempo_core::rcu::{Rcu, pin};

use crate::{Plain, check, spawn};

/// Dropping it writes to it, which loom checks against every read.
struct Value(Plain);

impl Drop for Value {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

#[test]
fn a_reader_sees_a_whole_value_that_outlives_its_pin() {
    check(2, || {
        let cell = Arc::new(Rcu::new(Some(Value(Plain::new(1)))));
        let writer = spawn(&cell, |cell| {
            {
                // Pinned first, or the pin's fence would publish the value.
                let pin = pin();
                cell.store(Some(Value(Plain::new(2))), &pin);
            }
            // Enough for the epoch to advance twice, and so for the old value to be freed.
            (0..3).for_each(|_| pin().collect());
        });
        {
            let pin = pin();
            let value = cell.load(&pin).unwrap().0.clone();
            loom::thread::yield_now();
            assert!(matches!(value.get(), 1 | 2));
        }
        writer.join().unwrap();
        assert_eq!(cell.load(&pin()).unwrap().0.get(), 2);
    });
}
