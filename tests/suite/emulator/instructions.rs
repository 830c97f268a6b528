//! The forms of `instructions.txt`, as one kernel and its seeded inputs.

use half::{bf16, f16};

/// Inputs for each form. The first ones pair every edge value with every other.
pub const SAMPLES: usize = 1024;
const EDGES: usize = 20;

/// SplitMix64, written out so that the recorded results never depend on a library's version.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mix = |word: u64, shift: u32, factor: u64| (word ^ word >> shift).wrapping_mul(factor);
        mix(mix(mix(self.0, 30, 0xBF58_476D_1CE4_E5B9), 27, 0x94D0_49BB_1331_11EB), 31, 1)
    }
}

/// The error that PTX allows an approximation, relative to the result or to `floor` if that is larger.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub error: f64,
    pub floor: f64,
}

pub struct Form {
    pub opcode: String,
    pub result: String,
    pub operands: Vec<String>,
    pub tolerance: Option<Tolerance>,
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (choices, after) = rest.split_once('}').unwrap();
    choices.split(',').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}

pub fn forms() -> Vec<Form> {
    let text = super::read_fixture("instructions.txt");
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.flat_map(expand).map(|line| Form::parse(&line)).collect()
}

fn is_literal(operand: &str) -> bool {
    !operand.starts_with(char::is_alphabetic)
}

/// The size of the register that holds a type.
fn register_bits(ty: &str) -> u32 {
    match ty {
        "e4m3x2" | "e5m2x2" => 16,
        _ if ty.ends_with("16") || ty.ends_with('8') => 16,
        _ if ty.ends_with("64") => 64,
        _ => 32,
    }
}

/// The bits of a float type's exponent and fraction.
fn float_fields(ty: &str) -> Option<(u32, u32)> {
    [("f16", (5, 10)), ("bf16", (8, 7)), ("f32", (8, 23)), ("f64", (11, 52))]
        .iter()
        .find(|known| known.0 == ty)
        .map(|known| known.1)
}

pub fn decode(ty: &str, bits: u64) -> Option<f64> {
    Some(match ty {
        "f16" => f16::from_bits(bits as u16).into(),
        "bf16" => bf16::from_bits(bits as u16).into(),
        "f32" | "tf32" => f32::from_bits(bits as u32).into(),
        "f64" => f64::from_bits(bits),
        _ => return None,
    })
}

fn float_input((exponent, fraction): (u32, u32), edge: Option<usize>, random: &mut Random) -> u64 {
    let (sign, normal) = (1u64 << (exponent + fraction), 1u64 << fraction);
    let (infinity, one) = (sign - normal, (sign / 2) - normal);
    let magnitudes =
        [0, 1, normal - 1, normal, one - normal, one - 1, one, one + normal + normal / 4, infinity - 1, infinity];
    let (choice, bits) = (random.next(), random.next());
    match edge {
        Some(3) => infinity + normal / 2 + 5,
        Some(edge) => magnitudes[edge / 2] | if edge % 2 == 1 { sign } else { 0 },
        None if choice.is_multiple_of(4) => bits & (sign - 1 + sign),
        // Near one, or near the limits of integers and of narrower floats, and often with few bits, to meet ties.
        None => {
            let reach = [3, 14, 70][choice as usize / 4 % 3].min(one / normal);
            let kept =
                (bits % normal) & !0 << ((choice >> 8) % u64::from(2 * fraction)).saturating_sub(fraction.into());
            (one + (choice >> 16) % (2 * reach) * normal - reach * normal)
                | kept
                | choice >> 40 << (exponent + fraction) & sign
        }
    }
}

fn input(ty: &str, edge: Option<usize>, random: &mut Random) -> u64 {
    if let Some(fields) = float_fields(ty) {
        return float_input(fields, edge, random);
    }
    if let Some(fields) = ty.strip_suffix("x2").and_then(float_fields) {
        return float_input(fields, edge, random) | float_input(fields, None, random) << 16;
    }
    let (bits, top) = (random.next(), 1u64 << (register_bits(ty) - 1));
    match (ty, edge) {
        ("pred", _) => bits & 1,
        ("count", Some(edge)) => [0, 1, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 255][edge % 13],
        ("count", None) => bits % 40,
        ("angle", _) => ((bits as i64 as f64 / i64::MAX as f64 * std::f64::consts::PI) as f32).to_bits().into(),
        (_, Some(edge)) => {
            let magnitude = [0, 1, 2, 127, 128, 255, 0x8000, top - 1, top / 2 + 1, top / 128 + 1][edge / 2];
            if edge % 2 == 1 { !magnitude } else { magnitude }
        }
        (_, None) => (bits as i64 >> (random.next() % 128).saturating_sub(64)) as u64,
    }
}

impl Form {
    fn parse(line: &str) -> Self {
        let mut words: Vec<&str> = line.split(' ').collect();
        let tolerance = words.pop_if(|word| word.starts_with('~')).map(|word| Tolerance {
            error: word.trim_start_matches('~').parse().unwrap(),
            floor: if word.starts_with("~~") { 1.0 } else { f32::MIN_POSITIVE.into() },
        });
        let from_end = |index: usize| words[0].rsplit('.').nth(index).unwrap();
        let mut types = words[1..].iter().map(|&word| match word {
            "L" => from_end(0).to_owned(),
            "P" => from_end(1).to_owned(),
            _ => word.to_owned(),
        });
        Self { opcode: words[0].into(), result: types.next().unwrap(), operands: types.collect(), tolerance }
    }

    pub fn name(&self) -> String {
        let literals = self.operands.iter().filter(|operand| is_literal(operand));
        literals.fold(self.opcode.clone(), |name, literal| format!("{name},{literal}"))
    }

    /// Three operands for each sample. They depend only on the types, so a new form changes no other's.
    pub fn inputs(&self) -> Vec<[u64; 3]> {
        let mut random = Random(1);
        let types: Vec<&String> = self.operands.iter().filter(|operand| !is_literal(operand)).collect();
        let sample = |sample: usize| {
            let edges = [sample % EDGES, sample / EDGES, (sample * 7 + sample / EDGES * 3) % EDGES];
            [0, 1, 2].map(|index| {
                let edge = (sample < EDGES * EDGES && (types.len() > 1 || sample < EDGES)).then_some(edges[index]);
                types.get(index).map_or(0, |ty| input(ty, edge, &mut random) & u64::MAX >> (64 - register_bits(ty)))
            })
        };
        (0..SAMPLES).map(sample).collect()
    }

    /// Inline PTX from the 64-bit operands `%1` to `%3` to the address `%0`.
    ///
    /// The result is stored at its own width. If it were widened and merged with the other forms' results, ptxas 13.0
    /// would take the 1.0 of `set.lt.f32` for the integer 1.
    fn assembly(&self) -> String {
        let declare = |name: &str, ty: &str| match ty {
            "pred" => format!(".reg .pred {name};"),
            _ => format!(".reg .b{} {name};", register_bits(ty)),
        };
        let (mut text, mut names, mut place) = (declare("d", &self.result), vec!["d".to_owned()], 0);
        for ty in &self.operands {
            place += usize::from(!is_literal(ty));
            let name = if is_literal(ty) { ty.clone() } else { format!("a{place}") };
            text += &match ty.as_str() {
                _ if is_literal(ty) => String::new(),
                "pred" => format!("{} setp.ne.u64 {name}, %{place}, 0;", declare(&name, ty)),
                _ => format!("{} cvt.u{}.u64 {name}, %{place};", declare(&name, ty), register_bits(ty)),
            };
            names.push(name);
        }
        let store = match self.result.as_str() {
            "pred" => "@d st.b32 [%0], 1;".to_owned(),
            ty => format!("st.b{} [%0], d;", register_bits(ty)),
        };
        format!("{{ {text} {} {}; {store} }}", self.opcode, names.join(", "))
    }
}

/// A kernel in which block `i` runs form `i` on all its samples. `out` must hold zeros.
pub fn kernel_source(forms: &[Form]) -> String {
    let case = |(index, form): (usize, &Form)| {
        format!(r#"case {index}: asm volatile("{}" :: "l"(out + i), "l"(a), "l"(b), "l"(c)); break;"#, form.assembly())
    };
    format!(
        "__global__ void __launch_bounds__({SAMPLES}) forms(const unsigned long long* in, unsigned long long* out) {{
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            unsigned long long a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
            switch (blockIdx.x) {{\n{}\n}}
        }}",
        forms.iter().enumerate().map(case).collect::<Vec<_>>().join("\n")
    )
}
