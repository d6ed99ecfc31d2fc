#include "pipeline/checkpoint/stored_records.hpp"

#include "base/error.hpp"
#include "base/metrics.hpp"

#include <cmath>

namespace keyjoin {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Endpoint, kind, location)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckpointMetadata, pipeline_id, pipeline_name, folder, sources, starting_offsets,
                                   sink)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CommitRecord, pipeline_id, batch, offsets, is_snapshot, output, dead_letters,
                                   limits_used, input_rows, output_rows, total_input_rows, total_output_rows,
                                   duration_us, committed_at_us, missed_keys)

Json MetadataToJson(const CheckpointMetadata &metadata) {
	Json stored = metadata;
	stored["version"] = CHECKPOINT_FORMAT_VERSION;
	return stored;
}

CheckpointMetadata MetadataFromJson(const Json &stored, const string &origin) try {
	if (const int version = stored.at("version"); version != CHECKPOINT_FORMAT_VERSION) {
		throw NamedError("CHECKPOINT.VERSION", {origin, to_string(version), to_string(CHECKPOINT_FORMAT_VERSION)});
	}
	return stored;
} catch (const Json::exception &error) {
	throw NamedError("CHECKPOINT.DAMAGED", {origin, error.what()});
}

Json RecordToJson(const CommitRecord &record) {
	Json stored = record;
	// A record's numbers are whole.
	stored["rows_per_second"] = std::llround(record.rows_per_second);
	if (!record.state.is_null()) {
		stored["state"] = record.state;
	}
	if (!record.input_mark.is_null()) {
		stored["input_mark"] = record.input_mark;
	}
	return stored;
}

CommitRecord RecordFromJson(const Json &stored, const string &origin, const string &pipeline_id, idx_t batch) try {
	CommitRecord record = stored;
	record.state = stored.value("state", Json());
	record.input_mark = stored.value("input_mark", Json());
	// A record of an earlier release has only the batch's own time.
	record.rows_per_second =
	    stored.value("rows_per_second", RowsPerSecond(record.input_rows, Duration(record.duration_us)));
	if (record.pipeline_id != pipeline_id || record.batch != batch) {
		throw NamedError("CHECKPOINT.DAMAGED", {origin, "it belongs to another pipeline or another batch"});
	}
	return record;
} catch (const Json::exception &error) {
	throw NamedError("CHECKPOINT.DAMAGED", {origin, error.what()});
}

bool IsPieceName(const string &name) {
	static constexpr idx_t ID_DIGITS = 8;
	const auto parts = StringUtil::Split(name.substr(0, name.find('.')), '-');
	return parts.size() == 5 && parts[0].size() == ID_DIGITS && name.find('/') == string::npos &&
	       std::ranges::all_of(parts, [](auto &part) { return std::ranges::all_of(part, StringUtil::CharacterIsHex); });
}

} // namespace keyjoin
