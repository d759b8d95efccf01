//! The publishers that wait for one subscriber's lanes to drain, in the order that they came.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::topics::TopicId;

pub(crate) struct Line<P> {
    /// None is empty.
    lanes: BTreeMap<TopicId, BTreeMap<u64, P>>,
    joined: u64,
}

/// Where a publisher stands.
#[derive(Clone, Copy)]
pub(crate) struct Place(TopicId, u64);

impl<P> Line<P> {
    pub fn new() -> Self {
        Self { lanes: BTreeMap::new(), joined: 0 }
    }

    /// Puts `publisher` in line for the lane of `topic`, and says how many are ahead of it.
    pub fn join(&mut self, topic: TopicId, publisher: P) -> (Place, usize) {
        self.joined += 1;
        let lane = self.lanes.entry(topic).or_default();
        lane.insert(self.joined, publisher);
        (Place(topic, self.joined), lane.len() - 1)
    }

    pub fn has(&self, Place(topic, number): Place) -> bool {
        self.lanes.get(&topic).is_some_and(|lane| lane.contains_key(&number))
    }

    pub fn leave(&mut self, Place(topic, number): Place) -> Option<P> {
        let lane = self.lanes.get_mut(&topic)?;
        let publisher = lane.remove(&number);
        if lane.is_empty() {
            self.lanes.remove(&topic);
        }
        publisher
    }

    /// Takes the first publishers, `most` of them, whose lane has room.
    pub fn call(&mut self, most: usize, has_room: impl Fn(TopicId) -> bool) -> SmallVec<[P; 2]> {
        let next = || {
            let open = self.lanes.iter().filter(|&(&topic, _)| has_room(topic));
            let firsts = open.filter_map(|(&topic, lane)| Some(Place(topic, *lane.keys().next()?)));
            let first = firsts.min_by_key(|place| place.1)?;
            self.leave(first)
        };
        std::iter::from_fn(next).take(most).collect()
    }

    /// Takes everybody.
    pub fn dismiss(&mut self) -> impl Iterator<Item = P> + use<P> {
        std::mem::take(&mut self.lanes).into_values().flat_map(BTreeMap::into_values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn publishers_are_called_in_order_once_their_lane_has_room() {
        let (mut line, [long, short]) = (Line::new(), [TopicId(1), TopicId(2)]);
        let waiting = [(long, 'p'), (short, 'q'), (long, 'r'), (long, 's'), (long, 't')];
        let joined = waiting.map(|(lane, name)| line.join(lane, name));
        assert_eq!(joined.map(|(_, ahead)| ahead), [0, 0, 1, 2, 3]);
        assert_eq!(line.leave(joined[2].0), Some('r'));
        assert_eq!(line.call(2, |lane| lane == short)[..], ['q']);
        assert_eq!(line.call(2, |_| true)[..], ['p', 's']);
        assert_eq!(joined.map(|(place, _)| line.has(place)), [false, false, false, false, true]);
        assert!(line.dismiss().eq(['t']));
    }
}
