// These take the place of functions of DuckDB's library, and of ours that would bring in half of it.
#include "harness.hpp"

#include <cstdlib>

namespace duckdb {

//! It is a fault even where our code would catch it and give it a name.
[[gnu::visibility("default")]] InternalException::InternalException(const string &msg)
    : Exception(ExceptionType::INTERNAL, msg) {
	keyjoin::ReportFault("an InternalException: " + msg);
}

// AddressSanitizer cannot see the ends of the vectors that DuckDB's jemalloc hands out.

[[gnu::visibility("default")]] data_ptr_t Allocator::DefaultAllocate(PrivateAllocatorData *, idx_t size) {
	return static_cast<data_ptr_t>(malloc(size));
}

[[gnu::visibility("default")]] void Allocator::DefaultFree(PrivateAllocatorData *, data_ptr_t pointer, idx_t) {
	free(pointer);
}

[[gnu::visibility("default")]] data_ptr_t Allocator::DefaultReallocate(PrivateAllocatorData *, data_ptr_t pointer,
                                                                       idx_t, idx_t size) {
	return static_cast<data_ptr_t>(realloc(pointer, size));
}

} // namespace duckdb

namespace keyjoin {

unique_ptr<FileReader> OpenParquet(ClientContext &, const string &) {
	throw Unreadable("Parquet, whose parser is DuckDB's");
}

} // namespace keyjoin
