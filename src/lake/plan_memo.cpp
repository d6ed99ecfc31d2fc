#include "lake/plan_memo.hpp"

namespace keyjoin {

shared_ptr<PlanMemo::Entry> PlanMemo::Find(const ReuseKey &key) {
	const lock_guard<mutex> guard(lock);
	if (const auto found = std::ranges::find_if(entries, [&](auto &entry) { return entry->key == key; });
	    found != entries.end()) {
		entries.splice(entries.begin(), entries, found);
	} else {
		entries.emplace_front(make_shared_ptr<Entry>())->key = key;
	}
	entries.front()->last_statement = statement_count;
	return entries.front();
}

void PlanMemo::Charge(Entry &entry, idx_t bytes, idx_t max_bytes) {
	const lock_guard<mutex> guard(lock);
	entry.bytes = bytes;
	idx_t kept = 0;
	entries.remove_if([&](auto &each) {
		const bool fits = each->bytes <= max_bytes - kept;
		kept += fits ? each->bytes : 0;
		return !fits;
	});
}

PlanMemo::Result PlanMemo::GetOrPlan(const ReuseKey &key, idx_t max_bytes, const std::function<ScanRanges()> &plan) {
	const auto entry = Find(key);
	const lock_guard<mutex> guard(entry->planning);
	if (entry->ranges) {
		return {entry->ranges, true};
	}
	auto ranges = make_shared_ptr<const ScanRanges>(plan());
	idx_t bytes = sizeof(Entry);
	for (auto &range : *ranges) {
		bytes += sizeof(range) + range->RetainedBytes();
	}
	if (bytes <= max_bytes) {
		entry->ranges = ranges;
		Charge(*entry, bytes, max_bytes);
	}
	return {ranges, false};
}

void PlanMemo::EndStatement() {
	// More than the batches that a pipeline runs at once.
	static constexpr idx_t RECENT_STATEMENTS = 8;
	const lock_guard<mutex> guard(lock);
	statement_count++;
	entries.remove_if(
	    [&](const shared_ptr<Entry> &entry) { return statement_count - entry->last_statement > RECENT_STATEMENTS; });
}

} // namespace keyjoin
