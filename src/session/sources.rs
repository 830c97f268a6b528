//! Scripts as people save them, and `import`.

use super::lexer::{self, Kind};
use crate::array::files::disk::DataFile;
use crate::base::{Environment, Result, Snippet};
use crate::fail;
use crate::script::call::{beside_or_here, folder_of};
use crate::script::{ScriptResult, Workspace};
use parking_lot::Mutex;
use rhai::{Engine, EvalAltResult, GlobalRuntimeState, Module, ModuleResolver, Position, Scope, Shared};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const MAX_SCRIPT_BYTES: u64 = 64 << 20;
const MAX_IMPORT_DEPTH: usize = 100;

/// Reads UTF-8 or, after a byte-order mark, UTF-16. A `#!` line becomes a comment.
pub fn read_script(path: &Path) -> Result<String> {
    let mut text =
        DataFile::to_read(&Environment::default(), path)?.read_text_up_to("a script", MAX_SCRIPT_BYTES)?.text;
    if text.starts_with("#!") {
        text.replace_range(..2, "//");
    }
    Ok(text)
}

/// Gives text plain line ends, and plain spaces outside its strings. Lines and columns stay as they are.
pub fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if text.is_ascii() {
        return text;
    }
    let is_odd_space = |c: char| (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}' | '\u{feff}');
    let (mut plain, mut end) = (String::new(), 0);
    for string in lexer::tokens(&text).filter(|token| token.kind == Kind::Text) {
        plain.extend([&text[end..string.start].replace(is_odd_space, " "), string.text]);
        end = string.end();
    }
    plain + text[end..].replace(is_odd_space, " ").as_str()
}

/// Rhai's parser binds `m::f` to the first module that was imported as `m`. A search by name finds the last.
pub fn allow_for_reimports(code: &str, global: &mut GlobalRuntimeState) {
    if code.matches("import").nth(1).is_some() {
        let (tokens, mut seen) = (lexer::code(code), BTreeSet::new());
        global.always_search_scope |= tokens.windows(2).any(|pair| pair[0].text == "as" && !seen.insert(pair[1].text));
    }
}

/// The text of every entry and script that has run, by name, so that errors can show their line.
#[derive(Clone, Default)]
pub struct Sources(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    texts: HashMap<String, String>,
    imported: BTreeSet<PathBuf>,
    /// Counts entries, so that the next one imports edited files afresh.
    generation: u64,
}

impl Sources {
    pub fn add(&self, name: &str, text: &str) {
        self.0.lock().texts.insert(name.into(), text.into());
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.lock().texts.get(name).cloned()
    }

    pub fn begin_entry(&self) {
        self.0.lock().generation += 1;
    }

    pub fn imported(&self) -> Vec<PathBuf> {
        self.0.lock().imported.iter().cloned().collect()
    }

    /// The line at `position`, or the part of it near the column if it is long.
    pub fn snippet(&self, name: &str, position: Position) -> Option<Snippet> {
        const CONTEXT: usize = 80;
        let (line, column) = (position.line()?, position.position().unwrap_or(1));
        let skipped = if column > 2 * CONTEXT { column - CONTEXT } else { 0 };
        let text =
            self.0.lock().texts.get(name)?.lines().nth(line - 1)?.chars().skip(skipped).take(3 * CONTEXT).collect();
        Some(Snippet { file: None, line: line as u32, column: (column - skipped) as u32, text, label: "^".into() })
    }
}

/// Imports files relative to the script that names them, each once in an entry unless it is edited.
pub struct Importer {
    workspace: Arc<Workspace>,
    sources: Sources,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    generation: u64,
    /// By canonical path.
    modules: HashMap<PathBuf, Imported>,
}

#[derive(Clone)]
struct Imported {
    /// `None` while it is being loaded.
    module: Option<Shared<Module>>,
    /// Its own file and all that it imports, with the texts that they had.
    texts: HashMap<PathBuf, Arc<str>>,
}

impl Imported {
    fn is_edited(&self) -> bool {
        let is_same = |(path, text): (&PathBuf, &Arc<str>)| read_script(path).is_ok_and(|now| *now == **text);
        self.module.is_some() && !self.texts.iter().all(is_same)
    }
}

impl Cache {
    /// The modules that are being loaded depend on these files too.
    fn note_texts(&mut self, texts: &HashMap<PathBuf, Arc<str>>) {
        let loading = self.modules.values_mut().filter(|it| it.module.is_none());
        loading.for_each(|importer| importer.texts.extend(texts.clone()));
    }
}

impl Importer {
    pub fn new(sources: Sources, workspace: Arc<Workspace>) -> Self {
        Self { sources, workspace, cache: Mutex::default() }
    }

    fn load(&self, engine: &Engine, global: &mut GlobalRuntimeState, path: &Path) -> ScriptResult<Shared<Module>> {
        let name = path.to_string_lossy();
        self.workspace.note_read(path);
        let text = read_script(path)?;
        self.cache.lock().note_texts(&[(path.into(), text.as_str().into())].into());
        let text = normalize(&text);
        self.sources.add(&name, &text);
        allow_for_reimports(&text, global);
        let module = crate::language::compile(engine, &text).map_err(Into::into).and_then(|mut ast| {
            Module::eval_ast_as_new_raw(engine, &mut Scope::new(), global, ast.set_source(name.as_ref()))
        });
        Ok(module.map_err(|error| EvalAltResult::ErrorInModule(name.into(), error, Position::NONE))?.into())
    }

    /// Notes that `path` is wanted, and returns what this entry has made of it so far.
    fn look_up(&self, path: &Path, key: &Path) -> Option<Option<Shared<Module>>> {
        let (mut known, mut cache) = (self.sources.0.lock(), self.cache.lock());
        known.imported.insert(path.into());
        if cache.generation != known.generation {
            *cache = Cache { generation: known.generation, modules: HashMap::new() };
        }
        let imported = cache.modules.get(key).filter(|it| !it.is_edited())?.clone();
        cache.note_texts(&imported.texts);
        Some(imported.module)
    }

    /// How many files are being loaded.
    fn depth(&self) -> usize {
        self.cache.lock().modules.values().filter(|it| it.module.is_none()).count()
    }

    fn import(&self, engine: &Engine, global: &mut GlobalRuntimeState, name: &str) -> ScriptResult<Shared<Module>> {
        let mut path = PathBuf::from(name);
        if path.extension().is_none_or(|extension| extension != "rhai") {
            path.add_extension("rhai");
        }
        let path = beside_or_here(&folder_of(global.source()), &path);
        let key = path.canonicalize().unwrap_or_else(|_| path.clone());
        match self.look_up(&path, &key) {
            Some(Some(module)) => return Ok(module),
            Some(None) => fail!(File, "{} imports itself, directly or through others", path.display()),
            None if self.depth() >= MAX_IMPORT_DEPTH => {
                fail!(File, "imports are nested more than {MAX_IMPORT_DEPTH} deep")
            }
            None => self.cache.lock().modules.insert(key.clone(), Imported { module: None, texts: HashMap::new() }),
        };
        let module = self.load(engine, global, &path).inspect_err(|_| _ = self.cache.lock().modules.remove(&key))?;
        self.cache.lock().modules.entry(key).and_modify(|it| it.module = Some(module.clone()));
        Ok(module)
    }
}

impl ModuleResolver for Importer {
    fn resolve(&self, engine: &Engine, source: Option<&str>, name: &str, at: Position) -> ScriptResult<Shared<Module>> {
        let mut global = engine.new_global_runtime_state();
        global.source = source.map(Into::into);
        self.resolve_raw(engine, &mut global, &mut Scope::new(), name, at)
    }

    fn resolve_raw(
        &self,
        engine: &Engine,
        global: &mut GlobalRuntimeState,
        _: &mut Scope,
        name: &str,
        at: Position,
    ) -> ScriptResult<Shared<Module>> {
        self.import(engine, global, name).map_err(|mut error| {
            error.set_position(at);
            error
        })
    }
}
