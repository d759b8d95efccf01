//! Bounds on the topics that are added at run time, all together.
//!
//! Shares are no bound, since they can be tiny. But every change indexes every pattern and compares
//! it with each shape, and several indexes are alive at once.

use crate::config::{self, TopicConfig};
use crate::subject;

const MAX_NAME_BYTES: usize = 256;
const MAX_PATTERN_BYTES: usize = 8 << 20;
/// Each may need a hash table of about 400 B in the index.
const MAX_TOKENS: usize = 250_000;
/// A guess, far above what a tree of subjects needs.
const MAX_SHAPES: usize = 256;

/// Says which bound the `added` topics break. It is quick, and they need not be valid.
pub(super) fn check(added: &[&TopicConfig]) -> Result<(), String> {
    if added.iter().any(|topic| topic.name.len() > MAX_NAME_BYTES) {
        return Err(format!("the name of an added topic may have at most {MAX_NAME_BYTES} bytes"));
    }
    let patterns = || added.iter().flat_map(|topic| &topic.subjects).map(String::as_bytes);
    let bound = |count: usize, most: usize, what: &str| match count > most {
        true => Err(format!(
            "the patterns of the added topics would have {count} {what}; at most {most} are allowed"
        )),
        false => Ok(()),
    };
    bound(patterns().map(<[u8]>::len).sum(), MAX_PATTERN_BYTES, "bytes")?;
    bound(patterns().flat_map(subject::tokens).count(), MAX_TOKENS, "tokens")?;
    bound(config::count_shapes(patterns()), MAX_SHAPES, "arrangements of tokens and wildcards")
}
