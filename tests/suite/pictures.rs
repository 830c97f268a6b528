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

#[test]
fn bars_are_as_long_as_their_values() {
    let lines = drawn(r#"print(bar(["slow", "fast", "none"], [4e-3, 0.25e-3, 0], #{time_x: true}));"#);
    let lengths: Vec<usize> = lines.iter().map(|line| line.matches('█').count()).collect();
    assert!(lengths[0] > 60 && lengths[1] == 4 && lengths[2] == 0, "{lines:#?}");
    assert!(lines[0].starts_with("slow") && lines[0].ends_with(" 4 ms") && lines[1].ends_with(" 250 µs"));
    let lines = drawn("print(bar(#{down: -1, up: 1}));");
    let starts = first_columns(&lines, |mark| mark == '█');
    assert_eq!(starts[1] - starts[0], lines[0].matches('█').count());
    run(r#"for work in [|| bar([]), || bar(ones(41)), || bar(["a"], [1, 2]), || bar([nan]), || bar(#{a: "b"})] {
        try { work.call(); } catch (e) { print(e.kind); }
    }"#)
    .prints(&["shape", "shape", "shape", "argument", "argument"]);
}

#[test]
fn timings_are_drawn_with_their_names_and_units() {
    run(r#"
        let search = tune(#{n: [1, 2, 3]}, |c| assert(c.n < 3));
        let times = [bench(|| 1, #{name: "<first>"})];
        let svg = |picture| { picture.save("p.svg"); read_text("p.svg") };
        let bars = svg.call(plot(search));
        print("n=1" in bars, "n=3" in bars, "s<" in bars, "&lt;first&gt;" in svg.call(plot(times)));
        print("s<" in svg.call(plot(search, #{x: "n"})), "2 ms<" in svg.call(plot([1e-3, 3e-3], #{time_y: true})));
    "#)
    .prints(&["true false true true", "true true"]);
}

#[test]
fn images_have_their_own_colours() {
    run(r##"
        fn has(picture, colours) { picture.save("p.svg"); let svg = read_text("p.svg"); colours.all(|it| it in svg) }
        let pixels = gpu([[[255, 0, 0], [1, 2, 3]]], "u8");
        assert(has(imshow(pixels), ["#ff0000", "#010203"]) && has(imshow(pixels / 255.0), ["#ff0000", "#010203"]));
        assert(has(imshow([[[0, 0, 255, 51]]]), ["#ccccff"]));
        assert(has(imshow([[0, 51, 255]], #{colors: "gray"}), ["#333333"]));
        let holed = empty([2, 2]);
        assert(has(imshow(holed), ["#ff00c8"]));
        holed[0] = [1, nan];
        assert(has(imshow(holed), ["#ff00c8", "#c8c8c8"]) && "? unwritten" in `${imshow(holed)}`);
        // A fine pattern is averaged, as in any smaller copy of a photo.
        let stripes = (arange(1024) % 2 * 200).astype("u8").reshape([1, 1024, 1]).broadcast_to([2, 1024, 3]);
        assert(has(imshow(stripes), ["#646464"]) && !has(imshow(stripes), ["#c8c8c8"]));
    "##)
    .succeeds();
}

#[test]
fn picture_files_come_back_as_they_were_saved() {
    let folder = Folder::new().file("typed.pgm", "P2\n# two by one\n2 1\n255\n7 200\n");
    let script = r#"
        for dtype in ["u8", "u16"] {
            let pixels = randint(0, if dtype == "u8" { 256 } else { 65536 }, [5, 7, 4], dtype);
            let forms = [[pixels, "png"], [pixels[[.., .., ..3]], "png"], [pixels[[.., .., 0]], "PNG"],
                [pixels[[.., .., ..3]], "ppm"], [pixels[[.., .., 0]], "pgm"]];
            for form in forms.filter(|form| dtype == "u8" || form[1] != "ppm") {
                save(`a.${form[1]}`, form[0]);
                let loaded = load(`a.${form[1]}`);
                assert_eq([loaded.dtype, loaded], [dtype, form[0]]);
            }
        }
        let smooth = (arange(16).reshape([16, 1, 1]) * 4 + arange(24).reshape([24, 1]) + [0, 50, 100]).astype("u8");
        for pixels in [smooth, smooth[[.., .., 1]]] {
            save("a.jpg", pixels);
            assert_close(load("a.jpg"), pixels, #{atol: 4});
        }
        print(load("typed.pgm", "f32"));
    "#;
    folder.run(script).prints(&["[[  7.0, 200.0]]  f32[1, 2]"]);
}

#[test]
fn damaged_and_huge_pictures_and_wrong_arrays_are_refused() {
    let folder = Folder::new().file("huge.pgm", "P5\n100000 100000\n255\n").file("text.png", "no picture");
    folder.run(r#"for e in ["png", "jpg", "ppm"] { save(`a.${e}`, randint(0, 256, [40, 40, 3], "u8")); }"#).succeeds();
    for extension in ["png", "jpg", "ppm"] {
        let (name, whole) =
            (format!("cut.{extension}"), std::fs::read(folder.path().join(format!("a.{extension}"))).unwrap());
        folder.write(&name, &whole[..whole.len() * 3 / 4]);
        folder.run(&format!("load({name:?})")).fails_with(&[&name, "damaged or cut off"]);
    }
    for (code, words) in [
        (r#"load("huge.pgm")"#, "at most 1 GiB"),
        (r#"load("text.png")"#, "no PNG, JPEG, PPM or PGM"),
        (r#"save("b.png", eye(2))"#, "holds u8 elements, not f32[2, 2]"),
        (r#"save("b.jpg", zeros([2, 2, 4], "u8"))"#, "holds the shape [h, w] or [h, w, 3]"),
        (r#"save("b.png", zeros([0, 2], "u8"))"#, "not u8[0, 2]"),
    ] {
        folder.run(code).fails_with(&[words]);
    }
}

#[test]
fn pictures_as_programs_write_them_load_or_the_cause_is_named() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let load = |content: &[u8]| Folder::new().file("a.pgm", content).run(r#"print(load("a.pgm").to_array())"#);
    let plain = "P2\r\n2 1\r\n255\r\n10 200\r\n";
    for content in [plain.as_bytes(), &utf16(plain), b"P5 2 1 255\r\n\xc8", b"P5\n2 1\n255\n\n\xc8\n"] {
        assert!(!load(content).prints(&["[[10, 200]]"]).stderr.contains("warning"));
    }
    load(b"P2 2 1 15 5 15").prints(&["[[85, 255]]"]);
    load(b"P2 2 1 255 1 2 3 4").prints(&["[[1, 2]]"]).stderr_has(&["more pixels than its header says"]);
    load(b"P5\r\n2 1\r\n255\r\n\x07 ").fails_with(&["Windows line ends", "\"wb\""]);
    load(&utf16("P5 2 1 255 ab")).fails_with(&["saved as text"]);
}
