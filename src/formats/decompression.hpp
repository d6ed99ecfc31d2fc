#pragma once

#include "formats/line_reader.hpp"

namespace keyjoin {

enum class Codec : uint8_t { GZIP, ZLIB, RAW_DEFLATE, ZSTANDARD };

//! The content of the bytes that `source` gives. Reading throws BadRecord if they are damaged or cut short.
//! DuckDB's own decompression takes a cut for the end, which would lose rows in silence.
ByteSource Decompressed(Codec codec, ByteSource source);

//! `bytes` must outlive it.
ByteSource SourceOf(string_view bytes);
//! Throws BadRecord beyond `max_bytes`.
string ReadAll(const ByteSource &source, idx_t max_bytes);

} // namespace keyjoin
