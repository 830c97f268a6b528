//! A kernel as a script holds it: a name in a library. What that stands for is settled at each use, since it depends on
//! the device, on the latest edit and, for templates and overloads, on the arguments.

use super::library::{answers_to, not_among};
use super::{Compiled, Library, describe};
use crate::base::text::listing;
use crate::base::{Error, ErrorKind, Result};
use crate::compile::{ArgumentKind, Program, Signature, Template, is_mismatch};
use crate::fail;
use crate::runtime::Runtime;
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone)]
pub struct Kernel(Arc<Selection>);

struct Selection {
    library: Arc<Library>,
    /// With its namespaces.
    name: String,
    /// The template arguments that are chosen so far, if it is known to be a template.
    given: Option<Vec<String>>,
}

impl Library {
    /// Those that do not compile are among them, so that asking for one says why.
    fn kernel_names(&self, runtime: &Arc<Runtime>) -> Result<Vec<String>> {
        let (unit, program) = (self.unit()?, self.declarations(runtime)?);
        let plain = program.kernels.iter().map(|kernel| Template::split_name(&kernel.name).0);
        let templates = unit.templates().iter().map(|template| template.name.as_str());
        let mut names: Vec<String> = vec![];
        for name in plain.chain(templates).chain(program.broken.iter().map(|(name, _)| name.as_str())) {
            if !names.iter().any(|known| known == name) {
                names.push(name.into());
            }
        }
        if names.is_empty() {
            fail!(Compile, "the source defines no kernel: one starts with __global__ void, and has a body");
        }
        Ok(names)
    }

    /// Starts on the instance that `wanted` names, beside the first build, where that one is slow too.
    pub(super) fn foresee(&self, runtime: &Runtime, wanted: &str) -> Result<()> {
        let (unit, (name, given)) = (self.unit()?, Template::split_name(wanted.trim()));
        let templates = unit.templates().iter().filter(|template| answers_to(&template.name, name));
        let complete =
            templates.filter_map(|template| Some(template.with(given.as_ref()?)).filter(Template::is_complete));
        for template in complete.filter(|_| unit.uses_cutlass()) {
            runtime.compiler().prefetch(&unit, &[template.instance(&[])], runtime.target());
        }
        Ok(())
    }

    /// Every kernel, each with its compile error if it has one.
    pub fn kernels(self: &Arc<Self>, runtime: &Arc<Runtime>) -> Result<Vec<(Kernel, Option<Error>)>> {
        let program = self.declarations(runtime)?;
        let kernel = |name: String| {
            let broken = program.broken.iter().find(|(broken, _)| *broken == name).map(|(_, why)| why.clone());
            (Kernel(Arc::new(Selection { library: self.clone(), name, given: None })), broken)
        };
        Ok(self.kernel_names(runtime)?.into_iter().map(kernel).collect())
    }

    /// The kernel called `wanted`, which may carry template arguments; or else the only one.
    pub fn kernel(self: &Arc<Self>, runtime: &Arc<Runtime>, wanted: Option<&str>) -> Result<Kernel> {
        let (name, given) = wanted.map(|wanted| Template::split_name(wanted.trim())).unzip();
        let all = self.kernels(runtime)?;
        let is_exact = all.iter().any(|(kernel, _)| Some(kernel.0.name.as_str()) == name);
        let is_wanted = |kernel: &Kernel| match name {
            Some(name) if is_exact => kernel.0.name == name,
            _ => name.is_none_or(|name| answers_to(&kernel.0.name, name)),
        };
        let matches: Vec<_> = all.iter().filter(|(kernel, _)| is_wanted(kernel)).collect();
        matches.iter().find_map(|(_, broken)| broken.clone()).map_or(Ok(()), Err)?;
        let names = |kernels: Vec<&(Kernel, _)>| kernels.iter().map(|(kernel, _)| kernel.name()).collect::<Vec<_>>();
        match (&matches[..], given.flatten()) {
            ([(only, _)], Some(given)) => only.instance(runtime, given),
            ([(only, _)], None) => Ok(only.clone()),
            ([], _) => {
                let names = names(all.iter().collect());
                Err(not_among(
                    "kernel",
                    name.unwrap_or_default(),
                    &names.iter().map(String::as_str).collect::<Vec<_>>(),
                ))
            }
            ([(first, _), ..], _) => {
                let advice =
                    format!("name one, as in kernel(source, \"{}\"), or take all with kernels(source)", first.name());
                let headline = format!("the source has several kernels: {}", listing(&names(matches)));
                Err(Error::new(ErrorKind::Argument, headline).note(advice))
            }
        }
    }
}

impl Kernel {
    pub fn library(&self) -> &Arc<Library> {
        &self.0.library
    }

    pub fn name(&self) -> String {
        match &self.0.given {
            Some(given) => format!("{}<{}>", self.0.name, given.join(", ")),
            None => self.0.name.clone(),
        }
    }

    fn templates(&self) -> Result<Vec<Template>> {
        let (unit, given) = (self.0.library.unit()?, self.0.given.as_deref().unwrap_or_default());
        Ok(unit.templates().iter().filter(|it| it.name == self.0.name).map(|it| it.with(given)).collect())
    }

    /// The template with its next arguments chosen. It is compiled now if that leaves nothing to deduce.
    pub fn instance(&self, runtime: &Arc<Runtime>, more: Vec<String>) -> Result<Self> {
        let Selection { library, name, given } = &*self.0;
        let given = Some([given.clone().unwrap_or_default(), more].concat());
        let instance = Self(Arc::new(Selection { library: library.clone(), name: name.clone(), given }));
        match &instance.templates()?[..] {
            [] => fail!(Argument, "{name} is not a template, so it takes no template arguments"),
            [only] if only.is_complete() => drop(instance.compiled_as(runtime, &only.instance(&[]))?),
            _ => {}
        }
        Ok(instance)
    }

    /// An extension's host code often casts to CUDA's own floats, for a template that takes only those.
    fn compiled_as(&self, runtime: &Arc<Runtime>, instance: &str) -> Result<Arc<Compiled>> {
        self.compiled_exactly(runtime, instance).or_else(|error| {
            let is_chosen = self.0.given.iter().flatten().any(|argument| argument.contains("c10::"));
            let other = Template::with_cuda_floats(instance).filter(|_| !is_chosen && !error.snippets.is_empty());
            match other.map(|other| self.compiled_exactly(runtime, &other)) {
                Some(Err(other)) if !other.snippets.is_empty() => Err(error),
                result => result.unwrap_or(Err(error)),
            }
        })
    }

    fn compiled_exactly(&self, runtime: &Arc<Runtime>, instance: &str) -> Result<Arc<Compiled>> {
        let build = self.0.library.build(runtime, Some(instance))?;
        let compiled = build.kernels.iter().find(|kernel| kernel.signature.name == instance);
        compiled.cloned().ok_or_else(|| Error::new(ErrorKind::Compile, format!("{instance} is not a kernel")))
    }

    fn overloads(&self, runtime: &Arc<Runtime>) -> Result<SmallVec<[Arc<Compiled>; 2]>> {
        let build = self.0.library.build(runtime, None)?;
        Ok(self.overloads_in(&build.program)?.map(|(index, _)| build.kernels[index].clone()).collect())
    }

    /// The plain kernels of this name, with their places in the program.
    fn overloads_in<'a>(&'a self, program: &'a Program) -> Result<impl Iterator<Item = (usize, &'a Signature)>> {
        let Selection { name, given, .. } = &*self.0;
        if let Some((_, why)) = program.broken.iter().find(|(broken, _)| broken == name) {
            return Err(why.clone());
        }
        Ok(program.kernels.iter().enumerate().filter(move |(_, kernel)| given.is_none() && kernel.name == *name))
    }

    /// All that a launch with arguments of these `kinds` could mean.
    pub fn candidates(
        &self,
        runtime: &Arc<Runtime>,
        kinds: impl Fn() -> Vec<ArgumentKind>,
    ) -> Result<SmallVec<[Arc<Compiled>; 2]>> {
        let (mut candidates, mut refusal) = (self.overloads(runtime)?, None);
        for template in self.templates()? {
            match template.deduce(&kinds()).map(|instance| self.compiled_as(runtime, &instance)) {
                Ok(Err(error)) if !is_mismatch(&error) => return Err(error),
                Ok(Ok(compiled)) => candidates.push(compiled),
                Ok(Err(error)) | Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        if candidates.is_empty() { Err(refusal.unwrap_or_else(|| self.vanished())) } else { Ok(candidates) }
    }

    fn vanished(&self) -> Error {
        Error::new(ErrorKind::Compile, format!("{} is no longer in its source", self.0.name))
    }

    /// The one kernel that this stands for whatever the arguments, as looking inside it needs.
    pub fn compiled(&self, runtime: &Arc<Runtime>) -> Result<Arc<Compiled>> {
        let name = &self.0.name;
        match (&self.overloads(runtime)?[..], &self.templates()?[..]) {
            ([], []) => Err(self.vanished()),
            ([only], []) => Ok(only.clone()),
            ([], [only]) => self.compiled_as(runtime, &only.instance(&[])).map_err(|error| match only.is_complete() {
                true => error,
                false => {
                    Error::new(ErrorKind::Argument, format!("{name} is a template of <{}>", only.template_parameters))
                        .note("choose its arguments first, as in k.instance(\"float\", 4)")
                }
            }),
            // As a rule, `enable_if` or an `#if` leaves only one of them.
            ([], templates)
                if templates.iter().all(Template::is_complete)
                    && let [only] = &self.candidates(runtime, Vec::new)?[..] =>
            {
                Ok(only.clone())
            }
            _ => Err(Error::new(ErrorKind::Argument, format!("{name} is overloaded, and only a launch can choose"))
                .notes(self.signatures(runtime)?)),
        }
    }

    /// One for each overload.
    pub fn signatures(&self, runtime: &Arc<Runtime>) -> Result<Vec<String>> {
        let template = |it: Template| match &self.0.given {
            Some(_) => format!("{}({})", self.name(), it.parameters),
            None => it.to_string(),
        };
        let program = self.0.library.declarations(runtime)?;
        let plain = self.overloads_in(&program)?.map(|(_, signature)| describe(signature));
        Ok(plain.chain(self.templates()?.into_iter().map(template)).collect())
    }
}
