//! Where warps part, and which lanes are active, by source line.

use super::names::Line;
use super::{Counted, Filter, Trace};
use crate::base::Result;
use crate::emulator::trace::Activity;

pub struct LineActivity {
    pub kernel: String,
    pub line: Line,
    pub counts: Activity,
}

impl LineActivity {
    /// For each lane, the share of the line's instructions in which it was active.
    pub fn shares(&self) -> [f64; super::WARP] {
        self.counts.lanes.map(|count| count as f64 / self.counts.instructions.max(1) as f64)
    }

    pub fn active_share(&self) -> f64 {
        self.shares().iter().sum::<f64>() / super::WARP as f64
    }
}

impl Trace {
    /// Summed over the launches of each kernel, in the order of its source.
    pub fn activity(&self, filter: &Filter, counted: Counted) -> Result<Vec<LineActivity>> {
        let mut rows: Vec<LineActivity> = vec![];
        for (names, selection) in self.select(filter)? {
            let kernel = names.launched.kernel();
            for counts in
                self.rerun(names.launched.position, Some(&names.code), |rerun| rerun.activity(selection, counted))?
            {
                let line = names.line(counts.pc);
                match rows.iter_mut().find(|row| row.kernel == kernel && row.line == line) {
                    Some(row) => row.counts.add(&counts),
                    None => rows.push(LineActivity { kernel: kernel.into(), line, counts }),
                }
            }
        }
        rows.retain(|row| filter.line.is_none_or(|line| line == row.line.place.line));
        let first_launch =
            |row: &LineActivity| self.launches.iter().position(|launched| launched.kernel() == row.kernel);
        rows.sort_by_cached_key(|row| (first_launch(row), row.line.place.source.clone(), row.line.place.line));
        Ok(rows)
    }
}
