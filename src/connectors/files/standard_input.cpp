#include "connectors/files/standard_input.hpp"

#include "common/cancellation.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "formats/csv_fields.hpp"
#include "formats/line_reader.hpp"

#include <poll.h>
#include <unistd.h>

namespace keyjoin {

StandardInput &StandardInput::Get() {
	static StandardInput input;
	return input;
}

void StandardInput::Claim() {
	const lock_guard<mutex> guard(lock);
	if (std::exchange(is_claimed, true)) {
		throw NamedError("BAD_INPUT.STDIN_IN_USE");
	}
}

void StandardInput::ReadAvailable(Duration max_wait) {
	static constexpr idx_t BATCH_BYTES = idx_t {16} << 20;
	// A pipe holds only 64 KiB, so a fast writer needs a moment to refill it. A slow one must not hold the batch up.
	static constexpr auto REFILL_PAUSE = 1ms;
	static constexpr auto LONGEST_GATHERING = 100ms;
	string block(idx_t {64} << 10, '\0');
	pollfd watched {STDIN_FILENO, POLLIN, 0};
	const auto size_limit = pending.size() + BATCH_BYTES;
	const auto time_limit = Clock::now() + max_wait + LONGEST_GATHERING;
	for (auto wait = max_wait; !is_at_end && pending.size() < size_limit && Clock::now() < time_limit &&
	                           poll(&watched, 1, static_cast<int>(wait / 1ms)) > 0;
	     wait = REFILL_PAUSE) {
		const auto size = read(STDIN_FILENO, block.data(), block.size());
		if (size < 0 && errno != EINTR && errno != EAGAIN) {
			throw NamedError("BAD_INPUT.FILE", {"standard input", std::generic_category().message(errno)});
		}
		is_at_end = size == 0;
		pending.append(block, 0, static_cast<idx_t>(std::max<int64_t>(size, 0)));
	}
}

//! Calls `on_record` with the offset after each whole CSV record, until it returns false.
template <class ON_RECORD>
static void ForEachCsvRecordEnd(string_view text, ON_RECORD on_record) {
	CsvQuoteTracker quotes(CSV_DELIMITERS);
	for (idx_t start = 0, end = text.find('\n'); end != string_view::npos; end = text.find('\n', start)) {
		quotes.Feed(text.substr(start, end + 1 - start));
		start = end + 1;
		if (!quotes.IsInsideQuotes() && !on_record(start)) {
			return;
		}
	}
}

idx_t StandardInput::FirstCsvRecordSize(string_view text) {
	idx_t size = 0;
	ForEachCsvRecordEnd(text, [&](idx_t end) {
		size = Trimmed(text.substr(0, end)).empty() ? 0 : end;
		return size == 0;
	});
	return size;
}

idx_t StandardInput::WholeRecordsSize(bool is_csv) const {
	// The reader refuses a record over the limit, which is better than collecting it without end.
	if (is_at_end || pending.size() > 2 * MAX_RECORD_BYTES) {
		return pending.size();
	}
	idx_t size = is_csv ? 0 : pending.rfind('\n') + 1;
	if (is_csv) {
		ForEachCsvRecordEnd(pending, [&](idx_t end) { return (size = end) > 0; });
	}
	return size;
}

string StandardInput::Peek(ClientContext &context, bool is_csv) {
	const lock_guard<mutex> guard(lock);
	const auto has_data_row = [&] {
		return WholeRecordsSize(is_csv) > (is_csv ? FirstCsvRecordSize(pending) : 0);
	};
	while (sample.empty() && !is_at_end && !has_data_row()) {
		Cancellation(context).Check();
		ReadAvailable(Cancellation::POLL_INTERVAL);
	}
	if (sample.empty()) {
		sample = pending.substr(0, WholeRecordsSize(is_csv));
	}
	return sample;
}

string StandardInput::Take(bool is_csv, Duration max_wait) {
	const lock_guard<mutex> guard(lock);
	ReadAvailable(WholeRecordsSize(is_csv) > 0 ? Duration {} : max_wait);
	auto rest = pending.substr(WholeRecordsSize(is_csv));
	pending.resize(pending.size() - rest.size());
	return std::exchange(pending, std::move(rest));
}

bool StandardInput::HasEnded() {
	const lock_guard<mutex> guard(lock);
	return is_at_end && pending.empty();
}

} // namespace keyjoin
