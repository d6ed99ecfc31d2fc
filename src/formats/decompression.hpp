#pragma once

#include "formats/line_reader.hpp"

namespace keyjoin {

//! By the extension: gzip or Zstandard.
bool IsCompressed(const string &path);

//! The content of the file whose bytes `source` gives. Reading throws if they are damaged or cut short.
//! DuckDB's own decompression takes a cut for the end, which would lose rows in silence.
ByteSource Decompressed(const string &path, ByteSource source);

} // namespace keyjoin
