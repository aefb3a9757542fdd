//! The segment lists of one queue's requests, end to end, so that a request allocates nothing.

use fabric::Segment;
use proxy::Outstanding;
use proxy::mix::{LONGEST_LIST, Malformed};

/// One request's list.
#[derive(Clone, Copy, Default)]
pub struct List {
    /// The number of its first segment.
    start: u64,
    count: usize,
    pub length: u32,
}

#[derive(Default)]
pub struct SegmentLists {
    segments: Outstanding<Segment>,
    /// The list that is still arriving.
    open: List,
}

impl SegmentLists {
    pub fn extend(&mut self, segments: &[Segment]) -> Result<(), Malformed> {
        for segment in segments.iter().filter(|segment| segment.length > 0) {
            let List { count, length, .. } = self.open;
            if count == LONGEST_LIST {
                return Err(Malformed::Segments(count as u32 + 1));
            }
            let sum = length.checked_add(segment.length);
            (self.open.count, self.open.length) =
                (count + 1, sum.ok_or(Malformed::Length(length))?);
            self.segments.push(*segment);
        }
        Ok(())
    }

    /// Ends the list that was arriving.
    pub fn close(&mut self) -> List {
        let next = List {
            start: self.segments.upcoming(),
            ..List::default()
        };
        std::mem::replace(&mut self.open, next)
    }

    pub fn get(&self, list: List) -> impl Iterator<Item = &Segment> {
        let start = (list.start - self.segments.oldest()) as usize;
        self.segments.range(start..start + list.count)
    }

    /// Moves the oldest list to the end of `other`, where none is arriving.
    pub fn pass(&mut self, list: List, other: &mut Self) -> List {
        self.get(list).for_each(|it| _ = other.segments.push(*it));
        (other.open.count, other.open.length) = (list.count, list.length);
        self.remove(list);
        other.close()
    }

    /// `list` is the oldest.
    pub fn remove(&mut self, list: List) {
        drop(self.segments.take(list.count));
        self.segments.trim();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_length(length: u32) -> Segment {
        Segment {
            length,
            ..Segment::default()
        }
    }

    #[test]
    fn a_list_is_bounded_in_count_and_in_length() {
        let mut lists = SegmentLists::default();
        lists.extend(&[of_length(1); LONGEST_LIST]).unwrap();
        assert!(lists.extend(&[of_length(1)]).is_err());
        let first = lists.close();
        lists.extend(&[of_length(u32::MAX)]).unwrap();
        assert!(lists.extend(&[of_length(1)]).is_err());
        lists.remove(first);
        let second = lists.close();
        assert!(lists.get(second).eq(&[of_length(u32::MAX)]));
    }
}
