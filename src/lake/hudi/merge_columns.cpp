#include "lake/hudi/merge_columns.hpp"

#include "duckdb/common/vector_operations/vector_operations.hpp"

namespace keyjoin {

//! Whether Hudi's key is the text that we would make of it, and tells all its values apart.
static bool IsExactAsText(const Field &column) {
	return column.type.IsIntegral() || column.type.id() == LogicalTypeId::VARCHAR;
}

static Vector FlatText(Vector &values, idx_t count) {
	Vector text(LogicalType::VARCHAR, count);
	values.GetType() == text.GetType() ? text.Reference(values) : VectorOperations::DefaultCast(values, text, count);
	text.Flatten(count);
	return text;
}

HudiMergeColumns::HudiMergeColumns(const HudiDefinition &table, vector<Field> wanted)
    : fields(std::move(wanted)), table(table) {
	auto &rules = table.config.merge;
	if (!rules.unsupported.empty()) {
		throw Unreadable(rules.unsupported);
	}
	if (rules.ignores_nulls && table.schema.has_defaults) {
		throw Unreadable("partial updates that pass over defaults other than NULL");
	}
	// A name that is no column counts for nothing, as in Hudi: writers record a default one.
	const auto find = [&](const string &name) {
		if (name.find('.') != string::npos) {
			throw Unreadable("a merge by the nested field " + name);
		}
		return table.schema.stored_columns.Find(name);
	};
	key = Need(fields, KeyColumn());
	for (auto &name : rules.ordering_fields) {
		if (const auto column = find(name)) {
			ordering.push_back(*column);
			ordering_positions.push_back(Need(fields, *column));
		}
	}
	base_field_count = fields.size();
	for (auto &[name, marker] : rules.delete_markers) {
		if (const auto column = find(name)) {
			delete_markers.emplace_back(Need(fields, *column), marker);
		}
	}
}

const Field &HudiMergeColumns::KeyColumn() const {
	auto &columns = table.schema.columns;
	if (table.config.has_meta_values) {
		return columns.children[HUDI_RECORD_KEY];
	}
	const auto column = table.config.has_plain_key ? columns.Find(table.config.key_fields[0]) : nullptr;
	if (!column || !IsExactAsText(*column)) {
		throw Unreadable("logs whose keys are neither stored nor one column of text or integers");
	}
	return *column;
}

bool HudiMergeColumns::IsPartOfKey(FieldId id) const {
	const auto column = table.schema.columns.Find(id);
	auto &names = table.config.key_fields;
	return id == fields[key].id || (column && IsExactAsText(*column) && std::ranges::count(names, column->name) > 0);
}

RowRequest HudiMergeColumns::BaseRequest(const RowRequest &rows, bool has_partial_updates) const {
	auto request = RowRequest::Of({fields.begin(), fields.begin() + static_cast<int64_t>(base_field_count)});
	// A partial update may lack the key's columns.
	if (has_partial_updates) {
		return request;
	}
	std::ranges::copy_if(rows.filters, std::inserter(request.filters, request.filters.end()),
	                     [&](auto &filter) { return IsPartOfKey(fields[filter.first].id); });
	if (rows.predicate) {
		request.predicate = make_shared_ptr<Predicate>(rows.predicate->Map(
		    [&](auto &comparison) { return IsPartOfKey(comparison.field) ? comparison : Predicate(); }));
	}
	return request;
}

Vector HudiMergeColumns::KeysOf(DataChunk &chunk) const {
	return FlatText(chunk.data[key], chunk.size());
}

vector<Vector> HudiMergeColumns::OrderingOf(DataChunk &chunk) const {
	vector<Vector> columns;
	for (auto position : ordering_positions) {
		columns.emplace_back(chunk.data[position]).Flatten(chunk.size());
	}
	return columns;
}

std::vector<bool> HudiMergeColumns::MarksDelete(DataChunk &chunk) const {
	std::vector<bool> is_delete(chunk.size());
	for (auto &[position, marker] : delete_markers) {
		auto &values = chunk.data[position];
		if (values.GetVectorType() == VectorType::CONSTANT_VECTOR && ConstantVector::IsNull(values)) {
			continue;
		}
		auto text = FlatText(values, chunk.size());
		for (idx_t row = 0; row < chunk.size(); row++) {
			if (!FlatVector::IsNull(text, row) && View(FlatVector::GetData<string_t>(text)[row]) == marker) {
				is_delete[row] = true;
			}
		}
	}
	return is_delete;
}

} // namespace keyjoin
