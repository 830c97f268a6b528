//! Any device in a child process, and the proxy that restarts it.
//!
//! After a real fault a process can never use its GPU again, and an endless kernel ends only with its process. So the
//! process that holds the user's variables never opens a device. It holds the descriptors of the device's memory, which
//! a new worker maps at the same addresses.

mod connection;
mod protocol;
mod proxy;
mod server;

pub use protocol::DeviceChoice;
pub use proxy::{Proxy, list_gpus};
pub use server::serve_if_requested;
