#include "lookup/lookup_cache.hpp"

namespace keyjoin {

idx_t LookupCache::Entry::Cost() const {
	// The list node, the index node and bucket, and the allocator's headers for the three allocations.
	static constexpr idx_t OVERHEAD_BYTES = 112;
	return sizeof(Entry) + OVERHEAD_BYTES + bytes.size();
}

LookupCache::LookupCache(Duration ttl, idx_t max_bytes) : ttl(ttl), max_bytes(max_bytes) {
}

unique_lock<mutex> LookupCache::Lock() {
	return unique_lock<mutex>(lock);
}

optional<LookupCache::Answer> LookupCache::Find(string_view key, Clock::time_point now) {
	auto found = index.find(key);
	if (found == index.end() || found->second->expires_at <= now) {
		return std::nullopt;
	}
	auto &entry = *found->second;
	entry.was_asked_for = true;
	return Answer {entry.row_count, string_view(entry.bytes).substr(entry.key_size)};
}

void LookupCache::Insert(string_view key, Answer answer, Clock::time_point asked_at) {
	Entry entry {{}, NumericCast<uint32_t>(key.size()), answer.row_count, asked_at + ttl};
	if (auto old = index.find(key); old != index.end()) {
		// A key that comes back after its answer expired has shown that it is popular.
		entry.is_protected = true;
		Erase(old->second);
	}
	if (key.size() + answer.rows.size() > MaxAnswerBytes()) {
		return;
	}
	entry.bytes.reserve(key.size() + answer.rows.size());
	entry.bytes.append(key).append(answer.rows);
	auto &queue = QueueOf(entry);
	queue.bytes += entry.Cost();
	auto position = queue.entries.insert(queue.entries.end(), std::move(entry));
	index.emplace(position->Key(), position);
	while (Bytes() > max_bytes) {
		EvictOrPromoteOldest(asked_at);
	}
}

LookupCache::Queue &LookupCache::QueueOf(const Entry &entry) {
	return entry.is_protected ? protection : probation;
}

void LookupCache::Erase(Position entry) {
	auto &queue = QueueOf(*entry);
	index.erase(entry->Key());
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
