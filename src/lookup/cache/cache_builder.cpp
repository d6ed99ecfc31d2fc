#include "lookup/cache/cache_builder.hpp"

#include "base/thresholds.hpp"

namespace keyjoin {

static CodePath preload_gathered("preload.key_with_several_rows");
static CodePath preload_partial("preload.did_not_fit");

CacheBuilder::CacheBuilder(idx_t max_bytes, bool keeps_only_first_row)
    : keeps_only_first_row(keeps_only_first_row), cache(make_uniq<LookupCache>(0s, max_bytes)) {
}

void CacheBuilder::Add(const ByteStrings &keys, const ByteStrings &rows) {
	const lock_guard guard(lock);
	row_count += keys.Count();
	cache->VisitKeys(keys.Count(), [&](idx_t i) { return keys[i]; }, [&](idx_t i, auto &key) { AddRow(key, rows[i]); });
}

//! The cache must never evict while it is built: it would take a key's later row for its first. The margin is for the
//! unused room at the end of a block of its memory, which is less than the entry that did not fit there.
bool CacheBuilder::HasRoomFor(idx_t bytes) const {
	return cache->Bytes() + gathered_bytes + 2 * bytes <= cache->max_bytes;
}

void CacheBuilder::AddRow(const LookupCache::Key &key, string_view row) {
	if (const auto id = gathered_rows.empty() ? NO_KEY : gathered_keys.Find(key.bytes, KeyTag::Of(key.bytes));
	    id != NO_KEY) {
		return Gather(gathered_rows[id], key.bytes, row);
	}
	const auto first = cache->Find(key, {});
	if (!first) {
		// An oversized key is remembered without its rows.
		is_full |= !HasRoomFor(LookupCache::BytesOfEntry(key.bytes, cache->CanHold(key.bytes, row.size()) ? row : ""));
	}
	if (first ? keeps_only_first_row : is_full) {
		return;
	}
	if (!first && cache->CanHold(key.bytes, row.size())) {
		return cache->Insert(key, {1, row}, {});
	}
	preload_gathered.ReachOnce();
	gathered_keys.Insert(key.bytes, KeyTag::Of(key.bytes));
	gathered_bytes += LookupCache::BytesOfEntry(key.bytes, "");
	auto &gathered = gathered_rows.emplace_back();
	if (first) {
		Gather(gathered, key.bytes, first->rows);
	}
	Gather(gathered, key.bytes, row);
}

void CacheBuilder::Gather(Gathered &gathered, string_view key, string_view row) {
	if (gathered.is_too_large) {
		return;
	}
	const bool may_be_held = cache->CanHold(key, gathered.rows.size() + row.size());
	if (may_be_held && HasRoomFor(row.size()) && gathered.row_count < NumericLimits<uint32_t>::Maximum()) {
		gathered.rows += row;
		gathered.row_count++;
		gathered_bytes += row.size();
		return;
	}
	is_full |= may_be_held;
	gathered_bytes -= gathered.rows.size();
	string().swap(gathered.rows);
	gathered.is_too_large = true;
}

unique_ptr<LookupCache> CacheBuilder::Finish() {
	cache->is_complete = !is_full;
	for (KeyId id = 0; !gathered_rows.empty(); id++, gathered_rows.pop_front()) {
		auto &gathered = gathered_rows.front();
		gathered.is_too_large ? cache->Invalidate(gathered_keys[id])
		                      : cache->Insert(gathered_keys[id], {gathered.row_count, gathered.rows}, {});
	}
	if (!cache->is_complete) {
		preload_partial.Reach();
	}
	// The allocator would keep the indexes that the cache outgrew. A small table may reload too often to pay for this.
	static constexpr idx_t LARGE_CACHE_BYTES = idx_t {64} << 20;
	if (cache->Bytes() >= LARGE_CACHE_BYTES) {
		ReturnFreedMemory();
	}
	return std::move(cache);
}

} // namespace keyjoin
