#include "connectors/files/folder_watch.hpp"

#include <csignal>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

namespace keyjoin {

static bool IsOnLocalDisk(const Path &path) {
	static constexpr std::array<int64_t, 7> LOCAL_TYPES {
	    EXT4_SUPER_MAGIC, /* XFS */ 0x58465342,  BTRFS_SUPER_MAGIC,   F2FS_SUPER_MAGIC,
	    TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, /* ZFS */ 0x2FC12FC1};
	struct statfs file_system {};
	return statfs(path.c_str(), &file_system) == 0 && std::ranges::count(LOCAL_TYPES, file_system.f_type) > 0;
}

bool IsOpenForWriting(const Path &file) {
	const int descriptor = open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (descriptor < 0) {
		return false;
	}
	// The kernel refuses a read lease while there is a writer. One that comes during our lease would send us SIGIO,
	// which kills, so we ask for a signal that is ignored.
	const bool is_refused =
	    fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
	close(descriptor);
	// NFS refuses leases for reasons of its own.
	return is_refused && IsOnLocalDisk(file);
}

FolderWatch::FolderWatch(Path folder, idx_t depth) : folder(std::move(folder)), depth(depth) {
}

FolderWatch::~FolderWatch() {
	Stop();
}

void FolderWatch::Stop() {
	if (descriptor >= 0) {
		close(std::exchange(descriptor, -1));
	}
	prefixes.clear();
	last_writes.clear();
}

bool FolderWatch::Start() {
	// Truncating a file by its path writes to it without ever closing it.
	std::erase_if(last_writes, [](auto &entry) { return Clock::now() - entry.second > 1min; });
	const bool is_watchable = !has_too_many_folders && IsOnLocalDisk(folder);
	if (is_watchable && descriptor < 0) {
		descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	}
	if (!is_watchable || !AddFolder("", nullptr)) {
		Stop();
	}
	return descriptor >= 0;
}

bool FolderWatch::AddFolder(const string &prefix, vector<string> *files) {
	// All of a user's programs share the kernel's watches, of which there may be as few as 8,192.
	static constexpr idx_t MAX_FOLDERS = 4096;
	static constexpr uint32_t EVENTS =
	    IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_FROM | IN_MOVED_TO | IN_DELETE | IN_MOVE_SELF | IN_ONLYDIR;
	const int watch = inotify_add_watch(descriptor, (folder / prefix).c_str(), EVENTS);
	if (watch < 0) {
		return errno == ENOENT && !prefix.empty();
	}
	prefixes[watch] = prefix;
	has_too_many_folders = prefixes.size() > MAX_FOLDERS;
	const bool goes_deeper = std::cmp_less(std::ranges::count(prefix, '/'), depth);
	if (!goes_deeper && !files) {
		return !has_too_many_folders;
	}
	std::error_code error;
	for (std::filesystem::directory_iterator entry(folder / prefix, error), end; !error && entry != end;
	     entry.increment(error)) {
		const auto name = entry->path().filename().string();
		std::error_code gone;
		if (entry->is_symlink(gone) || !entry->is_directory(gone)) {
			if (files) {
				files->push_back(prefix + name);
			}
		} else if (goes_deeper && name[0] != '.' && name[0] != '_' &&
		           (has_too_many_folders || !AddFolder(prefix + name + "/", files))) {
			return false;
		}
	}
	return !has_too_many_folders;
}

optional<vector<string>> FolderWatch::Wait(Duration max_wait) {
	pollfd watched {descriptor, POLLIN, 0};
	vector<string> finished;
	if (poll(&watched, 1, static_cast<int>(max_wait / 1ms)) <= 0) {
		return finished;
	}
	bool is_complete = true;
	string buffer(idx_t {64} << 10, '\0');
	const auto size = std::max<ssize_t>(read(descriptor, buffer.data(), buffer.size()), 0);
	for (auto rest = string_view(buffer).substr(0, static_cast<idx_t>(size)); !rest.empty();) {
		inotify_event event {};
		memcpy(&event, rest.data(), sizeof(event));
		const auto padded_name = rest.substr(sizeof(event), event.len);
		is_complete &= Handle(event.wd, event.mask, string(padded_name.substr(0, padded_name.find('\0'))), finished);
		rest.remove_prefix(sizeof(event) + event.len);
	}
	return is_complete ? optional(std::move(finished)) : std::nullopt;
}

bool FolderWatch::Handle(int watch, uint32_t event, const string &entry, vector<string> &finished) {
	const auto prefix = prefixes.find(watch);
	if (prefix == prefixes.end()) {
		// The queue overflowed, perhaps with the closing of a file.
		last_writes.clear();
		return false;
	}
	const auto name = prefix->second + entry;
	if (entry.empty()) {
		if ((event & IN_IGNORED) != 0) {
			prefixes.erase(prefix);
		}
		// A subfolder's parent reports what became of it.
		return !name.empty();
	}
	if (entry[0] == '.' || entry[0] == '_') {
		return true;
	}
	if ((event & IN_ISDIR) != 0) {
		const bool is_wanted = std::cmp_less(std::ranges::count(name, '/'), depth);
		return (event & (IN_CREATE | IN_MOVED_TO)) == 0 || !is_wanted || AddFolder(name + "/", &finished);
	}
	if ((event & IN_MODIFY) != 0) {
		last_writes[name] = Clock::now();
		return true;
	}
	last_writes.erase(name);
	std::error_code gone;
	const bool is_link = (event & IN_CREATE) != 0 && (std::filesystem::is_symlink(folder / name, gone) ||
	                                                  std::filesystem::hard_link_count(folder / name, gone) > 1);
	if (is_link || (event & (IN_CLOSE_WRITE | IN_MOVED_TO)) != 0) {
		finished.push_back(name);
	}
	return true;
}

bool FolderWatch::IsBeingWritten(const string &name) const {
	return last_writes.contains(name);
}

} // namespace keyjoin
