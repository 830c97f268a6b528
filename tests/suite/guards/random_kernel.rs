//! Random PTX that computes an index with integer arithmetic, branches and loops, and reads an array there.

/// The kernel may read this many numbers, which a proof cannot know.
pub const INPUT_WORDS: u32 = 8;

const VARIABLES: u32 = 4;

pub struct Choices(std::vec::IntoIter<u32>);

impl Choices {
    pub fn new(choices: Vec<u32>) -> Self {
        Self(choices.into_iter())
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        self.0.next().unwrap_or(0) % limit
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        words.split(' ').nth(self.below(words.split(' ').count() as u32) as usize).unwrap()
    }

    /// Mostly small, and otherwise near a power of two, or one that compilers multiply by in order to divide.
    pub fn number(&mut self) -> i32 {
        match self.below(12) {
            0..=4 => self.below(9) as i32,
            5 | 6 => self.below(80) as i32,
            7 => -(self.below(20) as i32),
            8 => [i32::MAX, i32::MIN, 0x5555_5556, 0xAAAA_AAABu32 as i32, 0x38E3_8E39][self.below(5) as usize],
            9 => (1i32 << self.below(32)).wrapping_add(self.below(3) as i32 - 1),
            10 => (self.below(16) as i32) << self.below(5),
            _ => -1 << self.below(6),
        }
    }
}

struct Writer<'a> {
    choices: &'a mut Choices,
    code: String,
    /// Numbers the labels, and the registers that are written once.
    names: u32,
    /// Those of them that may be read here.
    values: Vec<String>,
    /// The register that was written or tested last. Picking it often makes the index depend on much of the code.
    latest: String,
    has_access: bool,
}

/// `k(array, inputs, a, b, c)`, with one access to `array` or to dynamic shared memory.
pub fn random_kernel(choices: &mut Choices) -> String {
    let mut writer =
        Writer { choices, code: String::new(), names: 0, values: vec![], latest: "%v0".into(), has_access: false };
    for variable in 0..VARIABLES {
        let source =
            writer.choices.word("%tid.x %tid.x %tid.y %tid.z %ctaid.x %ctaid.y %ntid.x %nctaid.x %laneid %a0 %a1 0");
        let [scale, shift] =
            [1, 0].map(|plain| if writer.choices.below(3) == 0 { writer.choices.number() } else { plain });
        writer.line(format!("mov.u32 %r, {source}; mad.lo.s32 %v{variable}, %r, {scale}, {shift};"));
    }
    writer.statements(0);
    writer.access();
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.extern .shared .align 16 .b8 tile[];
.visible .entry k(.param .u64 array, .param .u64 inputs, .param .u32 a, .param .u32 b, .param .u32 c) {{
.reg .b32 %a<3>, %v<{VARIABLES}>, %t<999>, %r; .reg .b64 %array, %inputs, %d, %e; .reg .b16 %h; .reg .pred %p, %q, %s;
.reg .f32 %fuel;
ld.param.u64 %array, [array]; ld.param.u64 %inputs, [inputs]; mov.f32 %fuel, 0f00000000;
ld.param.u32 %a0, [a]; ld.param.u32 %a1, [b]; ld.param.u32 %a2, [c]; setp.lt.u32 %s, %a2, 5;
{}ret;\n}}\n",
        writer.code
    )
}

impl Writer<'_> {
    fn line(&mut self, line: String) {
        self.code.extend([&line, "\n"]);
    }

    fn name(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn variable(&mut self) -> String {
        format!("%v{}", self.choices.below(VARIABLES))
    }

    fn register(&mut self) -> String {
        let recent = self.values.iter().rev().nth(self.choices.below(5) as usize).cloned();
        match self.choices.below(4) {
            0 | 1 if self.latest.starts_with("%v") || self.values.contains(&self.latest) => self.latest.clone(),
            0..=2 if let Some(recent) = recent => recent,
            _ => self.variable(),
        }
    }

    fn operand(&mut self) -> String {
        match self.choices.below(6) {
            0 | 1 => self.register(),
            2 => format!("%a{}", self.choices.below(3)),
            _ => self.choices.number().to_string(),
        }
    }

    fn statements(&mut self, depth: u32) {
        let visible = self.values.len();
        for _ in 0..1 + self.choices.below(if depth == 0 { 7 } else { 4 }) {
            match self.choices.below(if depth < 3 { 12 } else { 8 }) {
                0..=2 => {
                    let target = format!("%t{}", self.name());
                    self.assignment(&target, "");
                    self.values.push(target);
                }
                3..=5 => {
                    let target = self.variable();
                    self.assignment(&target, "");
                }
                6 => {
                    let (target, predicate) = (self.variable(), self.test());
                    self.assignment(&target, &format!("@{predicate} "));
                }
                7 if depth > 0 => self.access(),
                7 => {
                    let predicate = self.test();
                    self.line(format!("@{predicate} ret;"));
                }
                8 | 9 => self.branch(depth + 1),
                _ => self.repeat(depth + 1),
            }
        }
        self.values.truncate(if depth == 0 { usize::MAX } else { visible });
    }

    fn assignment(&mut self, to: &str, when: &str) {
        let (a, b, c, sign) = (self.register(), self.operand(), self.operand(), self.choices.word("s u"));
        let (small, other) = (self.choices.below(7), self.choices.below(34));
        let line = match self.choices.below(19) {
            16 | 17 => format!(
                "mad.lo.s32 %r, {a}, {small}, {other}; {when}{}.b32 {to}, %r, {};",
                self.choices.word("and or xor"),
                1 << small
            ),
            0..=3 => format!(
                "{when}{}.{sign}32 {to}, {a}, {b};",
                self.choices.word("add add sub mul.lo mul.hi min max div rem")
            ),
            4 | 5 => format!("{when}{}.b32 {to}, {a}, {b};", self.choices.word("and and or xor shl")),
            6 => format!(
                "{when}shr.{sign}32 {to}, {a}, {};",
                [small.to_string(), other.to_string(), b][self.choices.below(3) as usize]
            ),
            7 => format!("{when}mad.lo.s32 {to}, {a}, {b}, {c};"),
            8 => format!("{when}{} {to}, {a};", self.choices.word("neg.s32 not.b32 abs.s32 mov.b32")),
            9 if when.is_empty() => {
                self.test();
                format!("selp.b32 {to}, {b}, {c}, %p;")
            }
            10 => format!("{when}bfe.{sign}32 {to}, {a}, {small}, {other};"),
            11 => format!("{when}bfi.b32 {to}, {a}, {b}, {small}, {};", other / 4),
            12 => {
                let (bits, narrow) = (self.choices.word("8 16"), self.choices.word("s u"));
                format!("cvt.{narrow}{bits}.u32 %h, {a}; {when}cvt.{sign}32.{sign}16 {to}, %h;")
            }
            13 => {
                let (ty, word) = (self.choices.word("u32 u8 s8 s16"), self.choices.below(INPUT_WORDS));
                format!("{when}ld.global.{ty} {to}, [%inputs+{}];", 4 * word)
            }
            14 => format!("mul.wide.{sign}32 %d, {a}, {b}; shr.{sign}64 %d, %d, {other}; {when}cvt.u32.u64 {to}, %d;"),
            _ => {
                // A remainder as compilers write it, at times with a factor that is slightly wrong.
                let (divisor, shift) = (3 + 2 * small, small % 3);
                let factor =
                    ((1u64 << (32 + shift)) / u64::from(divisor) + [1, 1, 0, 1 << 24][other as usize % 4]) as u32;
                format!(
                    "mul.hi.u32 %r, {a}, {factor}; shr.u32 %r, %r, {shift}; {when}mad.lo.s32 {to}, %r, -{divisor}, {a};"
                )
            }
        };
        self.line(line);
        self.latest = to.into();
    }

    fn comparison(&mut self, to: &str, a: &str) {
        let (relation, sign, b) =
            (self.choices.word("lt lt le gt ge eq ne"), self.choices.word("s s u"), self.operand());
        self.line(format!("setp.{relation}.{sign}32 {to}, {a}, {b};"));
    }

    fn test(&mut self) -> &'static str {
        let (a, b) = (self.register(), self.register());
        self.comparison("%p", &a);
        self.latest = a.clone();
        let (logic, other) = (self.choices.word("and or xor"), self.choices.word("%s !%s"));
        match self.choices.below(10) {
            0 | 1 => {
                self.comparison("%q", &b);
                self.line(format!("{logic}.pred %p, %p, %q;"));
            }
            2 => self.line(format!("setp.lt.{logic}.s32 %p, {a}, {b}, {other};")),
            4 => self.line(format!("or.b32 %r, {a}, {b}; setp.lt.s32 %p, %r, 0;")),
            5 => self.line("selp.b32 %r, 16, 0, %p; setp.ne.b32 %p, %r, 0;".into()),
            // This one is carried across branches and turns.
            3 => self.line("not.pred %q, %s; mov.pred %s, %p; mov.pred %p, %q;".into()),
            _ => {}
        }
        self.choices.word("%p !%p")
    }

    fn branch(&mut self, depth: u32) {
        let (name, predicate) = (self.name(), self.test());
        self.line(format!("@{predicate} bra else{name};"));
        self.statements(depth);
        self.line(format!("bra end{name}; else{name}:"));
        if self.choices.below(2) == 0 {
            self.statements(depth);
        }
        self.line(format!("end{name}:"));
    }

    /// Every loop ends, by a test of a float, which a proof cannot see through.
    fn repeat(&mut self, depth: u32) {
        let (name, counter, limit) = (self.name(), self.variable(), self.operand());
        let step = [1, 1, 2, 4, 32, -1, -4, self.choices.number()][self.choices.below(8) as usize];
        let relation =
            self.choices.word(if step > 0 { "lt.s lt.s le.s lt.u ne.s gt.s" } else { "gt.s ge.s gt.u ge.u ne.s" });
        let test = format!("setp.{relation}32 %p, {counter}, {limit}; @!%p bra end{name};");
        let [before, top, bottom] =
            [[&*test, "", &test], ["", &test, ""], ["", "", &test]][self.choices.below(3) as usize];
        self.line(format!("{before} again{name}: {top}"));
        self.latest = counter.clone();
        self.statements(depth);
        if self.choices.below(5) == 0 {
            let (predicate, target) = (self.test(), self.choices.word("end next"));
            self.line(format!("@{predicate} bra {target}{name};"));
            self.statements(depth);
        }
        self.line(format!("next{name}: add.s32 {counter}, {counter}, {step}; {bottom}"));
        self.line(format!(
            "add.f32 %fuel, %fuel, 0f3F800000; setp.lt.f32 %p, %fuel, 0f43480000; @%p bra again{name}; end{name}:"
        ));
    }

    fn access(&mut self) {
        if std::mem::replace(&mut self.has_access, true) {
            return;
        }
        let when = if self.choices.below(2) == 0 { format!("@{} ", self.test()) } else { String::new() };
        let (a, b, factor) = (self.register(), self.register(), self.choices.word("0 0 1 -1 5"));
        let (bits, scale) = [(8, 1), (8, 1), (32, 4), (32, -4), (16, 1)][self.choices.below(5) as usize];
        self.line(format!("mad.lo.s32 %r, {b}, {factor}, {a};"));
        let (space, sign) = (self.choices.word(".global .global  .shared"), self.choices.word("s s u"));
        self.line(match space {
            ".shared" => format!(
                "mov.u32 %t0, tile; mad.lo.s32 %r, %r, {scale}, %t0; {when}ld.volatile.shared.u{bits} %t0, [%r];"
            ),
            _ => format!(
                "cvt.{sign}64.{sign}32 %d, %r; mul.lo.s64 %d, %d, {scale}; add.s64 %e, %array, %d;
{when}ld.volatile{space}.u{bits} %t0, [%e];"
            ),
        });
    }
}
