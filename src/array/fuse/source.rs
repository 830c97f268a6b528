//! Writes a fused kernel's source. `kernels/builtin/packs.cuh` lists what the algorithms expect of it.

use super::blueprint::{Algorithm, Blueprint, Field, Method};
use super::formula::{Step, StepId, StepKind};
use super::stages::Stage;
use crate::array::cpp::{self, builtin_file};
use crate::array::op::Op;
use crate::base::DType;

/// A `Load` or `Position` step, with its group.
struct InputStep<'a> {
    id: usize,
    step: &'a Step,
    group: usize,
}

impl Blueprint<'_> {
    pub fn entry(&self) -> &'static str {
        match self.method.algorithm {
            Algorithm::Map | Algorithm::Scatter => "array_map",
            Algorithm::MapTiled { .. } => "array_map_tiled",
            Algorithm::MapRows { .. } => "array_map_rows",
            Algorithm::ReduceRows { .. } => "array_reduce_rows",
            Algorithm::ReduceShort { .. } => "array_reduce_short",
            Algorithm::ReduceColumns { .. } => "array_reduce_columns",
            Algorithm::ScanRows { .. } => "array_scan_rows",
            Algorithm::ScanColumns { .. } => "array_scan_columns",
            Algorithm::Histogram { .. } => "array_histogram",
        }
    }

    pub fn source(&self) -> String {
        let Method { width, unroll, .. } = self.method;
        let (index, offset) = if self.is_wide { ("u64", "i64") } else { ("u32", "i32") };
        let value = cpp::stored(self.value_type());
        let (settings, algorithm) = self.algorithm();
        // Users' functions come before our macros, which could clash with their names.
        let generated = [
            self.custom_functions(),
            builtin_file!("packs.cuh").into(),
            format!("typedef {index} Index;\ntypedef {offset} Offset;\ntypedef {value} Value;"),
            format!("#define WIDTH {width}\n#define UNROLL {unroll}"),
            self.args(),
            self.load(),
            self.store(),
            self.formulas(),
            settings,
            algorithm.join("\n"),
        ];
        cpp::with_headers(&generated.join("\n"))
    }

    fn value_type(&self) -> DType {
        self.steps[usize::from(self.result)].dtype
    }

    /// What the algorithm needs defined, and its files.
    fn algorithm(&self) -> (String, &'static [&'static str]) {
        const REDUCERS: &str = builtin_file!("reducers.cuh");
        const ROW_WALK: &str = builtin_file!("row_walk.cuh");
        let reducing =
            |reducer: String, result| format!("#define Reducer {reducer}\ntypedef {} Result;", cpp::stored(result));
        let scanning = |result: DType| {
            let total = if result.is_float() { "f64" } else { cpp::wrapping(result) };
            format!("typedef {total} Total;\ntypedef {} Result;", cpp::stored(result))
        };
        match self.method.algorithm {
            Algorithm::Map => ("#define DISCARD false".into(), &[builtin_file!("map.cu")]),
            Algorithm::Scatter => ("#define DISCARD true".into(), &[builtin_file!("map.cu")]),
            Algorithm::MapTiled { crossed } => {
                let inputs = self.inputs().enumerate().filter(|(number, _)| crossed >> number & 1 == 1);
                let list = inputs.map(|(_, input)| format!(" X(x{}, {})", input.id, cpp::stored(input.step.dtype)));
                (format!("#define CROSSED(X){}", list.collect::<String>()), &[builtin_file!("map_tiled.cu")])
            }
            Algorithm::MapRows { most_threads, fixed_team } => {
                let (team, stages) = (fixed_team.unwrap_or(0), self.stage_lists());
                let settings = format!("#define MOST_THREADS {most_threads}\n#define TEAM {team}\n{stages}");
                (settings, &[REDUCERS, builtin_file!("map_rows.cu")])
            }
            Algorithm::ReduceRows { reduction, result } => (
                reducing(reduction.reducer(self.value_type()), result),
                &[REDUCERS, ROW_WALK, builtin_file!("reduce_rows.cu")],
            ),
            Algorithm::ReduceShort { reduction, result, rows_each } => {
                let types = reducing(reduction.reducer(self.value_type()), result);
                (format!("{types}\n#define ROWS_EACH {rows_each}"), &[REDUCERS, builtin_file!("reduce_short.cu")])
            }
            Algorithm::ReduceColumns { reduction, result } => (
                reducing(reduction.reducer(self.value_type()), result),
                &[REDUCERS, builtin_file!("reduce_columns.cu")],
            ),
            Algorithm::ScanRows { result } => (scanning(result), &[builtin_file!("scan_rows.cu")]),
            Algorithm::ScanColumns { result } => (scanning(result), &[builtin_file!("scan_columns.cu")]),
            Algorithm::Histogram { in_shared } => {
                (format!("#define IN_SHARED {in_shared}"), &[ROW_WALK, builtin_file!("histogram.cu")])
            }
        }
    }

    fn inputs(&self) -> impl Iterator<Item = InputStep<'_>> {
        let steps =
            self.steps.iter().enumerate().filter(|(_, step)| matches!(step.kind, StepKind::Load | StepKind::Position));
        let groups = self.members.iter().skip(self.method.algorithm.has_strided_output().into());
        steps.zip(groups).map(|((id, step), group)| InputStep { id, step, group: usize::from(*group) })
    }

    fn custom_functions(&self) -> String {
        let function = |(id, step): (usize, &Step)| match &step.kind {
            StepKind::Apply(Op::Custom(text), _) => Some(format!("DEVICE auto custom{id}{text}\n")),
            _ => None,
        };
        self.steps.iter().enumerate().filter_map(function).collect()
    }

    /// In the order that [`super::formula::Formula::invocation`] gives the values.
    fn args(&self) -> String {
        let mut members = Vec::new();
        self.for_each_field(|field| match field {
            Field::Magic(_) | Field::Shift(_) => members.push(format!("u32 {field}")),
            _ => members.push(format!("Index {field}")),
        });
        members.extend(self.inputs().map(|InputStep { id, step, .. }| match step.kind {
            StepKind::Load => format!("const {}* x{id}", cpp::stored(step.dtype)),
            _ => format!("i64 x{id}"),
        }));
        members.extend(self.steps.iter().enumerate().filter_map(|(id, step)| match step.kind {
            StepKind::Constant => Some(format!("{} c{id}", cpp::stored(step.dtype))),
            StepKind::Pointer => Some(format!("{}* c{id}", cpp::stored(step.dtype))),
            _ => None,
        }));
        if self.method.is_guarded {
            members.extend(["const u64* failures".into(), "u64 doubts".into()]);
        }
        let members: String = members.iter().map(|member| format!("    alignas(8) {member};\n")).collect();
        format!("struct Args {{\n{members}}};")
    }

    fn stride(&self, group: usize, axis: usize) -> String {
        self.fixed_stride(group, axis)
            .map_or_else(|| format!("args.{}", Field::Stride { group, axis }), |fixed| fixed.to_string())
    }

    /// Statements that turn `row` and `column` into `offset0`, `offset1`…
    fn offsets(&self, groups: usize) -> String {
        let position = |axis: usize| {
            let rest = if axis < self.row_rank { "row" } else { "column" };
            let divide = format!(" {rest} = QUOTIENT({rest}, {axis}); i{axis} -= {rest} * args.length{axis};");
            format!("    Index i{axis} = {rest};{}\n", if self.divides(axis) { divide.as_str() } else { "" })
        };
        let offset = |group: usize| {
            let terms: Vec<_> = (0..self.rank).map(|axis| format!("i{axis} * {}", self.stride(group, axis))).collect();
            format!("    Offset offset{group} = {};\n", terms.join(" + "))
        };
        (0..self.rank).rev().map(position).chain((0..groups).map(offset)).collect()
    }

    fn load(&self) -> String {
        let (mut members, mut values) = (String::new(), String::new());
        for InputStep { id, step, group } in self.inputs() {
            let pack = format!("Pack<{}, N>", cpp::stored(step.dtype));
            let value = match (&step.kind, self.last_strides[group]) {
                (StepKind::Position, _) => {
                    format!("counting<N>(args.x{id} + offset{group}, Offset({}))", self.stride(group, self.rank - 1))
                }
                (_, Some(0)) if self.method.width > 1 => format!("repeated<N>(args.x{id}[offset{group}])"),
                _ => format!("*(const {pack}*)(args.x{id} + offset{group})"),
            };
            members += format!("    {pack} x{id};\n").as_str();
            values += format!("        {value},\n").as_str();
        }
        format!(
            "template <int N> struct Inputs {{\n{members}}};\n\
             template <int N> DEVICE Inputs<N> load(const Args& args, Index row, Index column) {{\n\
             {}    return {{\n{values}    }};\n}}",
            self.offsets(self.last_strides.len())
        )
    }

    fn store(&self) -> String {
        let guard = if self.method.is_guarded { "    if (*args.failures & args.doubts) return;\n" } else { "" };
        let body = match self.method.algorithm.has_strided_output() {
            true => format!("{guard}{}    *(Pack<T, N>*)(out + offset0) = pack;\n", self.offsets(1)),
            false => String::new(),
        };
        format!(
            "template <int N, class T>\n\
             DEVICE void store(T* out, const Args& args, Index row, Index column, Pack<T, N> pack) {{\n{body}}}"
        )
    }

    /// `formula`, and a function for the elements of each reduction in it.
    fn formulas(&self) -> String {
        let stages = self.stages();
        let totals: String =
            stages.iter().map(|Stage { id, .. }| format!("{} t{id}; ", cpp::stored(self.steps[*id].dtype))).collect();
        let extra = if totals.is_empty() { "" } else { ", const Totals& totals" };
        let function = |name: String, result: StepId| {
            let body: String = (0..=result).map(|id| self.statement(id.into())).collect();
            format!(
                "template <int N> DEVICE auto {name}(const Args& args, const Inputs<N>& in, int lane{extra}) {{\n\
                 {body}    return v{result};\n}}\n"
            )
        };
        let stages: String = stages.iter().map(|stage| function(format!("stage{}", stage.id), stage.source)).collect();
        format!("struct Totals {{ {totals}}};\n{stages}{}", function("formula".into(), self.result))
    }

    fn statement(&self, id: usize) -> String {
        let Step { dtype, kind } = &self.steps[id];
        let operand = |id: &StepId| match &self.steps[usize::from(*id)] {
            Step { kind: StepKind::Pointer, .. } => format!("v{id}"),
            Step { dtype, .. } if cpp::stored(*dtype) != cpp::computed(*dtype) => format!("wide(v{id})"),
            _ => format!("v{id}"),
        };
        let cast = |expression: String| format!("static_cast<{}>({expression})", cpp::stored(*dtype));
        let value = match kind {
            StepKind::Load | StepKind::Position => format!("in.x{id}.at[lane]"),
            StepKind::Constant | StepKind::Pointer => format!("args.c{id}"),
            StepKind::Apply(Op::Reduce(..), _) => format!("totals.t{id}"),
            StepKind::Apply(Op::Custom(_), operands) => {
                cast(format!("custom{id}({})", operands.iter().map(operand).collect::<Vec<_>>().join(", ")))
            }
            StepKind::Apply(Op::Code(code) | Op::Costly(code), operands) => {
                cast(cpp::expression(code, *dtype, operands.iter().map(operand)))
            }
        };
        format!("    const auto v{id} = {value};\n")
    }
}
