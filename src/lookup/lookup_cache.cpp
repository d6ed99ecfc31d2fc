#include "lookup/lookup_cache.hpp"

#include "duckdb/common/types/hash.hpp"

namespace keyjoin {

idx_t LookupCache::Entry::Cost() const {
	// The list's links, up to four slots of the index, and the allocator's headers for two allocations.
	static constexpr idx_t OVERHEAD_BYTES = 112;
	return sizeof(Entry) + OVERHEAD_BYTES + bytes.size();
}

LookupCache::LookupCache(Duration ttl, idx_t max_bytes) : ttl(ttl), max_bytes(max_bytes) {
}

unique_lock<mutex> LookupCache::Lock() {
	return unique_lock<mutex>(lock);
}

static hash_t NonZeroHash(string_view key) {
	return Hash(key.data(), key.size()) | hash_t {1} << 63;
}

template <class MATCHES>
idx_t LookupCache::Probe(hash_t hash, MATCHES matches) const {
	auto position = hash & (index.size() - 1);
	while (index[position].hash != 0 && (index[position].hash != hash || !matches(index[position]))) {
		position = (position + 1) & (index.size() - 1);
	}
	return position;
}

idx_t LookupCache::SlotOf(string_view key) const {
	return Probe(NonZeroHash(key), [&](const Slot &slot) { return slot.entry->Key() == key; });
}

void LookupCache::AddToIndex(Position entry) {
	const auto place = [&](Slot slot) {
		index[Probe(slot.hash, [](auto &) { return false; })] = slot;
	};
	if (2 * (probation.entries.size() + protection.entries.size()) > index.size()) {
		for (auto slot : std::exchange(index, unsafe_vector<Slot>(2 * index.size()))) {
			if (slot.hash != 0) {
				place(slot);
			}
		}
	}
	place({NonZeroHash(entry->Key()), entry});
}

//! Moves up the later slots that a probe could no longer reach.
void LookupCache::RemoveFromIndex(idx_t hole) {
	const auto mask = index.size() - 1;
	for (auto next = (hole + 1) & mask; index[next].hash != 0; next = (next + 1) & mask) {
		if (((next - index[next].hash) & mask) >= ((next - hole) & mask)) {
			index[hole] = index[next];
			hole = next;
		}
	}
	index[hole] = {};
}

void LookupCache::Prefetch(std::span<const string_view> keys) const {
	unsafe_vector<hash_t> hashes;
	hashes.reserve(keys.size());
	for (auto key : keys) {
		__builtin_prefetch(&index[hashes.emplace_back(NonZeroHash(key)) & (index.size() - 1)]);
	}
	unsafe_vector<const Entry *> entries;
	entries.reserve(keys.size());
	for (auto hash : hashes) {
		if (auto &slot = index[Probe(hash, [](auto &) { return true; })]; slot.hash != 0) {
			__builtin_prefetch(entries.emplace_back(&*slot.entry));
			__builtin_prefetch(&slot.entry->was_asked_for);
		}
	}
	for (const auto *entry : entries) {
		__builtin_prefetch(entry->bytes.data());
		__builtin_prefetch(entry->bytes.data() + entry->bytes.size());
	}
}

optional<LookupCache::Answer> LookupCache::Find(string_view key, Clock::time_point now) {
	auto &slot = index[SlotOf(key)];
	if (slot.hash == 0 || slot.entry->expires_at <= now) {
		return std::nullopt;
	}
	auto &entry = *slot.entry;
	entry.was_asked_for = true;
	return Answer {entry.row_count, string_view(entry.bytes).substr(entry.key_size)};
}

void LookupCache::Insert(string_view key, Answer answer, Clock::time_point asked_at) {
	Entry entry {{}, NumericCast<uint32_t>(key.size()), answer.row_count, asked_at + ttl};
	if (const auto old = index[SlotOf(key)]; old.hash != 0) {
		// A key that comes back after its answer expired has shown that it is popular.
		entry.is_protected = true;
		Erase(old.entry);
	}
	if (key.size() + answer.rows.size() > MaxAnswerBytes()) {
		return;
	}
	entry.bytes.reserve(key.size() + answer.rows.size());
	entry.bytes.append(key).append(answer.rows);
	auto &queue = QueueOf(entry);
	queue.bytes += entry.Cost();
	AddToIndex(queue.entries.insert(queue.entries.end(), std::move(entry)));
	while (Bytes() > max_bytes) {
		EvictOrPromoteOldest(asked_at);
	}
}

LookupCache::Queue &LookupCache::QueueOf(const Entry &entry) {
	return entry.is_protected ? protection : probation;
}

void LookupCache::Erase(Position entry) {
	auto &queue = QueueOf(*entry);
	RemoveFromIndex(SlotOf(entry->Key()));
	queue.bytes -= entry->Cost();
	queue.entries.erase(entry);
}

void LookupCache::EvictOrPromoteOldest(Clock::time_point now) {
	auto &queue = probation.bytes > max_bytes / 5 ? probation : protection;
	auto oldest = queue.entries.begin();
	if (!oldest->was_asked_for || oldest->expires_at <= now) {
		Erase(oldest);
		return;
	}
	oldest->was_asked_for = false;
	oldest->is_protected = true;
	queue.bytes -= oldest->Cost();
	protection.bytes += oldest->Cost();
	protection.entries.splice(protection.entries.end(), queue.entries, oldest);
}

} // namespace keyjoin
