//! Which lane touches what.

use super::names::{Element, Line, Names};
use super::{Filter, MOST_ROWS, Trace, WARP};
use crate::base::{AccessKind, Dim3, Error, ErrorKind, Result};
use crate::emulator::trace::{WarpAccess, position};
use std::sync::Arc;

/// One instruction of one warp.
pub struct Requested {
    pub names: Arc<Names>,
    pub access: WarpAccess,
}

pub struct Accesses {
    pub requests: Vec<Requested>,
    /// A request's number and a lane of it.
    pub lanes: Vec<(u32, u8)>,
}

impl Requested {
    pub fn line(&self) -> Line {
        self.names.line(self.access.pc)
    }

    pub fn operation(&self) -> &'static str {
        match self.access.kind {
            AccessKind::Load => "load",
            AccessKind::Store => "store",
            AccessKind::Atomic => "atomic",
        }
    }

    pub fn element_at(&self, address: u64) -> Option<Element> {
        self.names.element(self.access.space, address, Some(self.access.pc))
    }

    pub fn thread(&self, lane: usize) -> Dim3 {
        position((self.access.warp * WARP + lane) as u64, self.names.launched.launch().block)
    }

    pub fn block(&self) -> Dim3 {
        position(self.access.block, self.names.launched.launch().grid)
    }
}

impl Trace {
    /// To global, constant and shared memory, in the order in which they run.
    pub fn accesses(&self, filter: &Filter) -> Result<Accesses> {
        let (mut requests, mut lanes) = (vec![], vec![]);
        for (names, selection) in self.select(filter)? {
            let room = MOST_ROWS - lanes.len();
            for access in
                self.rerun(names.launched.position, Some(&names.code), |rerun| rerun.accesses(selection, room))?
            {
                lanes.extend(access.addresses().map(|(lane, _)| (requests.len() as u32, lane as u8)));
                requests.push(Requested { names: names.clone(), access });
            }
            if lanes.len() > MOST_ROWS {
                return Err(Error::new(
                    ErrorKind::OutOfMemory,
                    format!("there are more than {MOST_ROWS} such accesses, the limit"),
                )
                .note("choose fewer, as with #{line: 7, block: 0, warp: 0}; traffic(|| …) counts them all"));
            }
        }
        Ok(Accesses { requests, lanes })
    }
}
