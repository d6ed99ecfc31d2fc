#pragma once

#include <sys/ioctl.h>

namespace keyjoin {

inline constexpr const char *ERASE_LINE = "\r\x1B[K";

struct WindowSize {
	unsigned rows = 0;
	unsigned columns = 0;

	//! Zeros if it is not a terminal.
	static WindowSize Of(int descriptor) {
		winsize size {};
		ioctl(descriptor, TIOCGWINSZ, &size);
		return {size.ws_row, size.ws_col};
	}
	bool operator==(const WindowSize &) const = default;
};

} // namespace keyjoin
