#include "formats/file_bytes.hpp"

#include "duckdb/common/file_system.hpp"
#include "formats/decompression.hpp"

namespace keyjoin {

ByteSource OpenBytes(ClientContext &context, const string &path, idx_t offset) {
	const shared_ptr<FileHandle> file = NamingTheFile(
	    path, [&] { return FileSystem::GetFileSystem(context).OpenFile(path, FileFlags::FILE_FLAGS_READ); });
	if (offset > 0) {
		file->Seek(offset);
	}
	const auto read = Decompressed(
	    path, [file](std::span<char> buffer) { return static_cast<idx_t>(file->Read(buffer.data(), buffer.size())); });
	return [read, path](std::span<char> buffer) {
		return NamingTheFile(path, [&] { return read(buffer); });
	};
}

} // namespace keyjoin
