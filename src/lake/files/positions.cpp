#include "lake/files/positions.hpp"

#include "formats/text_values.hpp"

#include <roaring/roaring.h>
#include <roaring/roaring64.h>
#include <zlib.h>

namespace keyjoin {

uint64_t TakeBigEndian(string_view &bytes, idx_t count) {
	if (bytes.size() < count) {
		throw BadRecord("it is cut short");
	}
	uint64_t number = 0;
	for (auto byte : bytes.substr(0, count)) {
		number = number << 8 | static_cast<uint8_t>(byte);
	}
	bytes.remove_prefix(count);
	return number;
}

Positions::Positions() : bitmap(roaring64_bitmap_create(), roaring64_bitmap_free) {
}

void Positions::Add(idx_t position) {
	roaring64_bitmap_add(bitmap.get(), position);
}

void Positions::Add(const Positions &others) {
	roaring64_bitmap_or_inplace(bitmap.get(), others.bitmap.get());
}

void Positions::AddSerialized(string_view bytes, bool is_64_bit) {
	// The 64-bit form is a count, and then each 32-bit bitmap after its upper half.
	const auto wide = is_64_bit ? string(bytes) : string("\1\0\0\0\0\0\0\0\0\0\0\0", 12).append(bytes);
	Positions parsed;
	parsed.bitmap.reset(roaring64_bitmap_portable_deserialize_safe(wide.data(), wide.size()));
	const char *reason = nullptr;
	if (!parsed.bitmap || !roaring64_bitmap_internal_validate(parsed.bitmap.get(), &reason)) {
		throw BadRecord("a deletion vector's bitmap is malformed");
	}
	Add(parsed);
}

void Positions::AddDeletionVector(string_view bytes) {
	static constexpr uint32_t MAGIC_32_BIT = 0x5E43F2D0;
	static constexpr uint32_t MAGIC_64_BIT = 0xD1D33964;
	const auto size = TakeBigEndian(bytes, 4);
	auto body = bytes.substr(0, size);
	bytes.remove_prefix(body.size());
	if (TakeBigEndian(bytes, 4) != crc32_z(0, const_data_ptr_cast(body.data()), body.size())) {
		throw BadRecord("a deletion vector has a wrong checksum");
	}
	const auto magic = TakeBigEndian(body, 4);
	if (magic != MAGIC_32_BIT && magic != MAGIC_64_BIT) {
		throw BadRecord("a deletion vector has an unknown magic number");
	}
	AddSerialized(body, magic == MAGIC_64_BIT);
}

bool Positions::IsEmpty() const {
	return roaring64_bitmap_is_empty(bitmap.get());
}

idx_t Positions::SelectOthers(Vector &positions, idx_t count, SelectionVector &selection) const {
	positions.Flatten(count);
	const auto *data = FlatVector::GetDataUnsafe<uint64_t>(positions);
	roaring::api::roaring64_bulk_context_t last_found {};
	idx_t kept = 0;
	for (idx_t row = 0; row < count; row++) {
		selection.set_index(kept, row);
		kept += roaring64_bitmap_contains_bulk(bitmap.get(), &last_found, data[row]) ? 0 : 1;
	}
	return kept;
}

vector<uint64_t> Positions::ToList() const {
	vector<uint64_t> list(roaring64_bitmap_get_cardinality(bitmap.get()));
	roaring64_bitmap_to_uint64_array(bitmap.get(), list.data());
	return list;
}

} // namespace keyjoin
