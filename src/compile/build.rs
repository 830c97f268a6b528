//! From a unit to a program: the real compile, the debug compile beside it, and more tries while they help.

use super::defaults;
use super::diagnostic::{self, Diagnostic};
use super::nvrtc::Pool;
use super::nvrtc::{Job, Output};
use super::program::{Program, Signature};
use super::repair::Repair;
use super::retouch::{with_register_limit, without_unused_variables};
use super::signature::{self, DebugInfo, mangling};
use super::unit::Unit;
use super::unoptimised::{DebugBuild, with_markers, without_repeats};
use crate::base::{Error, Result};
use crate::cpp::outline::{ItemKind, Selection};
use crate::cpp::preprocess::MAX_WARNINGS;
use crate::ptx::{self, Module};
use crate::toolkit::Target;
use crate::toolkit::Toolkit;
use std::sync::mpsc::Sender;

const MAX_TRIES: usize = 12;

/// NVRTC's numbers for "declared but never referenced", "set but never used" and "redefinition of macro".
const UNUSED: [u32; 2] = [177, 550];
const REDEFINED: u32 = 47;

pub struct Build<'a> {
    pub unit: &'a Unit,
    pub instances: &'a [String],
    pub target: Target,
    pub toolkit: &'a Toolkit,
    pub pool: &'a Pool,
    /// Is sent the program that the debug compile alone gives, if that has nothing to report.
    pub drafts: Option<Sender<Program>>,
}

/// A try that succeeded.
struct Compiled {
    job: Job,
    real: Output,
    debug_job: Job,
    debug_ptx: String,
    /// Whether the debug compile had the kernels' bodies. Without them it gives only signatures and symbols.
    has_bodies: bool,
    module: Module,
}

impl Build<'_> {
    pub fn run(&self) -> Result<Program> {
        let outline = self.unit.outline();
        let mut repair = Repair::new(outline, self.instances);
        let mut errors = Vec::new();
        for _ in 0..MAX_TRIES {
            let selection = outline.select(&repair.choices);
            let job = self.unit.job(&selection, &repair.choices, self.instances, self.target);
            let emptied = self.unit.job_for_signatures(&selection, &repair.choices, self.instances, self.target);
            errors = match self.compile(job, emptied, &selection, &repair)? {
                Ok(compiled) => return self.finish(compiled, &selection, &repair),
                Err(errors) => errors,
            };
            repair.learn_from(&errors, &selection)?;
        }
        Err(repair.explain(&errors))
    }

    /// `emptied` stands in for the job in the debug compile.
    fn compile(
        &self,
        mut job: Job,
        mut emptied: Option<Job>,
        selection: &Selection,
        repair: &Repair,
    ) -> Result<Result<Compiled, Vec<Diagnostic>>> {
        for job in emptied.iter_mut().chain([&mut job]) {
            job.options.extend(self.toolkit.includes.iter().map(|folder| format!("-I{}", folder.display())));
        }
        let library = &self.toolkit.library;
        let (unmarked, mut has_bodies) = (job.with_options(&["-G"]), emptied.is_none());
        let mut debug_job = emptied.unwrap_or_else(|| {
            let mut marked = unmarked.clone();
            let users = marked.headers.iter_mut().take(self.unit.outline().source.files.len());
            users.for_each(|(_, text)| *text = with_markers(text));
            marked
        });
        let job = if self.unit.options().debug { unmarked.clone() } else { job.with_options(&["-lineinfo"]) };
        let send_draft = |debug: &Output| {
            let is_clean = debug.succeeded && debug.log.trim().is_empty() && repair.broken.is_empty();
            let drafts = self.drafts.as_ref().filter(|_| is_clean && has_bodies)?;
            let module = ptx::parse(&debug.ptx).ok().filter(|it| self.undefined_functions(it, selection).is_empty())?;
            let (job, real, debug_job, debug_ptx) = (job.clone(), debug.clone(), debug_job.clone(), debug.ptx.clone());
            let draft =
                self.finish(Compiled { job, real, debug_job, debug_ptx, has_bodies, module }, selection, repair);
            drafts.send(draft.ok().filter(|draft| draft.warnings.is_empty())?).ok()
        };
        let (real, mut debug) = self.pool.run_both(library, &job, &debug_job, |debug| _ = send_draft(debug))?;
        // Markers are placed, and kernels emptied, without knowing the types, so either may be wrong.
        if real.succeeded && !debug.succeeded {
            (debug, debug_job, has_bodies) = (self.pool.run(library, &unmarked)?, unmarked, true);
        }
        if let Some(failed) = [&real, &debug].into_iter().find(|output| !output.succeeded) {
            return Ok(Err(self.errors(&failed.log)));
        }
        let module = ptx::parse(&real.ptx)?;
        let undefined = self.undefined_functions(&module, selection);
        Ok(if undefined.is_empty() {
            Ok(Compiled { job, real, debug_job, debug_ptx: debug.ptx, has_bodies, module })
        } else {
            Err(undefined)
        })
    }

    fn errors(&self, log: &str) -> Vec<Diagnostic> {
        let mut errors = diagnostic::parse(log, &self.unit.outline().source.files);
        errors.retain(|diagnostic| diagnostic.is_error);
        if errors.is_empty() {
            errors.push(Diagnostic::error(format!("the compiler failed: {}", log.trim()), None));
        }
        errors
    }

    /// The compiler leaves these to a linker, and the driver would refuse the whole module for them.
    fn undefined_functions(&self, module: &Module, selection: &Selection) -> Vec<Diagnostic> {
        let outline = self.unit.outline();
        let describe = |function: &ptx::Function| {
            let name = mangling::qualified_name(&function.name);
            if name.starts_with("__cudaCDP") {
                // NVRTC refuses these by itself only from 12.3 on.
                let launch = outline.source.tokens.iter().enumerate().find(|(at, token)| {
                    token.is("<<<") && outline.item_of(*at).is_some_and(|item| selection.kept[item])
                });
                let location = launch.map(|(_, token)| outline.source.location(token.site));
                return Some(Diagnostic::error("a kernel launch or a runtime call is in device code".into(), location));
            }
            let declaration =
                outline.items_named(mangling::last_name(&name)).filter(|&it| selection.kept[it]).last()?;
            let message = format!("function \"{name}\" is declared but not defined");
            let advice = "each source is compiled alone: #include the file that defines it".into();
            Some(Diagnostic {
                notes: vec![advice],
                ..Diagnostic::error(message, Some(outline.location_of(declaration)))
            })
        };
        module.functions.iter().filter(|function| function.body.is_none()).filter_map(describe).collect()
    }

    fn finish(&self, compiled: Compiled, selection: &Selection, repair: &Repair) -> Result<Program> {
        let outline = self.unit.outline();
        let debug = DebugInfo::read(&compiled.debug_ptx)?;
        let files: Vec<_> = outline.source.files.iter().map(|file| file.original.clone()).collect();
        // `__device__ int n(5);` reads like a function.
        let is_variable = |name: &str| {
            [ItemKind::DeviceVariable, ItemKind::DeviceFunction].iter().any(|&it| outline.has_kind(name, it))
        };
        let mut warnings = [outline.source.warnings.clone(), repair.warnings(selection)].concat();
        warnings.extend(self.warnings(&compiled.real.log, selection).take(MAX_WARNINGS));
        let (mut debug_build, seen) =
            compiled.has_bodies.then(|| DebugBuild::new(&compiled.debug_ptx, &debug, &files).ok()).flatten().unzip();
        debug_build.iter_mut().for_each(|build| build.adopt_names(&compiled.module));
        warnings.extend(without_repeats(seen.unwrap_or_default(), &warnings));
        let symbols = debug.symbols(&compiled.module, is_variable);
        let ptx = without_unused_variables(&compiled.real.ptx, &symbols);
        let ptx = with_register_limit(ptx, self.unit.options().register_limit());
        let mut kernels = self.complete(self.signatures(&compiled, &debug), &compiled)?;
        defaults::fill_in(&mut kernels, outline, |probe| {
            self.compile_with(&compiled.job, probe)?.map(|ptx| ptx::parse(&ptx)).transpose()
        })?;
        Ok(Program {
            ptx: ptx::mark_library_files(&ptx, |name| files.iter().any(|it| it.ptx_name == name)).into(),
            debug_build,
            kernels,
            symbols,
            warnings,
            broken: repair.broken.clone(),
            files,
            job: compiled.job,
        })
    }

    /// Compiles once more if the signatures lack some types. Where that fails, they stay as they are.
    fn complete(&self, kernels: Vec<Signature>, compiled: &Compiled) -> Result<Vec<Signature>> {
        let Some(probe) = signature::probe(&kernels).filter(|_| compiled.has_bodies) else { return Ok(kernels) };
        let Some(ptx) = self.compile_with(&compiled.debug_job, &probe)? else { return Ok(kernels) };
        Ok(self.signatures(compiled, &DebugInfo::read(&ptx)?))
    }

    /// The PTX of a job with more code after its source, if that compiles.
    fn compile_with(&self, job: &Job, code: &str) -> Result<Option<String>> {
        let job = Job { source: format!("{}{code}", job.source), ..job.clone() };
        let output = self.pool.run(&self.toolkit.library, &job)?;
        Ok(output.succeeded.then_some(output.ptx))
    }

    /// The plain kernels in the order of the source, and then the instances that were asked for.
    fn signatures(&self, compiled: &Compiled, debug: &DebugInfo) -> Vec<Signature> {
        let outline = self.unit.outline();
        let entries =
            || compiled.module.functions.iter().filter(|function| function.is_kernel && function.body.is_some());
        let in_source = |name: &str| {
            let mut kernels = outline.kernels().map(|kernel| (kernel, &outline.items[kernel].qualified_name));
            // An `extern "C"` kernel loses its namespaces.
            kernels
                .clone()
                .find(|(_, it)| *it == name)
                .or_else(|| kernels.find(|(_, it)| mangling::last_name(it) == name))
        };
        let plain = entries().filter(|entry| !mangling::is_template_instance(&entry.name));
        let mut plain: Vec<_> =
            plain.filter_map(|it| Some((in_source(&mangling::qualified_name(&it.name))?, it))).collect();
        plain.sort_by_key(|((position, _), _)| *position);
        let asked = self.instances.iter().zip(&compiled.real.entries);
        let asked = asked.filter_map(|(name, symbol)| Some((name, entries().find(|entry| entry.name == *symbol)?)));
        let all = plain.into_iter().map(|((_, name), entry)| (name, entry)).chain(asked);
        all.map(|(name, entry)| debug.signature(name.clone(), entry)).collect()
    }

    /// Those about the user's own lines, unless blanking caused them or we have said it better.
    fn warnings(&self, log: &str, selection: &Selection) -> impl Iterator<Item = Error> {
        let outline = self.unit.outline();
        let is_real = move |warning: &Diagnostic| {
            let Some(&location) = warning.locations.first().filter(|_| !warning.is_in_library()) else { return false };
            let kind = outline.item_at(location, selection).map(|item| outline.items[item].kind);
            let is_in_code = kind.is_some_and(ItemKind::is_code);
            match warning.code {
                Some(code) if UNUSED.contains(&code) => is_in_code && !warning.message.starts_with("function"),
                Some(REDEFINED) => false,
                _ => !matches!(kind, Some(ItemKind::Hollow { .. })),
            }
        };
        let warnings = diagnostic::parse(log, &outline.source.files).into_iter().filter(is_real);
        warnings.map(|warning| diagnostic::report(&[warning], &outline.source.files))
    }
}
