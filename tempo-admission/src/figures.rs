//! Numbers as messages show them.

use std::fmt;

/// Four significant digits, or all that stand before the point.
pub(crate) struct Figure(pub f64);

/// A number of bytes, in the unit that suits it.
pub(crate) struct Bytes(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = (3.0 - self.0.abs().log10().floor()).clamp(0.0, 6.0);
        let scale = 10f64.powf(decimals);
        ((self.0 * scale).round() / scale).fmt(f)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
        let power = ((self.0.log2() / 10.0) as usize).min(UNITS.len() - 1);
        write!(f, "{} {}", Figure(self.0 / 1024f64.powi(power as i32)), UNITS[power])
    }
}
