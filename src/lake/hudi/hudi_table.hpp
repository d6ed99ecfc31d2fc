#pragma once

#include "lake/hudi/hudi_schema.hpp"
#include "lake/lake_format.hpp"

namespace keyjoin {

struct HudiLogFile {
	string path;
	//! The one that wrote it, where its name tells.
	string instant;
	//! What the active commits say it has at least.
	idx_t committed_bytes = 0;
};

//! A file group as one read sees it: a base file, the logs that were written after it, or both.
struct HudiRange : ScanRange {
	idx_t RetainedBytes() const override;

	//! Empty in a group of logs alone.
	string base_file;
	//! In an incremental read, whether the base file can hold rows that are wanted.
	bool is_base_new = false;
	//! Oldest first.
	vector<HudiLogFile> logs;
};

struct HudiDefinition {
	TableLocation location;
	HudiConfig config;
	shared_ptr<const HudiTimeline> timeline;
	HudiView view;
	HudiSchema schema;
	//! False for a copy-on-write table, and in a read-optimized read.
	bool reads_logs = false;
};

class HudiTable : public LakeTable {
public:
	explicit HudiTable(HudiDefinition definition);

	ScanPlanning Plan(ScanContext &scan, const ScanRequest &request) const override;
	unique_ptr<RowCursor> Read(ScanContext &scan, const ScanRange &planned, const RowRequest &rows) const override;

	const HudiDefinition definition;
};

//! Takes `snapshot`, `as_of`, `incremental_from` and `incremental_to`. Throws LAKE.NO_SUCH_VERSION.
HudiView TakeHudiView(ClientContext &context, const HudiDefinition &table, Options &options);

void RegisterHudi(ExtensionLoader &loader);

} // namespace keyjoin
