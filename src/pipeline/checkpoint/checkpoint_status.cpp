#include "base/error.hpp"
#include "base/missed_keys.hpp"
#include "base/text.hpp"
#include "duckdb/common/exception/conversion_exception.hpp"
#include "duckdb/common/types/timestamp.hpp"
#include "pipeline/checkpoint/checkpoint_place.hpp"
#include "pipeline/checkpoint/folder_store.hpp"
#include "pipeline/state/state_progress.hpp"
#include "sql/rows_function.hpp"

#include <cmath>
#include <ranges>

namespace keyjoin {

static string UtcTime(int64_t micros) {
	return Timestamp::ToString(timestamp_t(micros - micros % 1000)) + " UTC";
}

//! A running pipeline may compact the log between our listing it and reading it.
static vector<CommitRecord> ReadLiveLog(CheckpointStore &checkpoint) {
	try {
		return checkpoint.ReadLog();
	} catch (const NamedError &) {
		return checkpoint.ReadLog();
	}
}

static void DescribeCommits(const CheckpointMetadata &metadata, const vector<CommitRecord> &records, ValueRows &rows) {
	static constexpr idx_t MAX_OFFSETS_SHOWN = 1000;
	auto &last = records.back();
	rows.push_back({"committed_at", UtcTime(last.committed_at_us)});
	rows.push_back({"batch_input_rows", to_string(last.input_rows)});
	rows.push_back({"batch_output_rows", to_string(last.output_rows)});
	rows.push_back({"batch_duration_ms", StringUtil::Format("%.1f", static_cast<double>(last.duration_us) / 1000)});
	rows.push_back({"rows_per_second", StringUtil::Format("%.0f", std::floor(last.rows_per_second))});
	rows.push_back({"total_input_rows", to_string(last.total_input_rows)});
	rows.push_back({"total_output_rows", to_string(last.total_output_rows)});
	for (idx_t source = 0; source < metadata.sources.size(); source++) {
		auto latest = std::ranges::find_if(std::views::reverse(records),
		                                   [&](auto &record) { return !record.offsets.at(source).is_null(); });
		if (latest != records.rend()) {
			const auto offsets = latest->offsets[source].dump(-1, ' ', true);
			rows.push_back({"offsets", offsets.size() > MAX_OFFSETS_SHOWN
			                               ? "..." + offsets.substr(offsets.size() - MAX_OFFSETS_SHOWN)
			                               : offsets});
		}
	}
	if (const auto state = StateProgress::Of(last.state)) {
		for (auto &[name, value] : state->Fields()) {
			rows.push_back({name, value.IsNull() ? "none" : value.ToString()});
		}
	}
	if (!last.missed_keys.empty()) {
		rows.push_back({"missed_keys", MissedKeys::Describe(last.missed_keys)});
	}
}

static ValueRows DescribeStore(CheckpointStore &checkpoint) try {
	const auto metadata = checkpoint.ReadMetadata();
	if (!metadata) {
		throw NamedError("CHECKPOINT.NOT_FOUND", {checkpoint.location});
	}
	const auto records = ReadLiveLog(checkpoint);
	ValueRows rows {{"pipeline", metadata->pipeline_name}, {"running", checkpoint.IsHeld() ? "yes" : "no"}};
	for (auto &source : metadata->sources) {
		rows.push_back({"source", source.ToString()});
	}
	rows.push_back({"sink", metadata->sink.ToString()});
	rows.push_back({"format_version", to_string(CHECKPOINT_FORMAT_VERSION)});
	rows.push_back({"last_batch", to_string(records.empty() ? 0 : records.back().batch)});
	if (!records.empty()) {
		DescribeCommits(*metadata, records, rows);
	}
	if (const auto error = checkpoint.LastError(); !error.is_null()) {
		rows.push_back({"last_error", error.value("message", "")});
		rows.push_back({"last_error_at", UtcTime(error.value("at_us", int64_t {0}))});
	}
	return rows;
} catch (const Json::exception &error) {
	throw NamedError("CHECKPOINT.DAMAGED", {checkpoint.location, error.what()});
} catch (const ConversionException &) {
	throw NamedError("CHECKPOINT.DAMAGED", {checkpoint.location, "a time in it is out of range"});
}

ValueRows DescribeCheckpoint(ClientContext &context, const CheckpointPlace &place) {
	auto rows = DescribeStore(*place.Opener(context)());
	if (const auto target = place.IsRemote() ? "" : MovedTo(place.location); !target.empty()) {
		rows.push_back({"moved_to", target});
	}
	return rows;
}

} // namespace keyjoin
