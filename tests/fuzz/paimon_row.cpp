// A byte for the type of each column, and a binary row.
#include "lake/paimon/binary_row.hpp"
#include "targets.hpp"

namespace keyjoin {

static BinaryLayout LayoutOf(string_view choices) {
	using enum LogicalTypeId;
	static const vector<pair<LogicalType, int64_t>> TYPES {{BOOLEAN, 0},
	                                                       {TINYINT, 0},
	                                                       {SMALLINT, 0},
	                                                       {INTEGER, 0},
	                                                       {BIGINT, 0},
	                                                       {FLOAT, 0},
	                                                       {DOUBLE, 0},
	                                                       {DATE, 0},
	                                                       {TIME, 3},
	                                                       {TIMESTAMP, 3},
	                                                       {TIMESTAMP, 6},
	                                                       {TIMESTAMP_NS, 9},
	                                                       {TIMESTAMP_TZ, 6},
	                                                       {VARCHAR, 0},
	                                                       {BLOB, 0},
	                                                       {LogicalType::DECIMAL(4, 1), 0},
	                                                       {LogicalType::DECIMAL(18, 2), 0},
	                                                       {LogicalType::DECIMAL(38, 9), 0}};
	BinaryLayout layout;
	for (const auto choice : choices) {
		const auto &[type, precision] = TYPES[static_cast<uint8_t>(choice) % TYPES.size()];
		layout.push_back({NO_FIELD_ID, type, precision, static_cast<uint8_t>(choice) >= 0x80});
	}
	return layout;
}

void FuzzPaimonRow(string_view input) {
	const auto layout = LayoutOf(TakePart(input));
	vector<Value> values;
	Accepts<BadRecord>([&] { values = BinaryRow(input).Values(layout); });
	for (idx_t i = 0; i < values.size(); i++) {
		Require(values[i].type() == layout[i].type, "a value has its column's type");
		Vector single(values[i]);
		CheckValue(single, 0);
		if (!values[i].IsNull() && layout[i].IsExact()) {
			HashOfBinaryRow({values[i]}, {layout[i]});
		}
	}
}

} // namespace keyjoin
