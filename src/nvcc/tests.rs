//! The readers of users' text and tools' output take anything.

use super::host::Renumbering;
use super::messages::Messages;
use super::{merge, parameters, prose};
use crate::cpp::SourceFile;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::Arc;

fn soup(pieces: &'static str) -> impl Strategy<Value = Arc<str>> {
    let pieces: Vec<_> = pieces.split('|').collect();
    prop::collection::vec(prop::sample::select(pieces), 0..24).prop_map(|pieces| pieces.concat().into())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

    #[test]
    fn blanking_prose_keeps_the_lines_and_the_directives(
        text in soup("\n|\n|\n#include <a>\n|# Title|it's |é |int |x|(|)|{|}|;|```|some plain words here "),
    ) {
        let blanked = prose::blank(&text, &prose::passages(&text));
        prop_assert_eq!(blanked.matches('\n').count(), text.matches('\n').count());
        prop_assert_eq!(blanked.matches("#include").count(), text.matches("#include").count());
    }

    #[test]
    fn any_output_of_a_tool_can_be_read(
        text in soup("\n|\n|/a.cu|(1): error: |(9): warning #1-D: |:1:2: error: |:0: warning: |  |^|é|x|# 1 \"/a.cu\"|#if 0|\
            #endif|__global__ |(|)|{|}|;|,|*|typedef |.extern |.func |.file 1 |.loc 1 |.section .debug_str"),
    ) {
        let files = [SourceFile { ptx_name: "/a.cu".into(), display_name: None, text: "é x".into() }];
        let messages = Messages::read(&text, &files, &Renumbering::new(&text, 0, &files).0);
        prop_assert!(messages.report(&text).snippets.len() <= 4 && messages.warnings().len() <= 20);
        prop_assert!(parameters::read(&text).len() <= text.matches("__global__").count());
        drop(merge::merge(&[("a", &text), ("b", &text)]));
    }
}
