#include "lake/system_table.hpp"

namespace keyjoin {
namespace {

struct ValueRange : ScanRange {
	ValueRows rows;
};

class ValueCursor : public RowCursor {
public:
	ValueCursor(ClientContext &context, const ValueRows &rows, vector<Field> fields_p)
	    : rows(rows), fields(std::move(fields_p)) {
		chunk.Initialize(context, TypesOf(fields));
	}

	optional_ptr<DataChunk> Next() override {
		chunk.Reset();
		chunk.SetCardinality(std::min<idx_t>(rows.size(), STANDARD_VECTOR_SIZE));
		for (idx_t column = 0; column < fields.size(); column++) {
			for (idx_t row = 0; row < chunk.size(); row++) {
				chunk.SetValue(column, row, rows[row][static_cast<idx_t>(fields[column].id)]);
			}
		}
		rows = rows.subspan(chunk.size());
		return chunk.size() == 0 ? nullptr : &chunk;
	}

private:
	std::span<const vector<Value>> rows;
	vector<Field> fields;
	DataChunk chunk;
};

struct ValueTable : LakeTable {
	ScanPlanning Plan(ScanContext &scan, const ScanRequest &) const override {
		return {.add_batch = [batches = start(scan)](ScanRanges &ranges) {
			auto range = make_shared_ptr<ValueRange>();
			const bool has_more = batches(range->rows);
			range->exact_row_count = range->rows.size();
			ranges.push_back(std::move(range));
			return has_more;
		}};
	}
	unique_ptr<RowCursor> Read(ScanContext &scan, const ScanRange &range, const RowRequest &rows) const override {
		return make_uniq<ValueCursor>(scan.client, static_cast<const ValueRange &>(range).rows, rows.fields);
	}

	std::function<RowBatches(ScanContext &)> start;
};

} // namespace

shared_ptr<const LakeTable> SystemTable(const string &name, const Columns &columns,
                                        std::function<RowBatches(ScanContext &)> start) {
	auto table = make_shared_ptr<ValueTable>();
	table->name = name;
	table->schema = Field::Of("", LogicalType::STRUCT(columns));
	FieldId first = 0;
	table->schema.Number(first);
	table->start = std::move(start);
	return table;
}

Value InstantOfMillis(int64_t milliseconds) {
	return Value::TIMESTAMPTZ(timestamp_tz_t(Timestamp::FromEpochMs(milliseconds)));
}

Value TextMapValue(const vector<pair<string, string>> &entries) {
	vector<Value> keys;
	vector<Value> values;
	for (auto &[key, value] : entries) {
		keys.emplace_back(key);
		values.emplace_back(value);
	}
	return Value::MAP(LogicalType::VARCHAR, LogicalType::VARCHAR, std::move(keys), std::move(values));
}

} // namespace keyjoin
