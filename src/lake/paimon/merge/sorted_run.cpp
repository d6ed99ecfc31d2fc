#include "lake/paimon/merge/sorted_run.hpp"

#include "duckdb/common/bswap.hpp"
#include "lake/files/storage.hpp"

namespace keyjoin {

SortedRunReader::SortedRunReader(const MergeRules &rules, vector<SortedFile> files)
    : files(std::move(files)), has_nullable_key(rules.has_nullable_key), order(rules.key_columns) {
}

bool SortedRunReader::Fill() {
	while (pending.empty()) {
		chunk = cursor ? cursor->Next() : nullptr;
		if (!chunk) {
			cursor.reset();
			if (next_file == files.size()) {
				return false;
			}
			cursor = files[next_file++].open();
		} else if (chunk->size() > 0) {
			Reading(files[next_file - 1].path, [&] {
				EncodeKeys();
				CheckOrder();
			});
			pending = keys;
		}
	}
	return true;
}

template <class T>
void SortedRunReader::EncodeIntegers(Vector &values) {
	static constexpr uint64_t SIGN_BIT = uint64_t {1} << 63;
	values.Flatten(keys.size());
	if (!FlatVector::Validity(values).CheckAllValid(keys.size())) {
		throw BadRecord("a primary key is NULL");
	}
	const auto *numbers = FlatVector::GetDataUnsafe<T>(values);
	for (idx_t row = 0; row < keys.size(); row++) {
		keys[row] = {static_cast<uint64_t>(int64_t {numbers[row]}) ^ SIGN_BIT};
	}
}

void SortedRunReader::EncodeKeys() {
	keys.resize(chunk->size());
	auto &first = chunk->data[order.columns[0]];
	const auto type =
	    order.columns.size() == 1 && !has_nullable_key ? first.GetType().InternalType() : PhysicalType::INVALID;
	if (type == PhysicalType::INT64 || type == PhysicalType::INT32) {
		return type == PhysicalType::INT64 ? EncodeIntegers<int64_t>(first) : EncodeIntegers<int32_t>(first);
	}
	order.Start(*chunk);
	for (idx_t row = 0; row < keys.size(); row++) {
		// No encoded key is the start of another, so the zeros after a short one decide nothing.
		auto bytes = order[row];
		uint64_t prefix = 0;
		if (bytes.size() >= sizeof(prefix)) {
			memcpy(&prefix, bytes.data(), sizeof(prefix));
		} else {
			memcpy(&prefix, bytes.data(), bytes.size());
		}
		bytes.remove_prefix(std::min(bytes.size(), sizeof(prefix)));
		keys[row] = {BSwap(prefix), bytes.data(), static_cast<uint32_t>(bytes.size())};
	}
}

void SortedRunReader::CheckOrder() {
	const bool follows = !previous || MergeKey {previous->first, previous->second.data(),
	                                            static_cast<uint32_t>(previous->second.size())} < keys.front();
	if (!follows || std::ranges::adjacent_find(keys, std::not_fn(std::less())) != keys.end()) {
		throw BadRecord("its keys repeat or are out of order");
	}
	previous.emplace(keys.back().prefix, keys.back().Rest());
}

} // namespace keyjoin
