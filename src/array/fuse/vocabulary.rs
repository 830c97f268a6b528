//! The operations that the evaluating kernel of one element type knows, and its source.

use crate::array::cpp::{self, builtin_file};
use crate::array::functions::{self, Rule, SELECT, SIMPLE_POWERS};
use crate::array::op::Op;
use crate::base::DType::{self, Bool};
use rustc_hash::FxHashMap;

/// The room in a program for `evaluate.cu`.
pub const MOST_OPERANDS: usize = 10;
pub const MOST_STEPS: usize = 24;

/// An operation on values that are each of the vocabulary's type, or else `bool`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word {
    code: &'static str,
    /// The lowest bit is for the result, and the others are for the operands in order.
    are_bools: u8,
}

impl Word {
    pub fn new(op: &Op, result: DType, operands: impl Iterator<Item = DType>) -> Option<Self> {
        let (Op::Code(code) | Op::Costly(code)) = op else { return None };
        let mark = |bits, (place, dtype)| bits | u8::from(dtype == Bool) << (place + 1);
        Some(Self { code, are_bools: operands.enumerate().fold((result == Bool).into(), mark) })
    }

    fn expression(self, dtype: DType) -> String {
        let type_at = |bit: usize| if self.are_bools >> bit & 1 == 1 { Bool } else { dtype };
        let operands =
            ["a", "b", "c"].into_iter().zip(1..).map(|(name, bit)| format!("{}({name})", cpp::computed(type_at(bit))));
        format!("static_cast<{}>({})", cpp::computed(type_at(0)), cpp::expression(self.code, type_at(0), operands))
    }
}

pub struct Vocabulary {
    dtype: DType,
    words: Vec<Word>,
    numbers: FxHashMap<Word, u8>,
}

impl Vocabulary {
    pub fn new(dtype: DType) -> Self {
        let mut vocabulary = Self { dtype, words: Vec::new(), numbers: FxHashMap::default() };
        for (rule, count) in functions::all() {
            let on_masks = rule.typed(Bool).filter(|_| matches!(rule, Rule::Bitwise(_)));
            let forms = rule.typed(dtype).into_iter().chain(on_masks);
            for form in forms.filter(|form| form.operands == dtype || form.operands == Bool) {
                vocabulary.add(form.op, form.result, &vec![form.operands; count]);
            }
        }
        for (_, op) in SIMPLE_POWERS.iter().filter(|_| dtype.is_float()) {
            vocabulary.add(op, dtype, &[dtype]);
        }
        vocabulary.add(&SELECT, dtype, &[Bool, dtype, dtype]);
        vocabulary.add(&Op::CAST, dtype, &[Bool]);
        vocabulary.add(&Op::CAST, Bool, &[dtype]);
        vocabulary
    }

    fn add(&mut self, op: &Op, result: DType, operands: &[DType]) {
        let word = Word::new(op, result, operands.iter().copied()).expect("the functions are all code");
        self.numbers.entry(word).or_insert_with(|| {
            self.words.push(word);
            (self.words.len() - 1).try_into().expect("there are fewer than 256 operations")
        });
    }

    pub fn number(&self, word: Word) -> Option<u8> {
        self.numbers.get(&word).copied()
    }

    pub fn source(&self) -> String {
        let entry = |(number, word): (usize, &Word)| format!(" \\\n    X({number}, {})", word.expression(self.dtype));
        let operations: String = self.words.iter().enumerate().map(entry).collect();
        cpp::with_headers(&format!(
            "typedef {} T;\nenum {{ MOST_OPERANDS = {MOST_OPERANDS}, MOST_STEPS = {MOST_STEPS} }};\n\
             #define OPERATIONS(X){operations}\n{}",
            self.dtype,
            builtin_file!("evaluate.cu")
        ))
    }
}
