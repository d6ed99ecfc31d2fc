#pragma once

#include "lake/lake_table.hpp"

#include <list>

namespace keyjoin {

//! Finished plans by key, within a byte bound. Safe to use from any thread.
class PlanMemo {
public:
	struct Result {
		shared_ptr<const ScanRanges> ranges;
		bool was_reused;
	};

	//! Scans that ask for one key at once wait for one of them to plan. A plan that fails or is too large is not kept.
	Result GetOrPlan(const ReuseKey &key, idx_t max_bytes, const std::function<ScanRanges()> &plan);
	//! Drops the plans that no recent statement has asked for, such as those of a table's earlier snapshots.
	void EndStatement();

private:
	struct Entry {
		ReuseKey key;
		mutex planning;
		shared_ptr<const ScanRanges> ranges;
		//! These two are under the memo's lock.
		idx_t bytes = 0;
		idx_t last_statement = 0;
	};

	shared_ptr<Entry> Find(const ReuseKey &key);
	void Charge(Entry &entry, idx_t bytes, idx_t max_bytes);

	mutex lock;
	//! Most recently used first.
	std::list<shared_ptr<Entry>> entries;
	idx_t statement_count = 0;
};

} // namespace keyjoin
