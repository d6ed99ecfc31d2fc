#include "lake/paimon/merge/staged_records.hpp"

#include "duckdb/function/create_sort_key.hpp"

namespace keyjoin {

void RowOrder::Start(DataChunk &rows) {
	if (columns.empty()) {
		return;
	}
	DataChunk compared;
	for (auto column : columns) {
		compared.data.emplace_back(rows.data[column]);
	}
	compared.SetCapacity(rows.size());
	compared.SetCardinality(rows);
	const OrderModifiers order(is_descending ? OrderType::DESCENDING : OrderType::ASCENDING,
	                           OrderByNullType::NULLS_FIRST);
	encoded = make_uniq<Vector>(LogicalType::BLOB, rows.size());
	CreateSortKeyHelpers::CreateSortKey(compared, vector<OrderModifiers>(columns.size(), order), *encoded);
	encoded->Flatten(rows.size());
	keys = FlatVector::GetData<string_t>(*encoded);
}

} // namespace keyjoin
