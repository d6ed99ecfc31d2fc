// Loaded with LD_PRELOAD. It numbers the calls that change anything below FAULT_FOLDER, and lists them in FAULT_TRACE.
// At call number FAULT_AT, FAULT_KIND says what happens: `once` fails it, `lasting` fails it and all later ones, and
// `crash` ends the process before it.

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <string>
#include <sys/syscall.h>
#include <unistd.h>

static std::string Setting(const char *name) {
	const auto *value = std::getenv(name); // NOLINT(concurrency-mt-unsafe): nothing sets variables
	return value ? value : "";
}

static std::string PathOf(int descriptor) {
	std::array<char, 4096> path {};
	return readlink(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), path.data(), path.size() - 1) < 0
	           ? ""
	           : path.data();
}

static bool ShouldFail(const std::string &action, const std::string &path) {
	static std::atomic<int> calls = 0;
	if (!path.starts_with(Setting("FAULT_FOLDER"))) {
		return false;
	}
	static const auto trace =
	    syscall(SYS_openat, AT_FDCWD, Setting("FAULT_TRACE").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
	const auto line = action + " " + path + "\n";
	syscall(SYS_write, trace, line.data(), line.size());

	const int number = ++calls;
	const int wanted = std::stoi(Setting("FAULT_AT"));
	if (number == wanted && Setting("FAULT_KIND") == "crash") {
		_exit(9);
	}
	return number == wanted || (number > wanted && Setting("FAULT_KIND") == "lasting");
}

template <class RESULT, class... ARGUMENTS>
static RESULT Call(const char *name, const std::string &changed_path, ARGUMENTS... arguments) {
	if (ShouldFail(name, changed_path)) {
		errno = EIO;
		return -1;
	}
	return reinterpret_cast<RESULT (*)(ARGUMENTS...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

// NOLINTBEGIN(misc-use-internal-linkage): the dynamic linker calls these, by their labels
#pragma GCC visibility push(default)
int Open(const char *path, int flags, mode_t mode) asm("open");
int Open64(const char *path, int flags, mode_t mode) asm("open64");
ssize_t Write(int file, const void *bytes, size_t size) asm("write");
ssize_t WriteAt(int file, const void *bytes, size_t size, off_t offset) asm("pwrite");
ssize_t WriteAt64(int file, const void *bytes, size_t size, off_t offset) asm("pwrite64");
int Sync(int file) asm("fsync");
int Rename(const char *from, const char *to) asm("rename");
int MakeFolder(const char *path, mode_t mode) asm("mkdir");
int Remove(const char *path) asm("remove");
int Unlink(int folder, const char *name, int flags) asm("unlinkat");
#pragma GCC visibility pop
// NOLINTEND(misc-use-internal-linkage)

int Open(const char *path, int flags, mode_t mode) {
	return Call<int>("open", (flags & O_CREAT) != 0 ? path : "", path, flags, mode);
}

int Open64(const char *path, int flags, mode_t mode) {
	return Open(path, flags, mode);
}

ssize_t Write(int file, const void *bytes, size_t size) {
	return Call<ssize_t>("write", PathOf(file), file, bytes, size);
}

ssize_t WriteAt(int file, const void *bytes, size_t size, off_t offset) {
	return Call<ssize_t>("pwrite", PathOf(file), file, bytes, size, offset);
}

ssize_t WriteAt64(int file, const void *bytes, size_t size, off_t offset) {
	return WriteAt(file, bytes, size, offset);
}

int Sync(int file) {
	return Call<int>("fsync", PathOf(file), file);
}

int Rename(const char *from, const char *to) {
	return Call<int>("rename", to, from, to);
}

int MakeFolder(const char *path, mode_t mode) {
	return Call<int>("mkdir", path, path, mode);
}

int Remove(const char *path) {
	return Call<int>("remove", path, path);
}

int Unlink(int folder, const char *name, int flags) {
	return Call<int>("unlinkat", PathOf(folder) + "/" + name, folder, name, flags);
}
