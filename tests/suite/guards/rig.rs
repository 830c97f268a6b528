//! Runs a kernel with and without guards, straight on a device.
//!
//! The emulator stands in for a GPU by running the guarded PTX with its own checks off.

use rhai_cuda::base::{Dim3, Environment, Fault, Owner};
use rhai_cuda::compile::{Compiler, Options, Source};
use rhai_cuda::device::guarded::{self, Ranges, SCRATCH_BYTES, Setting};
use rhai_cuda::device::{Action, Attachments, Checks, Device, HostMemory, Image, Launch, PAGE, Region, Span, Step};
use rhai_cuda::ptx::guard::{self, Guarded};
use rhai_cuda::{cuda, emulator, runtime};
use std::io::Seek;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The arrays, with gaps between them, are in the first bytes of the page; the guards' own memory comes after.
const ARRAYS_BYTES: u64 = 768 << 10;
const GAP: u64 = 256;

/// What a kernel takes before its last parameter, `int n`. Each array starts out as 0, 1, 2 and so on.
#[derive(Clone, Copy)]
pub enum Argument {
    Ints(u64),
    Null,
    /// A table of pointers to this many arrays of this length.
    Rows(u64, u64),
}

pub struct Rig {
    device: Box<dyn Device>,
    board: Arc<HostMemory>,
    board_address: u64,
    output: std::fs::File,
    arena: Span,
    /// `None` on a GPU, which adds the guards itself.
    guarded: Option<Guarded>,
    allocates: bool,
    pub launch: Launch,
    /// How many places the guards can stop a thread at.
    pub sites: usize,
    initial: Vec<u8>,
    step: u64,
}

impl Rig {
    pub fn new(source: &str, threads: u32, arguments: &[Argument]) -> Self {
        Self::with_options(source, threads, arguments, Options::default())
    }

    pub fn with_options(source: &str, threads: u32, arguments: &[Argument], options: Options) -> Self {
        let on_gpu = std::env::var("RHAI_CUDA_DEVICE").is_ok_and(|device| device == "gpu");
        Self::open(on_gpu, false, source, threads, arguments, options)
    }

    /// On the emulator, with the guards that compute capability 6.1 gets.
    pub fn as_pascal(source: &str, threads: u32, arguments: &[Argument]) -> Self {
        Self::open(false, true, source, threads, arguments, Options::default())
    }

    /// What one launch prints on the emulator, where the guards allow three calls.
    pub fn printed(source: &str, threads: u32) -> String {
        let mut rig = Self::open(false, false, source, threads, &[Argument::Ints(1)], Options::default());
        assert_eq!(rig.run(true, 0).1, None);
        rig.output.rewind().unwrap();
        std::io::read_to_string(&rig.output).unwrap()
    }

    fn open(
        on_gpu: bool,
        as_pascal: bool,
        source: &str,
        threads: u32,
        arguments: &[Argument],
        options: Options,
    ) -> Self {
        let board = Arc::new(HostMemory::create(PAGE).unwrap());
        let output = tempfile::tempfile().unwrap();
        let attachments =
            Attachments { board: board.clone(), output: output.try_clone().unwrap(), abandoned: Arc::default() };
        let (info, mut device): (_, Box<dyn Device>) = if on_gpu {
            cuda::discover().unwrap();
            (cuda::describe(0).unwrap(), Box::new(cuda::Gpu::open(0, attachments).unwrap()))
        } else {
            (emulator::info(), Box::new(emulator::Emulator::new(attachments)))
        };
        let compiler = Compiler::new(Environment { may_download: true, ..Environment::default() });
        let unit = compiler.prepare(Source::Text { text: source.into(), folder: ".".into() }, options).unwrap();
        let program = compiler.compile(&unit, &[], runtime::target_of(&info)).unwrap_or_else(|error| panic!("{error}"));
        let text =
            if as_pascal { program.ptx.replace(".target sm_", ".target sm_61 // ") } else { program.ptx.to_string() };
        let (ptx, guarded) = guard::instrument(&text, None, 3).unwrap();
        assert!(!(as_pascal && ptx.contains("cvta.param")));
        let images =
            [(program.ptx.clone(), false), if on_gpu { (program.ptx.clone(), true) } else { (ptx.into(), false) }];
        for (id, (ptx, guarded)) in (0..).zip(images) {
            device.load(id, Image::new(ptx, guarded)).unwrap_or_else(|error| panic!("{error}"));
            device.bind(id, &program.kernels[0].entry, id).unwrap();
        }
        let arena = Span { address: device.reserve(None, PAGE).unwrap(), bytes: PAGE };
        device.create_memory(arena).unwrap();
        let board_address = device.attach(board.clone()).unwrap();
        let (grid, block, params, regions) =
            (Dim3::linear(1), Dim3::linear(threads), [].into_iter().collect(), vec![].into());
        let sites = guarded.sites.len();
        let launch = Launch {
            function: 0,
            grid,
            block,
            cluster: Dim3::ONE,
            dynamic_smem: 0,
            params,
            regions,
            textures: vec![],
            checks: Checks::Off,
            footprint: false,
        };
        let (guarded, allocates) = ((!on_gpu).then_some(guarded), program.ptx.contains("malloc"));
        let mut rig = Self {
            device,
            board,
            board_address,
            output,
            arena,
            guarded,
            allocates,
            launch,
            sites,
            initial: vec![],
            step: 0,
        };
        arguments.iter().for_each(|argument| rig.pass(*argument));
        rig
    }

    fn pass(&mut self, argument: Argument) {
        let counting = |length: u64| (0..length as u32).flat_map(u32::to_le_bytes).collect::<Vec<u8>>();
        let rows = |rig: &mut Self, rows, length| (0..rows).map(|_| rig.place(&counting(length))).collect::<Vec<_>>();
        let (span, rows) = match argument {
            Argument::Ints(length) => (self.place(&counting(length)), vec![]),
            Argument::Null => (Span::default(), vec![]),
            Argument::Rows(count, length) => {
                let rows = rows(self, count, length);
                (self.place(&rows.iter().flat_map(|row| row.address.to_le_bytes()).collect::<Vec<u8>>()), rows)
            }
        };
        self.launch.regions.push(Region { span, param_offset: Some(self.launch.params.len() as u32), row_bytes: 0 });
        self.launch.regions.extend(rows.into_iter().map(|span| Region { span, param_offset: None, row_bytes: 0 }));
        self.launch.params.extend(span.address.to_le_bytes());
    }

    fn place(&mut self, bytes: &[u8]) -> Span {
        let span = Span { address: self.arena.address + self.initial.len() as u64, bytes: bytes.len() as u64 };
        self.initial.extend(bytes);
        self.initial.resize((self.initial.len() + GAP as usize).next_multiple_of(GAP as usize), 0xEE);
        assert!(self.initial.len() as u64 <= ARRAYS_BYTES);
        span
    }

    /// With this `n`, the guards let it be, and it leaves the same memory as without them.
    #[track_caller]
    pub fn passes(&mut self, n: i32) -> &mut Self {
        let (plain, _) = self.run(false, n);
        let (guarded, fault) = self.run(true, n);
        assert_eq!(fault.as_ref().map(summary), None);
        assert!(plain == guarded, "the guards changed the result");
        self
    }

    /// With this `n`, it is stopped as `expected` says, and writes nothing outside its arrays.
    #[track_caller]
    pub fn faults(&mut self, n: i32, expected: &str) -> &mut Self {
        let (mut memory, fault) = self.run(true, n);
        let found = summary(&fault.expect("the guards found nothing"));
        assert!(found.starts_with(expected), "expected {expected}\n   found {found}");
        for Region { span, .. } in self.launch.regions.iter().filter(|region| region.span.bytes > 0) {
            let range = (span.address - self.arena.address) as usize..(span.end() - self.arena.address) as usize;
            memory[range.clone()].copy_from_slice(&self.initial[range]);
        }
        assert!(memory == self.initial, "it wrote between the arrays");
        self
    }

    fn submit(&mut self, action: Action) {
        self.step += 1;
        self.device.submit(&Step { id: self.step, action }).unwrap();
    }

    fn run(&mut self, with_guards: bool, n: i32) -> (Vec<u8>, Option<Fault>) {
        self.submit(Action::Write { to: self.arena.address, data: self.initial.clone() });
        let mut launch = Launch { function: with_guards.into(), ..self.launch.clone() };
        launch.params.extend(n.to_le_bytes());
        if with_guards && self.guarded.is_some() {
            self.add_words(&mut launch);
        }
        self.submit(Action::Launch(launch.clone()));
        let bytes = self.initial.len();
        self.submit(Action::Copy {
            to: self.board_address + ARRAYS_BYTES,
            from: self.arena.address,
            bytes: bytes as u64,
        });
        // The emulator has run the launch by now, and its wait would lower the flag.
        let record = guarded::first_fault(self.board.board());
        let outcome = self.device.wait().unwrap();
        assert!(!outcome.fatal, "{:?}", outcome.faults);
        let decoded = self.guarded.as_ref().zip(record).map(|(module, record)| {
            guarded::decode(self.board.board(), &record, self.step - 1, &launch, &module.sites)
        });
        let mut fault = decoded.or(outcome.faults.first().cloned());
        // As the runtime does, for an address of unknown origin.
        if let Some(access) = fault.as_mut().and_then(|it| it.access.as_mut()).filter(|it| it.owner == Owner::Unknown)
            && let Some((index, span)) = Span::nearest(launch.regions.iter().map(|it| it.span), access.offset as u64)
        {
            (access.owner, access.offset) = (Owner::Region(index as u32), access.offset - span.address as i64);
        }
        let words = &self.board.words()[ARRAYS_BYTES as usize / 4..][..bytes / 4];
        (words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect(), fault)
    }

    /// Does for the emulator what the GPU device does by itself.
    fn add_words(&mut self, launch: &mut Launch) {
        let (scratch, table) = (self.arena.address + ARRAYS_BYTES, self.arena.address + ARRAYS_BYTES + GAP);
        let module = self.guarded.as_ref().unwrap();
        let kernel = module.kernels.values().next().unwrap().clone();
        let mut ranges = Ranges::default();
        ranges.set(&launch.regions, (module.uses_driver_memory || self.allocates).then_some(self.arena));
        guarded::clear_report(self.board.board());
        self.submit(Action::Write { to: scratch, data: vec![0; SCRATCH_BYTES as usize] });
        self.submit(Action::Write { to: table, data: bytemuck::cast_slice(ranges.words()).to_vec() });
        let table = if ranges.fit_in_parameters() { 0 } else { table };
        let setting =
            Setting { step: self.step + 1, stamps: true, board: self.board_address, scratch, ranges: &ranges, table };
        let mut params = Vec::new();
        guarded::pack(&kernel, launch, &setting, &mut params);
        launch.params = params.into();
    }
}

/// `OutOfBounds: Store of #0 at 124, line 2, thread (31,0,0), block (0,0,0)`.
fn summary(fault: &Fault) -> String {
    let witness = fault.witness.as_ref().unwrap_or_else(|| panic!("{fault:?}"));
    let what = fault.access.as_ref().map_or(fault.detail.clone(), |access| {
        let owner = match &access.owner {
            Owner::Region(index) => format!("#{index}"),
            Owner::Variable { bytes, .. } => format!("{:?}[{bytes}]", access.space),
            Owner::Pointer { name, .. } | Owner::Part { name, .. } => name.clone(),
            Owner::DynamicShared { bytes, .. } => format!("dynamic[{bytes}]"),
            Owner::Frame { .. } => "frame".to_owned(),
            Owner::Unknown => format!("unknown {:?}", access.space),
        };
        format!("{:?} of {owner} at {}", witness.action.unwrap(), access.offset)
    });
    let line = witness.line.as_ref().map_or(0, |line| line.line);
    format!("{:?}: {what}, line {line}, thread {}, block {}", fault.kind, witness.thread, witness.block)
}
