/// A tournament among `n` players in which only the winner's value ever changes.
///
/// Finding the next winner takes one comparison per level, where a heap takes two.
#[derive(Debug)]
pub(crate) struct LoserTree {
    /// Node 0 holds the winner, and every other node the loser of its match. Player `p` is the
    /// imagined leaf `n + p`.
    ///
    /// ```text
    ///        0
    ///        1
    ///     2     3
    ///   p0 p1 p2 p3
    /// ```
    nodes: Vec<usize>,
}

impl LoserTree {
    pub(crate) fn new(player_count: usize, beats: impl Fn(usize, usize) -> bool) -> Self {
        let mut nodes = vec![0; player_count];
        let mut winners: Vec<_> = (0..player_count).chain(0..player_count).collect();
        for node in (1..player_count).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], nodes[node]) =
                if beats(right, left) { (right, left) } else { (left, right) };
        }
        nodes[0] = winners[1];
        Self { nodes }
    }

    #[inline]
    pub(crate) fn winner(&self) -> usize {
        self.nodes[0]
    }

    /// Replays the winner's matches after its value changed.
    #[inline]
    pub(crate) fn replay(&mut self, beats: impl Fn(usize, usize) -> bool) {
        let mut winner = self.nodes[0];
        let mut node = (self.nodes.len() + winner) / 2;
        while node > 0 {
            let other = self.nodes[node];
            // On interleaved runs the outcome is a coin toss, which a branch would mispredict.
            (winner, self.nodes[node]) = std::hint::select_unpredictable(
                beats(other, winner),
                (other, winner),
                (winner, other),
            );
            node /= 2;
        }
        self.nodes[0] = winner;
    }
}
