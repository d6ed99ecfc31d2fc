#include "lake/paimon/merge/staged_records.hpp"

#include "lake/files/chunk_rows.hpp"

namespace keyjoin {

void RowOrder::Start(DataChunk &rows) {
	if (columns.empty()) {
		return;
	}
	vector<Vector> compared;
	for (auto column : columns) {
		compared.emplace_back(rows.data[column]);
	}
	encoded = make_uniq<Vector>(
	    SortKeysOf(compared, rows.size(), is_descending ? OrderType::DESCENDING : OrderType::ASCENDING));
	keys = FlatVector::GetData<string_t>(*encoded);
}

} // namespace keyjoin
