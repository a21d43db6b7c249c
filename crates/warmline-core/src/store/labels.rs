//! Label values: kept once for all of a metric's series, and compared with a caller's.

use std::collections::HashSet;
use std::sync::Arc;

/// The label values of one metric. Sharing them keeps those that a lookup reads in the CPU's cache.
#[derive(Debug, Default)]
pub(super) struct LabelValues(HashSet<Arc<str>>);

impl LabelValues {
    pub(super) fn shared(&mut self, value: &str) -> Arc<str> {
        if let Some(known) = self.0.get(value) {
            return known.clone();
        }
        if self.0.len() == self.0.capacity() {
            // Unused values are removed only when the set is full, which is amortised O(1).
            self.0.retain(|known| Arc::strong_count(known) > 1);
            self.0.reserve(self.0.len());
        }
        let new = Arc::<str>::from(value);
        self.0.insert(new.clone());
        new
    }
}

#[inline(always)]
pub(super) fn are_same<'a>(
    own: &[Arc<str>],
    given: impl ExactSizeIterator<Item = &'a str>,
) -> bool {
    let same = |(own, label): (&Arc<str>, &str)| same_text(own.as_bytes(), label.as_bytes());
    own.len() == given.len() && own.iter().zip(given).all(same)
}

/// Compares two labels inline. They are short, so a call to `memcmp` would cost more than the
/// comparison.
#[inline(always)]
fn same_text(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            0..2 => a.first() == b.first(),
            2..4 => ends_match::<2>(a, b),
            4..8 => ends_match::<4>(a, b),
            8..16 => ends_match::<8>(a, b),
            16..=32 => ends_match::<16>(a, b),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_a_series_has_it_and_forgotten_afterwards() {
        let mut values = LabelValues::default();
        let kept = values.shared("kept");
        for nth in 0..10_000 {
            values.shared(&nth.to_string());
        }
        assert!(Arc::ptr_eq(&kept, &values.shared("kept")));
        assert!(values.0.capacity() < 100, "{}", values.0.capacity());
    }

    #[test]
    fn a_difference_in_any_byte_is_seen() {
        for length in 0..40 {
            let text = vec![b'a'; length];
            assert!(same_text(&text, &text) && !same_text(&text, &vec![b'a'; length + 1]));
            for at in 0..length {
                let mut other = text.clone();
                other[at] = b'b';
                assert!(!same_text(&text, &other), "byte {at} of {length}");
            }
        }
    }
}
