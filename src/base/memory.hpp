#pragma once

#include "base/duckdb.hpp"

namespace keyjoin {

//! `memory_limit`, in bytes. Whatever holds rows sizes itself by a share of it.
idx_t MemoryLimit(ClientContext &context);

//! Hands what the allocator keeps back to the kernel. Later work then has to fault its buffers in again.
void ReturnFreedMemory();
//! Does so at most once a minute, so that a peak does not last.
void ReturnFreedMemoryNowAndThen();
//! The allocator keeps what a thread frees for that thread's own use. Large rows that pass from thread to thread, and
//! to the disk and back, would so take `memory_limit` several times over. Whatever handles such rows calls this often.
void ReturnFreedMemoryIfOverLimit(ClientContext &context);

using RawMemory = std::unique_ptr<char[], decltype(&free)>;
inline constexpr idx_t HUGE_PAGE_BYTES = idx_t {2} << 20;
//! Uninitialized memory that is read at random. From HUGE_PAGE_BYTES on it asks for huge pages, as small ones would
//! cost a walk of the page table for nearly every read.
RawMemory AllocateForRandomReads(idx_t bytes);

//! Counts memory that DuckDB did not allocate against `memory_limit`, so that DuckDB spills that much sooner.
class MemoryReservation {
public:
	explicit MemoryReservation(ClientContext &context, idx_t first_bytes = 0);
	MemoryReservation(const MemoryReservation &) = delete;
	~MemoryReservation();

	//! Throws OutOfMemoryException, and keeps the old size, if DuckDB cannot make room.
	void Resize(idx_t new_bytes);
	idx_t Bytes() const {
		return bytes;
	}

private:
	BufferManager &buffers;
	idx_t bytes = 0;
};

} // namespace keyjoin
