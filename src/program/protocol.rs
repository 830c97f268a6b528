//! What a program's process and the session say to each other.
//!
//! The process sends a [`Message`], and then carries out [`Order`]s until one returns. The session reads and writes
//! the program's memory directly, so a call's arguments travel as they are, pointers included.

use crate::base::AccessKind;
use crate::device::Span;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::path::PathBuf;

/// The first argument of a process that is to run a program.
pub const PROGRAM_ARGUMENT: &str = "--rhai-cuda-program";

/// The first message to the process. The descriptor of its standard input comes with it.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub path: PathBuf,
    /// It is an executable on the real runtime, and not a shared object.
    pub is_native: bool,
    /// The first is the program's name.
    pub arguments: Vec<String>,
    /// Each read of C's `stdin` becomes a [`Message::WantsInput`].
    pub asks_for_input: bool,
    /// Somebody watches the output, though it is no terminal.
    pub is_line_buffered: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// `function` is a place in the table of the API, and `arguments` are its encoded parameters.
    Call {
        thread: u32,
        function: u16,
        arguments: SmallVec<[u8; 96]>,
    },
    /// Answered with [`Order::Return`] of 1 if the thread is to try the access again, and of 0 if it is to die.
    Signal {
        number: i32,
        address: u64,
        access: AccessKind,
    },
    WantsInput,
    CannotStart(String),
    /// An order has been carried out.
    Reply(Vec<u64>),
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Ends a message, with no reply.
    Return(i32),
    /// Ends a [`Message::WantsInput`]. No bytes means the end of the input.
    Input(Vec<u8>),
    /// Replies with where the shared object starts and ends.
    Locate,
    /// Replies with 1 if an address lies beyond the end of the main stack.
    IsPastStack(u64),
    /// Replies with a return address and a stack pointer for each frame, the innermost first.
    Backtrace,
    /// Replies with the start and size of the heap block at an address; with 0 alone if it is on a stack; or nothing.
    FindBlock(u64),
    /// Maps the file whose descriptor is on the socket. Replies with 1 if the addresses were free.
    Map(Span),
    /// Replies with 1 if that succeeded.
    Protect(Span, Protection),
    Unmap(Span),
    /// Writes to C's `stdout`, where it takes its place among the host code's own text.
    Print(String),
    Flush,
    CallBack {
        function: u64,
        arguments: [u64; 3],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Protection {
    NoAccess,
    ReadOnly,
    Open,
}

/// A `cudaError_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Status(pub i32);

macro_rules! statuses {
    ($($constant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $constant: Self = Self($code);)*

            /// As `cudaGetErrorName` and `cudaGetErrorString` give them.
            pub fn name_and_text(self) -> [&'static std::ffi::CStr; 2] {
                match self {
                    $(Self::$constant => [$name, $text],)*
                    _ => [c"unrecognized error code"; 2],
                }
            }
        }
    };
}

impl Status {
    /// The nearest `cublasStatus_t`.
    pub fn for_cublas(self) -> i32 {
        match self {
            Self::INVALID_VALUE | Self::BAD_HANDLE => 7,
            Self::NOT_SUPPORTED => 15,
            _ => 13,
        }
    }
}

statuses! {
    SUCCESS = 0, c"cudaSuccess", c"no error";
    INVALID_VALUE = 1, c"cudaErrorInvalidValue", c"invalid argument";
    NO_MEMORY = 2, c"cudaErrorMemoryAllocation", c"out of memory";
    NOT_INITIALISED = 3, c"cudaErrorInitializationError", c"initialization error";
    BAD_CONFIGURATION = 9, c"cudaErrorInvalidConfiguration", c"invalid configuration argument";
    BAD_PITCH = 12, c"cudaErrorInvalidPitchValue", c"invalid pitch argument";
    BAD_SYMBOL = 13, c"cudaErrorInvalidSymbol", c"invalid device symbol";
    BAD_CHANNELS = 20, c"cudaErrorInvalidChannelDescriptor", c"invalid channel descriptor";
    BAD_DIRECTION = 21, c"cudaErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy";
    BAD_FUNCTION = 98, c"cudaErrorInvalidDeviceFunction", c"invalid device function";
    NO_DEVICE = 100, c"cudaErrorNoDevice", c"no CUDA-capable device is detected";
    BAD_DEVICE = 101, c"cudaErrorInvalidDevice", c"invalid device ordinal";
    BAD_HANDLE = 400, c"cudaErrorInvalidResourceHandle", c"invalid resource handle";
    ILLEGAL_STATE = 401, c"cudaErrorIllegalState", c"the operation cannot be performed in the present state";
    NOT_READY = 600, c"cudaErrorNotReady", c"device not ready";
    ILLEGAL_ADDRESS = 700, c"cudaErrorIllegalAddress", c"an illegal memory access was encountered";
    OUT_OF_RESOURCES = 701, c"cudaErrorLaunchOutOfResources", c"too many resources requested for launch";
    ASSERTION = 710, c"cudaErrorAssert", c"device-side assert triggered";
    NOT_REGISTERED = 713, c"cudaErrorHostMemoryNotRegistered", c"pointer does not correspond to a registered memory region";
    MISALIGNED = 716, c"cudaErrorMisalignedAddress", c"misaligned address";
    LAUNCH_FAILURE = 719, c"cudaErrorLaunchFailure", c"unspecified launch failure";
    GRID_TOO_LARGE = 720, c"cudaErrorCooperativeLaunchTooLarge", c"too many blocks in cooperative launch";
    NOT_PERMITTED = 800, c"cudaErrorNotPermitted", c"operation not permitted";
    NOT_SUPPORTED = 801, c"cudaErrorNotSupported", c"operation not supported";
    BAD_CLUSTER = 912, c"cudaErrorInvalidClusterSize", c"a kernel launch error has occurred due to cluster misconfiguration";
    CAPTURING = 900, c"cudaErrorStreamCaptureUnsupported", c"operation not permitted when stream is capturing";
    CAPTURE_INVALIDATED = 901, c"cudaErrorStreamCaptureInvalidated", c"operation failed due to a previous error during capture";
    UNKNOWN = 999, c"cudaErrorUnknown", c"unknown error";
}
