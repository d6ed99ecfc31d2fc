#include "lookup/key_table.hpp"

#include "duckdb/common/types/hash.hpp"

#include <array>
#include <numeric>

namespace keyjoin {

static uint32_t HashKey(string_view key) {
	return static_cast<uint32_t>(Hash(key.data(), key.size()));
}

idx_t KeyTable::Probe(string_view key, uint32_t hash) const {
	const auto mask = slots.size() - 1;
	auto position = hash & mask;
	while (slots[position].id != NO_KEY && (slots[position].hash != hash || keys[slots[position].id] != key)) {
		position = (position + 1) & mask;
	}
	return position;
}

KeyId KeyTable::Find(string_view key) const {
	return slots[Probe(key, HashKey(key))].id;
}

KeyId KeyTable::Insert(string_view key) {
	if (Count() * 2 >= slots.size()) {
		Grow();
	}
	const auto hash = HashKey(key);
	auto &slot = slots[Probe(key, hash)];
	if (slot.id == NO_KEY) {
		slot = {hash, static_cast<KeyId>(Count())};
		keys.Open().Append(key);
		keys.Finish();
	}
	return slot.id;
}

void KeyTable::Grow() {
	unsafe_vector<Slot> larger(slots.size() * 4);
	const auto mask = larger.size() - 1;
	for (auto slot : slots) {
		if (slot.id == NO_KEY) {
			continue;
		}
		auto position = slot.hash & mask;
		while (larger[position].id != NO_KEY) {
			position = (position + 1) & mask;
		}
		larger[position] = slot;
	}
	slots = std::move(larger);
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
