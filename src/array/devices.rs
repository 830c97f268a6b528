//! The devices of one engine: which there are, which are open, and which takes new arrays.

use super::Backend;
use crate::base::{Environment, Result};
use crate::compile::Compiler;
use crate::device::{DeviceId, DeviceInfo, DeviceKind};
use crate::fail;
use crate::runtime::Starting;
use crate::worker::{DeviceChoice, list_gpus};
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Devices {
    environment: Environment,
    compiler: Arc<Compiler>,
    first_choice: DeviceChoice,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    starting: Option<Starting>,
    /// The first choice comes first.
    open: Vec<Arc<Backend>>,
    current: usize,
    gpus: Option<Vec<DeviceInfo>>,
}

impl Devices {
    pub fn new(environment: Environment, compiler: Arc<Compiler>, first_choice: DeviceChoice) -> Self {
        Self { environment, compiler, first_choice, state: Mutex::default() }
    }

    /// Starts the first device in the background. If that fails, its first use says why.
    pub fn start(&self) {
        let mut state = self.state.lock();
        if state.open.is_empty() && state.starting.is_none() {
            state.starting = Starting::new(&self.environment, self.first_choice).ok();
        }
    }

    pub fn current(&self) -> Result<Arc<Backend>> {
        let mut state = self.state.lock();
        if state.open.is_empty() {
            let starting =
                state.starting.take().map_or_else(|| Starting::new(&self.environment, self.first_choice), Ok);
            state.open.push(Backend::new(starting?.identify(self.compiler.clone())?));
        }
        Ok(state.open[state.current].clone())
    }

    /// The choice of the first device, until that has been opened.
    pub fn unopened_choice(&self) -> Option<DeviceChoice> {
        self.state.lock().open.is_empty().then_some(self.first_choice)
    }

    /// Those that have been used.
    pub fn opened(&self) -> Vec<Arc<Backend>> {
        self.state.lock().open.clone()
    }

    /// The GPUs, or the emulator alone if the engine started on it.
    pub fn list(&self) -> Result<Vec<DeviceInfo>> {
        self.current()?;
        let mut state = self.state.lock();
        let first = state.open[0].runtime().info().clone();
        if first.kind == DeviceKind::Emulator {
            return Ok(vec![first]);
        }
        if state.gpus.is_none() {
            state.gpus = Some(list_gpus(&self.environment)?.unwrap_or_default().into_iter().collect::<Result<_>>()?);
        }
        Ok(state.gpus.clone().unwrap_or_default())
    }

    /// The device at this place in the list.
    pub fn numbered(&self, index: usize) -> Result<DeviceInfo> {
        self.current()?;
        let first = self.state.lock().open[0].runtime().info().clone();
        if first.index as usize == index {
            return Ok(first);
        }
        let list = self.list()?;
        match list.get(index) {
            Some(info) => Ok(info.clone()),
            None => fail!(Argument, "there is no device {index}: device_count() is {}", list.len()),
        }
    }

    pub fn open(&self, choice: DeviceChoice) -> Result<Arc<Backend>> {
        self.current()?;
        let mut state = self.state.lock();
        let is_chosen = |id: DeviceId| choice == DeviceChoice::Auto || choice == id.into();
        if let Some(backend) = state.open.iter().find(|backend| is_chosen(backend.runtime().info().id())) {
            return Ok(backend.clone());
        }
        let runtime = Starting::new(&self.environment, choice)?.identify(self.compiler.clone())?;
        Ok(state.open.push_mut(Backend::new(runtime)).clone())
    }

    pub fn select(&self, choice: DeviceChoice) -> Result<()> {
        let backend = self.open(choice)?;
        let mut state = self.state.lock();
        state.current = state.open.iter().position(|open| Arc::ptr_eq(open, &backend)).unwrap_or_default();
        Ok(())
    }
}
