//! The rows of a trace's answers. Each is a handle, so that a million of them stay small.

use super::Value;
use super::arrays::convert::from_scalar;
use super::value::triple;
use crate::array::element_text;
use crate::base::text::{count, listing};
use crate::base::{Dim3, Error, ErrorKind, Result, Space, Table};
use crate::trace::{Accesses, Datum, Element, Filter, Input, Line, LineActivity, MOST_ROWS, Step, Trace, Why, Written};
use rhai::{Dynamic, Map};
use std::sync::Arc;

pub enum Answer {
    Reads(Arc<Why>),
    Conditions(Arc<Why>),
    Contributors(Arc<Why>),
    Steps(Vec<Step>),
    Accesses(Accesses),
    /// With what to ask for its picture.
    #[cfg_attr(not(feature = "plot"), expect(dead_code))]
    Branches(Vec<LineActivity>, Arc<Trace>, Filter),
    Lanes(Vec<LineActivity>),
}

#[derive(Clone)]
pub struct TraceRow {
    pub answer: Arc<Answer>,
    pub index: usize,
}

/// A field's name and value, and its text if a table shows it.
type Cell = (&'static str, Dynamic, Option<String>);

fn shown(name: &'static str, value: impl Into<Dynamic>) -> Cell {
    let value = value.into();
    (name, value.clone(), Some(value.to_string()))
}

fn hidden(name: &'static str, value: impl Into<Dynamic>) -> Cell {
    (name, value.into(), None)
}

fn position(name: &'static str, position: Dim3) -> Cell {
    (name, triple(position), Some(position.to_string()))
}

fn number(line: &Line) -> Cell {
    shown("line", i64::from(line.place.line))
}

/// Memory from a kernel's `malloc` has no name.
fn element(element: Option<&Element>) -> [Cell; 2] {
    let index = element.map(|element| element.index().into_iter().map(|at| at as i64).collect::<Dynamic>());
    [shown("array", element.map_or("", |element| &element.of.name)), shown("index", index.unwrap_or_default())]
}

impl Answer {
    fn len(&self) -> usize {
        match self {
            Self::Reads(why) => why.written().map_or(0, |it| it.reads.len()),
            Self::Conditions(why) => why.written().map_or(0, |it| it.conditions.len()),
            Self::Contributors(why) => why.written().map_or(0, |it| it.cause.contributors.len()),
            Self::Steps(steps) => steps.len(),
            Self::Accesses(accesses) => accesses.lanes.len(),
            Self::Branches(lines, ..) | Self::Lanes(lines) => lines.len(),
        }
    }

    pub fn rows(self) -> Result<rhai::Array> {
        let (length, answer) = (self.len(), Arc::new(self));
        if length > MOST_ROWS {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("that is {length} rows, and the limit is {MOST_ROWS}"),
            )
            .note("print the answer of why, which shows them as ranges"));
        }
        Ok((0..length).map(|index| Dynamic::from(TraceRow { answer: answer.clone(), index })).collect())
    }
}

impl TraceRow {
    fn cells(&self) -> Vec<Cell> {
        let of_why = |why: &Why, cells: &dyn Fn(&Written) -> Vec<Cell>| why.written().map(cells).unwrap_or_default();
        let of_input = |written: &Written, Input { element: read, value, pc }: &Input| {
            let value = ("value", from_scalar(*value), Some(element_text(*value, read.of.dtype)));
            [&element(Some(read))[..], &[value, number(&written.names.line(*pc))]].concat()
        };
        match &*self.answer {
            Answer::Reads(why) => of_why(why, &|it| of_input(it, &it.reads[self.index])),
            Answer::Conditions(why) => of_why(why, &|it| of_input(it, &it.conditions[self.index])),
            Answer::Contributors(why) => of_why(why, &|it| {
                let write = it.cause.contributors[it.cause.contributors.len() - 1 - self.index];
                let [thread, block] = it.place_of(write);
                vec![position("block_idx", block), position("thread_idx", thread), number(&it.names.line(write.pc))]
            }),
            Answer::Steps(steps) => of_step(&steps[self.index]),
            Answer::Accesses(accesses) => of_access(accesses, self.index),
            Answer::Branches(lines, ..) => of_line(&lines[self.index], false),
            Answer::Lanes(lines) => of_line(&lines[self.index], true),
        }
    }

    pub fn fields(&self) -> Map {
        self.cells().into_iter().map(|(name, value, _)| (name.into(), value)).collect()
    }

    pub fn field(&self, name: &str) -> Result<Dynamic> {
        let mut cells = self.cells();
        let Some(found) = cells.iter().position(|cell| cell.0 == name) else {
            let names: Vec<&str> = cells.iter().map(|cell| cell.0).collect();
            return Err(Error::new(ErrorKind::Argument, format!("this row has no {name}"))
                .note(format!("it has {}", listing(&names))));
        };
        Ok(cells.swap_remove(found).1)
    }
}

fn of_step(Step { line, depth, values }: &Step) -> Vec<Cell> {
    let value = |datum: &Datum| match datum {
        Datum::Number(number, _) => from_scalar(*number),
        Datum::Pointer(text) => text.into(),
    };
    let map: Map = values.iter().map(|(name, datum)| (name.into(), value(datum))).collect();
    let text = values.iter().map(|(name, datum)| format!("{name} = {datum}")).collect::<Vec<_>>().join(", ");
    let source = format!("{}{}", "  ".repeat(*depth.min(&8) as usize), console_width(&line.source));
    vec![
        number(line),
        ("source", line.source.as_str().into(), Some(source)),
        ("values", map.into(), Some(text)),
        hidden("depth", i64::from(*depth)),
    ]
}

/// Cut short, so that one long line does not push the next column off the screen.
fn console_width(source: &str) -> String {
    const LONGEST: usize = 64;
    source.char_indices().nth(LONGEST).map_or(source.into(), |(end, _)| format!("{}…", &source[..end]))
}

fn of_access(accesses: &Accesses, index: usize) -> Vec<Cell> {
    let (request, lane) = accesses.lanes[index];
    let (request, lane) = (&accesses.requests[request as usize], usize::from(lane));
    let (access, line, launched) = (&request.access, request.line(), &request.names.launched);
    let mut cells =
        vec![number(&line), position("block_idx", request.block()), position("thread_idx", request.thread(lane))];
    cells.push(shown("op", request.operation()));
    cells.extend(element(request.element_at(access.address(lane)).as_ref()));
    cells.extend([
        hidden("source", line.source),
        hidden("space", if access.space == Space::Shared { "shared" } else { "global" }),
        hidden("bytes", i64::from(access.bytes)),
        hidden("warp", access.warp as i64),
        hidden("lane", lane as i64),
        hidden("kernel", launched.kernel()),
        hidden("launch", launched.number as i64),
    ]);
    cells
}

fn of_line(row: &LineActivity, has_lanes: bool) -> Vec<Cell> {
    let (executions, divergent) = (row.counts.executions as i64, row.counts.divergent as i64);
    let mut cells = vec![
        shown("kernel", row.kernel.as_str()),
        number(&row.line),
        shown("executions", executions),
        shown("divergent", divergent),
    ];
    if has_lanes {
        cells.push(("active", row.active_share().into(), Some(format!("{:.0}%", 100.0 * row.active_share()))));
        cells.push(hidden("lanes", row.shares().into_iter().collect::<Dynamic>()));
    }
    cells.push(shown("source", row.line.source.as_str()));
    cells
}

impl Value for TraceRow {
    const NAME: &'static str = "TraceRow";

    fn text(&self) -> Result<String> {
        Ok(Self::list_table(std::slice::from_ref(self)).unwrap_or_default().to_string())
    }

    /// A long list shows its ends.
    fn list_table(items: &[Self]) -> Option<Table> {
        const AT_EACH_END: usize = 100;
        let kind = std::mem::discriminant(&*items.first()?.answer);
        let header: Vec<&str> = items[0].cells().iter().filter(|cell| cell.2.is_some()).map(|cell| cell.0).collect();
        let texts = |rows: &[Self]| {
            rows.iter().map(|row| row.cells().into_iter().filter_map(|cell| cell.2).collect()).collect::<Vec<_>>()
        };
        if items.iter().any(|item| std::mem::discriminant(&*item.answer) != kind) {
            return None;
        }
        if items.len() <= 2 * AT_EACH_END {
            return Some(Table::new(&header, texts(items)));
        }
        let rows = [texts(&items[..AT_EACH_END]), vec![vec![]], texts(&items[items.len() - AT_EACH_END..])].concat();
        let caption =
            format!("{}, of which the first and the last {AT_EACH_END} are shown", count(items.len() as u64, "row"));
        Some(Table { caption, ..Table::new(&header, rows) })
    }
}

/// The picture of a list of rows of `accesses`, `branches` or `lanes`. `None` for any other value.
#[cfg(feature = "plot")]
pub fn panels(value: &Dynamic) -> Result<Option<Vec<crate::plot::lanes::Panel>>> {
    use crate::plot::lanes::{MOST_PANELS, of_activity, of_request};
    let Ok(items) = value.as_array_ref() else { return Ok(None) };
    let Some(rows) = items.iter().map(super::argument::borrowed::<TraceRow>).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let Some(answer) = rows.first().map(|first| &first.answer) else { return Ok(None) };
    if rows.iter().any(|row| !Arc::ptr_eq(&row.answer, answer)) {
        crate::fail!(Argument, "plot draws the rows of one answer of a trace, and these come from several");
    }
    Ok(match &**answer {
        Answer::Lanes(lines) => Some(of_activity(&rows.iter().map(|row| &lines[row.index]).collect::<Vec<_>>())),
        Answer::Branches(_, trace, filter) => {
            Some(of_activity(&Vec::from_iter(&trace.activity(filter, crate::trace::Counted::Lanes)?)))
        }
        Answer::Accesses(Accesses { requests, lanes }) => {
            let mut chosen = std::collections::BTreeMap::<u32, Vec<usize>>::new();
            rows.iter()
                .map(|row| lanes[row.index])
                .for_each(|(request, lane)| chosen.entry(request).or_default().push(lane.into()));
            let key = |request: &u32| {
                (requests[*request as usize].names.launched.kernel(), requests[*request as usize].access.pc)
            };
            let mut firsts: Vec<(u32, usize)> = vec![];
            for request in chosen.keys() {
                match firsts.iter().position(|(first, _)| key(first) == key(request)) {
                    Some(known) => firsts[known].1 += 1,
                    None if firsts.len() < MOST_PANELS => firsts.push((*request, 1)),
                    None => {}
                }
            }
            Some(
                firsts
                    .iter()
                    .map(|(first, alike)| of_request(&requests[*first as usize], &chosen[first], *alike))
                    .collect(),
            )
        }
        _ => None,
    })
}
