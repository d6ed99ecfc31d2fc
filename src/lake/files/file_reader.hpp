#pragma once

#include "lake/files/legacy_time.hpp"
#include "lake/files/predicate.hpp"

namespace duckdb {
class TableFilter;
} // namespace duckdb

namespace keyjoin {

//! Rows, a chunk at a time. One thread uses it.
class RowCursor {
public:
	virtual ~RowCursor() = default;

	//! Null at the end. The chunk may be empty. It is valid until the next call, and the caller may slice it.
	virtual optional_ptr<DataChunk> Next() = 0;
};

//! One of `count` parts of a file, which together hold each row once, in order.
struct Slice {
	//! For a file that is read in sections, such as row groups.
	bool Has(idx_t section, idx_t section_count) const {
		return section * count / section_count == index;
	}

	idx_t index = 0;
	idx_t count = 1;
};

struct ColumnSelection {
	//! Positions in the file's schema, each once. After them comes each row's position, as a BIGINT, if it is wanted.
	vector<idx_t> columns;
	bool wants_positions = false;
	Slice slice;
	//! Asked of each section, with its facts by position in the file's schema.
	std::function<bool(const std::function<ColumnFacts(idx_t)> &)> may_match;
	//! By position in `columns`. A reader may apply them or not.
	std::map<idx_t, const TableFilter *> filters;
};

//! An open data file. Look at its schema, call `Start` once, then read. Use it within `Reading`.
class FileReader : public RowCursor {
public:
	//! The type nearest to `wanted` in which it can give a stored column. Put that into `schema` before `Start`.
	virtual LogicalType Deliverable(const LogicalType &stored, const LogicalType & /*wanted*/) const {
		return stored;
	}
	virtual void Start(const ColumnSelection &selection) = 0;

	//! From the file's own key-value metadata.
	virtual optional<string> Property(const string &) const {
		return std::nullopt;
	}
	//! For a file of a Hive table.
	virtual LegacyTime TimeConventions() const {
		return {};
	}

	string path;
	Field schema;
	//! Where the file's footer tells it.
	optional<idx_t> row_count;
};

unique_ptr<FileReader> OpenParquet(ClientContext &context, const string &path);
unique_ptr<FileReader> OpenAvro(ClientContext &context, const string &path);

struct OrcOptions {
	//! The fields of the struct column with this name count as columns themselves, after the others.
	string lifted_struct;
	//! Of a file that is still growing.
	optional<idx_t> valid_bytes;
};
unique_ptr<FileReader> OpenOrc(ClientContext &context, const string &path, const OrcOptions &options = {});

//! `format` is parquet, orc or avro, in any letter case.
unique_ptr<FileReader> OpenDataFile(ClientContext &context, const string &path, const string &format);

//! Writes `first`, `first + 1`, … into a flat BIGINT vector.
void FillPositions(Vector &target, idx_t first, idx_t count);

} // namespace keyjoin
