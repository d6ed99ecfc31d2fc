// Compiled in, so that they hold whatever environment a test gives to a process. Each process writes its reports to a
// file of its own, where they are found even if its exit status and its output are not looked at.

// For clang-tidy, which runs without CMake's definitions.
#ifndef REPORTS
#define REPORTS
#endif

// Python does not free all that it holds when it exits. When it forks, its libraries' allocators take all their locks,
// which are more than the check of lock order can follow.
#ifdef IN_PYTHON
#define ONLY_IN_PYTHON(options) options
#else
#define ONLY_IN_PYTHON(options)
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the runtimes call these
#pragma GCC visibility push(default)
extern "C" {

// The library of disk faults is preloaded, and so comes before the runtime.
const char *__asan_default_options() {
	return "log_path='" REPORTS
	       "/address' handle_abort=1 handle_sigill=1 verify_asan_link_order=0" ONLY_IN_PYTHON(" detect_leaks=0");
}

const char *__ubsan_default_options() {
	return "log_path='" REPORTS "/undefined' print_stacktrace=1";
}

// reports.py decides which races count, so they leave the exit status alone. A crash that a test injects leaves threads
// unjoined.
const char *__tsan_default_options() {
	return "log_path='" REPORTS
	       "/thread' handle_abort=1 exitcode=0 report_thread_leaks=0" ONLY_IN_PYTHON(" detect_deadlocks=0");
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
