//! `plot`, `hist` and `imshow`, as text and in files.

use crate::support::{Folder, run};

/// The lines of the text that a picture prints as.
#[track_caller]
fn drawn(script: &str) -> Vec<String> {
    let text = run(script).succeeds().stdout.clone();
    assert!(!text.contains('\x1b') && text.lines().all(|line| line.chars().count() < 80), "{text}");
    text.lines().map(String::from).collect()
}

/// The first column in which each line has such a character.
fn first_columns(lines: &[String], is_mark: impl Fn(char) -> bool) -> Vec<usize> {
    lines.iter().filter_map(|line| line.chars().position(&is_mark)).collect()
}

#[test]
fn series_are_told_apart_without_colour() {
    let lines = drawn(r#"print(plot([0, 5, 10], #{falls: [9, 5, 1], rises: [1, 5, 9]}, #{title: "TWO"}));"#);
    assert_eq!([lines[0].trim(), lines[lines.len() - 1].trim()], ["TWO", "** falls   oo rises"]);
    let [falls, rises] = ['*', 'o'].map(|marker| first_columns(&lines[..lines.len() - 1], |found| found == marker));
    assert!(falls.len() > 8 && falls.is_sorted(), "{lines:#?}");
    assert!(rises.len() > 8 && rises.iter().rev().is_sorted(), "{lines:#?}");
}

#[test]
fn colour_needs_only_256_of_them() {
    let output = Folder::new().env("CLICOLOR_FORCE", "1").run("print(plot([[1, 2], [2, 1]])); print(imshow(eye(2)));");
    assert!(!output.succeeds().stdout_has(&["\x1b[38;5;", "\x1b[48;5;"]).stdout.contains("8;2;"));
}

#[test]
fn a_lone_peak_survives_reduction() {
    let lines = drawn("let y = zeros(100003); y[75000] = 800; y[75001] = 0.0 / 0.0; y[-2] = -200; print(plot(y));");
    // Near the top only the peak is drawn, three quarters along. Just above the axis only the dip is, at the far end.
    let [top, bottom] = [2, lines.len() - 3].map(|row| lines[row].chars().count());
    assert!((50..60).contains(&top) && bottom > 65 && lines[2].contains("750"), "{lines:#?}");

    let lines = drawn("let m = zeros([700, 601]); m[[699, 0]] = 5; print(imshow(m));");
    let peaks: Vec<usize> = (0..lines.len()).filter(|&row| lines[row].starts_with("│@ ")).collect();
    assert_eq!(
        (peaks, lines[lines.len() - 1].as_str()),
        (vec![lines.len() - 3], "700 × 601, from 0 [ .:-=+*#%@] to 5")
    );
}

#[test]
fn a_histograms_bars_follow_its_counts() {
    let lines = drawn("print(hist([0, 1, 1, 1, 1, 1.0 / 0.0], 2));");
    let widths: Vec<usize> = lines.iter().map(|line| line.matches('█').count()).filter(|width| *width > 0).collect();
    let both_bars = widths.iter().filter(|width| **width > 50).count();
    assert!((3..=5).contains(&(widths.len() / both_bars)), "{lines:#?}");
}

#[test]
fn rows_are_grouped_and_failed_ones_left_out() {
    let rows = "[#{n: 2, t: 8, ms: 3}, #{n: 1, t: 8, ms: 4}, #{n: 1, t: 16, ms: ()}, #{n: 2, t: 16, ms: 1.5}]";
    let lines = drawn(&format!(r#"print(plot({rows}, #{{x: "n", y: "ms", by: "t"}}));"#));
    assert_eq!([lines[0].trim(), lines[lines.len() - 1].trim()], ["ms", "** t = 8   oo t = 16"]);
    run(&format!("plot({rows})")).fails_with(&["say what to plot", "ms, n and t"]);
}

#[test]
fn files_hold_the_picture_and_labels_stay_text() {
    let folder = Folder::new();
    let script = r#"
        let p = plot([1, 10, 100], #{title: "<script>$a$ & b", log_y: true, labels: ["\"q\" <i>"]});
        p.save("p.svg");
        save("p.PNG", p);
        try { p.save("p.jpg"); } catch (e) { print(e.kind); }
    "#;
    folder.run(script).prints(&["file"]);
    let svg = std::fs::read_to_string(folder.path().join("p.svg")).unwrap();
    assert!(svg.contains("&lt;script&gt;$a$ &amp; b") && svg.contains("&lt;i&gt;") && svg.contains(">100<"), "{svg}");
    assert!(std::fs::read(folder.path().join("p.PNG")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn extreme_values_are_drawn_in_every_medium() {
    run(r#"
        let nan = 0.0 / 0.0;
        let all = [[0], [7, 7], [1e-300, 2e-300], [-1e299, 1e299], [1e18, 1e18], [1, 1.0000000000000002], [1, nan, 2], [5e-324, 1]];
        for values in all {
            let pictures = [plot(values), plot(values, values), hist(values), hist(values, #{log_y: true}), imshow([values])];
            if values[0] > 0 { pictures.push(plot(values, values, #{log_x: true, log_y: true})); }
            for picture in pictures {
                picture.save("p.svg");
                assert(!read_text("p.svg").contains("NaN") && !`${picture}`.contains("NaN"), `${values}\n${picture}`);
            }
            pictures[0].save("p.png");
        }
    "#)
    .succeeds();
}

#[test]
fn what_cannot_be_drawn_is_refused() {
    run(r#"
        let tries = [|| plot([]), || plot([0, -1], #{log_y: true}), || hist([0.0 / 0.0]), || hist([1], 0), || plot("a"),
            || plot([1], #{titel: "a"}), || imshow(eye(2), #{range: [1, 1]}),
            || plot([1, 2], [1, 2, 3]), || plot(eye(11)), || imshow([1, 2]), || plot(zeros([2, 2, 2]))];
        print(tries.map(|f| { let kind = "none"; try { f.call(); } catch (e) { kind = e.kind; } kind.sub_string(0, 1) }).reduce(|a, b| a + b, ""));
    "#)
    .prints(&["aaaaaaassss"]);
}
