#pragma once

#include "lake/lake_table.hpp"

namespace keyjoin {

//! Plans one scan, or finds its plan, and hands the work out in order. Safe to use from any thread.
class RangeQueue {
public:
	struct Task {
		shared_ptr<const ScanRange> range;
		Slice slice;
		//! Counts up from 0.
		idx_t index;
	};

	//! The table must outlive it.
	RangeQueue(ClientContext &context, shared_ptr<Metrics> metrics, const LakeTable &table, ScanRequest request);

	optional<Task> Next();
	//! Null if the task has no row for the request.
	unique_ptr<RowCursor> Open(const Task &task, RowRequest rows);

	idx_t UsefulThreads();
	//! From 0 to 100, or -1 while the plan is incomplete.
	double Progress();

private:
	//! Returns the next batch, or with `wants_all` the rest of the plan.
	ScanRanges PlanMore(bool wants_all);
	idx_t SliceCount(const ScanRange &range) const;

	ScanContext scan;
	const LakeTable &table;
	const ScanRequest request;
	const idx_t thread_count;
	ScanPlanning planning;

	mutex lock;
	shared_ptr<const ScanRanges> batch;
	bool has_more_batches = true;
	idx_t next_range = 0;
	idx_t next_slice = 0;
	idx_t next_index = 0;
};

} // namespace keyjoin
