//! The sizes of the program's heap blocks, so that a copy past the end of one can be named.
//!
//! The linker sends the program's own calls of `malloc`, `new` and their kin here (`--wrap`).

use crate::device::Span;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

/// Sizes by address.
static BLOCKS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub fn find(address: u64) -> Option<Span> {
    let span = BLOCKS.lock().range(..=address).next_back().map(|(&address, &bytes)| Span { address, bytes })?;
    (span.contains(address) || span.address == address).then_some(span)
}

fn note(block: *mut c_void, bytes: usize) -> *mut c_void {
    let (address, bytes) = (block.addr() as u64, bytes as u64);
    if address != 0 {
        let mut blocks = BLOCKS.lock();
        // A library may have freed a block of the program's unseen.
        while let Some((&start, &size)) = blocks.range(..address + bytes).next_back()
            && start + size > address
        {
            blocks.remove(&start);
        }
        blocks.insert(address, bytes);
    }
    block
}

fn forget(block: *mut c_void) -> *mut c_void {
    BLOCKS.lock().remove(&(block.addr() as u64));
    block
}

/// C++'s own operator, since it may throw. It is in the library that the program brought along.
fn cpp_operator(found: &OnceLock<usize>, symbol: &CStr) -> usize {
    *found.get_or_init(|| {
        // SAFETY: both names end in NUL, and the library is loaded already or harmless to load.
        unsafe { libc::dlsym(libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_NOW), symbol.as_ptr()).addr() }
    })
}

unsafe extern "C-unwind" fn new(bytes: usize) -> *mut c_void {
    static REAL: OnceLock<usize> = OnceLock::new();
    type New = unsafe extern "C-unwind" fn(usize) -> *mut c_void;
    // SAFETY: that is the operator's type.
    note(unsafe { std::mem::transmute::<usize, New>(cpp_operator(&REAL, c"_Znwm"))(bytes) }, bytes)
}

// Each of these passes the program's arguments on as they are, so it is as sound as the program's own call.

unsafe extern "C" fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: see above.
    note(unsafe { libc::malloc(bytes) }, bytes)
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: see above.
    note(unsafe { libc::calloc(count, size) }, count.saturating_mul(size))
}

unsafe extern "C" fn realloc(block: *mut c_void, bytes: usize) -> *mut c_void {
    // SAFETY: see above.
    note(unsafe { libc::realloc(forget(block), bytes) }, bytes)
}

unsafe extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    // SAFETY: see above.
    note(unsafe { libc::aligned_alloc(alignment, bytes) }, bytes)
}

unsafe extern "C" fn posix_memalign(block: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: see above. On success it has written the pointer.
    unsafe {
        let status = libc::posix_memalign(block, alignment, bytes);
        if status == 0 {
            note(*block, bytes);
        }
        status
    }
}

/// It serves every `delete` too, which is `free` in libstdc++.
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: see above.
    unsafe { libc::free(forget(block)) }
}

pub fn exports() -> Vec<(&'static str, usize)> {
    let mut exports = vec![
        ("__wrap_malloc", malloc as *const () as usize),
        ("__wrap_calloc", calloc as *const () as usize),
        ("__wrap_realloc", realloc as *const () as usize),
        ("__wrap_aligned_alloc", aligned_alloc as *const () as usize),
        ("__wrap_posix_memalign", posix_memalign as *const () as usize),
    ];
    exports.extend(["__wrap__Znwm", "__wrap__Znam"].map(|name| (name, new as *const () as usize)));
    let frees = ["__wrap_free", "__wrap__ZdlPv", "__wrap__ZdlPvm", "__wrap__ZdaPv", "__wrap__ZdaPvm"];
    exports.extend(frees.map(|name| (name, free as *const () as usize)));
    exports
}
