#pragma once

#include "lake/hudi/hudi_table.hpp"

namespace keyjoin {

//! The columns that a merge reads: those that were asked for, and after them those that decide which record wins.
class HudiMergeColumns {
public:
	//! Throws Unreadable if the table's records cannot be merged. `table` must outlive it.
	HudiMergeColumns(const HudiDefinition &table, vector<Field> wanted);

	//! A filter that runs before the merge could bring back a row that has lost. So it keeps only those on the key,
	//! which all records of a row meet or fail alike.
	RowRequest BaseRequest(const RowRequest &rows, bool has_partial_updates) const;

	//! These take a chunk of `fields`, or of the base request's, and give flat vectors.
	Vector KeysOf(DataChunk &chunk) const;
	vector<Vector> OrderingOf(DataChunk &chunk) const;
	//! For each log record.
	std::vector<bool> MarksDelete(DataChunk &chunk) const;

	vector<Field> fields;
	vector<Field> ordering;

private:
	const Field &KeyColumn() const;
	bool IsPartOfKey(FieldId id) const;

	const HudiDefinition &table;
	//! Positions in `fields`.
	idx_t key;
	vector<idx_t> ordering_positions;
	vector<pair<idx_t, string>> delete_markers;
	//! The base file is not asked for the markers.
	idx_t base_field_count;
};

} // namespace keyjoin
