//! A lock-free, weighted-fair time-credit scheduler.
