//! The front door: caches first, the tools only on a miss.

use super::build::{Build, Shared};
use super::built::Built;
use super::flags::Flags;
use super::image::Image;
use super::plan::Product;
use super::request::{Input, Request};
use super::sources::{Language, Main};
use super::stamp::Stamps;
use super::unit::Unit;
use super::workspace::io_error;
use super::{legacy, link, mend};
use crate::base::{Environment, Result};
use crate::compile::cache::{Cache, Key};
use crate::toolkit::{Target, Toolkits};
use rayon::prelude::*;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread;

/// Builds whole programs.
#[derive(Clone)]
pub struct Nvcc(Arc<Shared>);

impl Nvcc {
    pub fn new(environment: Environment) -> Self {
        let (toolkits, cache) = (Toolkits::new(environment.clone()), Cache::named("programs", 16, 64 << 20));
        Self(Arc::new(Shared { environment, toolkits, cache }))
    }

    /// Host code that takes the CUDA runtime from whoever loads it, and the PTX of its kernels.
    pub fn build(&self, request: &Request) -> Result<Built> {
        let (build, units, object) = self.make(request, Product::SharedObject)?;
        Built::new(object, units, build.flags.is_relocatable)
    }

    /// Builds while a device starts, for the target that this `choice` of device had last time. `start` gives the
    /// true target, and the build is repeated if that is another.
    pub fn build_while_starting(
        &self,
        choice: &str,
        request_for: impl Fn(Target) -> Request + Sync,
        start: impl FnOnce() -> Result<Target>,
    ) -> Result<Built> {
        let key = Key::of(&("target", choice, std::env::var_os("CUDA_VISIBLE_DEVICES")));
        let (guess, build) = (self.0.cache.get::<Target>(key), |target| self.build(&request_for(target)));
        let (target, early) = thread::scope(|scope| {
            let early = guess.map(|guess| scope.spawn(move || build(guess)));
            (start(), early.map(|early| early.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        });
        let target = target?;
        early
            .filter(|_| guess == Some(target))
            .unwrap_or_else(|| build(target).inspect(|_| self.0.cache.put(key, &target)))
    }

    /// An executable on NVIDIA's runtime.
    pub fn build_native(&self, request: &Request) -> Result<Image> {
        self.make(request, Product::Executable).map(|(_, _, executable)| executable)
    }

    fn make(&self, request: &Request, product: Product) -> Result<(Build<'_>, Vec<Unit>, Image)> {
        let (flags, inputs) = Flags::read(request)?;
        if inputs.is_empty() {
            crate::fail!(Argument, "there is no source file to build");
        }
        let read = |(number, input)| Main::read(number, input, &flags, &self.0.environment);
        let mut mains = inputs.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let has_several = mains.iter().filter(|main| main.language == Language::Cuda).count() > 1;
        if product == Product::Executable {
            let wrapper = Input::Text { name: None, text: legacy::wrapper_source().into(), folder: "/".into() };
            mains.push(Main { language: Language::Cpp, ..read((mains.len(), &wrapper))? });
        }
        let mut build = Build { shared: &self.0, flags, product, has_several, plan: OnceLock::new() };
        let mut units = build.units(&mains)?;
        if units.iter().any(|unit| unit.object_key.is_none()) {
            build = Build { flags: Flags { is_relocatable: true, ..build.flags }, plan: OnceLock::new(), ..build };
            units = build.units(&mains)?;
        }
        let image = Image::new(build.linked(&mains, &mut units)?).map_err(io_error)?;
        Ok((build, units, image))
    }
}

impl Build<'_> {
    fn unit_key(&self, main: &Main) -> Key {
        // Messages name headers from the working folder.
        self.key(&(
            "unit",
            main,
            &self.flags,
            self.has_several,
            std::env::current_dir().map(PathBuf::into_os_string).ok(),
        ))
    }

    fn units(&self, mains: &[Main]) -> Result<Vec<Unit>> {
        let cached = |main| self.cache().get::<Unit>(self.unit_key(main)).filter(|unit| unit.stamps.hold());
        let known: Vec<_> = mains.iter().map(cached).collect();
        let complete =
            |(unit, main): (Option<Unit>, &Main)| unit.map_or_else(|| self.compile(main), |it| Ok(it.named(main)));
        // Starting rayon's threads would be most of the cost of an unchanged program.
        let units: Vec<_> = match known.iter().filter(|unit| unit.is_none()).count() {
            0 | 1 => known.into_iter().zip(mains).map(complete).collect(),
            _ => known.into_par_iter().zip(mains).map(complete).collect(),
        };
        units.into_iter().collect()
    }

    fn compile(&self, main: &Main) -> Result<Unit> {
        mend::compile(self, main).inspect(|unit| self.cache().put(self.unit_key(main), unit))
    }

    fn linked(&self, mains: &[Main], units: &mut [Unit]) -> Result<Vec<u8>> {
        let Flags { libraries, for_linker, for_nvcc, .. } = &self.flags;
        let key = |units: &[Unit]| {
            let objects: Vec<_> = units.iter().map(|unit| unit.object_key).collect();
            self.key(&("link", objects, libraries, for_linker, for_nvcc))
        };
        let product_key = |key, stamps: &Stamps| Key::of(&(key, stamps));
        let stamps = self.cache().get::<Stamps>(key(units)).filter(Stamps::hold);
        if let Some(product) = stamps.and_then(|stamps| self.cache().get_bytes(product_key(key(units), &stamps))) {
            return Ok(product);
        }
        for (unit, main) in units.iter_mut().zip(mains).filter(|(unit, _)| unit.object.is_empty()) {
            match unit.object_key.and_then(|key| self.cache().get_bytes(key)) {
                Some(object) => unit.object = object,
                None => *unit = self.compile(main)?,
            }
        }
        let (product, stamps) = link::link(self, units)?;
        self.cache().put_bytes(product_key(key(units), &stamps), &product);
        self.cache().put(key(units), &stamps);
        Ok(product)
    }
}
