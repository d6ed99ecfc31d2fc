#include "lookup/connector.hpp"

#include "lookup/store_resources.hpp"

namespace keyjoin {

idx_t LookupOffer::Need(idx_t column) {
	const auto position = static_cast<idx_t>(std::ranges::find(columns, column) - columns.begin());
	if (position == columns.size()) {
		columns.push_back(column);
	}
	return position;
}

RowPages::RowPages(Allocator &allocator, const vector<LogicalType> &types, std::function<void(DataChunk &)> consume)
    : consume(std::move(consume)) {
	page.Initialize(allocator, types);
}

idx_t RowPages::AddRow() {
	if (page.size() == STANDARD_VECTOR_SIZE) {
		Flush();
	}
	page.SetCardinality(page.size() + 1);
	return page.size() - 1;
}

void RowPages::Add(DataChunk &rows) {
	if (page.size() + rows.size() > STANDARD_VECTOR_SIZE) {
		Flush();
	}
	page.Append(rows);
}

void RowPages::Flush() {
	if (page.size() > 0) {
		consume(page);
		page.Reset();
	}
}

LookupStore::LookupStore() : resources(make_uniq<StoreResources>(*this)) {
}

LookupStore::~LookupStore() = default;

vector<LookupColumn> OfferedColumns(const LookupTable &table, const LookupOffer &offer) {
	vector<LookupColumn> columns;
	for (auto column : offer.columns) {
		columns.push_back(table.columns[column]);
	}
	return columns;
}

} // namespace keyjoin
