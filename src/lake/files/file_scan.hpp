#pragma once

#include "lake/files/file_reader.hpp"
#include "lake/files/positions.hpp"

namespace keyjoin {

//! The rows that are wanted of a file, in the table's terms. What it refers to must outlive the cursor.
struct RowRequest {
	//! The same request for all rows of other columns.
	static RowRequest Of(vector<Field> fields) {
		return {std::move(fields)};
	}

	//! The cursor's columns. ROW_POSITION_ID may be among them.
	vector<Field> fields;
	//! Rows that fail these may be left out. The filters are by position in `fields`.
	shared_ptr<const Predicate> predicate;
	std::map<idx_t, const TableFilter *> filters;
	Slice slice;
};

//! What the table knows about a file.
struct FileFacts {
	//! They take the place of whatever the file holds.
	Constants constants;
	shared_ptr<const Positions> deleted;
	//! Hive's dates and timestamps need it.
	bool has_legacy_time = false;
	//! A field that the file lacks is then damage, and does not take its fallback.
	bool has_all_fields = false;
};

//! Reads a file as rows of its table. Fields pair off by id, so give the file's schema its ids first.
//! Its failures are named errors.
unique_ptr<RowCursor> ScanFile(unique_ptr<FileReader> file, const RowRequest &request, const FileFacts &facts = {});

//! `row_count` rows in which each field has its constant.
unique_ptr<RowCursor> ScanConstants(const vector<Field> &fields, const Constants &constants, idx_t row_count);

} // namespace keyjoin
