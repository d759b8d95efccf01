//! Subjects, and the patterns that select them.
//!
//! A subject is a list of tokens joined by dots: `orders.eu.created`. In a pattern, the token `*`
//! stands for any one token and a final `>` for one or more. Subjects are bytes, not text, because
//! NATS does not require them to be UTF-8.
//!
//! ```
//! use tempo_broker::subject::matches;
//!
//! assert!(matches(b"orders.*.created", b"orders.eu.created"));
//! assert!(matches(b"orders.>", b"orders.eu.created"));
//! assert!(!matches(b"orders.>", b"orders"));
//! ```

/// The token that matches any one token.
pub const ANY_TOKEN: &[u8] = b"*";

/// The token that matches the rest of a subject, if at least one token is left.
pub const ANY_TAIL: &[u8] = b">";

/// Splits a subject or pattern at its dots. Empty tokens are kept.
#[inline]
pub fn tokens(subject: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    // Tokens are a few bytes long, too short to repay a call to `memchr`.
    subject.split(|&byte| byte == b'.')
}

/// Whether a client may subscribe to `pattern`: no token is empty or contains white space, and
/// nothing follows a `>`.
pub fn is_valid_pattern(pattern: &[u8]) -> bool {
    pattern_flaw(pattern).is_none()
}

/// Says why `pattern` is not [valid](is_valid_pattern), in words for a person.
pub fn pattern_flaw(pattern: &[u8]) -> Option<&'static str> {
    if pattern.iter().any(u8::is_ascii_whitespace) {
        Some("it contains white space")
    } else if has_empty_token(pattern) {
        Some("it has an empty token")
    } else if pattern.starts_with(b">.") || pattern.windows(3).any(|bytes| bytes == b".>.") {
        Some("`>` is not its last token")
    } else {
        None
    }
}

/// Whether `subject` names exactly one subject: no token is empty or a wildcard.
///
/// As in nats-server, white space is not looked for, since it ends a subject on the wire.
#[inline]
pub fn is_valid_literal(subject: &[u8]) -> bool {
    tokens(subject).all(|token| !token.is_empty() && !is_wildcard(token))
}

/// Whether any whole token of `pattern` is `*` or `>`.
#[inline]
pub fn has_wildcards(pattern: &[u8]) -> bool {
    tokens(pattern).any(is_wildcard)
}

/// Whether a valid `pattern` selects `subject`, whose own tokens are all taken literally.
pub fn matches(pattern: &[u8], subject: &[u8]) -> bool {
    let mut subject = tokens(subject);
    for wanted in tokens(pattern) {
        match subject.next() {
            Some(_) if wanted == ANY_TAIL => return true,
            Some(token) if wanted == ANY_TOKEN || wanted == token => {}
            _ => return false,
        }
    }
    subject.next().is_none()
}

/// `a == b`, without the call to `memcmp` that would take most of the time for short subjects.
#[inline(always)]
pub(crate) fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends_agree<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.last_chunk::<N>() == b.last_chunk() && a.first_chunk::<N>() == b.first_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => ends_agree::<4>(a, b),
            8..16 => ends_agree::<8>(a, b),
            16..32 => ends_agree::<16>(a, b),
            _ => a == b,
        }
}

#[inline]
pub(crate) fn has_empty_token(subject: &[u8]) -> bool {
    let (Some(&first), Some(&last)) = (subject.first(), subject.last()) else { return true };
    // Without an early exit, the compiler checks many bytes at once.
    let pairs = subject.iter().zip(&subject[1..]);
    pairs.fold(first == b'.' || last == b'.', |found, (&a, &b)| found | (a == b'.') & (b == b'.'))
}

#[inline]
pub(crate) fn is_wildcard(token: &[u8]) -> bool {
    matches!(token, ANY_TOKEN | ANY_TAIL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_subjects() {
        // Text, valid pattern, valid literal, has wildcards.
        let cases: &[(&[u8], bool, bool, bool)] = &[
            (b"a", true, true, false),
            (b"a.b.c", true, true, false),
            (b"*", true, false, true),
            (b">", true, false, true),
            (b"a.*.>", true, false, true),
            (b"a*.>b.**.>>.c>.d", true, true, false),
            (b"\xff\0.\x0b", true, true, false),
            (b"", false, false, false),
            (b".", false, false, false),
            (b".a", false, false, false),
            (b"a.", false, false, false),
            (b"a..b", false, false, false),
            (b">.a", false, false, true),
            (b"a.>.>", false, false, true),
            (b"a b", false, true, false),
            (b"a.\t", false, true, false),
            (b"a\x0c", false, true, false),
            (b"a\r", false, true, false),
            (b"a\n", false, true, false),
        ];
        for &(text, pattern, literal, wild) in cases {
            let found = (is_valid_pattern(text), is_valid_literal(text), has_wildcards(text));
            assert_eq!(found, (pattern, literal, wild), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn subjects_that_differ_in_any_byte_are_not_the_same() {
        for len in 0..40 {
            let subject = vec![b'a'; len];
            assert!(is_same(&subject, &subject) && !is_same(&subject, &vec![b'a'; len + 1]));
            for place in 0..len {
                let mut other = subject.clone();
                other[place] = b'b';
                assert!(!is_same(&subject, &other), "{place} of {len}");
            }
        }
    }

    #[test]
    fn wildcards_match_whole_tokens() {
        for (pattern, subject, expected) in [
            ("a.b", "a.b", true),
            ("a.b", "a.bc", false),
            ("a.b", "a", false),
            ("a", "a.b", false),
            ("a.*", "a.b", true),
            ("a.*", "a", false),
            ("a.*", "a.b.c", false),
            ("a.>", "a.b.c", true),
            ("a.>", "a", false),
            ("a*", "ab", false),
            ("a.b", "a.*", false),
        ] {
            let found = matches(pattern.as_bytes(), subject.as_bytes());
            assert_eq!(found, expected, "{pattern} against {subject}");
        }
    }
}
