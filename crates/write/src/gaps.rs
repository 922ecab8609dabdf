/// Values of a batch that the writer takes from each key's previous row. Only `deduplicate` can.
#[derive(Debug, Clone, Default)]
pub struct Gaps {
    /// Each is a row and a column of the table, in the order of the rows.
    pub cells: Vec<(u32, usize)>,
    /// Without a previous row the value is null, and no error.
    pub may_stay_null: bool,
}

impl Gaps {
    /// The gaps of a batch that is made of these rows.
    pub(crate) fn of_rows(&self, rows: &[u32]) -> Self {
        let mut cells = Vec::new();
        for (new_row, &row) in (0..).zip(rows).filter(|_| !self.cells.is_empty()) {
            let rest = &self.cells[self.cells.partition_point(|cell| cell.0 < row)..];
            let own = rest.iter().take_while(|cell| cell.0 == row);
            cells.extend(own.map(|cell| (new_row, cell.1)));
        }
        Self { cells, may_stay_null: self.may_stay_null }
    }
}
