#pragma once

#include "lake/paimon/merge/staged_records.hpp"
#include "lake/paimon/paimon_schema.hpp"

namespace keyjoin {

//! Makes one row of a key's records. A key that has only one never gets here: it stands unless it is a retraction.
class MergeEngine {
public:
	virtual ~MergeEngine() = default;

	//! Whether all columns come from one record. `row` then has a single place.
	virtual bool ChoosesWholeRecords() const {
		return false;
	}
	virtual void Start(StagedRecords &) {
	}
	//! `history` is oldest first. Chooses a record for each wanted column, or returns false if the key has no row.
	virtual bool Merge(const StagedRecords &records, std::span<const RecordId> history, std::span<RecordId> row) = 0;
};

//! What a table's options say about merging some of its columns. Make it, and use its engine, within `Reading`.
struct MergeRules {
	MergeRules(const PaimonSchema &schema, const vector<Field> &wanted);

	//! Adds the columns to `fields` unless they are there, and returns their positions.
	vector<idx_t> NeedToCompare(const PaimonSchema &schema, const BinaryLayout &columns);

	//! The columns to read: the wanted ones, and then those that only the merge needs.
	vector<Field> fields;
	idx_t wanted_count;
	vector<idx_t> key_columns;
	bool has_nullable_key;
	//! From `sequence.field`. It orders a key's records before their sequence numbers do.
	RowOrder sequence;
	idx_t sequence_number_column;
	idx_t kind_column;
	unique_ptr<MergeEngine> engine;
};

bool IgnoresDeletes(const PaimonSchema &schema);
//! Empty if the table names none for the column.
string AggregateFunctionOf(const PaimonSchema &schema, const Field &field);
unique_ptr<MergeEngine> PartialUpdateEngine(const PaimonSchema &schema, MergeRules &rules);

} // namespace keyjoin
