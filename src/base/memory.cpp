#include "base/memory.hpp"

#include "duckdb/storage/buffer_manager.hpp"

#include <fstream>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

//! Null unless the process allocates with jemalloc, as the keyjoin program does.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] int mallctl(const char *, void *, size_t *, void *, size_t);

namespace keyjoin {

RawMemory AllocateForRandomReads(idx_t bytes) {
	const bool is_huge = bytes >= HUGE_PAGE_BYTES;
	void *memory = nullptr;
	if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : alignof(std::max_align_t), bytes) != 0) {
		throw std::bad_alloc();
	}
	if (is_huge) {
		madvise(memory, bytes, MADV_HUGEPAGE);
	}
	return {static_cast<char *>(memory), free};
}

idx_t MemoryLimit(ClientContext &context) {
	return BufferManager::GetBufferManager(context).GetMaxMemory();
}

void ReturnFreedMemory() {
	// The number stands for all arenas.
	mallctl ? mallctl("arena.4096.purge", nullptr, nullptr, nullptr, 0) : malloc_trim(0);
}

void ReturnFreedMemoryNowAndThen() {
	using std::chrono::steady_clock;
	static std::atomic last = steady_clock::now();
	const auto now = steady_clock::now();
	if (auto seen = last.load(); now - seen > std::chrono::minutes(1) && last.compare_exchange_strong(seen, now)) {
		ReturnFreedMemory();
	}
}

void ReturnFreedMemoryIfOverLimit(ClientContext &context) {
	idx_t mapped_pages = 0;
	idx_t resident_pages = 0;
	idx_t file_pages = 0;
	std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages >> file_pages;
	if ((resident_pages - file_pages) * static_cast<idx_t>(getpagesize()) > MemoryLimit(context)) {
		ReturnFreedMemory();
	}
}

MemoryReservation::MemoryReservation(ClientContext &context, idx_t first_bytes)
    : buffers(BufferManager::GetBufferManager(*context.db)) {
	Resize(first_bytes);
}

MemoryReservation::~MemoryReservation() {
	buffers.FreeReservedMemory(bytes);
}

void MemoryReservation::Resize(idx_t new_bytes) {
	new_bytes > bytes ? buffers.ReserveMemory(new_bytes - bytes) : buffers.FreeReservedMemory(bytes - new_bytes);
	bytes = new_bytes;
}

} // namespace keyjoin
