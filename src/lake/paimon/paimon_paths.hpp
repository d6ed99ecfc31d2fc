#pragma once

#include "lake/lake_table.hpp"
#include "lake/paimon/paimon_branch.hpp"

namespace keyjoin {

//! Manifests give a file's name and partition, and not its path.
struct PaimonPath {
	//! Where the file really is.
	string Locate(ScanContext &scan, const PaimonVersion &version) const;

	string expected;
	//! False where writers differ on how to spell the partition's values, as for a timestamp.
	bool is_certain = true;
};

struct PaimonPartition {
	PaimonPartition(const PaimonVersion &version, const vector<Value> &values);

	PaimonPath PathOf(int64_t bucket, const string &file_name) const;

	//! Equal for equal values. Folders are not: NULL and blank strings share one.
	string identity;
	shared_ptr<const Constants> constants;
	PaimonPath folder;
};

} // namespace keyjoin
