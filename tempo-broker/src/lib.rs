//! The embeddable Tempo broker.

pub mod protocol;
