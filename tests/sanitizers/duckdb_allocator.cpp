// Replaces the functions of DuckDB's default allocator. Theirs use a jemalloc of its own, in which the sanitizers would
// see neither where a vector's buffer ends nor when it is freed.

#include <cstdlib>

// NOLINTBEGIN(misc-use-internal-linkage): the dynamic linker calls these, by their labels
#pragma GCC visibility push(default)
void *Allocate(void *, size_t size) asm("_ZN6duckdb9Allocator15DefaultAllocateEPNS_20PrivateAllocatorDataEm");
void *Reallocate(void *, void *memory, size_t,
                 size_t size) asm("_ZN6duckdb9Allocator17DefaultReallocateEPNS_20PrivateAllocatorDataEPhmm");
void Free(void *, void *memory, size_t) asm("_ZN6duckdb9Allocator11DefaultFreeEPNS_20PrivateAllocatorDataEPhm");
#pragma GCC visibility pop
// NOLINTEND(misc-use-internal-linkage)

void *Allocate(void *, size_t size) {
	return std::malloc(size);
}

void *Reallocate(void *, void *memory, size_t, size_t size) {
	return std::realloc(memory, size);
}

void Free(void *, void *memory, size_t) {
	std::free(memory);
}
