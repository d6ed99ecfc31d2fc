#include "lake/paimon/paimon_statistics.hpp"

#include "lake/files/reshape.hpp"

namespace keyjoin {

ColumnFacts FactsOfPaimonStatistics(const Cell &statistics, const BinaryLayout &layout, FieldId id,
                                    optional<idx_t> row_count) {
	ColumnFacts facts;
	const auto column = std::ranges::find(layout, id, &BinaryColumn::id);
	if (!statistics || column == layout.end() || column->type.IsNested()) {
		return facts;
	}
	const auto position = static_cast<idx_t>(column - layout.begin());
	const auto null_counts = statistics["_NULL_COUNTS"];
	if (null_counts.ElementCount() == layout.size()) {
		if (const auto nulls = null_counts.Element(position).IntegerIfAny(); nulls && *nulls >= 0) {
			facts.may_have_null = *nulls > 0;
			facts.may_have_value = !row_count || std::cmp_less(*nulls, *row_count);
		}
	}
	const BinaryRow minima(statistics["_MIN_VALUES"].Bytes());
	const BinaryRow maxima(statistics["_MAX_VALUES"].Bytes());
	if (column->IsExact() && column->type.id() != LogicalTypeId::BLOB && minima.arity == layout.size() &&
	    maxima.arity == layout.size()) {
		facts.lower = minima.Get(position, *column);
		facts.upper = maxima.Get(position, *column);
	}
	return facts;
}

static ColumnFacts RecordedFacts(const Cell &file, const PaimonSchema &written, FieldId id) {
	const auto row_count = file["_ROW_COUNT"].Count();
	if (written.IsKeyOrPartition(id)) {
		return FactsOfPaimonStatistics(file["_KEY_STATS"], written.key, id, row_count);
	}
	const auto names = file["_VALUE_STATS_COLS"];
	if (!names) {
		return FactsOfPaimonStatistics(file["_VALUE_STATS"], written.columns, id, row_count);
	}
	BinaryLayout layout;
	for (auto &name : names.Elements()) {
		const auto field = written.row.Find(name.Bytes());
		if (!field) {
			return {};
		}
		layout.push_back(*written.Column(field->id));
	}
	return FactsOfPaimonStatistics(file["_VALUE_STATS"], layout, id, row_count);
}

ColumnFacts FactsOfPaimonFile(const Cell &file, const PaimonSchema &written, const BinaryColumn &column) {
	const auto stored = written.Column(column.id);
	if (!stored) {
		return ColumnFacts::Exactly(Value(column.type));
	}
	// Bounds that came from an ORC footer may be rounded to milliseconds, or be in the writer's time zone.
	if (*stored != column || (IsTimestamp(column.type) && file["_FILE_NAME"].Bytes().ends_with(".orc"))) {
		return {};
	}
	return RecordedFacts(file, written, column.id);
}

} // namespace keyjoin
