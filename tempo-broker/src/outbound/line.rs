//! The publishers that wait for one subscriber's lanes to drain, in the order that they came.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::topics::TopicId;

pub(crate) struct Line<P>(VecDeque<(TopicId, P)>);

impl<P: PartialEq> Line<P> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    /// Puts `publisher` in line for the lane of `topic`, and says how many are ahead of it.
    pub fn join(&mut self, topic: TopicId, publisher: P) -> usize {
        let ahead = self.0.iter().filter(|(lane, _)| *lane == topic).count();
        self.0.push_back((topic, publisher));
        ahead
    }

    pub fn has(&self, publisher: &P) -> bool {
        self.0.iter().any(|(_, waiting)| waiting == publisher)
    }

    pub fn leave(&mut self, publisher: &P) {
        self.0.retain(|(_, waiting)| waiting != publisher);
    }

    /// Takes the first publishers, `most` of them, whose lane has room.
    pub fn call(&mut self, most: usize, has_room: impl Fn(TopicId) -> bool) -> SmallVec<[P; 2]> {
        let mut called = SmallVec::new();
        while called.len() < most
            && let Some(index) = self.0.iter().position(|&(lane, _)| has_room(lane))
        {
            called.extend(self.0.remove(index).map(|(_, publisher)| publisher));
        }
        called
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn publishers_are_called_in_order_once_their_lane_has_room() {
        let (mut line, [long, short]) = (Line::new(), [TopicId(1), TopicId(2)]);
        let waiting = [(long, 'p'), (short, 'q'), (long, 'r'), (long, 's'), (long, 't')];
        assert_eq!(waiting.map(|(lane, name)| line.join(lane, name)), [0, 0, 1, 2, 3]);
        line.leave(&'r');
        assert_eq!(line.call(2, |lane| lane == short)[..], ['q']);
        assert_eq!(line.call(2, |_| true)[..], ['p', 's']);
        assert_eq!(['s', 't'].map(|name| line.has(&name)), [false, true]);
    }
}
