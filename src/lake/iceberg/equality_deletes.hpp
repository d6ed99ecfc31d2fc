#pragma once

#include "lake/iceberg/iceberg_table.hpp"
#include "rows/key_table.hpp"

namespace keyjoin {

//! The keys that a group of equality delete files names. Threads may use it together.
class EqualityDeletes {
public:
	EqualityDeletes(ClientContext &context, const IcebergTable &table, const EqualityDeleteGroup &group);

	//! One for each key. A key within a struct has its column cut down to it.
	const vector<Field> &Columns() const {
		return columns;
	}
	//! Takes out the rows of a data file with this sequence number. `Columns()` start at `first_column`.
	void Apply(DataChunk &rows, idx_t first_column, int64_t sequence_number) const;

private:
	void Encode(DataChunk &rows, idx_t first_column, ChunkKeys &encoded) const;

	vector<Field> columns;
	vector<LogicalType> key_types;
	KeyTable keys {0};
	//! For each key, the greatest sequence number among the files that name it.
	vector<int64_t> deleted_before;
};

} // namespace keyjoin
