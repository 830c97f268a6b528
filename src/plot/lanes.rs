//! Grids with a column for each lane of a warp: what the lanes touch, and where they are active.

use super::chart::{css, literal, printable, series_colour};
use super::image::Rgb;
use crate::base::Space;
use crate::base::text::count;
use crate::trace::{LineActivity, Requested, WARP};
use kuva::render::render::{Primitive, Scene, TextAnchor};
use std::collections::{BTreeMap, BTreeSet};

const SECTOR_BYTES: u64 = 32;
const BANKS: u64 = 32;

/// Of a picture's requests, and of a kernel's lines.
pub const MOST_PANELS: usize = 6;
const MOST_LINES: usize = 100;

pub struct Panel {
    pub headings: Vec<String>,
    pub rows: Vec<LaneRow>,
}

pub struct LaneRow {
    pub label: String,
    /// From 0 to 1.
    pub levels: [f64; WARP],
    pub note: String,
    /// Whether it costs time.
    pub is_wasteful: bool,
}

impl LaneRow {
    pub fn colour(&self) -> Rgb {
        series_colour(self.is_wasteful.into())
    }
}

/// For each sector or bank: the lanes that touch it, and the addresses of the bytes that they touch.
type Touched = BTreeMap<u64, ([f64; WARP], BTreeSet<u64>)>;

/// A row for each sector or bank that these lanes of a request touch. There are `alike` such requests.
pub fn of_request(request: &Requested, lanes: &[usize], alike: usize) -> Panel {
    let (access, mut touched) = (&request.access, Touched::new());
    let is_shared = access.space == Space::Shared;
    for &lane in lanes {
        for address in (access.address(lane)..).take(access.bytes as usize) {
            let row = touched.entry(if is_shared { address / 4 % BANKS } else { address / SECTOR_BYTES }).or_default();
            row.0[lane] = 1.0;
            row.1.insert(address);
        }
    }
    let (rows, verdict) = if is_shared { banks(request, touched) } else { sectors(request, touched) };
    let (line, operation, warp, block) = (request.line(), request.operation(), access.warp, request.block());
    let first = if alike > 1 { format!(" (the first of {alike})") } else { String::new() };
    let deed = format!("{operation} by warp {warp} of block {block}{first}: {verdict}");
    Panel { headings: vec![format!("{}: {}", line.place, line.source), deed], rows }
}

/// The first and the last element that a row's lanes touch.
fn ends(request: &Requested, addresses: &BTreeSet<u64>) -> String {
    let name =
        |address: &u64| request.element_at(*address).map_or_else(|| format!("{address:#x}"), |it| it.to_string());
    let [first, last] = [addresses.first(), addresses.last()].map(|end| end.map(name).unwrap_or_default());
    if first == last { first } else { format!("{first} to {last}") }
}

fn sectors(request: &Requested, touched: Touched) -> (Vec<LaneRow>, String) {
    let needed = (touched.values().map(|row| row.1.len() as u64).sum::<u64>()).div_ceil(SECTOR_BYTES);
    let is_scattered = touched.len() as u64 > needed;
    let verdict = match count(touched.len() as u64, "sector") {
        sectors if is_scattered => format!("{sectors}, where {needed} could hold it"),
        sectors => format!("{sectors}, the fewest possible"),
    };
    let start = touched.keys().next().copied().unwrap_or(0);
    let start = request
        .element_at(request.access.addresses().map(|it| it.1).min().unwrap_or(0))
        .map_or(start, |it| it.of.span.address / SECTOR_BYTES);
    let row = |(sector, (levels, addresses)): (u64, ([f64; WARP], BTreeSet<u64>))| LaneRow {
        label: format!("sector {}", sector as i64 - start as i64),
        levels,
        note: format!("{}: {} of {SECTOR_BYTES} bytes", ends(request, &addresses), addresses.len()),
        is_wasteful: is_scattered && (addresses.len() as u64) < SECTOR_BYTES,
    };
    (touched.into_iter().map(row).collect(), verdict)
}

fn banks(request: &Requested, touched: Touched) -> (Vec<LaneRow>, String) {
    let conflicts = request.access.bank_conflicts;
    let verdict = match conflicts {
        0 => "no bank conflict".into(),
        _ => format!("bank conflicts cost {}", count(conflicts, "more pass")),
    };
    let row = |(bank, (levels, addresses)): (u64, ([f64; WARP], BTreeSet<u64>))| {
        let words = BTreeSet::from_iter(addresses.iter().map(|address| address / 4)).len() as u64;
        let is_crowded = words > 1 || request.operation() == "atomic" && levels.iter().sum::<f64>() > 1.0;
        let note = format!(
            "{}{}",
            ends(request, &addresses),
            if words > 1 { format!(": {words} words") } else { String::new() }
        );
        LaneRow { label: format!("bank {bank}"), levels, note, is_wasteful: conflicts > 0 && is_crowded }
    };
    (touched.into_iter().map(row).collect(), verdict)
}

/// A panel for each kernel, with a row for each line.
pub fn of_activity(lines: &[&LineActivity]) -> Vec<Panel> {
    let row = |line: &&LineActivity| LaneRow {
        label: format!("line {} {:3.0}%", line.line.place.line, 100.0 * line.active_share()),
        levels: line.shares(),
        note: line.line.source.clone(),
        is_wasteful: line.counts.divergent > 0,
    };
    let panel = |lines: &[&LineActivity]| {
        let first = if lines.len() > MOST_LINES {
            format!(", the first {MOST_LINES} of {}", lines.len())
        } else {
            String::new()
        };
        let mut rows: Vec<LaneRow> = lines.iter().take(MOST_LINES).map(row).collect();
        rows.iter_mut().filter(|row| row.is_wasteful).for_each(|row| row.note.insert_str(0, "(diverges) "));
        Panel { headings: vec![format!("{}: active lanes by line{first}", lines[0].kernel)], rows }
    };
    lines.chunk_by(|a, b| a.kernel == b.kernel).take(MOST_PANELS).map(panel).collect()
}

pub fn scene(panels: &[Panel], title: Option<&str>) -> Scene {
    const CELL: f64 = 15.0;
    const MARGIN: f64 = 14.0;
    const LETTER: f64 = 7.0;
    let shown = |text: &str| console::truncate_str(&printable(text), 90, "…").into_owned();
    let width_of = |text: &String| shown(text).chars().count() as f64 * LETTER;
    let rows = || panels.iter().flat_map(|panel| &panel.rows);
    let left = 2.0 * MARGIN + rows().map(|row| width_of(&row.label)).fold(4.0 * LETTER, f64::max);
    let right = left + WARP as f64 * CELL + MARGIN / 2.0;
    let headings = panels.iter().flat_map(|panel| &panel.headings).map(|text| MARGIN + 1.1 * width_of(text));
    let width = rows().map(|row| right + width_of(&row.note)).chain(headings).fold(right, f64::max) + MARGIN;
    let text = |x, top: f64, content: &str, anchor, bold| Primitive::Text {
        x,
        y: top + 0.8 * CELL,
        content: literal(&shown(content)),
        size: 12,
        anchor,
        rotate: None,
        bold,
        color: None,
    };
    let (mut elements, mut top) = (vec![], MARGIN);
    if let Some(title) = title {
        elements.push(text(width / 2.0, top, title, TextAnchor::Middle, true));
        top += 2.0 * CELL;
    }
    for Panel { headings, rows } in panels {
        for (index, heading) in headings.iter().enumerate() {
            elements.push(text(MARGIN, top, heading, TextAnchor::Start, index == 0));
            top += 1.25 * CELL;
        }
        elements.push(text(left - MARGIN / 2.0, top, "lane", TextAnchor::End, false));
        for lane in (0..WARP).step_by(4) {
            elements.push(text(left + (lane as f64 + 0.5) * CELL, top, &lane.to_string(), TextAnchor::Middle, false));
        }
        for row in rows {
            top += CELL;
            elements.push(text(left - MARGIN / 2.0, top, &row.label, TextAnchor::End, false));
            elements.push(text(right, top, &row.note, TextAnchor::Start, false));
            for (lane, level) in row.levels.iter().enumerate() {
                // Even a rarely active lane must differ from an idle one.
                let strength = if *level > 0.0 { 0.15 + 0.85 * level } else { 0.0 };
                let (mix, (red, green, blue)) =
                    (|full: u8| (240.0 + (f64::from(full) - 240.0) * strength) as u8, row.colour());
                let (x, fill) = (left + lane as f64 * CELL, css((mix(red), mix(green), mix(blue))).into());
                let (width, height) = (CELL - 1.0, CELL - 1.0);
                elements.push(Primitive::Rect {
                    x,
                    y: top,
                    width,
                    height,
                    fill,
                    stroke: None,
                    stroke_width: None,
                    opacity: None,
                });
            }
        }
        top += 2.0 * CELL;
    }
    let mut scene = Scene::new(width.ceil(), top.ceil());
    (scene.elements, scene.font_family) = (elements, Some("DejaVu Sans, sans-serif".into()));
    scene
}
