#include "pipeline/runtime/batch_budget.hpp"

#include "base/memory.hpp"
#include "base/thresholds.hpp"
#include "duckdb/parallel/task_scheduler.hpp"

namespace keyjoin {

static const Threshold RUNNING_BATCHES("running_batches", 8);
static const Threshold BATCHES_OF_ANY_SIZE("running_batches_of_any_size", 4);
static const Threshold RUNNING_BYTES("running_bytes", idx_t {80} << 20);

static bool MayRunAhead(const PipelineQuery &query) {
	// A LIMIT needs the count of the batch before. With state, all but the last stage can run ahead of any sink.
	return (query.sink->may_stage_ahead || !query.steps.empty()) && query.settings.interval == 0s &&
	       query.batch_context.LimitsUsed().empty() &&
	       TaskScheduler::GetScheduler(*query.connection.context).NumberOfThreads() > 1;
}

static idx_t MostRunningBatches(const PipelineQuery &query) {
	// Each column has vectors in every operator and a state in the writer, however few the rows are.
	static constexpr idx_t RUNNING_COLUMNS = 512;
	// What a batch needs beyond its rows, and partly outside DuckDB's count: parsers, chunks and requests.
	static constexpr idx_t LIMIT_BYTES_PER_BATCH = idx_t {96} << 20;
	const auto most = std::min(RUNNING_COLUMNS / query.widest_row_columns,
	                           MemoryLimit(*query.connection.context) / LIMIT_BYTES_PER_BATCH);
	return MayRunAhead(query) ? std::clamp<idx_t>(most, 1, *RUNNING_BATCHES) : 1;
}

//! Batches that start together compete for the threads, and the sink is idle until the first is done. A query with
//! lookups starts them all even so, because they share a sweep.
static idx_t BatchesAtStart(const PipelineQuery &query) {
	const auto threads = TaskScheduler::GetScheduler(*query.connection.context).NumberOfThreads();
	return query.batch_context.has_lookups ? *RUNNING_BATCHES : NumericCast<idx_t>(threads);
}

BatchBudget::BatchBudget(const PipelineQuery &query)
    : context(*query.connection.context), ceiling(MostRunningBatches(query)), allowed(ceiling),
      start_up_limit(BatchesAtStart(query)) {
}

bool BatchBudget::HasRoom(Load load) const {
	// The next batch will be about as large as those before it.
	const auto memory_with_next = load.memory_bytes + load.memory_bytes / std::max<idx_t>(load.batches, 1);
	return load.batches < std::min(allowed, start_up_limit) && memory_with_next <= MemoryLimit(context) / 4 &&
	       (load.batches < *BATCHES_OF_ANY_SIZE || load.byte_count < *RUNNING_BYTES);
}

bool BatchBudget::NoteOutOfMemory(idx_t running_batches) {
	allowed = std::max<idx_t>(running_batches / 2, 1);
	commits_at_this_level = 0;
	return running_batches > 1;
}

void BatchBudget::NoteCommit() {
	start_up_limit++;
	// The large batches may have passed. Finding out costs a repeated attempt if they have not, so it is tried seldom.
	static constexpr idx_t COMMITS_BEFORE_RAISING = 64;
	if (allowed < ceiling && ++commits_at_this_level == COMMITS_BEFORE_RAISING) {
		allowed++;
		commits_at_this_level = 0;
	}
}

} // namespace keyjoin
