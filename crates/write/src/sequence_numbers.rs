use std::ops::Range;

/// Hands out one bucket's sequence numbers.
#[derive(Debug)]
pub(crate) struct SequenceNumbers {
    /// Those of the rows that are not in a file yet.
    unflushed: Range<i64>,
    /// Another writer has used the numbers below this.
    floor: Option<i64>,
}

impl SequenceNumbers {
    pub(crate) fn starting_at(first: i64) -> Self {
        Self { unflushed: first..first, floor: None }
    }

    /// The first of the next `count`.
    pub(crate) fn take(&mut self, count: usize) -> i64 {
        self.unflushed.end += count as i64;
        self.unflushed.end - count as i64
    }

    /// Goes on from `floor`, but only between two files. A jump within one would be carried along
    /// when the commit renumbers it, and put it above the next again.
    pub(crate) fn raise(&mut self, floor: i64) {
        self.floor = self.floor.max(Some(floor));
        if self.unflushed.is_empty() {
            self.flush();
        }
    }

    /// Returns the numbers since the last flush. Room is left for renumbering them above the floor.
    pub(crate) fn flush(&mut self) -> Range<i64> {
        let Range { start, end } = self.unflushed;
        let next = self.floor.take().map_or(end, |floor| end.max(floor + end - start));
        std::mem::replace(&mut self.unflushed, next..next)
    }
}
