#include "join/join_spec.hpp"

namespace keyjoin {

RowMask JoinSpec::Unmatchable(DataChunk &key_values) const {
	RowMask unmatchable;
	for (idx_t key = 0; key < keys.size(); key++) {
		UnifiedVectorFormat format;
		key_values.data[key].ToUnifiedFormat(key_values.size(), format);
		if (keys[key].comparison != ExpressionType::COMPARE_EQUAL || format.validity.AllValid()) {
			continue;
		}
		for (idx_t row = 0; row < key_values.size(); row++) {
			if (!format.validity.RowIsValid(format.sel->get_index(row))) {
				unmatchable.set(row);
			}
		}
	}
	return unmatchable;
}

} // namespace keyjoin
