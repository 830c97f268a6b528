//! Uses the time between a person's entries: kernels are compiled as their files are saved, and loaded on the device.

use super::loader::Context;
use super::{Library, load_guarded};
use crate::base::{FileStamp, Result};
use crate::compile::{Program, background_thread};
use crate::runtime::{Module, Runtime, Variant};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// It is also how long a pause must last, so that entries which come in a stream are never held up.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// So many libraries are watched, so many builds of each, and so many modules wait for their first use.
pub(super) const MOST_WATCHED: usize = 4;

/// The next entry must wait for a load that has begun, and the driver takes seconds for more PTX than this.
const LONGEST_PTX: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Idle {
    /// Locked while the device is used.
    pause: Mutex<Pause>,
    /// The libraries that were used last, the latest first.
    watched: Mutex<VecDeque<Watched>>,
    prepared: Mutex<VecDeque<Prepared>>,
}

#[derive(Default)]
struct Pause {
    /// `None` while an entry runs.
    since: Option<Instant>,
    checks_launches: bool,
    has_thread: bool,
}

struct Watched {
    library: Weak<Library>,
    /// Its files when it was last prepared. `None` until then.
    files: Option<Vec<(PathBuf, Option<FileStamp>)>>,
}

/// A module that no library has taken yet.
struct Prepared {
    runtime: Arc<Runtime>,
    program: Arc<Program>,
    module: Arc<Module>,
}

impl Watched {
    fn is_due(&self) -> bool {
        self.files.as_ref().is_none_or(|files| files.iter().any(|(path, stamp)| FileStamp::of(path) != *stamp))
    }
}

impl Idle {
    pub fn watch(&self, library: &Weak<Library>) {
        let mut watched = self.watched.lock();
        watched.retain(|it| !it.library.ptr_eq(library) && it.library.strong_count() > 0);
        watched.truncate(MOST_WATCHED - 1);
        watched.push_front(Watched { library: library.clone(), files: None });
    }

    pub fn begin(context: &Arc<Context>, checks_launches: bool) {
        let mut pause = context.idle.pause.lock();
        (pause.since, pause.checks_launches) = (Some(Instant::now()), checks_launches);
        if !pause.has_thread && context.idle.has_work() {
            let context = Arc::downgrade(context);
            // Without the thread, the next launch does the work.
            pause.has_thread = background_thread().spawn(move || work(&context)).is_ok();
        }
    }

    pub fn end(&self) {
        self.pause.lock().since = None;
    }

    /// The module of `program`: the one that was prepared, or else a new one.
    pub fn module_for(&self, runtime: &Arc<Runtime>, program: &Arc<Program>) -> Arc<Module> {
        let mut prepared = self.prepared.lock();
        let is_it = |it: &Prepared| Arc::ptr_eq(&it.runtime, runtime) && Arc::ptr_eq(&it.program, program);
        prepared.iter().position(is_it).and_then(|at| prepared.remove(at)).map(|it| it.module).unwrap_or_else(|| {
            let variables = program.symbols.iter().map(|symbol| symbol.ptx_name.clone()).collect();
            runtime.module(program.ptx.clone(), variables).with_debug_build(program.debug_build.as_ref())
        })
    }

    fn has_work(&self) -> bool {
        self.watched.lock().iter().any(|it| it.files.as_ref().is_none_or(|files| !files.is_empty()))
    }

    /// A library that has changed, whose files now count as seen.
    fn take_due(&self) -> Option<Arc<Library>> {
        self.pause.lock().since.filter(|since| since.elapsed() >= BETWEEN_LOOKS)?;
        let library = {
            let mut watched = self.watched.lock();
            watched.retain(|it| it.library.strong_count() > 0);
            watched.iter().find(|it| it.is_due())?.library.clone()
        };
        let files = library.upgrade()?.paths().into_iter().map(|path| (path.clone(), FileStamp::of(&path))).collect();
        self.watched.lock().iter_mut().find(|it| it.library.ptr_eq(&library))?.files = Some(files);
        library.upgrade()
    }

    /// The library itself stays as it is, so a file that is saved half edited costs it nothing.
    fn prepare(&self, context: &Context, library: &Library) -> Result<()> {
        let (mut unit, wanted) = library.forecast()?;
        for (runtime, instances) in wanted {
            // Only an entry may install headers.
            if !context.compiler.has_toolkit_for(&unit, &instances, runtime.target()) {
                continue;
            }
            let program = context.compile(&mut unit, &instances, &runtime)?;
            let pause = self.pause.lock();
            if pause.since.is_none() || program.ptx.len() > LONGEST_PTX {
                continue;
            }
            let module = library.module_of(&runtime, &program).unwrap_or_else(|| {
                let (module, mut prepared) = (self.module_for(&runtime, &program), self.prepared.lock());
                prepared.truncate(MOST_WATCHED - 1);
                prepared.push_front(Prepared {
                    runtime: runtime.clone(),
                    program: program.clone(),
                    module: module.clone(),
                });
                module
            });
            match program.kernels.first() {
                Some(_) if module.was_ever_loaded() => {}
                Some(_) if pause.checks_launches => load_guarded(&runtime, &module)?,
                Some(kernel) => _ = runtime.function_info(&module.function(&kernel.entry, Variant::PLAIN))?,
                None => {}
            }
        }
        Ok(())
    }
}

fn work(context: &Weak<Context>) {
    while let Some(context) = context.upgrade() {
        while let Some(library) = context.idle.take_due() {
            // What fails here fails again at the kernel's next use, where it is reported.
            _ = context.idle.prepare(&context, &library);
        }
        let mut pause = context.idle.pause.lock();
        pause.has_thread = context.idle.has_work();
        if !pause.has_thread {
            return;
        }
        drop(pause);
        drop(context);
        std::thread::sleep(BETWEEN_LOOKS);
    }
}
