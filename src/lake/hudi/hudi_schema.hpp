#pragma once

#include "lake/files/field.hpp"
#include "lake/hudi/hudi_config.hpp"
#include "lake/hudi/hudi_timeline.hpp"

namespace keyjoin {

//! The columns that Hudi puts before a table's own. Each one's id is its position.
enum HudiMetaColumn : uint8_t { HUDI_COMMIT_TIME, HUDI_SEQUENCE, HUDI_RECORD_KEY, HUDI_PARTITION_PATH, HUDI_FILE_NAME };

struct HudiSchema {
	//! From Avro's JSON. Throws BadRecord.
	static HudiSchema Parse(const string &json, const HudiConfig &config);
	//! That of the last commit in the view which records one, or else the one that the table was created with.
	static HudiSchema Read(ClientContext &context, const string &folder, const HudiConfig &config,
	                       const HudiTimeline &timeline, const HudiView &view);

	Field columns;
	//! With those that only files have. Columns pair off by name, so a file takes its ids from here.
	Field stored_columns;
	//! The columns whose timestamps count milliseconds.
	std::set<string> in_milliseconds;
	//! Whether a column has a default other than NULL.
	bool has_defaults = false;
};

} // namespace keyjoin
