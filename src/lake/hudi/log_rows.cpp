#include "lake/hudi/log_rows.hpp"

#include "duckdb/common/vector_operations/vector_operations.hpp"
#include "lake/files/legacy_time.hpp"

namespace keyjoin {

HudiLogRows::HudiLogRows(const vector<Field> &fields, const HudiMergeRules &rules)
    : ignores_nulls(rules.ignores_nulls), lacking(fields.size()) {
	for (auto &field : fields) {
		columns.emplace_back(field.type, capacity);
		takes_last.push_back(rules.orders_only_values && field.id <= HUDI_FILE_NAME);
	}
	output.InitializeEmpty(TypesOf(fields));
}

sel_t HudiLogRows::Append(DataChunk &chunk, const vector<bool> &lacks) {
	const auto new_count = row_count + chunk.size();
	if (new_count >= HudiLogIndex::NO_ROW) {
		throw Unreadable("more than four billion log records in one file group");
	}
	const auto new_capacity = std::max<idx_t>(capacity, NextPowerOfTwo(new_count));
	for (idx_t i = 0; i < columns.size(); i++) {
		if (new_capacity > capacity) {
			columns[i].Resize(row_count, new_capacity);
		}
		VectorOperations::Copy(chunk.data[i], columns[i], chunk.size(), 0, row_count);
		if (!lacks.empty() && lacks[i]) {
			lacking[i].resize(row_count, false);
			lacking[i].resize(new_count, true);
		}
	}
	capacity = new_capacity;
	return static_cast<sel_t>(std::exchange(row_count, new_count));
}

bool HudiLogRows::Has(sel_t row, idx_t column) const {
	return (row >= lacking[column].size() || !lacking[column][row]) &&
	       !(ignores_nulls && FlatVector::IsNull(columns[column], row));
}

sel_t HudiLogRows::SourceOf(const HudiLogIndex &index, const Recipe &recipe, idx_t column) const {
	if (takes_last[column]) {
		sel_t last = 0;
		for (auto row = recipe.first_row; row != HudiLogIndex::NO_ROW; row = index.RowAfter(row)) {
			last = std::max(last, row);
		}
		return last;
	}
	if (recipe.base_wins && Has(recipe.base_row, column)) {
		return recipe.base_row;
	}
	for (auto row = recipe.first_row; row != HudiLogIndex::NO_ROW; row = index.RowAfter(row)) {
		if (Has(row, column)) {
			return row;
		}
	}
	// A record holds NULL in a column that it lacks.
	return recipe.base_row == HudiLogIndex::NO_ROW ? recipe.first_row : recipe.base_row;
}

DataChunk &HudiLogRows::Assemble(const HudiLogIndex &index, std::span<const Recipe> recipes) {
	for (idx_t column = 0; column < columns.size(); column++) {
		SelectionVector sources(recipes.size());
		for (idx_t i = 0; i < recipes.size(); i++) {
			sources.set_index(i, SourceOf(index, recipes[i], column));
		}
		output.data[column].Slice(columns[column], sources, recipes.size());
	}
	output.SetCardinality(recipes.size());
	return output;
}

} // namespace keyjoin
