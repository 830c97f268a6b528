//! The kernels of `textbook.cu` give right results with no alarm, and each one's usual mistake is named.

use super::{fixture, read_fixture};
use crate::support::Folder;

/// A kernel's name, the kind of its fault, and words of the report.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("bfs_by_frontier", "race", "on start"),
    ("bfs_by_vertex", "race", "on level["),
    ("bfs_with_duplicates", "race", "on seen["),
    ("bitonic_sort", "race", "is a __syncthreads() missing"),
    ("blelloch_scan", "race", "on dynamic["),
    ("brent_kung_scan", "out_of_bounds", "but s has 256 elements"),
    ("chained_scan", "race", "is a __threadfence() missing"),
    ("fields_with_different_owners", "race", "if (t == 0) s.low = x[0];"),
    ("filter_by_coalesced_group", "race", "on kept[0]"),
    ("float_maximum", "race", "on top[0]"),
    ("floyd_warshall", "race", "on distance["),
    ("group_copy", "race", "cg::memcpy_async(block"),
    ("group_reduction", "race", "blocks run in any order"),
    ("half2_axpy", "out_of_bounds", "read x[999], but x has 999 elements"),
    ("half2_with_an_odd_tail", "unwritten", "used s[49]"),
    ("histogram_by_matching_lanes", "barrier", "names lanes that never reach it"),
    ("interpreted_formula", "out_of_bounds", "wrote stack[4]"),
    ("kogge_stone_scan", "race", "on s[1]"),
    ("last_block_reduction", "race", "is a __threadfence() missing"),
    ("layer_norm", "race", "on warp_sums[0]"),
    ("locked_argmax", "race", "is a __threadfence() missing"),
    ("n_body", "unwritten", "used s["),
    ("odd_even_sort", "race", "on swapped"),
    ("padded_transpose", "out_of_bounds", "but out has 945 elements"),
    ("particles_with_a_spare_field", "race", "on particles["),
    ("pipelined_matmul", "race", "__pipeline_memcpy_async(&as"),
    ("private_histogram", "race", "on own["),
    ("red_black_sweep", "race", "on grid["),
    ("register_tiled_matmul", "unwritten", "used as["),
    ("relax_edges", "race", "on distance["),
    ("scale_that_one_warp_keeps", "race", "on scale"),
    ("softmax", "race", "on s[0]"),
    ("spreading_fire", "race", "on cells["),
    ("stencil_with_a_halo", "unwritten", "used s["),
    ("sums_passed_from_warp_to_warp", "race", "on sums[1]"),
    ("syncwarp_reduction", "race", "or a __syncwarp()"),
    ("tiled_matmul", "race", "on as["),
    ("value_that_one_thread_keeps", "race", "if (t == FAULTY) value += carry;"),
    ("volatile_reduction", "unwritten", "used s[104]"),
    ("wmma_matmul", "unwritten", "used as["),
];

/// Tries each kernel, and returns its name with what it raised.
fn reports(folder: Folder, options: &str) -> Vec<(String, String)> {
    let script = format!(
        r#"{} let all = kernels({:?}, {options});
        for name in all.keys() {{
            print("== " + name);
            try {{ trials[name].call(all[name]); }} catch (e) {{ print(e.kind); print(e.message); }}
        }}"#,
        read_fixture("textbook.rhai"),
        fixture("textbook.cu")
    );
    let run = folder.run(&script);
    let reports = run.succeeds().stdout.split("\n== ").map(|text| text.split_once('\n').unwrap_or((text, "")));
    let reports: Vec<_> = reports.map(|(name, report)| (name.replace("== ", ""), report.to_owned())).collect();
    assert!(reports.iter().map(|report| &report.0).eq(MISTAKES.iter().map(|mistake| mistake.0)), "{reports:?}");
    reports
}

#[test]
fn correct_kernels_are_right_and_raise_nothing() {
    for debug in [false, true] {
        let mut raised = reports(Folder::new(), &format!("#{{define: #{{FAULTY: 0}}, debug: {debug}}}"));
        raised.retain(|(_, report)| !report.is_empty());
        assert!(raised.is_empty(), "with debug: {debug}, {raised:#?}");
    }
}

#[test]
fn each_mistake_is_named() {
    let reports = reports(Folder::new().on_emulator(), "#{define: #{FAULTY: 1}}");
    let wrong = reports
        .iter()
        .zip(MISTAKES)
        .filter(|((_, text), (_, kind, words))| !text.starts_with(kind) || !text.contains(words));
    let wrong: Vec<String> =
        wrong.map(|((_, text), expected)| format!("expected {expected:?}, not:\n{text}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
