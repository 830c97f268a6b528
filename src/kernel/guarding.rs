//! Which guards a checked launch runs with on a GPU: all of them, or only those that a proof leaves.

use super::launcher::Packed;
use super::limits::Fitted;
use crate::base::{Dim3, Result};
use crate::ptx::{self, guard::Kept, guard::Proof, guard::Prover, guard::Situation};
use crate::runtime::{Function, Module, Runtime, Variant};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

/// A kernel with no loop and fewer instructions than this loses too little to its guards.
const LONG_KERNEL: usize = 200;

/// A loop that changes its sizes at each launch must not wait for a proof each time. So a kernel gets this many, and
/// one more for so many launches, beside those that save the GPU more time than they take the host.
const FREE_PROOFS: u64 = 8;
const LAUNCHES_FOR_A_PROOF: u64 = 4096;
const SAVING_FOR_UNIT_OF_EFFORT: f64 = 1e5;

/// Saving this many runs of guards, some tens of microseconds, is worth compiling the kernel again.
const LARGE_SAVING: f64 = 1e8;

/// Leaving out this many guards shortens a compile markedly.
const MANY_GUARDS: usize = 64;

const MOST_VARIANTS: usize = 4;
const MOST_SITUATIONS: usize = 1024;

/// A kernel with some or all of its guards.
pub struct Guarded {
    pub function: Function,
    variant: Variant,
    squeezed: OnceLock<Function>,
}

impl Guarded {
    pub fn new(plain: &Function, variant: Variant) -> Self {
        Self { function: plain.in_variant(variant), variant, squeezed: OnceLock::new() }
    }

    /// The same, within a limit on its registers.
    pub fn squeezed(&self, max_registers: Option<u32>) -> &Function {
        self.squeezed.get_or_init(|| self.function.in_variant(Variant { max_registers, ..self.variant }))
    }
}

pub struct Proofs {
    plain: Function,
    prover: Prover,
    variants: [OnceLock<(Vec<u32>, Guarded)>; MOST_VARIANTS],
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Indexes the variants. `None` stands for all guards.
    chosen: FxHashMap<Situation, Option<usize>>,
    launches: u64,
    proofs: u64,
    /// Judging by the last proof, one pays for itself in a launch of this many threads.
    break_even: f64,
}

/// Launches switch between variants unseen, so nothing may depend on which one's variables or functions it has met.
fn can_switch(module: &Module) -> Option<&ptx::Module> {
    module.parsed().filter(|parsed| module.has_variants() && !module.has_variables() && parsed.is_stateless())
}

fn is_worth_proving(kernel: &ptx::Function) -> bool {
    let mut code = kernel.instructions().enumerate();
    kernel.is_kernel && code.any(|(position, it)| position >= LONG_KERNEL || it.labels().any(|to| to <= position))
}

/// Loads a module ahead of launches that are timed, with all its guards and as proved launches need it.
pub fn load_guarded(runtime: &Runtime, module: &Arc<Module>) -> Result<()> {
    let functions = module.parsed().map_or(&[][..], |parsed| &parsed.functions);
    let Some(first) = functions.iter().find(|it| it.is_kernel && it.body.is_some()) else { return Ok(()) };
    runtime.function_info(&module.function(&first.name, Variant::GUARDED))?;
    let bare = module.keeping(Kept::default());
    if !module.was_loaded(bare) && functions.iter().any(is_worth_proving) && can_switch(module).is_some() {
        runtime.function_info(&module.function(&first.name, bare))?;
    }
    Ok(())
}

impl Proofs {
    /// `None` if the kernel always keeps all its guards.
    pub fn of(plain: &Function) -> Option<Self> {
        let kernel = plain.module().parsed()?.kernel(plain.name()).filter(|kernel| is_worth_proving(kernel))?;
        let prover = Prover::new(can_switch(plain.module())?, kernel)?;
        Some(Self { plain: plain.clone(), prover, variants: Default::default(), history: Mutex::default() })
    }

    /// The kernel with fewer guards than all, if this launch is sure to pass the others.
    pub fn lighter(&self, fitted: &Fitted, cluster: Dim3, packed: &Packed) -> Option<&Guarded> {
        let (module, history) = (self.plain.module(), &mut *self.history.lock());
        history.launches += 1;
        // `tune` loads these two ahead, for one checked launch.
        let is_preloaded = || [Variant::GUARDED, Variant::PLAIN].into_iter().all(|it| module.was_loaded(it));
        // A texture's handle is put among the parameters later.
        if history.launches == 1 && is_preloaded() || !packed.textures.is_empty() {
            return None;
        }
        let array_at = |offset| {
            let span = packed.uses.iter().find(|usage| usage.param_offset == Some(offset))?.span;
            Some(span.address..span.end())
        };
        let sides = [fitted.grid, fitted.block, cluster];
        let situation = self.prover.situation(sides, fitted.dynamic_smem as u32, &packed.params, array_at)?;
        let index = match history.chosen.get(&situation) {
            Some(known) => *known,
            None => self.prove(situation, fitted.grid.volume() as f64 * f64::from(fitted.threads), history),
        };
        self.variants[index?].get().map(|(_, guarded)| guarded)
    }

    fn prove(&self, situation: Situation, threads: f64, history: &mut History) -> Option<usize> {
        if threads < history.break_even && history.proofs >= FREE_PROOFS + history.launches / LAUNCHES_FOR_A_PROOF {
            return None;
        }
        let proof = self.prover.prove(&situation);
        history.proofs += u64::from(threads < history.break_even);
        history.break_even = threads * proof.effort as f64 * SAVING_FOR_UNIT_OF_EFFORT / proof.saving.max(1.0);
        if history.chosen.len() == MOST_SITUATIONS {
            history.chosen.clear();
        }
        *history.chosen.entry(situation).or_insert(self.variant_for(proof))
    }

    /// One that is compiled already, unless a new one is worth the wait.
    fn variant_for(&self, Proof { needed, saving, .. }: Proof) -> Option<usize> {
        let module = self.plain.module();
        let known: Vec<&Vec<u32>> = self.variants.iter().filter_map(|variant| Some(&variant.get()?.0)).collect();
        let suffices = |index: &usize| needed.iter().all(|guard| known[*index].binary_search(guard).is_ok());
        let nearest = (0..known.len()).filter(suffices).min_by_key(|index| known[*index].len());
        let spared = nearest.map_or(self.prover.guards(), |index| known[index].len()) - needed.len();
        if spared == 0 || known.len() == MOST_VARIANTS {
            return nearest;
        }
        // With no guards, one variant serves all the module's kernels.
        let kernel = (!needed.is_empty()).then(|| self.plain.name().to_owned());
        let variant = module.keeping(Kept { kernel, guards: needed.clone() });
        let must_compile = nearest.is_none() && !module.was_loaded(Variant::GUARDED);
        let compiles_sooner = must_compile && (needed.is_empty() || spared >= MANY_GUARDS);
        if !(module.was_loaded(variant) || compiles_sooner || saving >= LARGE_SAVING) {
            return nearest;
        }
        self.variants[known.len()].get_or_init(|| (needed, Guarded::new(&self.plain, variant)));
        Some(known.len())
    }
}
