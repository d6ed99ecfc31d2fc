#pragma once

#include "lake/files/field.hpp"

// A primary-key table's files hold records: a row, a sequence number, and whether the row is added or taken back.
namespace keyjoin {

//! Paimon keeps ids this high for its own columns.
inline Field SequenceNumberField() {
	return Field::Of("_SEQUENCE_NUMBER", LogicalType::BIGINT, ROW_POSITION_ID + 1);
}
inline Field RecordKindField() {
	return Field::Of("_VALUE_KIND", LogicalType::TINYINT, ROW_POSITION_ID - 1);
}

enum RecordKind : int8_t { RECORD_INSERT, RECORD_UPDATE_BEFORE, RECORD_UPDATE_AFTER, RECORD_DELETE };

inline bool IsRetraction(int8_t kind) {
	return kind == RECORD_UPDATE_BEFORE || kind == RECORD_DELETE;
}

//! A record's position among the staged ones.
using RecordId = sel_t;

//! The records that are being merged, side by side in flat vectors. A merged row is then a choice of one record for
//! each column, and no value is copied again. The last record is NULL throughout, so that NULL can be chosen too.
struct StagedRecords {
	RecordId NullRecord() const {
		return static_cast<RecordId>(columns.size() - 1);
	}

	DataChunk columns;
	const int8_t *kinds = nullptr;
};

//! Compares the rows of a chunk by some of its columns. NULL comes first in either direction, as in Paimon.
class RowOrder {
public:
	explicit RowOrder(vector<idx_t> columns, bool is_descending = false)
	    : columns(std::move(columns)), is_descending(is_descending) {
	}

	void Start(DataChunk &rows);
	//! Bytes that compare as the row does. Valid until the next `Start`.
	string_view operator[](idx_t row) const {
		return columns.empty() ? string_view() : View(keys[row]);
	}

	vector<idx_t> columns;

private:
	bool is_descending;
	unique_ptr<Vector> encoded;
	const string_t *keys = nullptr;
};

} // namespace keyjoin
