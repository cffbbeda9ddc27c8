//! The threaded engine's allocator: within a parallel loop, a thread reuses the small blocks that it frees.
//!
//! Wasm's own allocator has one spin lock. A training step makes tens of thousands of small allocations,
//! and threads that queue for it are no faster than one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// Blocks come in multiples of this, and are aligned to it.
const GRAIN: usize = 8;
/// How many sizes of block have a list.
const SIZES: usize = 256;

thread_local! {
    /// For each size, the first free block. Each block holds the address of the next.
    static FREE: [Cell<*mut u8>; SIZES] = const { [const { Cell::new(null_mut()) }; SIZES] };
}

pub struct Recycling {
    /// Whether this thread will call [`release`]. Nothing thread-local is touched unless it will.
    pub active: fn() -> bool,
}

/// Which list serves this layout, if it is small.
fn list_for(layout: Layout) -> Option<usize> {
    let is_small = layout.size() <= GRAIN * SIZES && layout.align() <= GRAIN;
    is_small.then(|| (layout.size() - 1) / GRAIN)
}

/// What the system is asked for in place of `layout`. It is the same for all the blocks of one list.
fn rounded(layout: Layout) -> Layout {
    layout.align_to(GRAIN).map_or(layout, |aligned| aligned.pad_to_align())
}

/// Takes the first block off a list.
fn pop(first: &Cell<*mut u8>) -> Option<*mut u8> {
    let block = first.get();
    if block.is_null() {
        return None;
    }
    // SAFETY: `dealloc` wrote an address into each listed block, and nothing else refers to it.
    let next = unsafe { block.cast::<*mut u8>().read() };
    first.set(next);
    Some(block)
}

/// Gives this thread's free blocks back, since a small one that stayed could split the room for a large one.
pub fn release() {
    FREE.with(|free| {
        for (size, first) in (GRAIN..).step_by(GRAIN).zip(free) {
            while let Some(address) = pop(first) {
                // SAFETY: every listed block came from the system with this layout.
                unsafe { System.dealloc(address, Layout::from_size_align_unchecked(size, GRAIN)) };
            }
        }
    });
}

// SAFETY: every block is the system's, at least as large and as aligned as asked, and is on at most one list.
unsafe impl GlobalAlloc for Recycling {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(list) = list_for(layout)
            && (self.active)()
            && let Some(block) = FREE.with(|free| pop(&free[list]))
        {
            return block;
        }
        // SAFETY: the caller promises that the size is not zero.
        unsafe { System.alloc(rounded(layout)) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: `alloc` made the block with the same rounding, and a small one has room for an address.
        unsafe {
            match list_for(layout) {
                Some(list) if (self.active)() => {
                    let next = FREE.with(|free| free[list].replace(address));
                    address.cast::<*mut u8>().write(next);
                }
                _ => System.dealloc(address, rounded(layout)),
            }
        }
    }

    // The system can skip clearing fresh pages, and can grow a block where it lies.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises; a block that is not null has `layout.size()` bytes.
        unsafe {
            if list_for(layout).is_none() {
                return System.alloc_zeroed(rounded(layout));
            }
            let address = self.alloc(layout);
            if !address.is_null() {
                address.write_bytes(0, layout.size());
            }
            address
        }
    }

    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a valid size, and both sizes are rounded as `alloc` rounds them.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            System.realloc(address, rounded(layout), rounded(wanted).size())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_block_is_reused_cleared_and_grown_until_it_is_released() {
        let allocator = Recycling { active: || true };
        let bytes = |size| Layout::array::<u8>(size).unwrap();
        let listed = || FREE.with(|free| free.iter().filter(|first| !first.get().is_null()).count());
        // SAFETY: each block is used within its size, and freed once with its layout.
        unsafe {
            let [first, second, large] = [17, 24, 2049].map(|size| allocator.alloc(bytes(size)));
            first.write_bytes(7, 17);
            allocator.dealloc(second, bytes(24));
            allocator.dealloc(first, bytes(17));
            allocator.dealloc(large, bytes(2049));
            assert_eq!(listed(), 1);

            assert_eq!(allocator.alloc_zeroed(bytes(20)), first);
            first.add(19).write(5);
            let grown = allocator.realloc(first, bytes(20), 5000);
            assert_eq!(std::slice::from_raw_parts(grown, 20), [[0; 19].as_slice(), &[5]].concat());
            allocator.dealloc(allocator.realloc(grown, bytes(5000), 1), bytes(1));
        }
        assert_eq!(listed(), 2);
        release();
        assert_eq!(listed(), 0);
    }
}
