#include "lake/range_queue.hpp"

#include "duckdb/parallel/task_scheduler.hpp"
#include "lake/statement_scope.hpp"

namespace keyjoin {

void CollapseCounted(ScanRanges &ranges) {
	idx_t row_count = 0;
	std::erase_if(ranges, [&](auto &range) {
		row_count += range->exact_row_count.value_or(0);
		return range->exact_row_count.has_value();
	});
	if (row_count > 0) {
		auto counted = make_shared_ptr<ScanRange>();
		counted->exact_row_count = row_count;
		ranges.push_back(std::move(counted));
	}
}

RangeQueue::RangeQueue(ClientContext &context, shared_ptr<Metrics> metrics, const LakeTable &table,
                       ScanRequest request_p)
    : scan {context, std::move(metrics)}, table(table), request(std::move(request_p)),
      thread_count(static_cast<idx_t>(TaskScheduler::GetScheduler(context).NumberOfThreads())) {
	const auto start = Clock::now();
	planning = table.Plan(scan, request);
	bool was_reused = false;
	if (const LakeSettings settings(context); planning.key && settings.reuses_plans && !request.filter.HasKeys()) {
		const auto scope = StatementScope::Of(context);
		const auto result = scope->MemoFor(planning).GetOrPlan(*planning.key, settings.max_reused_bytes,
		                                                       [&] { return PlanMore(true); });
		batch = result.ranges;
		was_reused = result.was_reused;
		has_more_batches = false;
	} else {
		batch = make_shared_ptr<const ScanRanges>(PlanMore(planning.key.has_value()));
	}
	scan.metrics->Add("lake.plans_built", was_reused ? 0 : 1);
	scan.metrics->Add("lake.plans_reused", was_reused ? 1 : 0);
	scan.metrics->Add("lake.planning_us", static_cast<idx_t>((Clock::now() - start) / 1us));
}

ScanRanges RangeQueue::PlanMore(bool wants_all) {
	ScanRanges ranges;
	do {
		has_more_batches = planning.add_batch(ranges);
		scan.metrics->Add("lake.plan_batches", 1);
	} while (has_more_batches && wants_all);
	scan.metrics->Add("lake.ranges_planned", ranges.size());
	return ranges;
}

idx_t RangeQueue::SliceCount(const ScanRange &range) const {
	// Each slice reads the file's footer again.
	static constexpr idx_t LEAST_SLICE_BYTES = idx_t {4} << 20;
	static constexpr idx_t SLICES_PER_THREAD = 4;
	const bool has_work_for_all = batch->size() >= SLICES_PER_THREAD * SLICES_PER_THREAD * thread_count;
	return request.projection.empty() || has_work_for_all || thread_count == 1
	           ? 1
	           : std::clamp<idx_t>(range.sliceable_bytes / LEAST_SLICE_BYTES, 1, SLICES_PER_THREAD * thread_count);
}

optional<RangeQueue::Task> RangeQueue::Next() {
	const lock_guard<mutex> guard(lock);
	while (next_range == batch->size()) {
		if (!has_more_batches) {
			return std::nullopt;
		}
		batch = make_shared_ptr<const ScanRanges>(PlanMore(false));
		next_range = 0;
	}
	auto &range = (*batch)[next_range];
	Task task {range, {next_slice++, SliceCount(*range)}, next_index++};
	if (next_slice == task.slice.count) {
		next_slice = 0;
		next_range++;
	}
	return task;
}

unique_ptr<RowCursor> RangeQueue::Open(const Task &task, RowRequest rows) {
	static const Constants NONE;
	auto &range = *task.range;
	auto &constants = range.constants ? *range.constants : NONE;
	if (rows.predicate && !rows.predicate->MayMatch(constants)) {
		return nullptr;
	}
	if (range.exact_row_count &&
	    std::ranges::all_of(rows.fields, [&](auto &field) { return constants.contains(field.id); })) {
		return task.slice.index == 0 ? ScanConstants(rows.fields, constants, *range.exact_row_count) : nullptr;
	}
	scan.metrics->Add("lake.ranges_read", task.slice.index == 0 ? 1 : 0);
	rows.slice = task.slice;
	return table.Read(scan, range, rows);
}

idx_t RangeQueue::UsefulThreads() {
	const lock_guard<mutex> guard(lock);
	idx_t tasks = has_more_batches ? thread_count : 0;
	for (auto &range : *batch) {
		tasks += SliceCount(*range);
	}
	return std::clamp<idx_t>(tasks, 1, thread_count);
}

double RangeQueue::Progress() {
	const unique_lock<mutex> guard(lock, std::try_to_lock);
	if (!guard || has_more_batches) {
		return -1;
	}
	return batch->empty() ? 100 : 100 * static_cast<double>(next_range) / static_cast<double>(batch->size());
}

} // namespace keyjoin
