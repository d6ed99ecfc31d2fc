#include "lake/hudi/log_index.hpp"

#include "duckdb/common/types/hash.hpp"

namespace keyjoin {

HudiLogIndex::HudiLogIndex(ClientContext &context, bool keeps_losers)
    : keeps_losers(keeps_losers), heap(BufferAllocator::Get(context)), slots(256) {
}

uint32_t HudiLogIndex::HashOf(string_t key) {
	return static_cast<uint32_t>(Hash(key));
}

HudiLogIndex::Slot &HudiLogIndex::SlotOf(string_t key, uint32_t hash) {
	for (idx_t i = hash;; i++) {
		auto &slot = slots[i & (slots.size() - 1)];
		if (slot.entry == NO_ROW || (slot.hash == hash && entries[slot.entry].key == key)) {
			return slot;
		}
	}
}

void HudiLogIndex::Grow() {
	for (auto &slot : std::exchange(slots, std::vector<Slot>(slots.size() * 2))) {
		if (slot.entry != NO_ROW) {
			SlotOf(entries[slot.entry].key, slot.hash) = slot;
		}
	}
}

pair<HudiLogIndex::Entry &, bool> HudiLogIndex::FindOrAdd(string_t key) {
	if (entries.size() * 2 >= slots.size()) {
		Grow();
	}
	const auto hash = HashOf(key);
	auto &slot = SlotOf(key, hash);
	if (slot.entry != NO_ROW) {
		return {entries[slot.entry], false};
	}
	slot = {hash, NumericCast<uint32_t>(entries.size())};
	return {entries.emplace_back(Entry {Kept(key), string_t("")}), true};
}

void HudiLogIndex::Link(sel_t row, sel_t next) {
	next_rows.resize(std::max<idx_t>(next_rows.size(), idx_t {row} + 1), NO_ROW);
	next_rows[row] = next;
}

void HudiLogIndex::AddRecord(string_t key, string_t order, sel_t row) {
	auto &entry = FindOrAdd(key).first;
	const bool is_chained = keeps_losers && !entry.IsDelete();
	if (!entry.YieldsTo(order)) {
		if (is_chained) {
			Link(std::exchange(entry.last_row, row), row);
		}
		return;
	}
	// A partial update that lacks the ordering fields leaves them as they were.
	entry.order = is_chained && order.Empty() ? entry.order : Kept(order);
	if (is_chained) {
		Link(row, entry.first_row);
	} else {
		entry.last_row = row;
	}
	entry.first_row = row;
}

void HudiLogIndex::AddDelete(string_t key, string_t order) {
	auto [entry, is_new] = FindOrAdd(key);
	// An earlier delete that wins in any case stays so.
	if (!is_new && (!entry.YieldsTo(order) || (entry.IsDelete() && entry.order.Empty()))) {
		return;
	}
	entry.order = Kept(order);
	entry.first_row = entry.last_row = NO_ROW;
}

void HudiLogIndex::Match(Vector &keys, idx_t count, vector<pair<sel_t, Entry *>> &matches) {
	keys.Flatten(count);
	const auto *texts = FlatVector::GetData<string_t>(keys);
	auto &validity = FlatVector::Validity(keys);
	// Two passes, so that the waits for memory overlap.
	std::vector<uint32_t> hashes(count);
	for (idx_t row = 0; row < count; row++) {
		hashes[row] = validity.RowIsValid(row) ? HashOf(texts[row]) : 0;
		__builtin_prefetch(&slots[hashes[row] & (slots.size() - 1)]);
	}
	for (sel_t row = 0; row < count; row++) {
		if (const auto entry = validity.RowIsValid(row) ? SlotOf(texts[row], hashes[row]).entry : NO_ROW;
		    entry != NO_ROW) {
			matches.emplace_back(row, &entries[entry]);
		}
	}
}

} // namespace keyjoin
