//! A sorted list that is cheap to copy and then change: copies share all but one segment.

use std::sync::Arc;

use smallvec::SmallVec;

/// A longer segment is split.
const MAX_SEGMENT: usize = 128;

/// Something that is sorted by a key of its own.
pub(crate) trait Keyed: Clone {
    type Key: Ord + ?Sized;

    fn key(&self) -> &Self::Key;
}

#[derive(Clone)]
pub(crate) struct SortedList<T> {
    /// None is empty.
    segments: SmallVec<[Arc<[T]>; 1]>,
    len: usize,
}

impl<T> Default for SortedList<T> {
    fn default() -> Self {
        Self { segments: SmallVec::new(), len: 0 }
    }
}

impl<T> SortedList<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &[T]> {
        self.segments.iter().map(|segment| &segment[..])
    }
}

impl<T: Keyed> SortedList<T> {
    /// Replaces the item with `key`, or its absence, with what `change` makes of that.
    pub(super) fn update(&mut self, key: &T::Key, change: impl FnOnce(Option<T>) -> Option<T>) {
        let following = self.segments.partition_point(|segment| segment[0].key() <= key);
        let index = following.saturating_sub(1);
        let mut items = match self.segments.is_empty() {
            true => Vec::new(),
            false => self.segments.remove(index).to_vec(),
        };
        self.len -= items.len();
        let found = items.binary_search_by(|item| item.key().cmp(key));
        if let Some(item) = change(found.ok().map(|place| items.remove(place))) {
            items.insert(found.unwrap_or_else(|place| place), item);
        }
        self.len += items.len();
        if items.len() > MAX_SEGMENT {
            self.segments.insert(index, items.split_off(MAX_SEGMENT / 2).into());
        }
        if !items.is_empty() {
            self.segments.insert(index, items.into());
        }
    }
}
