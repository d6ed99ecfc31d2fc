#include "formats/file_bytes.hpp"

#include "common/cancellation.hpp"
#include "duckdb/common/file_system.hpp"

namespace keyjoin {

ByteSource OpenBytes(ClientContext &context, const string &path, idx_t offset) {
	const shared_ptr<FileHandle> file = NamingTheFile(
	    path, [&] { return FileSystem::GetFileSystem(context).OpenFile(path, FileFlags::FILE_FLAGS_READ); });
	if (offset > 0) {
		file->Seek(offset);
	}
	return [&context, file, path](std::span<char> buffer) {
		// An archive may hold any amount of text without a record.
		Cancellation(context).Check();
		return NamingTheFile(path, [&] { return static_cast<idx_t>(file->Read(buffer.data(), buffer.size())); });
	};
}

} // namespace keyjoin
