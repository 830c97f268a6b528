//! Memory requests by source line, as the emulator counted them.

use crate::base::Table;
use crate::base::{AccessKind, Space};
use crate::runtime::{TrafficLine, snippet_at};

/// One row for each line, call site and kind of access, however many launches and waits it was spread over.
pub fn rows_by_line(lines: Vec<TrafficLine>) -> Vec<TrafficLine> {
    let is_same = |a: &TrafficLine, b: &TrafficLine| {
        (&a.kernel.name, a.row.space, a.row.kind) == (&b.kernel.name, b.row.space, b.row.kind)
            && a.row.is_at(b.row.line.as_ref())
    };
    let mut merged: Vec<TrafficLine> = vec![];
    for line in lines {
        let Some(TrafficLine { row: sum, .. }) = merged.iter_mut().find(|known| is_same(known, &line)) else {
            merged.push(line);
            continue;
        };
        sum.requests += line.row.requests;
        sum.sectors += line.row.sectors;
        sum.ideal += line.row.ideal;
        sum.bank_conflicts += line.row.bank_conflicts;
    }
    merged
}

impl TrafficLine {
    pub fn space(&self) -> &'static str {
        if self.row.space == Space::Shared { "shared" } else { "global" }
    }

    pub fn operation(&self) -> &'static str {
        match self.row.kind {
            AccessKind::Load => "load",
            AccessKind::Store => "store",
            AccessKind::Atomic => "atomic",
        }
    }

    /// Its line, and then those of the calls that led there.
    pub fn lines(&self) -> impl Iterator<Item = u32> {
        self.row.line.iter().flat_map(|line| line.chain()).map(|line| line.line)
    }

    pub fn source(&self) -> String {
        let snippet = self.row.line.as_ref().and_then(|line| snippet_at(self.kernel.code.files(), line, ""));
        snippet.map(|snippet| snippet.text.trim().into()).unwrap_or_default()
    }

    /// What is wrong with these accesses, if anything. A misaligned row costs a quarter more, which is not worth a mark.
    pub fn remark(&self) -> String {
        let row = &self.row;
        if row.bank_conflicts > 0 {
            format!("bank conflicts: {:.0}-way", 1.0 + row.bank_conflicts as f64 / row.ideal as f64)
        } else if 2 * row.sectors > 3 * row.ideal {
            format!("uncoalesced: {:.1}× the sectors needed", row.sectors as f64 / row.ideal as f64)
        } else {
            String::new()
        }
    }
}

/// The counts beside the source lines.
pub fn listing(lines: &[TrafficLine]) -> Table {
    let cells = |it: &TrafficLine| {
        let is_shared = it.row.space == Space::Shared;
        let shown = |applies: bool, number: u64| if applies { number.to_string() } else { String::new() };
        vec![
            it.kernel.name.clone(),
            it.lines().map(|line| line.to_string()).collect::<Vec<_>>().join(" from "),
            format!("{} {}", it.space(), it.operation()),
            it.row.requests.to_string(),
            shown(!is_shared, it.row.sectors),
            shown(is_shared, it.row.bank_conflicts),
            it.remark(),
            it.source(),
        ]
    };
    let header = ["kernel", "line", "access", "requests", "sectors", "conflicts", "", "source"];
    Table::new(&header, lines.iter().map(cells).collect())
}
