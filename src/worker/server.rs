//! The worker's side: requests in, calls of a device out.

use super::protocol::{DeviceChoice, Found, GpuList, Request, Task, WORKER_ARGUMENT, broken};
use crate::base::{Error, ErrorKind, Fault, Result};
use crate::child::{self, Channel};
use crate::cuda::{self, Discovery, Gpu, Sharing};
use crate::device::{Attachments, BATCH, Device, DeviceId, HostMemory, Observations, Step};
use crate::emulator::{self, Emulator};
use crate::fail;
use serde::Serialize;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::sync::{Arc, Once};
use std::time::Duration;

static IS_MPS_CLIENT: AtomicBool = AtomicBool::new(false);

/// Serves as a worker and exits, if this process was started as one.
pub fn serve_if_requested() {
    let Some(channel) = child::channel_to_parent(WORKER_ARGUMENT, end) else { return };
    if let Err(error) = channel.map_err(broken).and_then(|channel| serve(channel, None)) {
        eprintln!("{error}");
    }
    end();
}

/// Two threads may come here at once, and then the second waits for the first.
fn end() {
    static LEAVING: Once = Once::new();
    if IS_MPS_CLIENT.load(SeqCst) {
        LEAVING.call_once(cuda::leave_mps);
    }
    child::kill_this_process();
}

/// Serves one task. A thread, which cannot be killed, is given a flag that ends it.
pub fn serve(channel: Channel, abandoned: Option<Arc<AtomicBool>>) -> Result<()> {
    let board = Arc::new(channel.receive_descriptor().and_then(HostMemory::open).map_err(broken)?);
    let output = File::from(channel.receive_descriptor().map_err(broken)?);
    let mut line = Line {
        channel,
        nap: abandoned.as_ref().map(|_| Duration::from_millis(200)),
        abandoned: abandoned.unwrap_or_default(),
    };
    let choice = match line.receive(|| {})? {
        Task::ListGpus => return line.reply(list_gpus()),
        Task::Open(choice) => choice,
    };
    let found = find(choice);
    let id = found.as_ref().map(|found| found.info.id()).map_err(Error::clone);
    IS_MPS_CLIENT.store(found.as_ref().is_ok_and(|found| found.sharing.uses_mps), SeqCst);
    line.reply(found)?;
    let attachments = Attachments { board: board.clone(), output, abandoned: line.abandoned.clone() };
    let opened: Result<Box<dyn Device>> = match id? {
        DeviceId::Gpu(ordinal) => Gpu::open(ordinal, attachments).map(|gpu| Box::new(gpu) as _),
        DeviceId::Emulator => Ok(Box::new(Emulator::new(attachments))),
    };
    line.reply(opened.as_ref().map(|_| ()).map_err(Error::clone))?;
    Server { device: opened?, line, board, backlog: Vec::new(), refusal: None }.run()
}

fn list_gpus() -> Result<GpuList> {
    Ok(match cuda::discover()? {
        Discovery::Gpus(count) => Ok((0..count).map(cuda::describe).collect()),
        Discovery::NoGpu(reason) => Err(reason.into()),
    })
}

fn find(choice: DeviceChoice) -> Result<Found> {
    let emulator = |no_gpu| Ok(Found { info: emulator::info(), no_gpu, sharing: Sharing::default() });
    let ordinal = match choice {
        DeviceChoice::Emulator => return emulator(None),
        DeviceChoice::Auto => 0,
        DeviceChoice::Gpu(ordinal) => ordinal,
    };
    let (reason, headline) = match cuda::discover()? {
        Discovery::Gpus(count) if ordinal < count => {
            let info = cuda::describe(ordinal)?;
            let Some(need) = cuda::missing_support(ordinal)? else {
                return Ok(Found { info, no_gpu: None, sharing: Sharing::of(ordinal) });
            };
            let reason = format!("the driver of {} does not support {need}", info.name);
            (reason, format!("GPU {ordinal} cannot be used"))
        }
        Discovery::Gpus(count) => fail!(Device, "there is no GPU {ordinal}: they are numbered 0 to {}", count - 1),
        Discovery::NoGpu(reason) => (reason.into(), format!("there is no GPU {ordinal}")),
    };
    if choice == DeviceChoice::Auto {
        return emulator(Some(reason));
    }
    Err(Error::new(ErrorKind::Device, format!("{headline}: {reason}")).note("the device \"emulator\" runs without one"))
}

/// The channel, as patient as a worker should be.
struct Line {
    channel: Channel,
    abandoned: Arc<AtomicBool>,
    nap: Option<Duration>,
}

impl Line {
    fn patience(abandoned: &AtomicBool, nap: Option<Duration>) -> Result<Option<Duration>> {
        if abandoned.load(Relaxed) { Err(broken("it was given up")) } else { Ok(nap) }
    }

    fn receive<T: serde::de::DeserializeOwned>(&mut self, mut before_sleep: impl FnMut()) -> Result<T> {
        Self::patience(&self.abandoned, None)?;
        self.channel.receive(&mut || {
            before_sleep();
            Self::patience(&self.abandoned, self.nap)
        })
    }

    fn reply<T: Serialize>(&mut self, result: Result<T>) -> Result<()> {
        self.channel.send(&result, &mut || Self::patience(&self.abandoned, self.nap))
    }
}

struct Server {
    device: Box<dyn Device>,
    line: Line,
    board: Arc<HostMemory>,
    /// Steps that are held back while more are already waiting.
    backlog: Vec<Step>,
    /// A step that the device would not take. Those behind it would read what it never wrote, so they are dropped.
    refusal: Option<Fault>,
}

impl Server {
    fn run(mut self) -> Result<()> {
        loop {
            let request = self.line.receive(|| self.device.idle())?;
            if !matches!(request, Request::Submit(_)) {
                self.submit_backlog();
            }
            self.handle(request)?;
        }
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        let Self { device, line, .. } = self;
        let descriptor = |line: &Line| line.channel.receive_descriptor().map_err(broken);
        match request {
            Request::Submit(step) => {
                self.backlog.push(step);
                if self.backlog.len() == BATCH || !self.line.channel.has_message() {
                    self.submit_backlog();
                }
                Ok(())
            }
            Request::Wait => {
                let outcome = self.wait();
                self.line.reply(outcome)
            }
            Request::Reserve { wanted, bytes } => line.reply(device.reserve(wanted, bytes)),
            Request::CreateMemory(span) => {
                let send = |memory| line.channel.send_descriptor(memory).map_err(broken);
                let exported = device.create_memory(span).and_then(|memory| memory.map(send).transpose());
                line.reply(exported.map(|sent| sent.is_some()))
            }
            Request::AdoptMemory(span) => line.reply(device.adopt_memory(span, descriptor(line)?)),
            // These fail only on a device that has faulted, which the next wait reports.
            Request::ReleaseMemory(span) => device.release_memory(span).or(Ok(())),
            Request::Unload(module) => device.unload(module).or(Ok(())),
            Request::FreeMemory => line.reply(device.free_memory()),
            Request::AttachBoard => line.reply(device.attach(self.board.clone())),
            Request::Attach => {
                let memory = HostMemory::open(descriptor(line)?).map_err(broken);
                line.reply(memory.and_then(|memory| device.attach(Arc::new(memory))))
            }
            Request::Load(module, image) => line.reply(device.load(module, image)),
            Request::LoadMany(images) => line.reply(Ok(device.load_many(images))),
            Request::Bind { module, entry, function } => line.reply(device.bind(module, &entry, function)),
            Request::Symbol { module, name } => line.reply(device.symbol(module, &name)),
            Request::Record(graph, steps) => line.reply(device.record(graph, steps)),
            Request::Attributes => line.reply(Ok(device.attributes())),
            Request::EncodeTensorMap(map) => line.reply(device.encode_tensor_map(&map)),
            Request::RaiseLimit(limit, bytes) => {
                device.raise_limit(limit, bytes);
                Ok(())
            }
            Request::Time(trial) => line.reply(device.time(&trial)),
            Request::LoadMatrixLibrary(path) => line.reply(device.load_matrix_library(&path)),
        }
    }

    fn submit_backlog(&mut self) {
        if self.refusal.is_none()
            && let Err((step, error)) = submit_all(&mut *self.device, &self.backlog)
        {
            let kind = if error.kind == ErrorKind::Device { ErrorKind::DeviceFault } else { error.kind };
            self.refusal = Some(Fault::of_step(kind, step, error.headline.clone()));
            self.board.board().faulted.fetch_max(1, Release);
        }
        self.backlog.clear();
    }

    fn wait(&mut self) -> Result<Observations> {
        let mut outcome = self.device.wait()?;
        // After a fault the driver refuses everything, and then the fault is the news.
        if let Some(refusal) = self.refusal.take().filter(|_| !outcome.fatal) {
            self.board.board().finished.fetch_min(refusal.step - 1, Release);
            outcome.faults.push(refusal);
            outcome.fatal = true;
        }
        Ok(outcome)
    }
}

/// An error comes with the first step that was not queued.
fn submit_all(device: &mut dyn Device, steps: &[Step]) -> Result<(), (u64, Error)> {
    if let Ok(batch) = <&[Step; BATCH]>::try_from(steps)
        && device.submit_batch(batch).map_err(|error| (batch[0].id, error))?
    {
        return Ok(());
    }
    steps.iter().try_for_each(|step| device.submit(step).map_err(|error| (step.id, error)))
}
