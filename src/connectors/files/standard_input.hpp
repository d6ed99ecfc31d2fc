#pragma once

#include "formats/line_reader.hpp"

namespace keyjoin {

inline constexpr const char *STDIN_NAME = "standard input";

//! The bytes of the process's standard input. It can be read once.
class StandardInput {
public:
	static StandardInput &Get();

	//! Throws BAD_INPUT.STDIN_IN_USE if it was claimed before.
	void Claim();
	//! Waits up to `max_wait` for bytes, or for the end, and then gathers what follows without a pause.
	void Receive(Duration max_wait);
	//! A ByteSource that takes what was received, and then throws NoInputYet.
	idx_t Take(std::span<char> buffer);

	//! Receives until `is_enough` says so of Preview, or to the end. Only the first call does anything.
	void FixPreview(ClientContext &context, const std::function<bool()> &is_enough);
	//! Like Take, without taking anything.
	ByteSource Preview();

private:
	mutex lock;
	string received;
	idx_t taken = 0;
	bool is_claimed = false;
	bool is_at_end = false;

	mutex preview_lock;
	//! Kept, so that a view over the stream binds to the same columns each time.
	string preview;
	bool is_preview_whole = false;
	bool is_preview_fixed = false;
};

} // namespace keyjoin
