//! The embeddable Tempo broker.
