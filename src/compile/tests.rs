//! Whatever NVRTC writes is read without a panic.

use super::diagnostic;
use super::signature::{DebugInfo, mangling};
use crate::base::Environment;
use crate::cpp::preprocess::Preprocessed;
use crate::cpp::{Options, Source, Template};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn names_and_logs_of_any_form_are_read(text in "(_Z|N|E|I|L|[0-9]{1,2}|k|é|_GLOBAL__N_|<|>|,|\"|: error: |/source.cu\\(9\\)|\n|  |\\^){0,16}") {
        prop_assert!(mangling::stable_form(&text).len() <= text.len());
        prop_assert!(mangling::qualified_name(&text).len() <= 2 * text.len());
        prop_assert!(!Template::split_name(&text).0.contains('<'));
        let files = Preprocessed::new(&Source::from_text("é", ""), &Options::default(), &Environment::default()).unwrap().files;
        prop_assert!(diagnostic::report(&diagnostic::parse(&text, &files), &files).snippets.len() <= 4);
    }

    #[test]
    fn damaged_debug_information_is_refused_or_ignored(abbreviations in "[0-9,]{0,40}", entries in "[0-9,]{0,40}") {
        let section = |name, body| format!("\t.section\t{name}\n\t{{\n{body}\n\t}}\n");
        let ptx = section(".debug_abbrev", format!(".b8 1,17,1,{abbreviations}"))
            + section(".debug_info", format!(".b32 12\n.b8 2,0\n.b32 0\n.b8 8,1,{entries}")).as_str();
        if let Ok(info) = DebugInfo::read(&ptx) {
            prop_assert!(info.symbols(&Default::default(), |_| true).is_empty());
        }
    }
}
