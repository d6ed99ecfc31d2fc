#pragma once

#include "common/error.hpp"
#include "formats/line_reader.hpp"

namespace keyjoin {

//! Gives an error of DuckDB's file system or readers the file's name.
template <class READ>
auto NamingTheFile(const string &path, READ read) {
	try {
		return read();
	} catch (const InterruptException &) {
		throw;
	} catch (const NamedError &) {
		throw;
	} catch (const std::exception &error) {
		throw NamedError("BAD_INPUT.FILE", {path, ErrorData(error).RawMessage()});
	}
}

ByteSource OpenBytes(ClientContext &context, const string &path, idx_t offset);

} // namespace keyjoin
