//! A user's CUDA expression, applied to each element and fused like any other operation.

use super::graph::Operand;
use super::op::{Custom, Op};
use super::promote::{self, Category, category};
use super::{Array, Backend, Term, cpp};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::cpp::lexer::tokenize;
use crate::fail;
use crate::ptx;
use std::sync::Arc;

const MOST_VARIABLES: usize = 32;

/// The types that an expression may have, in C++'s words.
const EXPRESSION_TYPES: [(&str, DType); 14] = [
    ("bool", DType::Bool),
    ("char", DType::I8),
    ("i8", DType::I8),
    ("u8", DType::U8),
    ("i16", DType::I16),
    ("u16", DType::U16),
    ("i32", DType::I32),
    ("u32", DType::U32),
    ("long", DType::I64),
    ("unsigned long", DType::U64),
    ("i64", DType::I64),
    ("u64", DType::U64),
    ("f32", DType::F32),
    ("f64", DType::F64),
];

impl Backend {
    /// Without `dtype`, the result has the variables' promoted type, unless the expression is of another kind.
    pub fn elementwise(
        self: &Arc<Self>,
        expression: &str,
        variables: Vec<(String, Term)>,
        dtype: Option<DType>,
    ) -> Result<Array> {
        if variables.len() > MOST_VARIABLES {
            fail!(Argument, "elementwise takes up to {MOST_VARIABLES} variables, not {}", variables.len());
        }
        let terms: Vec<&Term> = variables.iter().map(|(_, term)| term).collect();
        let promoted = promote::result_type(&terms, promote::common_type(&terms)?);
        let (mut parameters, mut operands) = (Vec::new(), Vec::<Operand>::new());
        for (name, term) in variables {
            let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if !is_word || name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
                fail!(Argument, "{name:?} cannot be the name of a variable in C++");
            }
            let own = match &term {
                Term::Array(array) => array.dtype,
                Term::Scalar(Scalar::Float(_)) if promoted == DType::F64 => DType::F64,
                Term::Scalar(value) => promote::list_type(&[*value]),
            };
            parameters.push(format!("{} {name}", c_name(own)));
            operands.push(term.into_operand(own)?);
        }
        let plain = function_of(&parameters, expression);
        let Custom { dtype: own, checked } =
            self.expressions.get(&plain, || self.examine(&plain, expression, &parameters))?;
        let keeps_own = category(own) != category(promoted) || (category(own) == Category::Integer && own.size() == 8);
        let inferred = match own {
            DType::F64 if keeps_own => DType::F32,
            _ if keeps_own => own,
            _ => promote::for_arithmetic(promoted),
        };
        let dtype = dtype.unwrap_or(inferred);
        let Some(checked) = checked else { return self.apply(Op::Custom(plain), dtype, operands.into()) };
        let failure = Error::new(ErrorKind::DivisionByZero, format!("integer division by zero in `{expression}`"))
            .note("keep zeros out of the divisor, as in b ? a / b : 0, or divide floats");
        operands.extend(self.check_operands(failure)?);
        let result = self.apply(Op::Custom(checked), dtype, operands.into())?;
        result.compute().map(|()| result)
    }

    fn examine(&self, function: &str, expression: &str, parameters: &[String]) -> Result<Custom> {
        let dtype = self.type_of(function, expression, parameters)?;
        Ok(Custom { dtype, checked: self.with_checked_divisors(expression, parameters)? })
    }

    /// The function with its integer divisors tested, unless the optimiser finds that none of them can be zero.
    fn with_checked_divisors(&self, expression: &str, parameters: &[String]) -> Result<Option<Arc<str>>> {
        let Some(marked) = mark_divisions(expression) else { return Ok(None) };
        let parameters = [parameters, &["::u64* failures_".into(), "::u64 failure_".into()]].concat();
        let function = function_of(&parameters, &marked);
        let names: Vec<&str> = parameters.iter().filter_map(|parameter| parameter.rsplit(' ').next()).collect();
        let probe = format!(
            "DEVICE auto custom{function}\n__global__ void probe({}) {{ custom({}); }}",
            parameters.join(", "),
            names.join(", ")
        );
        let runtime = self.runtime();
        let ptx = runtime.compiler().builtin(&cpp::with_headers(&probe), runtime.target());
        let module =
            ptx::parse(&ptx.map_err(|error| in_users_words(error, expression, &parameters[..names.len() - 2]))?)?;
        let mut instructions = module.functions.iter().flat_map(ptx::Function::instructions);
        Ok(instructions.any(|it| matches!(it.opcode.as_str(), "atom" | "red")).then_some(function))
    }

    /// Compiles the expression, so that its errors are raised now. Its type comes back as the size of a variable.
    fn type_of(&self, function: &str, expression: &str, parameters: &[String]) -> Result<DType> {
        let sizes = EXPRESSION_TYPES.iter().enumerate();
        let overloads: String =
            sizes.map(|(number, (name, _))| format!("char (&sized({name}))[{}];\n", number + 1)).collect();
        let arguments = vec!["0"; parameters.len()].join(", ");
        let probe = format!(
            "{overloads}void sized(const void*) = delete;\nDEVICE auto custom{function}\n\
             __device__ char expression_type[sizeof sized(custom({arguments}))];"
        );
        let runtime = self.runtime();
        let ptx = runtime.compiler().builtin(&cpp::with_headers(&probe), runtime.target());
        let ptx = ptx.map_err(|error| in_users_words(error, expression, parameters))?;
        let size =
            ptx.split_once("expression_type[").and_then(|(_, rest)| rest.split_once(']')?.0.parse::<usize>().ok());
        match size.and_then(|size| EXPRESSION_TYPES.get(size.checked_sub(1)?)) {
            Some((_, dtype)) => Ok(*dtype),
            None => fail!(Compile, "{expression:?} is not a single expression"),
        }
    }
}

/// The parameters and the body of a C++ function.
fn function_of(parameters: &[String], expression: &str) -> Arc<str> {
    format!("({}) {{ return (\n{expression}\n); }}", parameters.join(", ")).into()
}

/// Turns `a / b` into `a / op::DivisorCheck{…} / b`, and `%` likewise, which keeps the order of evaluation.
/// There is no answer if nothing is divided.
fn mark_divisions(expression: &str) -> Option<String> {
    let tokens = tokenize(expression);
    let (mut marked, mut copied) = (String::new(), 0);
    let texts = |number: usize| tokens.get(number).map_or("", |token| &**token);
    for (number, token) in tokens.iter().enumerate() {
        let addition = match (texts(number), texts(number + 1), texts(number + 2)) {
            (sign @ ("/" | "%"), ..) => format!(" ::op::DivisorCheck{{failures_, failure_}} {sign}"),
            // A lambda must reach the check's operands.
            ("[", "]", "(" | "{") => "&".into(),
            _ => continue,
        };
        marked.extend([&expression[copied..token.site.end], &addition]);
        copied = token.site.end;
    }
    marked.contains("DivisorCheck").then(|| marked + &expression[copied..])
}

/// Spelt without our typedefs, which a variable's name could hide.
fn c_name(dtype: DType) -> String {
    if dtype == DType::Bool { "bool".into() } else { format!("::{}", cpp::computed(dtype)) }
}

fn in_users_words(error: Error, expression: &str, parameters: &[String]) -> Error {
    let complaint = error.headline.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    let complaint = complaint.map(|words| if words.contains("\"sized") { "its value is not a number" } else { words });
    match complaint.filter(|_| error.kind == ErrorKind::Compile) {
        Some(complaint) => {
            Error::new(ErrorKind::Compile, format!("elementwise cannot compile `{expression}`: {complaint}")).note(
                format!(
                    "it must be one CUDA expression with a number as its value, in the variables ({})",
                    parameters.join(", ").replace("::", "")
                ),
            )
        }
        None => error,
    }
}
