//! Loading kernels, and looking inside them.
#![expect(clippy::too_many_arguments, reason = "Rhai has no variadic functions")]

use super::argument::Options;
use super::launching::Sides;
use super::sources::{self, Cpp};
use super::{Call, FromScript, Value, Workspace};
use crate::base::Result;
use crate::compile::{self, CType, Source};
use crate::kernel::{Compiled, Kernel, Library};
use crate::launch;
use crate::runtime::Runtime;
use rhai::{Dynamic, Map};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct BoundKernel {
    pub kernel: Kernel,
    pub arguments: Arc<[launch::Value]>,
    /// The device that it was loaded on, which its signature is shown for.
    pub runtime: Arc<Runtime>,
}

impl Value for BoundKernel {
    const NAME: &'static str = "Kernel";

    fn text(&self) -> Result<String> {
        let bound = Some(self.arguments.len()).filter(|&count| count > 0).map(|count| format!(" with {count} bound"));
        Ok(format!("{}{}", self.kernel.signatures(&self.runtime)?.join("\n"), bound.unwrap_or_default()))
    }

    fn summary(&self) -> String {
        format!("kernel {}", self.kernel.name())
    }
}

impl BoundKernel {
    fn new(kernel: Kernel, runtime: &Arc<Runtime>) -> Self {
        Self { kernel, arguments: Arc::new([]), runtime: runtime.clone() }
    }

    fn compiled(&self, call: &Call) -> Result<Arc<Compiled>> {
        self.kernel.compiled(call.workspace.backend()?.runtime())
    }

    /// A template's instance has a compile of its own.
    fn program(&self, call: &Call) -> Result<Arc<compile::Program>> {
        match self.compiled(call) {
            Ok(compiled) => Ok(compiled.program().clone()),
            Err(_) => self.kernel.library().program(call.workspace.backend()?.runtime()),
        }
    }
}

functions!(
    types(BoundKernel);

    /// Compiles a kernel from a file, or from source text. Host code around it is ignored.
    ///
    /// A path starts from the script's folder, or else from the working directory. `name` is needed where there are
    /// several kernels, and may carry template arguments: `"scale<float, 4>"`. The options are `define` (a map),
    /// `include` (folders), `fast_math`, `debug` and `flags` (for NVRTC).
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* x) { *x = N; }", #{define: #{N: 7}});
    /// let x = zeros(1, "i32");
    /// k<<<1, 1>>>(x);
    /// assert_eq(x, [7]);
    /// ```
    fn kernel(call: &Call, source: String, name: Option<Dynamic>, options: Option<Options>) -> Result<BoundKernel> {
        let (name, options) = match (name, options) {
            (Some(map), None) if map.is_map() => (None, Options::from_script(map)?),
            (name, options) => (name.map(String::from_script).transpose()?, options.unwrap_or_default()),
        };
        let runtime = call.workspace.backend()?.runtime().clone();
        let kernel = load(call, &runtime, source, name.as_deref(), options)?.kernel(&runtime, name.as_deref())?;
        Ok(BoundKernel::new(kernel, &runtime))
    }

    /// All kernels of a file or a text, as a map by name. They share their symbols. The options are those of `kernel`.
    ///
    /// ```rhai
    /// let all = kernels("__global__ void first() {} __global__ void second() {}");
    /// assert_eq(all.keys(), ["first", "second"]);
    /// ```
    fn kernels(call: &Call, source: String, options: Options) -> Result<Map> {
        let runtime = call.workspace.backend()?.runtime().clone();
        let named = all_with_warnings(&load(call, &runtime, source, None, options)?, &runtime)?;
        Ok(named.into_iter().map(|(name, kernel)| (name.into(), kernel)).collect())
    }

    /// A template with up to eight more of its arguments chosen: numbers, or C++ as strings. A launch deduces the rest.
    ///
    /// ```rhai
    /// let k = kernel("template <int N, class T> __global__ void k(T* x) { *x = N; }");
    /// let x = zeros(1, "f64");
    /// k.instance(3)<<<1, 1>>>(x);
    /// assert_eq(x, [3]);
    /// ```
    fn instance(
        call: &Call,
        kernel: BoundKernel,
        a: Option<Cpp>, b: Option<Cpp>, c: Option<Cpp>, d: Option<Cpp>,
        e: Option<Cpp>, f: Option<Cpp>, g: Option<Cpp>, h: Option<Cpp>,
    ) -> Result<BoundKernel> {
        let given = [a, b, c, d, e, f, g, h].into_iter().flatten().map(|argument| argument.0).collect();
        Ok(BoundKernel { kernel: kernel.kernel.instance(call.workspace.backend()?.runtime(), given)?, ..kernel })
    }

    /// The kernel's name, with its namespaces and template arguments.
    #[script(".name")]
    fn name(_: &Call, kernel: BoundKernel) -> Result<String> {
        Ok(kernel.kernel.name())
    }

    /// A map for each parameter: its `name`, its C++ `type`, and the `dtype` of it or of what it points to, if any.
    ///
    /// ```rhai
    /// let k = kernel("typedef float real; __global__ void k(const real* x) {}");
    /// assert_eq(k.params[0].dtype, "f32");
    /// ```
    #[script(".params")]
    fn params(call: &Call, kernel: BoundKernel) -> Result<rhai::Array> {
        let describe = |param: &compile::Field| {
            let mut ty = &param.ty;
            while let CType::Pointer { to, .. } = ty {
                ty = to;
            }
            let dtype = launch::dtype_of(ty).map_or(Dynamic::UNIT, |dtype| dtype.name().into());
            map([("name", param.name.clone().into()), ("type", param.type_name.clone().into()), ("dtype", dtype)]).into()
        };
        Ok(kernel.compiled(call)?.signature.params.iter().map(describe).collect())
    }

    /// The PTX of the kernel's source, without guards.
    #[script(".ptx")]
    fn ptx(call: &Call, kernel: BoundKernel) -> Result<String> {
        Ok(kernel.compiled(call)?.program().ptx.to_string())
    }

    /// The compiler's warnings about the kernel's source, each a map as `catch` gets, with its `line` and `column`.
    ///
    /// ```rhai
    /// assert_eq(kernel("__global__ void k() {\n int unused; }").warnings[0].line, 2);
    /// ```
    #[script(".warnings")]
    fn warnings(call: &Call, kernel: BoundKernel) -> Result<rhai::Array> {
        let program = kernel.program(call)?;
        Ok(program.warnings.iter().map(|warning| super::error::to_map(&warning.clone().warning()).into()).collect())
    }

    /// The paths of your own files that the kernel was compiled from, the main one first.
    #[script(".files")]
    fn files(call: &Call, kernel: BoundKernel) -> Result<rhai::Array> {
        Ok(kernel.program(call)?.files.iter().filter_map(|file| file.display_name.clone()).map(Into::into).collect())
    }

    /// Whether the kernel's source is a whole program, which `run` takes.
    #[script(".has_main")]
    fn has_main(call: &Call, kernel: BoundKernel) -> Result<bool> {
        let in_file = |file: &compile::SourceFile| {
            let tokens = crate::cpp::lexer::tokenize(&file.text);
            tokens.windows(3).any(|run| run[0].is_name() && run[1].is("main") && run[2].is("("))
        };
        Ok(kernel.program(call)?.files.iter().any(in_file))
    }

    /// The kernel's machine code, without guards, with each source line above its instructions. If registers spill, the
    /// first line lists the source lines that store or reload them. The disassembler is installed on first need.
    #[script(".sass")]
    fn sass(call: &Call, kernel: BoundKernel) -> Result<String> {
        kernel.compiled(call)?.sass()
    }

    /// What the kernel takes, without guards: `registers` for each thread, `max_threads` in a block, and the bytes of
    /// `static_smem`, `local_bytes`, `spill_stores` and `spill_loads`.
    #[script(".info")]
    fn info(call: &Call, kernel: BoundKernel) -> Result<Map> {
        let (info, resources) = kernel.compiled(call)?.resources()?;
        let counts = [
            ("registers", info.registers.unwrap_or_default()),
            ("static_smem", info.static_smem),
            ("local_bytes", info.local_bytes),
            ("max_threads", info.max_threads),
            ("spill_stores", resources.spill_store_bytes),
            ("spill_loads", resources.spill_load_bytes),
        ];
        Ok(map(counts.map(|(name, count)| (name, i64::from(count).into()))))
    }

    /// How full blocks of this shape, with `smem` bytes of dynamic shared memory, keep a multiprocessor.
    ///
    /// The map has `blocks_per_sm`, `warps_per_sm`, `occupancy` (from 0 to 1) and `limited_by`: `"threads"`, `"blocks"`,
    /// `"registers"` or `"smem"`.
    ///
    /// ```rhai
    /// assert_eq(kernel("__global__ void k() {}").occupancy(32).limited_by, "blocks");
    /// ```
    fn occupancy(call: &Call, kernel: BoundKernel, block: Sides, smem: Option<u64>) -> Result<Map> {
        let occupancy = kernel.compiled(call)?.occupancy(block.0, smem.unwrap_or(0))?;
        Ok(map([
            ("blocks_per_sm", i64::from(occupancy.blocks_per_sm).into()),
            ("warps_per_sm", i64::from(occupancy.warps_per_sm).into()),
            ("occupancy", occupancy.share.into()),
            ("limited_by", occupancy.limited_by.into()),
        ]))
    }

    /// A copy of a `__device__` or `__constant__` variable: a number, an array, or a map of a struct's fields.
    fn symbol(call: &Call, kernel: BoundKernel, name: String) -> Result<Dynamic> {
        Ok(to_dynamic(launch::symbol(kernel.kernel.library(), &call.workspace.backend()?, &name)?))
    }

    /// Sets a `__device__` or `__constant__` variable, for all kernels of the source. Fewer values set an array's start.
    ///
    /// The value outlives restarts of the device and edits to the source.
    ///
    /// ```rhai
    /// let k = kernel("__constant__ int weights[2]; __global__ void k(int* x) { *x = weights[1]; }");
    /// k.set_symbol("weights", [5, 6]);
    /// assert_eq(k.symbol("weights"), [5, 6]);
    /// ```
    fn set_symbol(call: &Call, kernel: BoundKernel, name: String, value: launch::Value) -> Result<()> {
        launch::set_symbol(kernel.kernel.library(), &call.workspace.backend()?, &name, &value)
    }
);

fn map<const N: usize>(fields: [(&str, Dynamic); N]) -> Map {
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn to_dynamic(value: launch::Value) -> Dynamic {
    match value {
        launch::Value::Number(number) => super::arrays::convert::from_scalar(number),
        launch::Value::Array(array) => Dynamic::from(array),
        launch::Value::List(items) => items.into_iter().map(to_dynamic).collect(),
        launch::Value::Map(fields) => {
            fields.into_iter().map(|(name, it)| (name.into(), to_dynamic(it))).collect::<Map>().into()
        }
        _ => Dynamic::UNIT,
    }
}

fn load(
    call: &Call,
    runtime: &Arc<Runtime>,
    source: String,
    wanted: Option<&str>,
    mut given: Options,
) -> Result<Arc<Library>> {
    let options = compile::Options {
        define: sources::defines(&mut given)?,
        include: sources::include_folders(call, &mut given)?,
        fast_math: given.take("fast_math")?.unwrap_or(false),
        debug: given.take("debug")?.unwrap_or(false),
        flags: sources::strings(&mut given, "flags")?,
    };
    given.finish()?;
    let source =
        sources::path_of(call, &source).map_or_else(|| Source::from_text(source, call.folder()), Source::from_file);
    call.workspace.loader.load(source, options, wanted, runtime)
}

/// The kernels by name, after a warning for each that does not compile.
fn all_with_warnings(library: &Arc<Library>, runtime: &Arc<Runtime>) -> Result<NamedKernels> {
    let all = library.kernels(runtime)?;
    for (kernel, why) in all.iter().filter_map(|(kernel, broken)| Some((kernel.name(), broken.as_ref()?))) {
        runtime.environment().console.notice(format!("warning: {kernel} does not compile: {why}"));
    }
    Ok(by_name(all.into_iter().map(|(kernel, _)| kernel).collect(), runtime))
}

type NamedKernels = Vec<(String, Dynamic)>;

/// Namespaces are left out of a name that is clear without them.
fn by_name(kernels: Vec<Kernel>, runtime: &Arc<Runtime>) -> NamedKernels {
    let short = |kernel: &Kernel| kernel.name().rsplit("::").next().unwrap_or_default().to_owned();
    let named = kernels.iter().map(|kernel| {
        let is_clear = kernels.iter().filter(|other| short(other) == short(kernel)).count() == 1;
        (if is_clear { short(kernel) } else { kernel.name() }, Dynamic::from(BoundKernel::new(kernel.clone(), runtime)))
    });
    named.collect()
}

impl Workspace {
    /// The kernels of a file, as `kernels` gives them.
    pub fn load_kernels(&self, path: &Path) -> Result<NamedKernels> {
        let runtime = self.backend()?.runtime().clone();
        all_with_warnings(
            &self.loader.load(Source::from_file(path), compile::Options::default(), None, &runtime)?,
            &runtime,
        )
    }

    /// The library of an entry's CUDA C++, and its kernels by name.
    pub fn define_kernels(&self, source: Source, options: compile::Options) -> Result<(Arc<Library>, NamedKernels)> {
        let runtime = self.backend()?.runtime().clone();
        let library = self.loader.define(source, options, &runtime)?;
        let kernels = library.kernels(&runtime)?.into_iter().map(|(kernel, broken)| broken.map_or(Ok(kernel), Err));
        let kernels = by_name(kernels.collect::<Result<_>>()?, &runtime);
        Ok((library, kernels))
    }
}
