//! Properties of our parsers that hold for any text, checked without the compiler.

use super::outline::{Choices, Outline};
use super::preprocess::Preprocessed;
use super::{ArgumentKind, Options, Prelude, Source, Template};
use crate::base::{DType, Environment};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const WORDS: &str = "__global__ __device__ void int const struct class enum union namespace template typedef using \
    extern \"C\" operator static_assert friend virtual public requires static if k T M N std cub half ( ) ( ) { } { } \
    [ ] < > >> <<< ; ; , : :: = * & ~ ... ## # 0 1 -1 1e+ ' \" R\"( )\" /* */ // \\ é \u{a0} \t defined __CUDA_ARCH__";

const LINES: [&str; 16] = [
    "\n",
    "\n",
    "\n#define M",
    "\n#define N(a, ...) ",
    "\n#undef M\n",
    "\n#if ",
    "\n#if __CUDA_ARCH__ > 1\n",
    "\n#ifndef M\n",
    "\n#elif ",
    "\n#else\n",
    "\n#endif\n",
    "\n#include ",
    "\n#if __has_include(",
    "\n#pragma ",
    "__global__ void k(",
    "template <class T> __global__ void k(T* a) {",
];

const DEVICE_CODE: [&str; 5] = [
    "constexpr int SIDE = 3;",
    "struct Pair { float a, b; };",
    "typedef Pair Couple;",
    "template <class T>\n__device__ T twice(T x) { return x + x; }",
    "__global__ void k(Couple* p) { p->a = twice(SIDE); }",
];

const OTHER_TEXT: [&str; 12] = [
    "int main() { std::cout << \"}\"; k<<<1, 1>>>(0); }",
    "void unclosed() {\n  if (a) {\n  b();\n}",
    "void garbled() { f(; ] }",
    "std::vector<int> a = {1, 2}, p;",
    "class Timer : public Base<int> { Timer() : b{0} {} int b; };",
    "using namespace System;",
    "Here is the code (it isn't long:",
    "kernel.cu",
    "Untitled",
    "```cuda",
    "# A heading",
    "MODULE(name, m) { m.def(\"k\", &k); }",
];

const KINDS: [ArgumentKind; 5] = [
    ArgumentKind::Array(DType::F32),
    ArgumentKind::Rows(DType::I32),
    ArgumentKind::Integer(1),
    ArgumentKind::Float,
    ArgumentKind::Other,
];

fn outline(text: &str) -> Option<Outline> {
    let environment = Environment { files_forbidden: true, ..Environment::default() };
    Outline::new(Preprocessed::new(&Source::from_text(text, ""), &Options::default(), &environment).ok()?).ok()
}

fn blanked(outline: &Outline) -> String {
    outline.render(&outline.select(&Choices::default()), &Choices::default()).remove(0).1
}

fn soup() -> impl Strategy<Value = String> {
    let words: Vec<_> = WORDS.split(' ').chain(LINES).collect();
    let piece = (select(words), select(&["", " ", " "][..])).prop_map(|(word, gap)| format!("{word}{gap}"));
    prop::collection::vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_keeps_its_lines(text in soup()) {
        let Some(outline) = outline(&text) else { return Ok(()) };
        let selection = outline.select(&Choices::default());
        Prelude::new(&outline, &selection, &Choices::default(), &Options::default());
        let lines = |text: &str| text.matches('\n').count();
        prop_assert_eq!(lines(&blanked(&outline)), lines(&outline.source.files[0].text) + 1);
        for template in &outline.templates {
            if let Ok(instance) = template.deduce(&[ArgumentKind::Float, ArgumentKind::Other]) {
                prop_assert!(instance.starts_with(&template.name));
            }
        }
    }

    #[test]
    fn device_code_stays_in_place_whatever_is_around_it(others in prop::collection::vec(select(&OTHER_TEXT[..]), 12)) {
        let pieces = others.chunks(2).zip(DEVICE_CODE.into_iter().chain([""]));
        let (mut text, mut expected) = (String::new(), String::new());
        for (others, code) in pieces {
            let others = others.join("\n");
            text.push_str(&format!("{others}\n{code}\n"));
            expected.push_str(&format!("{}\n{code}\n", others.replace(|it| it != '\n', " ")));
        }
        let lines = |text: &str| text.trim_end().lines().map(|line| line.trim_end().to_string()).collect::<Vec<_>>();
        prop_assert_eq!(lines(&blanked(&outline(&text).unwrap())), lines(&expected), "in\n{}", text);
    }

    #[test]
    fn any_template_header_gives_an_instance_or_an_error(
        header in "(class|typename|int|T|N|[ ,=<>()*]|::|\\.\\.\\.|1| ){0,14}",
        parameters in "(const|T|N|x|[ ,=<>()*&\\[\\]]|::|\\.\\.\\.| ){0,14}",
        given in prop::collection::vec("f32|4|[a<>,]{0,3}", 0..4),
        arguments in prop::collection::vec(select(&KINDS[..]), 0..5),
    ) {
        let outline = outline(&format!("template <{header}> __global__ void k({parameters}) {{}}")).unwrap();
        for template in outline.templates.iter().map(|template| template.with(&given)) {
            match template.deduce(&arguments) {
                Ok(instance) => prop_assert_eq!(Template::split_name(&instance).0, &template.name),
                Err(error) => prop_assert!(error.headline.contains(&template.name)),
            }
        }
    }
}
