#include "connectors/files/file_glob.hpp"

#include "duckdb/common/file_system.hpp"

#include <fnmatch.h>

namespace keyjoin {

static constexpr const char *WILDCARDS = "*?[";

FileGlob::FileGlob(ClientContext &context, const string &glob) {
	auto &file_system = FileSystem::GetFileSystem(context);
	auto expanded = file_system.ExpandPath(glob);
	const bool is_local = expanded.find("://") == string::npos;
	if (expanded.ends_with('/') || (is_local && file_system.DirectoryExists(expanded))) {
		expanded += expanded.ends_with('/') ? "*" : "/*";
	}
	const auto pattern_start = expanded.rfind('/', expanded.find_first_of(WILDCARDS)) + 1;
	folder = expanded.substr(0, pattern_start);
	pattern = expanded.substr(pattern_start);
	if (is_local) {
		folder = (NormalizedPath(folder.empty() ? "." : folder) / "").string();
	}
}

static bool IsHidden(const string &name) {
	return name.starts_with('.') || name.starts_with('_') || name.find("/.") != string::npos ||
	       name.find("/_") != string::npos;
}

//! Nothing if the file has gone since it was listed.
static optional<idx_t> SizeOf(FileSystem &file_system, const OpenFileInfo &file) {
	if (file.extended_info && file.extended_info->options.contains("file_size")) {
		return file.extended_info->options.at("file_size").GetValue<idx_t>();
	}
	auto handle = file_system.OpenFile(file, FileFlags::FILE_FLAGS_READ | FileFlags::FILE_FLAGS_NULL_IF_NOT_EXISTS);
	return handle ? optional(handle->GetFileSize()) : std::nullopt;
}

vector<ListedFile> FileGlob::List(ClientContext &context) const {
	// The current folder's own name may have wildcard characters.
	string literal_folder;
	for (auto character : folder) {
		literal_folder += strchr(WILDCARDS, character) ? string {'[', character, ']'} : string(1, character);
	}
	auto &file_system = FileSystem::GetFileSystem(context);
	vector<ListedFile> files;
	for (auto &file : file_system.GlobFiles(literal_folder + pattern, FileGlobOptions::ALLOW_EMPTY)) {
		auto name = file.path.substr(file.path.starts_with(folder) ? folder.size() : 0);
		if (const auto size = IsHidden(name) ? 0 : SizeOf(file_system, file).value_or(0); size > 0) {
			files.push_back({file.path, std::move(name), size});
		}
	}
	std::ranges::sort(files, {}, &ListedFile::name);
	return files;
}

bool FileGlob::Matches(const string &path) const {
	if (!path.starts_with(folder) || IsHidden(path.substr(folder.size()))) {
		return false;
	}
	const bool is_recursive = pattern.find("**") != string::npos;
	return fnmatch(StringUtil::Replace(pattern, "**/", "*").c_str(), path.c_str() + folder.size(),
	               is_recursive ? 0 : FNM_PATHNAME) == 0;
}

} // namespace keyjoin
