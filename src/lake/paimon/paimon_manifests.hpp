#pragma once

#include "lake/paimon/bucket_predicates.hpp"
#include "lake/paimon/paimon_paths.hpp"

namespace keyjoin {

struct PaimonDeletionVector {
	PaimonPath index_file;
	idx_t offset = 0;
	optional<idx_t> row_count;
};

//! What it takes to read a data file.
struct PaimonFile {
	string Format() const;

	PaimonPath path;
	int64_t schema_id = 0;
	optional<PaimonDeletionVector> deletion_vector;
};

//! A data file of a snapshot.
struct PaimonEntry {
	PaimonFile file;
	shared_ptr<const PaimonPartition> partition;
	PaimonBucket bucket;
	int64_t level = 0;
	idx_t row_count = 0;
	idx_t size_bytes = 0;
	//! Records that take an earlier one back. Early writers did not count them.
	optional<int64_t> retraction_count;
	vector<Value> min_key;
	vector<Value> max_key;
	int64_t min_sequence_number = 0;
	int64_t max_sequence_number = 0;
	//! Whether a record may meet the filter's conditions on keys, and whether one may meet all of them.
	bool keys_may_match = true;
	bool rows_may_match = true;
};

//! The version's files in the partitions that the filter admits, in the order in which they were added.
vector<PaimonEntry> ListPaimonFiles(ScanContext &scan, const PaimonVersion &version, const ScanFilter &filter);

} // namespace keyjoin
