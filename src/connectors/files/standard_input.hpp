#pragma once

#include "common/duckdb.hpp"

namespace keyjoin {

//! The process's standard input, cut into whole records. It can be read once.
class StandardInput {
public:
	static StandardInput &Get();

	//! Throws BAD_INPUT.STDIN_IN_USE if it was claimed before.
	void Claim();
	//! The first records, without taking them. Waits for one, or for the end.
	string Peek(ClientContext &context, bool is_csv);
	//! The whole records that have arrived, waiting up to `max_wait` for the first. At the end, whatever is left.
	string Take(bool is_csv, Duration max_wait);
	bool HasEnded();

	//! The length of the first record that is not blank, with the blank lines before it. 0 if it is incomplete.
	static idx_t FirstCsvRecordSize(string_view text);

private:
	void ReadAvailable(Duration max_wait);
	idx_t WholeRecordsSize(bool is_csv) const;

	mutex lock;
	string pending;
	//! Kept, so that a view over the stream binds to the same columns each time.
	string sample;
	bool is_claimed = false;
	bool is_at_end = false;
};

} // namespace keyjoin
