// Usage: peak_memory RESULT_FILE PROGRAM [ARGUMENT...]
// Runs the program, writes its peak resident memory in KiB to the file, and exits as it did.
#include <fstream>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
	if (count < 3) {
		return 2;
	}
	const auto child = fork();
	if (child == 0) {
		execv(arguments[2], arguments + 2);
		_exit(127);
	}
	int status = 0;
	rusage usage {};
	if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
		return 2;
	}
	std::ofstream(arguments[1]) << usage.ru_maxrss;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
