#pragma once

#include "lake/lake_format.hpp"
#include "lake/paimon/paimon_manifests.hpp"

namespace keyjoin {

//! One file, or the sorted runs of one bucket whose keys overlap.
struct PaimonRange : ScanRange {
	idx_t RetainedBytes() const override;

	vector<vector<PaimonFile>> runs;
	PaimonBucket bucket;
	//! Only a single file can be without them.
	bool may_have_retractions = true;
	bool is_of_fallback = false;
};

class PaimonTable : public LakeTable {
public:
	ScanPlanning Plan(ScanContext &scan, const ScanRequest &request) const override;
	unique_ptr<RowCursor> Read(ScanContext &scan, const ScanRange &planned, const RowRequest &rows) const override;

	string catalog;
	//! Its name in the catalog, and where it is.
	string identity;
	//! Those that chose the version, apart from the branch.
	std::map<string, string> scan_options;
	PaimonVersion chosen;
	//! It supplies the partitions that `chosen` lacks.
	optional<PaimonVersion> fallback;
};

shared_ptr<const LakeTable> PaimonSystemTable(const shared_ptr<const PaimonTable> &table,
                                              const TableLocation &location);

} // namespace keyjoin
