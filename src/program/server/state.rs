//! One run's state, and how a call fails.

use super::allocations::{Allocation, Allocations, Kind};
use super::faults::Faults;
use super::order::{Clock, LEGACY, StreamOrder};
use super::profile::Profile;
use super::site::Site;
use crate::array::{Array, Backend};
use crate::base::{DType, Dim3, Error, ErrorKind, SourceLine};
use crate::device::Texture;
use crate::kernel::Launcher;
use crate::nvcc::{Built, Parameter};
use crate::program::process::Guest;
use crate::program::protocol::Status;
use crate::ptx::Effects;
use crate::runtime::{Code, Module, Runtime};
use bytemuck::Pod;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

pub enum Failure {
    /// CUDA would refuse the call, with this status.
    Refused(Status, Error),
    /// The call returns this status, which is no new fault.
    Returns(Status),
    /// The call tells an earlier status, which does not become the last error again.
    Tells(Status),
    /// The device, the program's process or the user has stopped it.
    Broken(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

pub type Answer<T = ()> = Result<T, Failure>;

/// Refuses the call as an `api` fault.
pub fn refuse<T>(status: Status, headline: String, remedy: &str) -> Answer<T> {
    Err(Failure::Refused(status, Error::new(ErrorKind::Api, headline).note(remedy)))
}

/// Refuses a call that CUDA would take.
pub fn unsupported<T>(headline: String, remedy: &str) -> Answer<T> {
    Err(Failure::Refused(Status::NOT_SUPPORTED, Error::new(ErrorKind::Unsupported, headline).note(remedy)))
}

/// Refuses a handle that is not `what`, such as "an event".
pub fn bad_handle<T>(site: &Site, what: &str) -> Answer<T> {
    let headline = format!("{} was given {what} that was never created, or was destroyed", site.function);
    refuse(Status::BAD_HANDLE, headline, "create it before this call, and destroy it after its last use")
}

/// Work for a stream, which is given that stream. A graph keeps it, to run it many times.
pub type Task = Rc<dyn Fn(&mut Server, u64) -> Answer>;

/// A task in a graph, with the call that made it.
pub type Node = (Task, &'static str, Option<SourceLine>);

/// What a handle stands for. Streams are in [`StreamOrder`].
pub enum Object {
    Event(Event),
    Graph(Rc<Vec<Node>>),
    Texture(Texture),
    /// A `cudaArray_t`: pitched memory, read as this texture describes.
    Array(Texture),
    Blas {
        stream: u64,
        has_device_scalars: bool,
    },
}

#[derive(Default)]
pub struct Event {
    pub is_timed: bool,
    pub clock: Clock,
    /// The mark of its last record, and the time of that mark once the device has reached it.
    pub mark: Option<(u64, Option<f64>)>,
    /// The stream that began the capture in which it was last recorded.
    pub capture: Option<u64>,
}

pub struct Capture {
    /// The first began it.
    pub streams: Vec<u64>,
    pub nodes: Vec<Node>,
    pub is_invalid: bool,
}

/// A name in one of the program's modules.
#[derive(Clone)]
pub struct Symbol {
    pub module: usize,
    pub name: Arc<str>,
}

pub struct Kernel {
    pub name: Arc<str>,
    pub symbol: Symbol,
    pub launcher: Launcher,
    /// Each with its offset and size among the packed parameters.
    pub parameters: Vec<(Parameter, u32, u32)>,
    pub effects: Effects,
    /// Whether it has a volatile load of global memory.
    pub polls: bool,
    /// As `cudaFuncSetAttribute` allowed.
    pub most_dynamic_smem: Cell<Option<u32>>,
    pub allows_large_clusters: Cell<bool>,
    pub required_cluster: Cell<Option<Dim3>>,
}

pub struct Server {
    pub backend: Arc<Backend>,
    pub built: Arc<Built>,
    pub code: Arc<dyn Code>,
    pub guest: Guest,
    pub is_checked: bool,
    pub site: Site,
    pub thread: u32,
    pub faults: Faults,
    pub profile: Profile,
    pub allocations: Allocations,
    pub order: StreamOrder,
    pub captures: Vec<Capture>,
    pub objects: FxHashMap<u64, Object>,
    /// The events whose marks have no time yet.
    pub awaited_events: Vec<u64>,
    last_handle: u64,

    pub modules: Vec<Option<Arc<Module>>>,
    /// By the host address that stands for each: a kernel's stub, or a variable's shadow.
    pub symbols: FxHashMap<u64, Symbol>,
    pub kernels: FxHashMap<u64, Rc<Kernel>>,
    /// `__managed__` variables, each with the allocation that holds its value between launches.
    pub managed_variables: Vec<(Symbol, u64)>,
    /// What `cudaHostRegister` was given.
    pub registered: Vec<crate::device::Span>,
    pub attributes: Option<Vec<i32>>,
    pub limits: FxHashMap<i32, u64>,

    /// By thread.
    pub last_errors: FxHashMap<u32, Status>,
    /// After a fault that ends a CUDA context, every call of the device returns this.
    pub sticky: Option<Status>,
    /// Whether a launch has been queued since the device was last waited for.
    pub has_launched: bool,
    /// What kernels have printed and CUDA would not have flushed yet, and the latest launch that can print.
    pub printed: String,
    pub printer: Option<(Arc<str>, Option<SourceLine>)>,
    pub has_read_times: bool,
    pub has_noted_polling: bool,
}

/// Handles start here, far from any address or count, so that a texture's can be found among a launch's parameters.
const FIRST_HANDLE: u64 = 0x7E87 << 48;

impl Server {
    pub fn new(backend: Arc<Backend>, built: Arc<Built>, code: Arc<dyn Code>, guest: Guest, is_checked: bool) -> Self {
        let mut order = StreamOrder::default();
        order.add_stream(LEGACY, true);
        Self {
            site: Site::new(built.clone()),
            modules: vec![None; built.modules.len()],
            backend,
            built,
            code,
            guest,
            is_checked,
            order,
            thread: 0,
            faults: Faults::default(),
            profile: Profile::default(),
            allocations: Allocations::default(),
            captures: vec![],
            objects: FxHashMap::default(),
            awaited_events: vec![],
            last_handle: FIRST_HANDLE,
            symbols: FxHashMap::default(),
            kernels: FxHashMap::default(),
            managed_variables: vec![],
            registered: vec![],
            attributes: None,
            limits: FxHashMap::default(),
            last_errors: FxHashMap::default(),
            sticky: None,
            has_launched: false,
            printed: String::new(),
            printer: None,
            has_read_times: false,
            has_noted_polling: false,
        }
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        self.backend.runtime()
    }

    pub fn line(&mut self) -> Option<SourceLine> {
        self.site.line(&mut self.guest)
    }

    /// `error`, with the line of the call that is being served.
    pub fn here(&mut self, error: Error) -> Error {
        let line = self.line();
        self.site.show(error, line.as_ref(), "")
    }

    /// Notes a fault of the call that is being served, which goes on.
    pub fn report(&mut self, error: Error) {
        let error = self.here(error);
        self.faults.add(error);
    }

    /// What the source calls an argument of the call, or else `otherwise`.
    pub fn argument(&mut self, index: usize, otherwise: &str) -> String {
        self.site.arguments(&mut self.guest).into_iter().nth(index).unwrap_or_else(|| otherwise.into())
    }

    /// Such as "d was allocated at line 12".
    pub fn origin_of(&self, allocation: &Allocation) -> String {
        let (name, at) = (&allocation.name, |line: &Option<_>| self.site.script_line(line.as_ref()));
        match (&allocation.freed, allocation.kind) {
            (Some(freed), _) => format!("{name} was allocated at {}, and freed at {}", at(&allocation.line), at(freed)),
            (None, Kind::Symbol) => format!("{name} is a variable of {} bytes", allocation.span.bytes),
            (None, _) => {
                format!("{name} was allocated at {}, with {} bytes", at(&allocation.line), allocation.span.bytes)
            }
        }
    }

    /// Each allocation by its name, which a number follows where several have one.
    pub fn arrays(&self) -> Vec<(String, Array)> {
        let mut all: Vec<_> = self.allocations.all().filter(|allocation| allocation.kind != Kind::Symbol).collect();
        all.sort_by_key(|allocation| allocation.buffer.serial());
        let mut namesakes = FxHashMap::<&str, u32>::default();
        let named = all.into_iter().map(|allocation| {
            let (dtype, item) = (allocation.dtype.unwrap_or(DType::U8), allocation.item_bytes());
            let [offset, length] =
                [allocation.offset_of(allocation.span.address), allocation.span.bytes].map(|it| (it / item) as usize);
            let name = match *namesakes.entry(&allocation.name).and_modify(|count| *count += 1).or_insert(1) {
                1 => allocation.name.to_string(),
                number => format!("{}_{number}", allocation.name),
            };
            (name, Array::strided(&self.backend, allocation.buffer.clone(), dtype, offset, &[length], &[1]))
        });
        named.collect()
    }

    /// Fails if the context is dead.
    pub fn check_context(&self) -> Answer {
        self.sticky.map_or(Ok(()), |status| Err(Failure::Returns(status)))
    }

    pub fn new_handle(&mut self) -> u64 {
        self.last_handle += 1;
        self.last_handle
    }

    /// Makes a handle, and stores it at `out`.
    pub fn create(&mut self, out: u64, object: Object) -> Answer {
        let handle = self.new_handle();
        self.objects.insert(handle, object);
        self.put(out, handle)
    }

    /// Whether `cudaHostRegister` has pinned it.
    pub fn is_registered(&self, address: u64) -> bool {
        self.registered.iter().any(|span| span.contains(address))
    }

    /// Reads what a pointer argument points to.
    pub fn get<T: Pod>(&mut self, address: u64) -> Answer<T> {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Answer {
        if !self.guest.memory.read(address, into) {
            super::mirrors::open_at(self, address)?;
            self.guest.memory.read(address, into).then_some(()).ok_or_else(|| self.bad_pointer(address))?;
        }
        Ok(())
    }

    /// Stores a result through a pointer argument.
    pub fn put(&mut self, address: u64, value: impl Pod) -> Answer {
        self.write(address, bytemuck::bytes_of(&value))
    }

    /// The same, for a pointer that may be null.
    pub fn put_if_wanted(&mut self, address: u64, value: impl Pod) -> Answer {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Answer {
        if !self.guest.memory.write(address, data) {
            super::mirrors::open_at(self, address)?;
            self.guest.memory.write(address, data).then_some(()).ok_or_else(|| self.bad_pointer(address))?;
        }
        Ok(())
    }

    fn bad_pointer(&self, address: u64) -> Failure {
        let function = self.site.function;
        let error = match self.allocations.at(address) {
            Some(found) => {
                let headline =
                    format!("{function} needs a host variable, but got the address of {}", found.element(address));
                Error::new(ErrorKind::DevicePointer, headline)
                    .note("that is device memory: fill in a copy on the host, and cudaMemcpy it over")
            }
            None => Error::new(ErrorKind::Api, format!("{function} needs a variable's address, but got {address:#x}"))
                .note("is an & missing, as in cudaMalloc(&d, bytes)?"),
        };
        Failure::Refused(Status::INVALID_VALUE, error)
    }
}
