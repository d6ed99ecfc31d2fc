#include "rows/key_table.hpp"

#include <array>
#include <bit>
#include <numeric>

namespace keyjoin {

KeyTable::KeyTable(idx_t expected_count) : slots(std::bit_ceil(2 * expected_count + 2)) {
}

void KeyTable::Grow() {
	for (auto &slot : std::exchange(slots, unsafe_vector<Slot>(slots.size() * 2))) {
		if (slot.id != NO_KEY) {
			slots[Probe(keys[slot.id], {slot.word, slot.tail})] = slot;
		}
	}
}

void ChunkKeys::Encode(const RowEncoder &encoder, idx_t row_count) {
	keys.Clear();
	tags.resize(row_count + KeyTable::PREFETCH_DISTANCE);
	for (idx_t row = 0; row < row_count; row++) {
		encoder.Encode(row, keys.Open());
		keys.Finish();
	}
	// Apart, because reading bytes straight after writing them in pieces stalls the processor.
	for (idx_t row = 0; row < row_count; row++) {
		tags[row] = KeyTag::Of(keys[row]);
	}
}

namespace {
struct RankedKey {
	uint64_t rank;
	KeyId id;
};
} // namespace

static uint64_t TextRank(string_view text) {
	uint64_t rank = 0;
	for (idx_t i = 0; i < sizeof(rank); i++) {
		rank = rank << 8 | (i < text.size() ? static_cast<uint8_t>(text[i]) : 0);
	}
	return rank;
}

static uint64_t NumberRank(string_view little_endian) {
	uint64_t low = 0;
	uint64_t high = 0;
	std::ranges::copy(little_endian.substr(0, sizeof(low)), reinterpret_cast<char *>(&low));
	if (little_endian.size() > sizeof(low)) {
		memcpy(&high, little_endian.data() + sizeof(low), sizeof(high));
	}
	// A UUID varies in its high half, and a wide decimal often only in its low half.
	return high != 0 ? high : low;
}

static idx_t CommonPrefixSize(const unsafe_vector<KeyId> &ids, const ByteStrings &rows) {
	auto prefix = LeadingValueBytes(rows[ids[0]], PhysicalType::VARCHAR);
	for (auto id : ids) {
		prefix = {prefix.begin(),
		          std::ranges::mismatch(prefix, LeadingValueBytes(rows[id], PhysicalType::VARCHAR)).in1};
	}
	return prefix.size();
}

static void RadixSort(unsafe_vector<RankedKey> &keys) {
	uint64_t varying_bits = 0;
	for (auto &key : keys) {
		varying_bits |= key.rank ^ keys[0].rank;
	}
	unsafe_vector<RankedKey> sorted(keys.size());
	for (idx_t shift = 0; shift < 64; shift += 8) {
		if ((varying_bits >> shift & 0xFF) == 0) {
			continue;
		}
		std::array<idx_t, 256> starts {};
		for (auto &key : keys) {
			starts[key.rank >> shift & 0xFF]++;
		}
		std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), idx_t {0});
		for (auto &key : keys) {
			sorted[starts[key.rank >> shift & 0xFF]++] = key;
		}
		keys.swap(sorted);
	}
}

void SortForLocality(unsafe_vector<KeyId> &ids, const ByteStrings &rows, PhysicalType type) {
	if (ids.size() < 2) {
		return;
	}
	const bool is_text = type == PhysicalType::VARCHAR;
	const auto skipped = is_text ? CommonPrefixSize(ids, rows) : 0;
	unsafe_vector<RankedKey> ranked;
	ranked.reserve(ids.size());
	for (auto id : ids) {
		const auto value = LeadingValueBytes(rows[id], type);
		ranked.push_back({is_text ? TextRank(value.substr(skipped)) : NumberRank(value), id});
	}
	RadixSort(ranked);
	std::ranges::transform(ranked, ids.begin(), &RankedKey::id);
}

} // namespace keyjoin
