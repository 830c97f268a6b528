//! A device as the parent sees it: the same calls, on a worker that can be replaced.

use super::connection::Connection;
use super::protocol::{Borrowed, DeviceChoice, Found, GpuList, Request, Task, broken};
use crate::base::{Environment, Error, ErrorKind, Result};
use crate::child::spin_until;
use crate::cuda::Sharing;
use crate::device::{
    Action, Board, Bulletin, DeviceInfo, FunctionInfo, HostMemory, Image, Limit, Observations, Span, Step, Trial,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// The board, and behind it room for small downloads and the bulletins.
const BOARD_BYTES: u64 = Bulletin::END.next_multiple_of(64 << 10) as u64;

/// Under WSL2 an exportable allocation must be under 4 GiB, so a larger slab is made of pieces of this size.
const PIECE: u64 = 2 << 30;

/// Every GPU, asked of a worker of its own, since a process that has started the driver cannot be rid of it.
pub fn list_gpus(environment: &Environment) -> Result<GpuList> {
    let board = Arc::new(HostMemory::create(BOARD_BYTES).map_err(broken)?);
    let mut connection = Connection::start(environment, board)?;
    connection.send(&Task::ListGpus)?;
    connection.receive()?
}

pub struct Proxy {
    environment: Environment,
    choice: DeviceChoice,
    board: Arc<HostMemory>,
    connection: Connection,
    state: State,
    sharing: Sharing,
    /// Whether this worker has got its device.
    has_opened: bool,
    /// What every worker is given.
    arena: Option<Span>,
    /// Each slab, or each of its pieces.
    slabs: BTreeMap<u64, (Span, Option<OwnedFd>)>,
    /// What this worker has been given so far.
    loaded: Loaded,
}

enum State {
    /// It has not been asked for a device yet.
    Waiting,
    Started,
    Identified,
    Ready,
    /// The worker died or was given up, for this reason. Only a restart helps.
    Down(Error),
}

#[derive(Default)]
struct Loaded {
    modules: FxHashSet<u32>,
    functions: FxHashMap<u32, (u32, FunctionInfo)>,
    graphs: FxHashSet<u32>,
    attached: Vec<(Arc<HostMemory>, u64)>,
    has_matrix_library: bool,
}

impl Proxy {
    /// Returns at once, while the device starts.
    pub fn start(environment: &Environment, choice: DeviceChoice) -> Result<Self> {
        let board = Arc::new(HostMemory::create(BOARD_BYTES).map_err(broken)?);
        let mut proxy = Self {
            connection: Connection::start(environment, board.clone())?,
            environment: environment.clone(),
            choice,
            board,
            state: State::Waiting,
            sharing: Sharing::default(),
            has_opened: false,
            arena: None,
            slabs: BTreeMap::new(),
            loaded: Loaded::default(),
        };
        proxy.open().map(|()| proxy)
    }

    fn open(&mut self) -> Result<()> {
        self.connection.send(&Task::Open(self.choice))?;
        self.state = State::Started;
        Ok(())
    }

    /// Which device the worker found, and why not a GPU. This comes well before the device is ready. Call it once.
    pub fn identify(&mut self) -> Result<(DeviceInfo, Option<String>)> {
        let Found { info, no_gpu, sharing } = self.receive()?;
        (self.sharing, self.connection.uses_mps) = (sharing, sharing.uses_mps);
        self.choice = info.id().into();
        self.state = State::Identified;
        Ok((info, no_gpu))
    }

    pub fn board(&self) -> &Board {
        self.board.board()
    }

    pub fn board_memory(&self) -> Arc<HostMemory> {
        self.board.clone()
    }

    /// Whether `done` comes true of the board within `limit`.
    pub fn watch_board(&self, limit: Duration, done: impl Fn(&Board) -> bool) -> bool {
        spin_until(limit, || done(self.board()))
    }

    pub fn is_emulator(&self) -> bool {
        self.choice == DeviceChoice::Emulator
    }

    pub fn is_down(&self) -> bool {
        matches!(self.state, State::Down(_))
    }

    pub fn has_opened(&self) -> bool {
        self.has_opened
    }

    pub fn is_exclusive(&self) -> bool {
        self.sharing.is_exclusive
    }

    /// Has the next worker leave the device alone until it is needed.
    pub fn open_on_demand(&mut self) {
        self.has_opened = false;
    }

    /// Whether a new worker gets all memory back.
    pub fn keeps_memory(&self) -> bool {
        self.slabs.first_key_value().is_none_or(|(_, (_, memory))| memory.is_some())
    }

    pub fn diagnostics(&mut self) -> Vec<String> {
        self.connection.diagnostics()
    }

    /// Ends the worker and starts another, which gets the memory on first use. On return the board is final.
    pub fn restart(&mut self) -> Result<()> {
        self.connection.abandon();
        self.loaded = Loaded::default();
        self.state = State::Down(broken("it could not be restarted"));
        // Processes overlap where they may, since ending and starting both take the driver a while.
        if self.environment.worker_program.is_none() || self.sharing.is_exclusive {
            self.connection.await_end()?;
        }
        let next = Connection::start(&self.environment, self.board.clone())?;
        let mut last = std::mem::replace(&mut self.connection, next);
        // A device that would not open is tried again only when it is needed, since by then it may be free.
        let opens_now = std::mem::take(&mut self.has_opened);
        let asked = if opens_now { self.connection.send(&Task::Open(self.choice)) } else { Ok(()) };
        last.await_end().and(asked)?;
        self.state = if opens_now { State::Started } else { State::Waiting };
        Ok(())
    }

    fn go_down(&mut self, cause: Error) -> Error {
        self.state = State::Down(cause.clone());
        cause
    }

    fn make_ready(&mut self) -> Result<()> {
        match &self.state {
            State::Ready => Ok(()),
            State::Down(cause) => Err(cause.clone()),
            _ => self.hand_over().map_err(|cause| self.go_down(cause)),
        }
    }

    fn hand_over(&mut self) -> Result<()> {
        if matches!(self.state, State::Waiting) {
            self.open()?;
        }
        if matches!(self.state, State::Started) {
            self.identify()?;
        }
        self.receive::<()>()?;
        if self.choice != DeviceChoice::Emulator {
            self.connection.spin_for_replies();
        }
        (self.state, self.has_opened) = (State::Ready, true);
        if let Some(Span { address, bytes }) = self.arena {
            self.call::<u64>(&Request::Reserve { wanted: Some(address), bytes })?;
        }
        let slabs: Vec<Span> = self.slabs.values().map(|(span, _)| *span).collect();
        slabs.into_iter().try_for_each(|span| match &self.slabs[&span.address].1 {
            Some(memory) => {
                self.connection.channel().send_descriptor(memory).map_err(broken)?;
                self.call(&Request::AdoptMemory(span))
            }
            None => self.create_piece(span),
        })
    }

    fn send(&mut self, request: &impl Serialize) -> Result<()> {
        self.make_ready()?;
        self.connection.send(request).map_err(|cause| self.go_down(cause))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.connection.receive().map_err(|cause| self.go_down(cause))?
    }

    fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.send(request)?;
        self.receive()
    }

    pub fn submit(&mut self, id: u64, action: &Action) -> Result<()> {
        self.send(&Borrowed::Submit { id, action })
    }

    pub fn wait(&mut self) -> Result<Observations> {
        let outcome = self.call(&Request::Wait);
        self.connection.forward_output();
        outcome
    }

    /// Reserves the first of `sizes` that the device has the addresses for, once.
    pub fn reserve(&mut self, sizes: impl IntoIterator<Item = u64>) -> Result<Span> {
        let mut refusal = None;
        for bytes in sizes {
            match self.call(&Request::Reserve { wanted: None, bytes }) {
                Ok(address) => return Ok(*self.arena.insert(Span { address, bytes })),
                Err(error) if self.is_down() => return Err(error),
                Err(error) => refusal = Some(error.to_string()),
            }
        }
        Err(Error::new(ErrorKind::OutOfMemory, "the driver gives no addresses for arrays").notes(refusal))
    }

    pub fn create_memory(&mut self, span: Span) -> Result<()> {
        let whole = self.create_piece(span);
        let is_refused = whole.as_ref().is_err_and(|error| error.kind == ErrorKind::OutOfMemory);
        let may_split = is_refused && span.bytes > PIECE && self.choice != DeviceChoice::Emulator;
        if !may_split || self.free_memory()? < span.bytes {
            return whole;
        }
        let mut starts = (span.address..span.end()).step_by(PIECE as usize);
        starts
            .try_for_each(|address| self.create_piece(Span { address, bytes: PIECE.min(span.end() - address) }))
            .inspect_err(|_| drop(self.release_memory(span)))
    }

    fn create_piece(&mut self, span: Span) -> Result<()> {
        let exported: bool = self.call(&Request::CreateMemory(span))?;
        let memory = exported.then(|| self.connection.channel().receive_descriptor()).transpose();
        let memory = memory.map_err(|cause| self.go_down(broken(cause)))?;
        self.slabs.insert(span.address, (span, memory));
        Ok(())
    }

    pub fn release_memory(&mut self, span: Span) -> Result<()> {
        let is_mapped = matches!(self.state, State::Ready);
        let pieces = self.slabs.extract_if(span.address..span.end(), |_, _| true).map(|(_, (piece, _))| piece);
        let pieces: Vec<Span> = pieces.collect();
        pieces.into_iter().filter(|_| is_mapped).try_for_each(|piece| self.send(&Request::ReleaseMemory(piece)))
    }

    pub fn free_memory(&mut self) -> Result<u64> {
        self.call(&Request::FreeMemory)
    }

    /// Where this worker's device sees `memory`.
    pub fn address_of(&mut self, memory: &Arc<HostMemory>) -> Result<u64> {
        if let Some((_, address)) = self.loaded.attached.iter().find(|(known, _)| Arc::ptr_eq(known, memory)) {
            return Ok(*address);
        }
        let address = if Arc::ptr_eq(memory, &self.board) {
            self.call(&Request::AttachBoard)?
        } else {
            self.make_ready()?;
            self.connection.channel().send_descriptor(memory.as_fd()).map_err(|cause| self.go_down(broken(cause)))?;
            self.call(&Request::Attach)?
        };
        self.loaded.attached.push((memory.clone(), address));
        Ok(address)
    }

    pub fn has_module(&self, module: u32) -> bool {
        self.loaded.modules.contains(&module)
    }

    pub fn load(&mut self, module: u32, image: Image) -> Result<()> {
        let _compiling = self.environment.interrupt.compiling();
        self.call::<()>(&Request::Load(module, image))?;
        self.loaded.modules.insert(module);
        Ok(())
    }

    pub fn load_many(&mut self, mut images: Vec<(u32, Image)>) -> Result<()> {
        images.retain(|(module, _)| !self.has_module(*module));
        let loaded: Vec<u32> = self.call(&Request::LoadMany(images))?;
        self.loaded.modules.extend(loaded);
        Ok(())
    }

    pub fn unload(&mut self, module: u32) -> Result<()> {
        self.loaded.functions.retain(|_, (owner, _)| *owner != module);
        if self.loaded.modules.remove(&module) { self.send(&Request::Unload(module)) } else { Ok(()) }
    }

    pub fn bound(&self, function: u32) -> Option<FunctionInfo> {
        self.loaded.functions.get(&function).map(|(_, info)| *info)
    }

    pub fn bind(&mut self, module: u32, entry: &str, function: u32) -> Result<FunctionInfo> {
        let info = self.call(&Request::Bind { module, entry: entry.into(), function })?;
        self.loaded.functions.insert(function, (module, info));
        Ok(info)
    }

    pub fn symbol(&mut self, module: u32, name: &str) -> Result<Span> {
        self.call(&Request::Symbol { module, name: name.into() })
    }

    pub fn has_graph(&self, graph: u32) -> bool {
        self.loaded.graphs.contains(&graph)
    }

    pub fn record(&mut self, graph: u32, steps: Vec<Step>) -> Result<()> {
        self.call::<()>(&Request::Record(graph, steps))?;
        self.loaded.graphs.insert(graph);
        Ok(())
    }

    pub fn drop_graph(&mut self, graph: u32) -> Result<()> {
        if self.loaded.graphs.remove(&graph) { self.call(&Request::Record(graph, vec![])) } else { Ok(()) }
    }

    pub fn time(&mut self, trial: Trial) -> Result<Vec<f64>> {
        self.call(&Request::Time(trial))
    }

    pub fn attributes(&mut self) -> Result<Vec<i32>> {
        self.call(&Request::Attributes)
    }

    pub fn encode_tensor_map(&mut self, map: &crate::device::TensorMap) -> Result<crate::device::Descriptor> {
        self.call(&Request::EncodeTensorMap(map.clone()))
    }

    pub fn raise_limit(&mut self, limit: Limit, bytes: u64) -> Result<()> {
        self.send(&Request::RaiseLimit(limit, bytes))
    }

    pub fn load_matrix_library(&mut self, path: &Path) -> Result<()> {
        if !self.loaded.has_matrix_library {
            self.call::<()>(&Request::LoadMatrixLibrary(path.into()))?;
            self.loaded.has_matrix_library = true;
        }
        Ok(())
    }
}
