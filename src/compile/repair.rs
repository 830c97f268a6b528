//! What to do after a failed compile. Reaching by name keeps some host code that only shares a name with something
//! in a kernel, and one broken kernel should not take its neighbours along. So the errors decide what to try next.

use super::diagnostic::{Diagnostic, report};
use super::signature::mangling::last_name;
use crate::base::{Error, ErrorKind, Result, text};
use crate::cpp::lexer::{is_identifier, spell, tokenize};
use crate::cpp::outline::{Choices, Item, ItemKind, Outline, Selection};
use crate::cpp::{Location, Template, words};
use rustc_hash::{FxHashMap, FxHashSet};

/// How the note begins that names the instance which an error is about.
const ASKED_FOR: &str = "in ";

/// Whether an instance failed because its template does not take those arguments, and not for an error in its code.
pub fn is_mismatch(error: &Error) -> bool {
    error.kind == ErrorKind::Compile
        && error.snippets.is_empty()
        && error.notes.iter().any(|it| it.starts_with(ASKED_FOR))
}

pub struct Repair<'a> {
    outline: &'a Outline,
    instances: &'a [String],
    pub choices: Choices,
    /// The kernels that were given up, and why.
    pub broken: Vec<(String, Error)>,
    /// Host functions that were tried on the device, whether or not that worked.
    tried: FxHashSet<usize>,
    /// For each declaration that was left out, the errors in it.
    causes: FxHashMap<usize, Vec<Diagnostic>>,
    /// For each header that was left out, its first error.
    refusals: Vec<Diagnostic>,
}

/// An error, and the items that it and the templates' uses on the way to it are in.
struct Located {
    error: Diagnostic,
    items: Vec<usize>,
}

impl<'a> Repair<'a> {
    pub fn new(outline: &'a Outline, instances: &'a [String]) -> Self {
        let (mut choices, (broken, tried, causes, refusals)) = (Choices::for_instances(instances), Default::default());
        // Of overloaded templates, the compiler gets only the one that is asked for.
        for instance in instances {
            let (name, suffix) = (Template::split_name(instance).0, Template::split_suffix(instance).1);
            let rivals =
                outline.templates.iter().filter(|it| it.name == name && !suffix.is_empty() && it.suffix != suffix);
            choices.left_out.extend(rivals.map(|rival| rival.item));
        }
        Self { outline, instances, choices, broken, tried, causes, refusals }
    }

    /// Changes the choices for another try, or returns what to tell the user.
    pub fn learn_from(&mut self, errors: &[Diagnostic], selection: &Selection) -> Result<()> {
        let locate = |error: &Diagnostic| {
            let items =
                error.locations.iter().filter_map(|&location| self.outline.item_at(location, selection)).collect();
            Located { error: error.clone(), items }
        };
        let located: Vec<_> = errors.iter().map(locate).collect();
        let has_changed = self.leave_out_headers(errors)
            || self.admit_called_functions(&located)
            || self.dismiss_failed_functions(&located)
            || self.leave_out_declarations(&located)
            || self.give_up_kernels(&located);
        if has_changed { Ok(()) } else { Err(self.explain(errors)) }
    }

    /// Some of CUTLASS's headers are for the host, and a program includes them beside those that its kernels use.
    fn leave_out_headers(&mut self, errors: &[Diagnostic]) -> bool {
        let before = self.refusals.len();
        for (error, header) in errors.iter().filter_map(|error| Some((error, error.while_reading.as_ref()?))) {
            if !self.choices.left_out_headers.contains(header) {
                self.choices.left_out_headers.push(header.clone());
                self.refusals.push(error.clone());
            }
        }
        self.refusals.len() > before
    }

    /// A helper that lacks its `__device__` is worth a try.
    fn admit_called_functions(&mut self, located: &[Located]) -> bool {
        let outline = self.outline;
        // A constexpr member that calls one is the host's too.
        let is_constant =
            |&item: &usize| outline.items[item].parent.is_some() && outline.items[item].kind == ItemKind::Declaration;
        let errors =
            located.iter().filter(|it| !it.items.iter().all(is_constant) || it.items.is_empty()).map(|it| &it.error);
        let named = errors.filter_map(Diagnostic::missing_name).flat_map(|name| outline.items_named(name));
        let on_host =
            named.filter(|&item| matches!(outline.items[item].kind, ItemKind::HostFunction | ItemKind::Hollow { .. }));
        let untried: Vec<_> = on_host.filter(|&item| self.tried.insert(item)).collect();
        self.choices.admitted.extend(&untried);
        !untried.is_empty()
    }

    fn dismiss_failed_functions(&mut self, located: &[Located]) -> bool {
        let failed = located.iter().filter_map(|located| located.items.first());
        failed.filter(|item| self.choices.admitted.remove(item)).count() > 0
    }

    fn leave_out_declarations(&mut self, located: &[Located]) -> bool {
        let (outline, before) = (self.outline, self.choices.left_out.clone());
        // An error within a template's instance shows that the template is really used.
        for Located { error, items } in located.iter().filter(|located| located.items.len() == 1) {
            // To the compiler all broken types are the same, so it finds fault with valid code that names one.
            // The next try shows what is wrong there without them.
            let own = &outline.items[items[0]];
            let others = outline.head(own).filter(|token| outline.names(own).all(|name| !name.is(token)));
            let has_just_failed = |item: usize| {
                outline.items[item].parent.is_none() && self.choices.left_out.contains(&item) && !before.contains(&item)
            };
            if others.flat_map(|name| outline.items_named(name)).any(has_just_failed) {
                continue;
            }
            for item in self.dispensable(items[0], error) {
                self.causes.entry(item).or_default().push(error.clone());
                self.choices.left_out.insert(item);
            }
        }
        self.choices.left_out.len() > before.len()
    }

    /// What can go for an error in an item. All that shares its name goes together, so that a kernel which does
    /// need it fails rather than find another.
    fn dispensable(&self, index: usize, error: &Diagnostic) -> Vec<usize> {
        let outline = self.outline;
        let item = &outline.items[index];
        let namesakes = outline.names(item).flat_map(|name| outline.items_named(name));
        let group: Vec<_> = namesakes.filter(|&other| outline.items[other].parent == item.parent).collect();
        let head_has = |word: &str| outline.head(item).any(|token| token.is(word));
        let goes_alone = match item.kind {
            _ if error.message.contains("static assertion") => false,
            ItemKind::Hollow { .. } => !head_has("virtual"),
            // Nothing can call an operator on a type that does not exist.
            ItemKind::Operator => error.missing_name().is_some_and(head_has),
            ItemKind::DeviceFunction => error.is_redefinition() && group.len() == 1,
            _ if group.iter().any(|&other| outline.items[other].kind.is_code()) || item.kind.is_code() => false,
            _ => return [group, vec![index]].concat(),
        };
        goes_alone.then_some(index).into_iter().collect()
    }

    fn give_up_kernels(&mut self, located: &[Located]) -> bool {
        let outline = self.outline;
        let remaining: Vec<_> = outline.kernels().filter(|kernel| !self.choices.left_out.contains(kernel)).collect();
        let mut failed = Vec::new();
        for &kernel in &remaining {
            let reached = outline.reached_from(kernel, &self.choices);
            let own = located.iter().filter(|it| it.items.last().is_some_and(|&item| reached[item]));
            let errors: Vec<_> = own.map(|located| located.error.clone()).collect();
            if !errors.is_empty() {
                failed.push((kernel, errors));
            }
        }
        let is_asked_for = |kernel: usize| {
            let name = last_name(&outline.items[kernel].qualified_name);
            self.instances.iter().any(|instance| last_name(Template::split_name(instance).0) == name)
        };
        // A broken declaration can swallow the template after it, so errors about an instance may go with the kernel.
        if failed.is_empty()
            || failed.len() == remaining.len()
            || failed.iter().any(|(kernel, _)| is_asked_for(*kernel))
        {
            return false;
        }
        for (kernel, errors) in failed {
            self.broken.push((outline.items[kernel].qualified_name.clone(), self.explain(&errors)));
            self.choices.left_out.insert(kernel);
        }
        true
    }

    pub fn explain(&self, errors: &[Diagnostic]) -> Error {
        let errors = self.root_causes(errors);
        let error = report(&errors, &self.outline.source.files);
        let Some(first) = errors.first() else { return error };
        let asked = first.is_about_instance.then(|| format!("{ASKED_FOR}{}", text::listing(self.instances)));
        let name = self.instances.iter().map(|instance| last_name(Template::split_name(instance).0));
        let named: Vec<_> = name.filter(|_| first.is_about_instance).collect();
        let templates = self.outline.templates.iter().filter(|template| named.contains(&last_name(&template.name)));
        error
            .notes(asked)
            .notes(templates.map(ToString::to_string))
            .notes(errors.iter().find_map(|error| self.advice(error)))
    }

    /// Where a name is missing only because its declaration was left out, the errors in that are the real ones.
    fn root_causes(&self, errors: &[Diagnostic]) -> Vec<Diagnostic> {
        let mut errors = errors.to_vec();
        let mut followed = FxHashSet::default();
        loop {
            let names = errors.iter().flat_map(|error| error.names().chain(self.missing_scope(error)));
            let items = names.flat_map(|name| self.outline.items_named(name));
            let left_out: Vec<_> = items.filter(|item| self.causes.contains_key(item)).collect();
            let Some(item) = left_out.into_iter().find(|&item| followed.insert(item)) else { break };
            errors = self.causes[&item].clone();
            errors.dedup();
        }
        errors
    }

    /// The message does not have the name, but points at it.
    fn missing_scope(&self, error: &Diagnostic) -> Option<&'a str> {
        let location = error.locations.first().filter(|location| error.misses_scope() && location.column > 0)?;
        let text = &self.outline.source.files[location.file].text;
        let name = text[location.byte(text)..].split("::").next()?.trim_end();
        is_identifier(name).then_some(name).filter(|name| !name.is_empty())
    }

    fn advice(&self, error: &Diagnostic) -> Option<String> {
        let source = &self.outline.source;
        let calls_runtime = error.missing_name().is_some_and(|name| name.starts_with("cuda") && name.len() > 4);
        if calls_runtime || error.message.contains("kernel launch") {
            return Some("kernels cannot launch kernels or call the CUDA runtime here: do that from the script".into());
        }
        if let Some(location) = error.locations.first().filter(|_| error.message == "unrecognized token") {
            let text = &source.files[location.file].text;
            let odd = text[location.byte(text)..].chars().next().filter(|character| !character.is_ascii())?;
            return Some(format!("{odd} is not ASCII: web pages and word processors change quotes and dashes"));
        }
        if let Some(advice) = error.locations.first().and_then(|&location| self.macro_in_place_of_name(location)) {
            return Some(advice);
        }
        if error.message.contains("open source file") {
            if error.notes.iter().any(|note| note.starts_with("reported in cub/")) {
                return Some("NVRTC needs the CUB of CUDA 12.5 or later: unset RHAI_CUDA_NVRTC to get it".into());
            }
            return Some("check the header's name; `rhai-cuda setup` installs CUDA's own headers".into());
        }
        if error.message.starts_with("namespace \"thrust\"") {
            let known = "its common algorithms with thrust::seq or thrust::device, its iterators, tuples and functors";
            return Some(format!("of Thrust, kernels get {known}"));
        }
        let is_pytorchs = ["at", "c10", "torch"].iter().any(|space| {
            ["\"", "::"].iter().any(|end| error.message.starts_with(&format!("namespace \"{space}{end}")))
        });
        if is_pytorchs && !source.pytorch_headers.is_empty() {
            let known = "its element types, accessors, atomics, shuffles and macros";
            return Some(format!("PyTorch's own headers are not read, and of them kernels get only {known}"));
        }
        let is_nameless = error.misses_scope() || error.message.starts_with("no operator");
        let name = error.missing_name().or(self.missing_scope(error)).or(is_nameless.then_some("that"))?;
        let host_item = self.outline.items_named(name).find_map(|item| match self.outline.items[item].kind {
            ItemKind::HostFunction => Some((item, "a host function: kernels can call only those marked __device__")),
            ItemKind::HostVariable if self.outline.head(&self.outline.items[item]).any(|it| it.is("texture")) => {
                Some((item, "a texture reference, which CUDA 12 removed: pass the data as a `const T*` instead"))
            }
            ItemKind::HostVariable => {
                Some((item, "a host variable: make it constexpr or __device__, or pass it as an argument"))
            }
            _ => None,
        });
        if let Some((item, advice)) = host_item {
            let origin = self.line_for(error, self.outline.location_of(item));
            return Some(format!("{name}, from {origin}, is {advice}"));
        }
        if let Some(Diagnostic { while_reading: Some(header), message, notes, .. }) = self.refusals.first() {
            let place = notes.first().map(|note| format!(", {note}")).unwrap_or_default();
            return Some(format!("{name} may come from {header}, which was left out for this error: {message}{place}"));
        }
        let missing = &source.missing[..source.missing.len().min(5)];
        (!missing.is_empty()).then(|| {
            let (headers, verb) = (text::listing(missing), if missing.len() == 1 { "was" } else { "were" });
            format!(
                "{headers} {verb} not found: if {name} comes from there, name the folder, as in #{{include: [\"inc\"]}}"
            )
        })
    }

    /// With its file's name, unless the error is in that file too.
    fn line_for(&self, error: &Diagnostic, location: Location) -> String {
        match error.locations.first() {
            Some(own) if own.file == location.file => format!("line {}", location.line),
            _ => self.outline.source.line_of(location).to_string(),
        }
    }

    /// `int N` after `#define N 8`.
    fn macro_in_place_of_name(&self, location: Location) -> Option<String> {
        let source = &self.outline.source;
        let text = &source.files[location.file].text;
        let line = tokenize(text.lines().nth(location.line.checked_sub(1)?)?);
        let (name, body) =
            words::declared_names(&line).find_map(|name| Some((name, source.macro_bodies.get(name)?)))?;
        let site = body.first()?.site;
        // A macro from the `define` option is in no file.
        let is_written = source.files[site.file].text.get(site.start..site.end) == Some(&*body[0]);
        let origin =
            if is_written { format!(" from {}", source.line_of(source.location(site))) } else { String::new() };
        Some(format!("{name} is a macro{origin}, so this line has {} in its place: rename one of the two", spell(body)))
    }

    /// What was mended that nvcc would refuse, since the user should know.
    pub fn warnings(&self, selection: &Selection) -> Vec<Error> {
        let outline = self.outline;
        let describe = |(index, item): (usize, &Item)| {
            let name = outline.names(item).next()?;
            let clashes = self.causes.get(&index).is_some_and(|errors| errors[0].is_redefinition());
            let has_body = outline.head(item).count() < item.tokens.len();
            let news = if self.choices.admitted.contains(&index) && selection.kept[index] && has_body {
                "is not marked __device__, but was compiled for the device, where it is called"
            } else if clashes && selection.words.contains(&**name) {
                "is part of CUDA, whose own is used instead of this one"
            } else {
                return None;
            };
            Some(outline.source.point_at(Error::new(ErrorKind::Compile, format!("{} {news}", &**name)), name.site))
        };
        outline.items.iter().enumerate().filter_map(describe).collect()
    }
}
